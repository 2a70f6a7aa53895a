// Leaving root frames and finalizers by longjmp.
#include "embedding/common.h"

#include "guide/protect.h"

static ebb_handle *abandoned;

static void root_then_raise(ebb_thread *t) {
  node *local = new_node(t, 2);
  EBB_ROOTS(t, local);
  abandoned = watch(t, local);
  raise_error();
}

static void catch_then_return(ebb_thread *t) { require(!protected_call(t, root_then_raise)); }

TEST_IN_EVERY_MODE("verify=on", a_jump_drops_the_frames_it_leaves_and_keeps_the_rest) {
  node *outer = new_node(t, 1);
  EBB_ROOTS(t, outer);
  assert_true(protected_call(t, catch_then_return));
  assert_moved_as_the_mode_says(collecting_changes(t, (void **)&outer));
  collect_fully(t);
  assert_true(is_gone(t, abandoned));
  assert_int_equal(outer->number, 1);
}

static void count_then_raise(ebb_thread *t, void *object, void *runs) {
  EBB_ROOTS(t, object);
  ++*(size_t *)runs;
  new_node(t, 0);
  raise_error();
}

TEST_IN_EVERY_MODE("finalizers=manual", a_finalizer_may_jump_out_and_the_rest_stay_pending) {
  size_t runs = 0;
  ebb_handle *weak[3];
  for (size_t i = 0; i < 3; i++) {
    weak[i] = watch(t, new_node(t, i));
    assert_ok(ebb_finalizer_add(t, ebb_handle_get(t, weak[i]), count_then_raise, &runs));
  }
  collect_fully(t);
  for (size_t i = 1; i <= 3; i++) {
    assert_true(ebb_finalizers_pending(t));
    assert_false(protected_call(t, ebb_run_finalizers));
    assert_int_equal(runs, i);
    collect_fully(t);
  }
  assert_true(protected_call(t, ebb_run_finalizers));
  assert_int_equal(runs, 3);
  for (size_t i = 0; i < 3; i++) assert_true(is_gone(t, weak[i]));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
