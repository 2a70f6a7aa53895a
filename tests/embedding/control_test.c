// Suspending, stepping and reconfiguring a heap, and bounding a sandbox.

#include "embedding/common.h"
#include "support/by_hand.h"

#include "guide/frame.h"
#include "guide/sandbox.h"

static uint64_t cycles(ebb_thread *t) {
  return stats_of(t).young_collections + stats_of(t).full_collections;
}

TEST(suspensions_nest_and_no_pause_comes_until_the_last_ends) {
  ebb_heap *heap = ebb_heap_of(t);
  ebb_suspend_collection(heap);
  ebb_suspend_collection(heap);
  for (int i = 0; i < 2; i++) {
    make_garbage(t, 24 * MIB);
    assert_int_equal(stats_of(t).pause_count, 0);
    assert_ok(ebb_resume_collection(heap));
  }
  make_garbage(t, MIB);
  assert_true(stats_of(t).pause_count > 0);
  assert_int_equal(ebb_resume_collection(heap), EBB_ESTATE);
  assert_error(EBB_ESTATE, "not suspended");
}

TEST_WITH("heap_max=8M", a_suspended_heap_collects_when_it_is_asked_or_full) {
  ebb_suspend_collection(ebb_heap_of(t));
  ebb_handle *dead = watch(t, new_node(t, 0));
  ebb_collect(t, EBB_FULL);
  assert_true(is_gone(t, dead));
  for (size_t i = 0; i < 64; i++) assert_non_null(new_bytes(t, MIB));
}

static uint64_t pauses_in_frames;
static void draw(ebb_thread *t) {
  uint64_t before = stats_of(t).pause_count;
  make_garbage(t, 6 * MIB);
  pauses_in_frames += stats_of(t).pause_count - before;
}
static int64_t plenty(void) { return 10000000000; }

TEST_WITH(BY_HAND, a_game_collects_between_its_frames) {
  for (int frame = 0; frame < 10; frame++) {
    run_frame(t, draw, plenty);
    assert_in_range(ebb_bytes_in_use(ebb_heap_of(t)), 0, MIB);
  }
  assert_int_equal(pauses_in_frames, 0);
  assert_in_range(cycles(t), 10, 20);
}

static int64_t no_time(void) { return 0; }
static void draw_little(ebb_thread *t) { make_garbage(t, 256 * KIB); }

TEST_WITH(BY_HAND, a_game_with_no_time_to_spare_stays_within_its_memory) {
  for (int frame = 0; frame < 400; frame++) run_frame(t, draw_little, no_time);
  assert_in_range(ebb_bytes_in_use(ebb_heap_of(t)), 0, 40 * MIB);
}

#ifdef HAS_FORK
static void suspend_and_wait(ebb_thread *t, void *pair) {
  ebb_suspend_collection(ebb_heap_of(t));
  sem_post(&((baton *)pair)->to_test);
  await(t, &((baton *)pair)->to_worker);
}

TEST_WITH(BY_HAND, a_forked_child_keeps_only_its_own_suspensions) {
  skip_if_sanitized();
  ebb_heap *heap = ebb_heap_of(t);
  baton pair;
  init_baton(&pair);
  worker *other = start_worker(t, suspend_and_wait, &pair);
  await(t, &pair.to_test);
  ebb_suspend_collection(heap);
  pid_t child = fork();
  if (!child) {
    ebb_status own = ebb_resume_collection(heap);
    _exit(own != EBB_OK || ebb_resume_collection(heap) != EBB_ESTATE);
  }
  int status = -1;
  waitpid(child, &status, 0);
  sem_post(&pair.to_worker);
  join_worker(t, other);
  assert_int_equal(status, 0);
}
#endif

TEST_WITH(BY_HAND, steps_alone_see_a_long_cycle_through) {
  ebb_suspend_collection(ebb_heap_of(t));
  node *list = new_list(t, scaled(2000000));
  EBB_ROOTS(t, list);
  ebb_handle *dead = watch(t, new_node(t, 0));
  assert_true(ebb_step(t, 0));
  assert_int_equal(stats_of(t).pause_count, 0);
  size_t steps = 1;
  while (ebb_step(t, 20000)) steps++;
  assert_true(steps > 10);
  assert_true(is_gone(t, dead));
  assert_true(is_whole_list(list, scaled(2000000)));
  uint64_t pauses = stats_of(t).pause_count;
  assert_false(ebb_step(t, 1000000));
  assert_int_equal(stats_of(t).pause_count, pauses);
}

TEST(bytes_in_use_follow_allocation_and_collection) {
  ebb_heap *heap = ebb_heap_of(t);
  node *list = new_list(t, 8 * MIB / NODE_BYTES);
  EBB_ROOTS(t, list);
  assert_in_range(ebb_bytes_in_use(heap), 8 * MIB, 9 * MIB);
  list = NULL;
  ebb_collect(t, EBB_FULL);
  assert_in_range(ebb_bytes_in_use(heap), 0, 64 * KIB);
}

static size_t finalized;
static void count(ebb_thread *, void *, void *) { finalized++; }

TEST_WITH("finalizers=manual", finalizers_run_a_few_at_a_time) {
  for (size_t i = 0; i < 10; i++) assert_ok(ebb_finalizer_add(t, new_node(t, i), count, NULL));
  ebb_collect(t, EBB_FULL);
  static const size_t asked[] = {0, 4, 4, 4, 4}, run[] = {0, 4, 4, 2, 0};
  for (size_t i = 0; i < COUNT_OF(asked); i++) {
    finalized = 0;
    assert_int_equal(ebb_run_some_finalizers(t, asked[i]), run[i]);
    assert_int_equal(finalized, run[i]);
  }
}

