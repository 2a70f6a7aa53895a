// An allocation fails only when live data fills the heap, and then promptly.
#include "precise/collect.h"
#include "support/support.h"

static void register_again(ebb_thread *t, void *object, void *data) {
  require(ebb_finalizer_add(t, object, register_again, data) == EBB_OK ||
          ebb_error() == EBB_ENOMEM);
}

TEST_WITH("heap_max=4M", a_finalizer_that_registers_itself_does_not_keep_an_allocation_waiting) {
  node *list = NULL;
  EBB_ROOTS(t, list);
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), register_again, NULL));
  for (node *fresh; (fresh = ebb_new(t, &node_type)); list = fresh) fresh->left = list;
  assert_error(EBB_ENOMEM, "out of memory");
  assert_in_range(stats_of(t).last_resorts, 1, 12);
}

static void finalize_nothing(ebb_thread *, void *, void *) {}

static void drop_finalized_buffers(ebb_thread *t, void *failures) {
  for (size_t i = 0; i < scaled(1000); i++) {
    void *made = ebb_new_array(t, &ebb_bytes_type, 250000);
    if (!made || ebb_finalizer_add(t, made, finalize_nothing, NULL) != EBB_OK)
      COUNT(*(size_t *)failures, 1);
  }
}

TEST_WITH("heap_max=16M", a_thread_gets_the_room_that_it_has_waited_for_finalizers_to_make) {
  size_t failures = 0;
  run_workers(t, 24, drop_finalized_buffers, &failures);
  assert_int_equal(failures, 0);
}

static baton locker;
static void *guarded;

static void finalize_under_monitor(ebb_thread *t, void *, void *) {
  sem_post(&locker.to_worker);
  require(ebb_monitor_enter(t, guarded) == EBB_OK && ebb_monitor_exit(t, guarded) == EBB_OK);
}

static void allocate_under_monitor(ebb_thread *t, void *) {
  require(ebb_monitor_enter(t, guarded) == EBB_OK);
  sem_post(&locker.to_test);
  await(t, &locker.to_worker);
  // Until it has asked for room during the other thread's turn, or that has come and gone.
  while (!room_is_spoken_for(thread_of(t)) && !stats_of(t).last_resorts) ebb_safepoint(t);
  new_bytes(t, 70 * KIB);
  require(ebb_monitor_exit(t, guarded) == EBB_OK);
}

TEST_WITH("heap_max=64M", a_thread_that_a_finalizer_waits_for_does_not_wait_for_the_last_resort) {
  assert_ok(ebb_root_add(t, &guarded));
  guarded = new_node(t, 0);
  init_baton(&locker);
  worker *other = start_worker(t, allocate_under_monitor, NULL);
  await(t, &locker.to_test);
  assert_ok(ebb_finalizer_add(t, new_bytes(t, 36 * MIB), finalize_under_monitor, NULL));
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 36 * MIB));
  join_worker(t, other);
}

// Each full collection at the end would make room for only a few more steps.
TEST_WITH("heap_max=2M", a_slow_leak_ends_in_an_error_soon_after_it_has_filled_the_heap) {
  node *leak = NULL;
  EBB_ROOTS(t, leak);
  size_t count = 0;
  for (node *fresh; ebb_new_array(t, &ebb_bytes_type, 1000) && (fresh = ebb_new(t, &node_type));
       leak = fresh, count++)
    fresh->left = leak;
  assert_in_range(count * NODE_BYTES, 2 * MIB / 100 * 85, 2 * MIB);
  assert_in_range(stats_of(t).full_collections, 1, 50);
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 1000));  // With which to report it.
}

TEST_WITH("heap_max=4M moving=off", larger_cells_that_are_left_over_cost_one_last_resort_in_all) {
  enum { COUNT = 2000, SPARE = COUNT / 2 };
  void **larger = new_refs(t, COUNT), **list = NULL;
  EBB_ROOTS(t, larger, list);
  for (size_t i = 0; i < COUNT; i++) ebb_store(t, &larger[i], new_refs(t, 40));
  keep_every(t, larger, COUNT / SPARE);
  for (void **fresh; (fresh = ebb_new_array(t, &ebb_refs_type, 24)); list = fresh) fresh[0] = list;
  assert_in_range(stats_of(t).last_resorts, 1, 6);
}

