// Soft, weak and phantom references: what one full collection clears and delivers.
#include "support/support.h"

#define SMALL_HEAP "finalizers=manual heap_max=16M"
#define OVER_HALF_THE_HEAP (9 * MIB)

SCENARIO(nothing_that_refers_to_a_rooted_object_is_cleared) {
  build_graph(t, "root -> A, stale s(A), w(A), p(A), g(A)");
  collect_graph();
  expect_fired("");
  ebb_collect(t, EBB_LAST_RESORT);
  expect_fired("");
  assert_null(weak_get("p"));
  assert_true(refers_to("p", named("A")));
  assert_ptr_equal(weak_get("s"), named("A"));
  assert_ptr_equal(weak_get("w"), named("A"));
  assert_ptr_equal(weak_get("g"), named("A"));
}

SCENARIO(weak_references_to_dead_objects_fire_together_and_once) {
  build_graph(t, "A -> B, w1(A), w2(A), w3(B), unqueued w4(A)");
  collect_graph();
  expect_fired("w1 w2 w3 w4");
  collect_graph();
  expect_fired("");
}

SCENARIO(with_no_finalizer_every_strength_ends_in_one_collection) {
  build_graph(t, "w(A), p(A), g(A), c(A)");
  collect_graph();
  expect_fired("g p w");
  expect_run("c");
}

SCENARIO(a_retained_soft_reference_protects_weaker_ones) {
  build_graph(t, "A -> B, s(A), w1(A), w2(B), p(B)");
  collect_graph();
  expect_fired("");
  expect_graph("A -> B");
}

SCENARIO(a_dead_reference_is_never_delivered) {
  build_graph(t, "w1(H), H -> w2(A), unrooted stale s(A), unrooted p(A)");
  collect_graph();
  expect_fired("w1");
  collect_graph();
  expect_fired("");
  expect_dead("A H");
}

SCENARIO(a_reference_cleared_by_hand_is_delivered_only_by_hand) {
  build_graph(t, "w(A)");
  ebb_ref_clear(t, named("w"));
  collect_graph();
  expect_fired("w:cleared");
  assert_true(ebb_ref_enqueue(t, named("w")));
  assert_false(ebb_ref_enqueue(t, named("w")));
  expect_fired("w:delivered");
  assert_false(ebb_ref_enqueue(t, named("w")));
  expect_fired("");
}

SCENARIO(enqueueing_one_reference_leaves_the_others_alone) {
  build_graph(t, "root -> A, w1(A), w3(A), unqueued w2(A)");
  assert_true(ebb_ref_enqueue(t, named("w1")));
  assert_false(ebb_ref_enqueue(t, named("w2")));
  expect_fired("w1 w2");
  remove_edge("root -> A");
  collect_graph();
  expect_fired("w3");
}

TEST_IN_EVERY_MODE("soft_ms_per_mib=0", only_get_renews_a_soft_reference) {
  build_graph(t, "s1(A), s2(B)");
  assert_non_null(weak_get("s1"));
  assert_non_null(weak_get("s2"));
  advance_soft_clock(1);
  collect_graph();
  expect_fired("");
  assert_non_null(weak_get("s1"));
  assert_false(refers_to("s2", NULL));
  collect_graph();
  expect_fired("s2");
}

SCENARIO(stale_soft_references_last_as_long_as_a_fresh_one) {
  build_graph(t, "A -> B, s1(A), stale s2(A), stale s3(B)");
  advance_soft_clock(INT64_C(1) << 40);  // Seen only once the next collection has ended.
  collect_graph();
  expect_fired("");
  collect_graph();
  expect_fired("s1 s2 s3");
}

static void hang_half_the_heap_on(ebb_thread *t, const char *name) {
  node *bulk = new_bytes(t, OVER_HALF_THE_HEAP);
  ebb_store(t, slot_between(name, NULL), bulk);
}

TEST_IN_EVERY_MODE(SMALL_HEAP, soft_references_are_cleared_before_an_allocation_fails) {
  build_graph(t, "s1(A), root -> B, s2(B)");
  hang_half_the_heap_on(t, "A");
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, OVER_HALF_THE_HEAP));
  expect_fired("s1");

  build_graph(t, "s3(C)");
  assert_null(ebb_new_array(t, &ebb_bytes_type, 17 * MIB));
  assert_int_equal(ebb_error(), EBB_ENOMEM);
  expect_fired("s3");
}

TEST_IN_EVERY_MODE(SMALL_HEAP, a_soft_reference_behind_a_finalizer_gives_way_to_an_allocation) {
  build_graph(t, "root -> F* -> s(A)");
  hang_half_the_heap_on(t, "A");
  remove_edge("root -> F");
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, OVER_HALF_THE_HEAP));
  expect_fired("s");
}

SCENARIO(a_young_collection_clears_only_what_a_full_one_would) {
  build_old_graph(t, "root -> O, root -> B");
  node *young = new_node(t, 7);
  ebb_ref *to_young = NULL, *to_old = NULL;
  ebb_store(t, slot_between("O", NULL), young);
  EBB_ROOTS(t, to_young, to_old);
  to_young = ebb_ref_new(t, EBB_WEAK, young, graph_queue());
  to_old = ebb_ref_new(t, EBB_WEAK, named("B"), graph_queue());
  remove_edge("root -> B");
  assert_true(ebb_is_young(t, to_young));

  ebb_collect(t, EBB_YOUNG);
  assert_ptr_equal(ebb_ref_get(t, to_young), ((node *)named("O"))->left);
  collect_graph();
  assert_ptr_equal(ebb_ref_get(t, to_young), ((node *)named("O"))->left);
  assert_int_equal(((node *)named("O"))->left->number, 7);
  assert_null(ebb_ref_get(t, to_old));
  assert_ptr_equal(ebb_queue_poll(t, graph_queue()), to_old);
  assert_null(ebb_queue_poll(t, graph_queue()));
}

SCENARIO(a_young_reference_held_by_a_dead_old_object_is_never_delivered) {
  build_old_graph(t, "root -> O");
  node *referent = new_node(t, 0);
  node *reference = (node *)ebb_ref_new(t, EBB_WEAK, referent, graph_queue());
  ebb_store(t, slot_between("O", NULL), reference);
  remove_edge("root -> O");
  ebb_collect(t, EBB_YOUNG);
  assert_null(ebb_queue_poll(t, graph_queue()));
  collect_graph();
  assert_null(ebb_queue_poll(t, graph_queue()));
  expect_dead("O");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