// In MiB, up to 100.
static size_t room(ebb_thread *t) {
  void **kept = new_refs(t, 100);
  EBB_ROOTS(t, kept);
  size_t count = 0;
  for (void *bytes; count < 100 && (bytes = ebb_new_array(t, &ebb_bytes_type, MIB - 16)); count++)
    ebb_store(t, &kept[count], bytes);
  return count;
}

TEST_WITH("heap_max=16M", a_live_heaps_limit_goes_up_and_down) {
  assert_in_range(room(t), 13, 16);
  assert_ok(ebb_heap_configure(ebb_heap_of(t), "HEAP_MAX = 30Mi, pause=off"));
  assert_int_equal(stats_of(t).heap_max, 30 * MIB);
  assert_in_range(room(t), 25, 30);
  node *list = new_list(t, 10 * MIB / NODE_BYTES);
  EBB_ROOTS(t, list);
  assert_ok(ebb_heap_configure(ebb_heap_of(t), "heap_max=8M"));
  size_t small = 0;
  while (small < MIB && ebb_new(t, &node_type)) small++;
  assert_in_range(small, 0, 10000);
  assert_true(is_whole_list(list, 10 * MIB / NODE_BYTES));
  list = NULL;
  assert_in_range(room(t), 6, 8);
}

TEST_WITH(BY_HAND " moving=off", free_cells_are_no_room_above_a_lowered_limit) {
  node **nodes = new_numbered_nodes(t, 400000);
  EBB_ROOTS(t, nodes);
  keep_every(t, nodes, 2);
  ebb_collect(t, EBB_FULL);
  assert_ok(ebb_heap_configure(ebb_heap_of(t), "heap_max=4M"));
  assert_null(ebb_new(t, &node_type));
}

TEST_WITH(BY_HAND, a_live_heap_takes_a_new_headroom_and_goal) {
  node *list = new_list(t, 2 * MIB / NODE_BYTES);
  EBB_ROOTS(t, list);
  ebb_collect(t, EBB_FULL);
  assert_ok(ebb_heap_configure(ebb_heap_of(t), "headroom=10000% pause=1ns"));
  uint64_t before = cycles(t), over = stats_of(t).pauses_over_goal;
  for (size_t i = 0; i < 40; i++) ebb_store(t, &list->right, new_bytes(t, MIB));
  ebb_collect(t, EBB_YOUNG);
  assert_true(stats_of(t).pauses_over_goal > over);
  assert_in_range(cycles(t) - before, 1, 3);
}

TEST_WITH("heap_max=16M", a_bad_configuration_changes_nothing) {
  static const char *const cases[][2] = {{"heap_max=32M moving=off", "moving is fixed"},
                                         {"heap_max=32M pause=soon", "pause"},
                                         {"pause=2ms heap_max=1K", "at least 1MiB"},
                                         {NULL, "NULL"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_int_equal(ebb_heap_configure(ebb_heap_of(t), cases[i][0]), EBB_EINVAL);
    assert_error(EBB_EINVAL, cases[i][1]);
    assert_int_equal(stats_of(t).heap_max, 16 * MIB);
  }
}

typedef struct guest_buffer {
  ebb_heap *heap;
  void *bytes;
} guest_buffer;

static void free_guest_buffer(void *object) {
  guest_buffer *b = object;
  if (b->bytes) ebb_heap_external_bytes(b->heap, -(int64_t)MIB);
  free(b->bytes);
}

static guest_buffer *new_guest_buffer(ebb_thread *t) {
  static const ebb_type type = {EBB_LAYOUT(guest_buffer), .destructor = free_guest_buffer};
  guest_buffer *b = ebb_new(t, &type);
  if (!b) return NULL;
  EBB_ROOTS(t, b);
  void *bytes = sandbox_malloc(t, MIB);
  *b = (guest_buffer){ebb_heap_of(t), bytes};
  return bytes ? b : NULL;
}

static void run_guest(ebb_thread *t) {
  void **kept = new_refs(t, 100);
  EBB_ROOTS(t, kept);
  for (size_t i = 0; i < 100; i++) assert_non_null(new_guest_buffer(t));
  size_t count = 0;
  for (guest_buffer *b; count < 100 && (b = new_guest_buffer(t)); count++)
    ebb_store(t, &kept[count], b);
  assert_error(EBB_ENOMEM, "external bytes");
  assert_in_range(count, 13, 16);
  assert_in_range(ebb_bytes_in_use(ebb_heap_of(t)), count * MIB, 16 * MIB);
  assert_null(ebb_new_array(t, &ebb_bytes_type, 2 * MIB));
  assert_int_equal(ebb_external_reserve(t, SIZE_MAX), EBB_ENOMEM);
  // A heap that lies in a reservation has addresses for only twice its first limit.
  if (sandbox_upgrade(ebb_heap_of(t)) == EBB_OK)
    assert_in_range(room(t) + count, 54, 64);
  else
    assert_true(is_sanitized());
}

TEST_WITHOUT_HEAP(a_sandbox_bounds_objects_and_native_memory_together) {
  ebb_thread *guest = ebb_attach(sandbox_new());
  run_guest(guest);
  close_heap(guest);
}

TEST_WITH("heap_max=16M", external_bytes_are_not_bounded_unless_asked) {
  assert_ok(ebb_external_reserve(t, 100 * MIB));
  assert_in_range(room(t), 13, 16);
}

TEST(a_collection_can_be_held_while_collection_is_suspended) {
  ebb_suspend_collection(ebb_heap_of(t));
  ebb_run_to(t, EBB_EVACUATING);
  assert_int_equal(stats_of(t).full_collections, 1);
  assert_ok(ebb_resume_collection(ebb_heap_of(t)));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
