// Misuse returns an error and changes nothing; a broken contract aborts and says which.
#include "support/support.h"

static void never_finalize(ebb_thread *, void *, void *) { require(false); }
static void never_clean(ebb_thread *t, void *data) { never_finalize(t, NULL, data); }
static void never_release(void *data) { never_finalize(NULL, NULL, data); }

#define assert_refused(result)                 \
  do {                                         \
    assert_null(result);                       \
    assert_int_equal(ebb_error(), EBB_EINVAL); \
  } while (0)

static void expect_no_use_as_a_target(ebb_thread *t, void *target) {
  ebb_weak_map *map = ebb_weak_map_new(t);
  EBB_ROOTS(t, map);
  ebb_side_table *table = ebb_side_table_create(t, never_release);
  assert_int_equal(ebb_pin(t, target), EBB_EINVAL);
  assert_int_equal(ebb_unpin(t, target), EBB_EINVAL);
  assert_int_equal(ebb_monitor_enter(t, target), EBB_EINVAL);
  assert_int_equal(ebb_monitor_try_enter(t, target), EBB_EINVAL);
  assert_int_equal(ebb_monitor_exit(t, target), EBB_EINVAL);
  assert_int_equal(ebb_monitor_wait(t, target, 0), EBB_EINVAL);
  assert_int_equal(ebb_monitor_notify(t, target), EBB_EINVAL);
  assert_false(ebb_monitor_is_held(t, target));
  assert_int_equal(ebb_finalizer_add(t, target, never_finalize, NULL), EBB_EINVAL);
  assert_refused(ebb_cleaner_add(t, target, never_clean, NULL));
  assert_refused(ebb_ephemeron_new(t, target, NULL));
  assert_int_equal(ebb_weak_map_put(t, map, target, NULL), EBB_EINVAL);
  assert_null(ebb_weak_map_get(t, map, target));
  assert_int_equal(ebb_weak_map_count(t, map), 0);
  assert_int_equal(ebb_side_table_put(t, table, target, table), EBB_EINVAL);
  assert_null(ebb_side_table_get(t, table, target));
  if (target) {
    assert_refused(ebb_ref_new(t, EBB_WEAK, target, NULL));
    assert_refused(ebb_weak_handle_new(t, target));
  }
  ebb_collect(t, EBB_FULL);
  ebb_finalize_all(t);
}

TEST(null_is_no_target) { expect_no_use_as_a_target(t, NULL); }

TEST(memory_outside_the_heap_is_no_target) {
  static node outside[2];
  expect_no_use_as_a_target(t, &outside[1]);
  assert_int_equal(outside[0].number, 0);
}

TEST(a_tagged_integer_is_no_target) {
  expect_no_use_as_a_target(t, (char *)new_old_node(t, 0) + 1);
}

TEST(another_heaps_object_is_no_target) {
  ebb_thread *other = open_heap("");
  expect_no_use_as_a_target(t, new_old_node(other, 0));
  close_heap(other);
}

TEST(a_callback_must_be_given) {
  node *object = new_node(t, 0);
  EBB_ROOTS(t, object);
  assert_int_equal(ebb_finalizer_add(t, object, NULL, NULL), EBB_EINVAL);
  assert_refused(ebb_cleaner_add(t, object, NULL, NULL));
}

TEST(a_reference_needs_a_real_strength_queue_and_type) {
  node *object = new_node(t, 0);
  EBB_ROOTS(t, object);
  assert_refused(ebb_ref_new(t, (ebb_strength)7, object, NULL));
  assert_error(EBB_EINVAL, "strength");
  assert_refused(ebb_ref_new(t, EBB_WEAK, object, (ebb_queue *)object));
  assert_error(EBB_EINVAL, "queue");
  assert_refused(ebb_ref_new_as(t, &node_type, EBB_WEAK, object, NULL));
  assert_error(EBB_EINVAL, "EBB_REF_TYPE");
}

TEST(only_the_library_makes_its_own_objects) {
  const ebb_type *queue_type = ebb_type_of(ebb_queue_new(t));
  assert_refused(ebb_new(t, queue_type));
}

TEST(a_root_slot_must_lie_outside_the_heap_and_be_added_before_it_is_removed) {
  void *slots[2] = {NULL};
  assert_int_equal(ebb_root_add(t, NULL), EBB_EINVAL);
  assert_int_equal(ebb_root_add(t, (char *)slots + 1), EBB_EINVAL);
  assert_int_equal(ebb_root_add(t, &new_node(t, 0)->left), EBB_EINVAL);
  assert_int_not_equal(ebb_root_remove(t, slots), EBB_OK);
  assert_ok(ebb_root_add(t, slots));
  assert_ok(ebb_root_remove(t, slots));
  assert_int_not_equal(ebb_root_remove(t, slots), EBB_OK);
}

static void fail_another_way(ebb_thread *t, void *) {
  require(ebb_error() == EBB_OK);
  require(ebb_pin(t, NULL) == EBB_EINVAL);
}

TEST(each_thread_has_its_own_last_error) {
  assert_null(ebb_new_array(t, &ebb_bytes_type, SIZE_MAX));
  run_workers(t, 1, fail_another_way, NULL);
  assert_int_equal(ebb_error(), EBB_ENOMEM);
}

static void leave_unentered(ebb_thread *t) { ebb_blocking_leave(t); }

TEST_WITHOUT_HEAP(leaving_a_blocking_region_that_was_never_entered_aborts) {
  expect_abort("", leave_unentered, "ebb_blocking_leave");
}

static void allocate_while_blocked(ebb_thread *t) {
  new_node(t, 0);
  ebb_blocking_enter(t);
  new_node(t, 0);
}

TEST_WITHOUT_HEAP(allocating_inside_a_blocking_region_aborts) {
  expect_abort("", allocate_while_blocked, "blocking");
}

static void stay_attached(ebb_thread *t, void *turns) {
  sem_post(&((baton *)turns)->to_test);
  await(t, &((baton *)turns)->to_worker);
}

static void destroy_under_another_thread(ebb_thread *t) {
  baton turns;
  init_baton(&turns);
  start_worker(t, stay_attached, &turns);
  await(t, &turns.to_test);
  ebb_heap_destroy(ebb_heap_of(t));
}

TEST_WITHOUT_HEAP(destroying_a_heap_that_another_thread_uses_aborts) {
  expect_abort("", destroy_under_another_thread, "attached");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