TEST_WITH("heap_max=16M", handles_can_be_made_with_no_safepoint_in_a_heap_full_of_garbage) {
  new_list(t, 12 * MIB / NODE_BYTES);
  for (size_t i = 0; i < 8 * MIB / sizeof(entry); i++) assert_non_null(ebb_handle_new(t, NULL));
  assert_non_null(new_list(t, 2 * MIB / NODE_BYTES));
  assert_in_range(stats_of(t).committed_bytes, 0, 16 * MIB);
}

TEST_WITH("heap_max=64M", a_few_handles_that_are_left_of_many_soon_give_the_rest_of_the_room_back) {
  enum { HANDLES = 1000000 };
  ebb_handle **handles = calloc(HANDLES, sizeof *handles);
  for (size_t i = 0; i < HANDLES; i++) handles[i] = ebb_handle_new(t, NULL);
  for (size_t i = 0; i < HANDLES; i++)
    if (i % 100) ebb_handle_free(t, handles[i]);
  free(handles);
  new_list(t, 36 * MIB / NODE_BYTES);
  assert_in_range(stats_of(t).memory_stalls, 0, 2);
  assert_int_equal(stats_of(t).last_resorts, 0);
}

static size_t cleanings;

static void count_cleaning(ebb_thread *, void *) { cleanings++; }

TEST_WITH("heap_max=16M finalizers=manual", a_few_scattered_entries_do_not_keep_all_their_blocks) {
  enum { COUNT = 200000, STRIDE = 100 };
  static ebb_handle *handles[COUNT];
  node *target = new_node(t, 7);
  ebb_cleaner **cleaners = NULL;
  EBB_ROOTS(t, target, cleaners);
  cleaners = new_refs(t, COUNT / STRIDE);
  for (size_t i = 0; i < COUNT; i++) {
    handles[i] = (i / STRIDE % 2 ? ebb_handle_new : ebb_weak_handle_new)(t, target);
    if (i % STRIDE == 0)
      ebb_store(t, &cleaners[i / STRIDE], ebb_cleaner_add(t, target, count_cleaning, NULL));
  }
  for (size_t i = 0; i < COUNT; i++)
    if (i % STRIDE) ebb_handle_free(t, handles[i]);
  assert_true(is_whole_list(new_list(t, 10 * MIB / NODE_BYTES), 10 * MIB / NODE_BYTES));
  for (size_t i = 0; i < COUNT; i += STRIDE) {
    assert_ptr_equal(ebb_handle_get(t, handles[i]), target);
    ebb_handle_free(t, handles[i]);
    ebb_cleaner_run(t, cleaners[i / STRIDE]);
  }
  assert_int_equal(cleanings, COUNT / STRIDE);
  assert_int_equal(ebb_heap_of(t)->entries.count, 0);
}

// Otherwise a few stalls in a row would fail an allocation that packing has made room for.
TEST_WITH("heap_max=16M", a_heap_is_not_full_while_it_has_free_entries_to_pack) {
  enum { COUNT = 150000 };
  static ebb_handle *handles[COUNT];
  node *list = NULL;
  EBB_ROOTS(t, list);
  for (size_t i = 0; i < COUNT; i++) handles[i] = ebb_handle_new(t, NULL);
  for (node *fresh; (fresh = ebb_new(t, &node_type)); list = fresh) fresh->left = list;
  assert_true(ebb_heap_of(t)->space.is_full);
  for (size_t i = 0; i < COUNT; i++)
    if (i % 100) ebb_handle_free(t, handles[i]);
  ebb_collect(t, EBB_FULL);
  assert_false(ebb_heap_of(t)->space.is_full);
  assert_non_null(new_list(t, 4 * MIB / NODE_BYTES));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
