// Finalizers and cleaners, and the references that lie before and behind them.
#include "support/support.h"

enum { LONG_CHAIN = 5000 };

SCENARIO(weak_references_fire_before_a_finalizer_and_phantoms_after_it) {
  build_graph(t, "F* -> C, w1(F), w2(C), p1(F), p2(C), g(F), c(F)");
  collect_graph();
  expect_fired("w1 w2");
  expect_graph("F -> C");
  expect_run("F");
  collect_graph();
  expect_fired("g p1 p2");
  expect_run("c");
}

static void root_itself(ebb_thread *, node *object) { root_object("F", object); }

SCENARIO(resurrection_restores_neither_references_nor_the_finalizer) {
  build_graph(t, "F*, w(F), p(F)");
  when_finalized("F", root_itself);
  collect_graph();
  expect_run("F");
  collect_graph();
  expect_fired("w");
  expect_graph("root -> F");
  remove_edge("root -> F");
  collect_graph();
  expect_fired("p");
  expect_run("");
}

static void register_once_more(ebb_thread *, node *) {
  when_finalized("F", NULL);
  finalize_again("F");
}

SCENARIO(registering_again_earns_one_more_run) {
  build_graph(t, "F*, p(F)");
  when_finalized("F", register_once_more);
  for (int round = 0; round < 2; round++) {
    collect_graph();
    expect_run("F");
    expect_fired("");
  }
  collect_graph();
  expect_run("");
  expect_fired("p");
}

SCENARIO(chains_and_cycles_are_finalized_together) {
  build_graph(t, "F1* -> F2* -> F1, F2 -> F3*, p(F1)");
  collect_graph();
  expect_graph("F1 -> F2 -> F1, F2 -> F3");
  expect_run("F1 F2 F3");
  expect_fired("");
  collect_graph();
  expect_fired("p");
}

SCENARIO(an_object_awaiting_its_finalizer_is_a_root_that_a_weak_handle_yields) {
  build_graph(t, "F*, p(F), g(F)");
  for (int round = 0; round < 3; round++) {
    collect_graph();
    expect_fired("");
  }
  assert_ptr_equal(weak_get("g"), named("F"));
  root_object("F", weak_get("g"));
  expect_run("F");
  collect_graph();
  expect_fired("");
  expect_run("");
  expect_graph("root -> F");
}

// Returns the chain, which becomes the only path to the named reference.
static node *put_at_the_end_of_a_chain(ebb_thread *t, const char *name) {
  node *chain = new_list(t, LONG_CHAIN), *last = chain;
  while (last->left) last = last->left;
  ebb_store(t, &last->right, named(name));
  root_object(name, NULL);
  return chain;
}

SCENARIO(marking_through_a_phantom_makes_no_finalizable_object_strong) {
  build_graph(t, "root -> F*, w1(F), p1(F), root -> G*, w2(G), p2(G)");
  node *chain = put_at_the_end_of_a_chain(t, "p2");
  EBB_ROOTS(t, chain);
  remove_edge("root -> F, root -> G");
  collect_graph();
  expect_fired("w1 w2");
  expect_run("F G");
  collect_graph();
  expect_fired("p1 p2");
}

SCENARIO(the_order_of_visiting_a_phantom_and_its_finalizable_object_does_not_matter) {
  build_old_graph(t, "F*, w1(F), p1(F), G*, w2(G), root -> R -> p2(G)");
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_set_color(t, named("G"), EBB_KEPT);
  ebb_scan_object(t, named("p1"));
  ebb_scan_object(t, named("R"));
  ebb_scan_object(t, named("p2"));
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(ebb_color_of(t, named("F")), EBB_KEPT);
  assert_int_equal(ebb_color_of(t, named("G")), EBB_KEPT);
  ebb_run_to(t, EBB_IDLE);
  expect_fired("w1 w2");
  expect_run("F G");
  collect_graph();
  expect_fired("p1 p2");
}

SCENARIO(a_phantom_visited_late_does_not_save_what_a_finalizer_reaches) {
  build_graph(t, "root -> F* -> C -> G*, w(C), p(C)");
  node *chain = put_at_the_end_of_a_chain(t, "p");
  EBB_ROOTS(t, chain);
  remove_edge("root -> F");
  collect_graph();
  expect_fired("w");
  expect_run("F G");
  collect_graph();
  expect_fired("p");
}

static bool finalizer_saw_the_referent;

static void read_own_reference(ebb_thread *t, node *object) {
  finalizer_saw_the_referent = ebb_ref_get(t, (ebb_ref *)object->left) != NULL;
  require(!finalizer_saw_the_referent || ebb_ref_get(t, (ebb_ref *)object->left) == named("X"));
}

SCENARIO(a_reference_behind_a_finalizer_keeps_its_referent_for_it) {
  build_graph(t, "F* -> w1(X), w2(X), p(X)");
  when_finalized("F", read_own_reference);
  collect_graph();
  expect_fired("w2");
  expect_run("F");
  assert_true(finalizer_saw_the_referent);
  collect_graph();
  expect_fired("p");
}

SCENARIO(a_reference_behind_a_pending_finalizer_is_cleared_like_any_other) {
  build_graph(t, "F* -> w1(X), w2(X), p(X)");
  when_finalized("F", read_own_reference);
  collect_graph();
  expect_fired("w2");
  collect_graph();
  expect_fired("p w1");
  expect_run("F");
  assert_false(finalizer_saw_the_referent);
}

SCENARIO(a_phantom_behind_a_finalizer_keeps_its_referent_from_dying) {
  build_graph(t, "F* -> p1(X), p2(X)");
  collect_graph();
  expect_fired("");
  expect_run("F");
  collect_graph();
  expect_fired("p2");
}

SCENARIO(a_soft_reference_behind_a_finalizer_makes_nothing_strong) {
  build_graph(t, "F* -> s(G*), w(G)");
  collect_graph();
  expect_fired("w");
  expect_run("F G");
}

static void count_cleaning(ebb_thread *, void *data) { ((node *)data)->number++; }

SCENARIO(a_cleaner_runs_once_and_never_while_its_data_reaches_its_object) {
  build_graph(t, "c1(A), root -> B");
  assert_non_null(ebb_cleaner_add(t, named("B"), count_cleaning, named("B")));
  size_t before = ((node *)named("B"))->number;
  remove_edge("root -> B");
  root_object("c1", named("c1"));
  ebb_cleaner_run(t, named("c1"));
  expect_run("c1");
  ebb_cleaner_run(t, named("c1"));
  collect_graph();
  expect_run("");
  expect_dead("A");
  assert_int_equal(((node *)named("B"))->number, before);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
