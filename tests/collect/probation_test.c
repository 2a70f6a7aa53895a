// Survivors on probation: the next young cycle frees those that have died, and no others.
#include "support/by_hand.h"
#include "support/support.h"

enum { LENGTH = 100, RETRIES = 3 };

static void retry_and_reuse_the_cells(ebb_thread *t) {
  for (int i = 0; i < RETRIES; i++) {
    run_young_cycle_with_probation(t);
    make_garbage(t, 64 * KIB);
  }
}

TEST_WITH(BY_HAND, a_survivor_that_then_dies_needs_no_full_cycle) {
  node *list = new_list(t, LENGTH);
  EBB_ROOTS(t, list);
  ebb_handle *watch = ebb_weak_handle_new(t, list);
  retry_and_reuse_the_cells(t);
  assert_true(is_whole_list(list, LENGTH));
  list = NULL;
  run_young_cycle_with_probation(t);
  assert_true(is_gone(t, watch));
  assert_int_equal(stats_of(t).full_collections, 0);
}

TEST_WITH(BY_HAND, one_that_only_an_old_object_holds_is_kept) {
  node *holder = new_node(t, 0), **array = NULL;
  EBB_ROOTS(t, holder, array);
  array = new_refs(t, 100000);
  ebb_collect(t, EBB_YOUNG);
  ebb_store(t, &holder->left, new_list(t, LENGTH));
  ebb_store(t, &array[77777], new_list(t, LENGTH));
  retry_and_reuse_the_cells(t);
  assert_true(is_whole_list(holder->left, LENGTH) && is_whole_list(array[77777], LENGTH));
}

static void expect_plain_stores_to_keep(ebb_thread *t, bool has_pool) {
  node *holder = new_old_node(t, 0), *list = NULL;
  EBB_ROOTS(t, holder, list);
  list = new_list(t, LENGTH);
  void *pool = has_pool ? NULL : take_the_pool(t);
  ebb_will_change(t, holder);
  holder->left = list;
  list = NULL;
  retry_and_reuse_the_cells(t);
  if (pool) give_back_the_pool(t, pool);
  assert_true(is_whole_list(holder->left, LENGTH));
}

TEST_WITH(BY_HAND, so_is_one_in_an_old_object_that_took_plain_stores) {
  expect_plain_stores_to_keep(t, true);
  expect_plain_stores_to_keep(t, false);
}

static size_t traces;
static void count_trace(ebb_visitor *v, void *object) {
  traces++;
  ebb_visit(v, &((node *)object)->left);
}

TEST_WITH(BY_HAND, an_object_that_changes_in_every_cycle_is_listed_once) {
  static const ebb_type counted_type = {EBB_LAYOUT(node), .trace = count_trace};
  node *busy = ebb_new(t, &counted_type);
  EBB_ROOTS(t, busy);
  ebb_collect(t, EBB_YOUNG);
  node *on_probation = new_list(t, LENGTH);
  EBB_ROOTS(t, on_probation);
  for (int i = 0; i < 50; i++) {
    ebb_will_change(t, busy);
    traces = 0;
    run_young_cycle_with_probation(t);
  }
  assert_int_equal(traces, 2);  // The verifier's is the other.
}

TEST_WITH(BY_HAND, one_with_a_handle_from_before_or_after_it_survived_is_kept) {
  ebb_handle *before = ebb_handle_new(t, new_list(t, LENGTH));
  node *list = new_list(t, LENGTH);
  EBB_ROOTS(t, list);
  run_young_cycle_with_probation(t);
  ebb_handle *after = ebb_handle_new(t, list);
  list = NULL;
  retry_and_reuse_the_cells(t);
  assert_true(is_whole_list(ebb_handle_get(t, before), LENGTH));
  assert_true(is_whole_list(ebb_handle_get(t, after), LENGTH));
}

static void check_list(ebb_thread *, void *object, void *is_whole) {
  *(bool *)is_whole = is_whole_list(((node *)object)->left, LENGTH);
}

TEST_WITH(BY_HAND " finalizers=manual", so_is_one_that_only_a_due_finalizer_needs) {
  static _Alignas(8) bool is_whole;
  node *list = new_list(t, LENGTH);
  EBB_ROOTS(t, list);
  node *owner = new_node(t, 0);
  owner->left = list;
  assert_ok(ebb_finalizer_add(t, owner, check_list, &is_whole));
  run_young_cycle_with_probation(t);
  list = NULL;
  retry_and_reuse_the_cells(t);
  ebb_run_finalizers(t);
  assert_true(is_whole);
}

TEST_WITH(BY_HAND, a_full_cycle_does_not_take_probation_for_its_own_marks) {
  node *list = new_list(t, LENGTH);
  EBB_ROOTS(t, list);
  ebb_handle *watch = ebb_weak_handle_new(t, list);
  run_young_cycle_with_probation(t);
  list = NULL;
  ebb_collect(t, EBB_FULL);
  assert_true(is_gone(t, watch));
}

// Without probation each young cycle would promote all that is in use, and fill the heap's last
// tenth in a dozen cycles.
TEST_WITH(BY_HAND " heap_max=32M", objects_in_use_beside_a_nearly_full_heap_bring_few_full_cycles) {
  skip_if_sanitized();
  node *ballast = new_list(t, 27 * MIB / NODE_BYTES);
  void **in_use = NULL;
  EBB_ROOTS(t, ballast, in_use);
  in_use = new_refs(t, 256);
  ebb_collect(t, EBB_FULL);
  ebb_stats before = stats_of(t);
  for (size_t i = 0; i < 400000; i++) ebb_store(t, &in_use[i % 256], new_bytes(t, 1200));
  ebb_stats after = stats_of(t);
  assert_true(after.young_collections - before.young_collections > 100);
  assert_in_range(after.full_collections - before.full_collections, 0, 8);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
