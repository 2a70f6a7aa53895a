// What generated code uses: the guide's machine code, the exported twins and the ABI check.
#include "embedding/common.h"

#include "guide/offsets.h"

typedef struct cell {
  struct cell *next;
  size_t number;
} cell;
static const ebb_type cell_type = EBB_TYPE(cell, next);

cell *jit_new(ebb_thread *t, const ebb_type *type);
void jit_store(ebb_thread *t, cell **slot, cell *value);
void jit_poll(ebb_thread *t);

// Through a pointer that the compiler cannot see past, so that nothing is inlined.
#define TWIN(name) ((__typeof__(&(name)) volatile[]){name})[0]

static cell *jit_list(ebb_thread *t, size_t length) {
  // A root frame, as the guide lays it out.
  void *frame[] = {t->roots, (void *)(1 * 4 + 3), NULL};
  t->roots = frame;
  for (size_t i = 0; i < length; i++) {
    cell *made = jit_new(t, &cell_type);
    require(!made->next && !made->number);
    *made = (cell){frame[2], i};
    frame[2] = made;
  }
  t->roots = frame[0];
  return frame[2];
}

TEST_IN_EVERY_MODE("", the_allocation_sequence_makes_objects_that_survive_collections) {
  cell *list = jit_list(t, 20000);
  EBB_ROOTS(t, list);
  while (stats_of(t).young_collections == 0) jit_list(t, 100);
  collect_fully(t);
  assert_ptr_equal(ebb_type_of(list), &cell_type);
  for (size_t i = 20000; i-- > 0; list = list->next) assert_int_equal(list->number, i);
}

TEST_WITH("stress=1 verify=on", a_frame_laid_out_by_hand_is_updated) {
  assert_int_equal(jit_list(t, 3)->next->next->number, 0);
  assert_true(stats_of(t).moved_bytes > 0);
}

TEST(the_store_sequence_is_a_whole_barrier_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    cell *old = jit_list(t, 3), *taken = NULL;
    EBB_ROOTS(t, old, taken);
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, phase);
    taken = old->next;
    jit_store(t, &old->next, NULL);
    cell *young = jit_list(t, 8);
    jit_store(t, &young->next, taken);
    jit_store(t, &old->next, young);
    ebb_collect(t, EBB_YOUNG);
    finish_and_churn(t);
    assert_int_equal(old->next->number, 7);
    assert_ptr_equal(old->next->next, taken);
    assert_int_equal(taken->number, 1);
  }
}

static void collect_then_say(ebb_thread *t, void *done) {
  ebb_collect(t, EBB_FULL);
  __atomic_store_n((bool *)done, true, __ATOMIC_RELAXED);
}

TEST(the_poll_sequence_and_its_twin_let_another_thread_collect) {
  void (*const polls[])(ebb_thread *) = {jit_poll, TWIN(ebb_safepoint)};
  for (size_t i = 0; i < 2; i++) {
    bool done = false;
    worker *other = start_worker(t, collect_then_say, &done);
    while (!__atomic_load_n(&done, __ATOMIC_RELAXED)) polls[i](t);
    join_worker(t, other);
    assert_int_equal(stats_of(t).full_collections, i + 1);
  }
}

TEST_WITH("stress=1 verify=on", the_exported_twins_do_what_the_macros_do) {
  ebb_roots_mark mark = TWIN(ebb_roots_save)(t);
  void *frame[2 + 2], *value_frame[3];
  void **slots = ebb_roots_push(t, frame, 2);
  cell unboxed = {NULL, 0};
  TWIN(ebb_roots_push_value)(t, value_frame, &cell_type, &unboxed);

  slots[0] = TWIN(ebb_new_array)(t, &ebb_refs_type, 2);
  uintptr_t before = disguised(slots[0]);
  slots[1] = TWIN(ebb_new_flex)(t, &ebb_bytes_type, 5);
  unboxed.next = TWIN(ebb_new)(t, &cell_type);
  TWIN(ebb_store)(t, slots[0], unboxed.next);
  void *plain = TWIN(ebb_new)(t, &cell_type);
  TWIN(ebb_will_change)(t, slots[0]);
  ((void **)slots[0])[1] = plain;
  compact_everything(t);

  assert_int_not_equal(disguised(slots[0]), before);
  assert_int_equal(TWIN(ebb_length)(slots[1]), 5);
  assert_ptr_equal(TWIN(ebb_load_acquire)(slots[0]), unboxed.next);
  assert_ptr_equal(TWIN(ebb_type_of)(((void **)slots[0])[1]), &cell_type);
  TWIN(ebb_keep_alive)(slots[1]);
  TWIN(ebb_keep_alive_value)(&cell_type, &unboxed);
  TWIN(ebb_roots_restore)(t, mark);
  assert_ptr_equal(t->roots, mark.frame);
}

TEST_WITHOUT_HEAP(a_header_of_another_version_is_refused) {
  assert_null(ebb_heap_create_checked(NULL, EBB_ABI + 1));
  assert_error(EBB_EINVAL, "ebb.h of ABI");
  ebb_heap *heap = TWIN(ebb_heap_create)(NULL);
  assert_non_null(heap);
  ebb_heap_destroy(heap);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
