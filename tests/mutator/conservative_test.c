// stacks=conservative: what a stack or a register points at stays alive and in place.
//
// A stale word would keep an object alive by accident, so objects are made in frames of their own,
// passed on in disguise, and the dead part of the stack is wiped.
#include <string.h>

#include "support/support.h"

#define CONSERVATIVE "stacks=conservative finalizers=manual"
#define APART __attribute__((noinline, no_sanitize("address")))

APART static void wipe_dead_stack(void) {
  volatile uintptr_t words[8192];
  for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = 0;
}

APART static uintptr_t new_disguised_bytes(ebb_thread *t, size_t length, ebb_handle **watch) {
  char *bytes = new_bytes(t, length);
  fill_pattern(bytes, length, length);
  *watch = ebb_weak_handle_new(t, bytes);
  return disguised(bytes);
}

static void collect_at_each_age(ebb_thread *t) {
  ebb_collect(t, EBB_YOUNG);
  collect_fully(t);
  make_garbage(t, 256 * KIB);
}

static node *new_tree(ebb_thread *t, size_t depth) {
  node *left = depth ? new_tree(t, depth - 1) : NULL;
  node *right = depth ? new_tree(t, depth - 1) : NULL;
  node *made = new_node(t, depth);
  made->left = left;
  made->right = right;
  return made;
}

static bool is_whole_tree(const node *tree, size_t depth) {
  if (!tree || tree->number != depth) return false;
  return depth == 0 ||
         (is_whole_tree(tree->left, depth - 1) && is_whole_tree(tree->right, depth - 1));
}

static void grow_trees_without_roots(ebb_thread *t, void *) {
  node *kept = new_tree(t, 10);
  for (size_t i = 0; i < scaled(200); i++) {
    node *passing = new_tree(t, 11);
    if (i % 50 == 0) collect_fully(t);
    require(is_whole_tree(passing, 11));
  }
  require(is_whole_tree(kept, 10));
}

TEST_IN_EVERY_MODE(CONSERVATIVE, a_program_with_no_roots_at_all_runs_and_its_objects_move) {
  run_workers(t, 2, grow_trees_without_roots, NULL);
  grow_trees_without_roots(t, NULL);
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > 0);
}

TEST_WITH(CONSERVATIVE " stress=1", a_program_with_no_roots_at_all_runs_under_stress) {
  assert_true(is_whole_tree(new_tree(t, 7), 7));
}

TEST_IN_EVERY_MODE(CONSERVATIVE, an_interior_pointer_keeps_an_object_of_any_size_in_place) {
  static const size_t lengths[] = {8, 100, 6000, 7000, 40000, 300000};
  for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
    size_t length = lengths[i / 2], offset = i % 2 ? length - 1 : length / 2;
    ebb_handle *watch;
    char *volatile inside = (char *)(offset - 1 - new_disguised_bytes(t, length, &watch));
    wipe_dead_stack();
    collect_at_each_age(t);
    assert_ptr_equal(ebb_handle_get(t, watch), inside - offset);
    assert_true(has_pattern(inside - offset, length, length));
  }
}

