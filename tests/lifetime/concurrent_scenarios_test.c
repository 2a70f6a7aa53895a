// What a program sees when it reads references in the middle of a collection.
#include "support/support.h"

SCENARIO(a_get_just_before_marking_ends_saves_all_that_it_reaches) {
  build_old_graph(t, "F* -> C, w1(F), w2(F), w3(C)");
  ebb_run_to(t, EBB_MARK_DRAINED);
  assert_int_not_equal(ebb_color_of(t, named("F")), EBB_BLACK);
  root_object("F", weak_get("w1"));
  ebb_run_to(t, EBB_IDLE);
  expect_fired("");
  expect_run("");
  expect_graph("root -> F -> C");
}

SCENARIO(testing_or_clearing_a_reference_during_marking_keeps_nothing_alive) {
  build_old_graph(t, "w1(A), w2(A), p(A), g(A)");
  ebb_run_to(t, EBB_MARK_STARTED);
  assert_false(refers_to("w1", NULL));
  assert_false(refers_to("p", NULL));
  assert_false(refers_to("g", NULL));
  ebb_ref_clear(t, named("w2"));
  ebb_run_to(t, EBB_IDLE);
  expect_fired("g p w1 w2:cleared");
}

SCENARIO(after_the_decision_references_read_as_if_already_processed) {
  build_old_graph(t, "w1(A), p1(A), g1(A), w2(F*), p2(F), g2(F), root -> B, w3(B)");
  node *finalizable = named("F");
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_null(weak_get("w1"));
  assert_null(weak_get("w2"));
  assert_null(weak_get("g1"));
  assert_true(refers_to("w1", NULL));
  assert_true(refers_to("w2", NULL));
  assert_true(refers_to("p1", NULL));
  assert_true(refers_to("g1", NULL));
  assert_false(refers_to("p2", NULL));
  assert_ptr_equal(weak_get("w3"), named("B"));
  assert_ptr_equal(weak_get("g2"), finalizable);
  ebb_run_to(t, EBB_IDLE);
  expect_fired("g1 p1 w1 w2");
  expect_run("F");
}

SCENARIO(a_reference_behind_a_finalizer_reads_the_same_before_and_after_processing) {
  build_old_graph(t, "F* -> w(X), g(F)");
  ebb_run_to(t, EBB_MARK_ENDED);
  node *finalizable = weak_get("g");
  EBB_ROOTS(t, finalizable);
  assert_non_null(named("X"));
  assert_ptr_equal(ebb_ref_get(t, (ebb_ref *)finalizable->left), named("X"));
  ebb_run_to(t, EBB_IDLE);
  assert_non_null(named("X"));
  assert_ptr_equal(ebb_ref_get(t, (ebb_ref *)finalizable->left), named("X"));
  expect_fired("");
}

// Each result is hidden in an object that marking has finished with.
SCENARIO(every_kind_of_weak_read_before_the_decision_makes_its_result_live) {
  build_old_graph(t, "root -> R, root -> S, stale s(A), w(B), g(C), e(K, V)");
  ebb_run_to(t, EBB_MARK_DRAINED);
  node *first = named("R"), *second = named("S");
  ebb_store(t, &first->left, weak_get("s"));
  ebb_store(t, &first->right, weak_get("w"));
  ebb_store(t, &second->left, weak_get("g"));
  ebb_store(t, &second->right, ebb_ephemeron_key(t, named("e")));
  ebb_run_to(t, EBB_IDLE);
  expect_fired("");
  expect_dead("");
  expect_graph("R -> A, R -> B, S -> C, S -> K");
}

SCENARIO(reading_an_ephemerons_value_during_marking_keeps_the_value) {
  build_old_graph(t, "root -> R, e(K, V), V -> W");
  ebb_run_to(t, EBB_MARK_DRAINED);
  ebb_store(t, slot_between("R", NULL), ebb_ephemeron_value(t, named("e")));
  ebb_run_to(t, EBB_IDLE);
  expect_graph("R -> V -> W");
}

SCENARIO(after_the_decision_a_dead_ephemeron_reads_as_cleared) {
  build_old_graph(t, "e1(K, V), root -> L, e2(L, W)");
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_null(ebb_ephemeron_key(t, named("e1")));
  assert_null(ebb_ephemeron_value(t, named("e1")));
  assert_non_null(named("W"));
  assert_ptr_equal(ebb_ephemeron_value(t, named("e2")), named("W"));
  ebb_run_to(t, EBB_IDLE);
  expect_fired("e1");
}

SCENARIO(a_cycle_never_clears_a_reference_made_since_it_began) {
  build_old_graph(t, "g(F*)");
  ebb_run_to(t, EBB_MARK_ENDED);
  ebb_ref *late = ebb_ref_new(t, EBB_WEAK, weak_get("g"), NULL);
  EBB_ROOTS(t, late);
  ebb_collect(t, EBB_YOUNG);
  assert_ptr_equal(ebb_ref_get(t, late), named("F"));
  ebb_run_to(t, EBB_IDLE);
  assert_non_null(named("F"));
  assert_ptr_equal(ebb_ref_get(t, late), named("F"));
}

SCENARIO(a_reference_enqueued_by_hand_at_any_phase_is_delivered_once) {
  build_old_graph(t, "w1(A), w2(A), w3(A), w4(A)");
  ebb_run_to(t, EBB_MARK_STARTED);
  assert_true(ebb_ref_enqueue(t, named("w1")));
  ebb_run_to(t, EBB_MARK_DRAINED);
  assert_true(ebb_ref_enqueue(t, named("w2")));
  ebb_run_to(t, EBB_MARK_ENDED);
  ebb_ref_enqueue(t, named("w3"));
  ebb_run_to(t, EBB_IDLE);
  assert_false(ebb_ref_enqueue(t, named("w4")));
  expect_fired("w1 w2 w3 w4");
}

SCENARIO(a_reference_taken_from_its_queue_during_marking_survives) {
  build_old_graph(t, "root -> R, w1(A), w2(A), w3(A)");
  ebb_collect(t, EBB_FULL);
  remove_edge("root -> w1, root -> w2, root -> w3");
  node **taken = new_refs(t, 3);
  EBB_ROOTS(t, taken);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, taken);
  for (size_t i = 0; i < 3; i++) ebb_store(t, &taken[i], (node *)ebb_queue_poll(t, graph_queue()));
  ebb_run_to(t, EBB_IDLE);
  assert_non_null(named("w1"));
  assert_non_null(named("w2"));
  assert_non_null(named("w3"));
}

static void hide_in_a_scanned_object(ebb_thread *t, node *object) {
  ebb_store(t, slot_between("R", NULL), object);
}

SCENARIO(an_object_resurrected_during_marking_survives) {
  build_old_graph(t, "root -> R, F* -> C");
  when_finalized("F", hide_in_a_scanned_object);
  ebb_collect(t, EBB_FULL);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, named("R"));
  expect_run("F");
  ebb_run_to(t, EBB_IDLE);
  expect_graph("root -> R -> F -> C");
}

SCENARIO(a_finalizer_added_at_any_phase_runs_once_its_object_is_dead) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    build_old_graph(t, "root -> F");
    ebb_run_to(t, phase);
    finalize_again("F");
    ebb_run_to(t, EBB_IDLE);
    expect_run("");
    remove_edge("root -> F");
    ebb_collect(t, EBB_FULL);
    add_edge("root -> F");
    expect_run("F");
  }
}

SCENARIO(a_finalizer_added_after_the_decision_waits_for_a_later_one) {
  build_old_graph(t, "F* -> C, g(C)");
  ebb_run_to(t, EBB_MARK_ENDED);
  root_object("C", weak_get("g"));
  finalize_again("C");
  ebb_run_to(t, EBB_IDLE);
  expect_run("F");
  remove_edge("root -> C");
  ebb_collect(t, EBB_FULL);
  expect_run("C");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