// More values live across the call than it leaves registers, so every callee-saved one is used.
APART static void hold_in_registers(ebb_thread *t, const uintptr_t *hidden,
                                    void (*stop)(ebb_thread *)) {
#define EACH_OF_TWELVE(m) m(0) m(1) m(2) m(3) m(4) m(5) m(6) m(7) m(8) m(9) m(10) m(11)
#define REVEAL(i)                 \
  uintptr_t held##i = ~hidden[i]; \
  __asm__ volatile("" : "+r"(held##i));
#define USE(i) __asm__ volatile("" : : "r"(held##i));
  EACH_OF_TWELVE(REVEAL)
  stop(t);
  EACH_OF_TWELVE(USE)
}

static void expect_registers_to_be_roots(ebb_thread *t, void (*stop)(ebb_thread *)) {
  uintptr_t hidden[12];
  ebb_handle *watches[12];
  for (size_t i = 0; i < 12; i++) hidden[i] = new_disguised_bytes(t, 2000, &watches[i]);
  wipe_dead_stack();
  hold_in_registers(t, hidden, stop);
  for (size_t i = 0; i < 12; i++)
    assert_int_equal(disguised(ebb_handle_get(t, watches[i])), hidden[i]);
}

static void compact_here(ebb_thread *t) { compact_everything(t); }

static void compact_elsewhere(ebb_thread *t) {
  ebb_blocking_enter(t);
  wipe_dead_stack();  // Any call may overwrite the frame in which entering saved the registers.
  compact_on_another_thread(ebb_heap_of(t));
  ebb_blocking_leave(t);
}

// Its frames hold the registers only while it lasts, and lie beyond the part that parking copies.
APART static void call_back_from_deep_down(ebb_heap *heap, size_t depth) {
  volatile char padding[512] = {0};
  if (depth) call_back_from_deep_down(heap, depth - 1);
  if (!depth) ebb_detach(ebb_attach(heap));
  require(!padding[0]);
}

static void call_back(ebb_thread *t) { call_back_from_deep_down(ebb_heap_of(t), 6); }

static int stage;

static void *compact_at_stage_one(void *heap) {
  while (__atomic_load_n(&stage, __ATOMIC_ACQUIRE) != 1) sched_yield();
  compact_on_another_thread(heap);
  __atomic_store_n(&stage, 2, __ATOMIC_RELEASE);
  return NULL;
}

static void compact_after_another_heaps_callback(ebb_thread *t) {
  pthread_t id = start_bare_thread(compact_at_stage_one, ebb_heap_of(t));
  ebb_heap *other = ebb_heap_create(NULL);
  ebb_thread *blocked = ebb_attach(other);
  ebb_blocking_enter(blocked);
  static const uintptr_t others[12];
  hold_in_registers(blocked, others, call_back);
  wipe_dead_stack();
  __atomic_store_n(&stage, 1, __ATOMIC_RELEASE);
  while (__atomic_load_n(&stage, __ATOMIC_ACQUIRE) !=
         2) {  // A call would save the registers again.
  }
  join_bare_thread(id);
  ebb_heap_destroy(other);
}

TEST_WITH(CONSERVATIVE, callee_saved_registers_are_roots_after_a_callback_in_another_heap) {
  expect_registers_to_be_roots(t, compact_after_another_heaps_callback);
}

TEST_WITH(CONSERVATIVE, callee_saved_registers_are_roots) {
  expect_registers_to_be_roots(t, compact_here);
}

TEST_WITH(CONSERVATIVE, callee_saved_registers_are_roots_inside_a_blocking_region) {
  expect_registers_to_be_roots(t, compact_elsewhere);
}

// ---- Dead objects look allocated, and their slots point at memory that has been reused.

APART static void note_disguised_lists(ebb_thread *t, uintptr_t *hidden, size_t count, bool ages) {
  node **lists = new_refs(t, count);
  for (size_t i = 0; i < count; i++) {
    make_garbage(t, 2 * KIB);
    ebb_store(t, &lists[i], new_list(t, 20));
  }
  if (ages) ebb_collect(t, EBB_YOUNG);
  for (size_t i = 0; i < count; i++) {
    hidden[i] = disguised(lists[i]);
    if (i % 8 == 0) ebb_handle_new(t, lists[i]);  // Keeps the pages in use.
    if (i % 32 == 0) assert_ok(ebb_pin(t, lists[i]));
    ebb_store(t, &lists[i], NULL);
  }
}

TEST_IN_EVERY_MODE(CONSERVATIVE " verify=on", a_word_that_points_at_a_dead_object_revives_nothing) {
  enum { COUNT = 200 };
  for (int ages = 0; ages < 2; ages++) {
    volatile uintptr_t words[COUNT] = {0};
    uintptr_t hidden[COUNT];
    note_disguised_lists(t, hidden, COUNT, ages);
    wipe_dead_stack();
    collect_fully(t);
    for (size_t i = 0; i < 50; i++) memset(new_bytes(t, 300), 0x58, 300);
    for (size_t i = 0; i < COUNT; i++) words[i] = ~hidden[i];
    collect_at_each_age(t);
    assert_ok(ebb_verify(t));
    assert_int_equal(words[0], ~hidden[0]);
  }
}

TEST_IN_EVERY_MODE(CONSERVATIVE " verify=on", any_word_near_the_heap_is_harmless) {
  uint64_t seed = 7;
  node *list = new_list(t, 3000);
  volatile uintptr_t words[1000];
  for (size_t round = 0; round < 12; round++) {
    new_bytes(t, 10000 * round);
    make_garbage(t, 100 * KIB);
    uintptr_t near = (uintptr_t)(round % 2 ? list : new_node(t, 0));
    for (size_t i = 0; i < COUNT_OF(words); i++)
      words[i] = near - MIB + random_below(&seed, 2 * MIB);
    ebb_run_to(t, (ebb_phase)(round % 5));
    collect_at_each_age(t);
  }
  assert_true(is_whole_list(list, 3000));
}

// ---- The fence

typedef struct buffer {
  size_t descriptor;
} buffer;
typedef struct view {
  size_t offset;
  buffer *source;
} view;
static const ebb_type view_type = EBB_VALUE_TYPE(view, source);

typedef enum fence { NO_FENCE, OBJECT_FENCE, VALUE_FENCE } fence;

// Reads the descriptor and then uses only that, as a method does that wraps a native resource.
static inline __attribute__((always_inline)) bool outlives_its_use(ebb_thread *t, fence kind) {
  ebb_handle *watch;
  view v = {0, (buffer *)~new_disguised_bytes(t, sizeof(buffer), &watch)};
  volatile size_t descriptor = v.source->descriptor;
  wipe_dead_stack();
  ebb_collect(t, EBB_FULL);
  bool is_open = descriptor && !is_gone(t, watch);
  if (kind == OBJECT_FENCE) ebb_keep_alive(v.source);
  if (kind == VALUE_FENCE) ebb_keep_alive_value(&view_type, &v);
  return is_open;
}

TEST_WITH(CONSERVATIVE, without_a_fence_an_object_dies_after_its_last_use) {
#ifndef __OPTIMIZE__
  skip();
#endif
  skip_if_sanitized();
  assert_false(outlives_its_use(t, NO_FENCE));
}

TEST_WITH(CONSERVATIVE, a_fence_keeps_an_object_past_its_last_use) {
  assert_true(outlives_its_use(t, OBJECT_FENCE));
}

TEST_WITH(CONSERVATIVE, a_fence_on_a_value_keeps_its_fields_past_their_last_use) {
  assert_true(outlives_its_use(t, VALUE_FENCE));
}

APART static ebb_handle *leave_pointers_below(ebb_thread *t) {
  node *volatile copies[512];
  node *made = new_node(t, 0);
  for (size_t i = 0; i < COUNT_OF(copies); i++) copies[i] = made;
  return ebb_weak_handle_new(t, copies[0]);
}

TEST_WITH(CONSERVATIVE, what_returned_functions_left_under_ebbs_own_frames_keeps_nothing) {
  skip_if_sanitized();
  size_t kept = 0;
  static const ebb_collection kinds[] = {EBB_YOUNG, EBB_FULL, EBB_COMPACT, EBB_LAST_RESORT};
  for (size_t i = 0; i < 20 * COUNT_OF(kinds); i++) {
    ebb_handle *watch = leave_pointers_below(t);
    ebb_collect(t, kinds[i % COUNT_OF(kinds)]);
    kept += !is_gone(t, watch);
  }
  assert_int_equal(kept, 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
