// What a young cycle decides about references, ephemerons, weak slots and finalizers (R22).
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

#define MANUAL BY_HAND " finalizers=manual"

TEST_WITH(MANUAL, rooted_references_to_young_garbage_fire_and_soft_ones_wait) {
  build_graph(t, "w(A), p(A), e(A, V), V -> A, s(B), root -> C, w2(C), e2(C, U)");
  ebb_collect(t, EBB_YOUNG);
  expect_fired("e p w");
  expect_dead("A V");
}

TEST_WITH(MANUAL, a_young_object_is_finalized_in_the_order_of_a_full_collection) {
  build_graph(t, "F* -> C, F -> w3(X), w1(F), w2(C), p(C), g(F), e(F, V), w4(X)");
  ebb_collect(t, EBB_YOUNG);
  expect_fired("w1 w2 w4");
  expect_dead("");
  assert_false(ebb_is_young(t, named("C")));
  assert_ok(ebb_verify(t));
  expect_run("F");
  ebb_collect(t, EBB_FULL);
  expect_fired("e g p");
}

// Any of these references may be dead, for all that a young cycle knows.
TEST_WITH(MANUAL, a_reference_that_only_an_old_object_or_a_referent_leads_to_counts_as_strong) {
  build_old_graph(t, "O -> P, root -> K");
  build_graph(t, "O -> A -> w1(X), s(B), B -> w2(Y), e(K, C), C -> w3(Z)");
  ebb_collect(t, EBB_YOUNG);
  expect_fired("");
  expect_dead("");
}

TEST_WITH(MANUAL, reads_keep_before_the_decision_and_see_all_its_clearing_after) {
  build_graph(t, "w1(A), w2(B), p2(B), e(B, V), w3(F*), p3(F)");
  begin_young_cycle(t);
  while (cycle_step(thread_of(t), CYCLE_YOUNG, EBB_FOREVER)) {
  }
  root_object("A", weak_get("w1"));
  decide_young_cycle(t);
  assert_non_null(weak_get("w1"));
  assert_true(refers_to("w2", NULL) && refers_to("p2", NULL) && refers_to("w3", NULL));
  assert_false(refers_to("p3", NULL));
  assert_null(ebb_ephemeron_value(t, named("e")));
  assert_null(ebb_queue_poll(t, graph_queue()));
  end_young_cycle(t);
  expect_fired("e p2 w2 w3");
}

TEST_WITH(MANUAL, what_a_young_cycle_keeps_for_a_finalizer_outlives_the_full_one_beside_it) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_MARK_ENDED; phase++) {
    ebb_run_to(t, phase);
    build_graph(t, "F* -> A -> B");
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, EBB_IDLE);
    expect_graph("F -> A -> B");
    expect_run("F");
    ebb_collect(t, EBB_FULL);
    expect_dead("A B F");
    forget_graph();
  }
}

// The key is on a dirty card, and being old it looks marked to the young cycle.
TEST_WITH(MANUAL, a_young_cycle_does_not_wake_what_waits_in_a_full_one) {
  build_old_graph(t, "K -> A, e(K, V)");
  node *key = named("K");
  ebb_run_to(t, EBB_MARK_DRAINED);
  ebb_store(t, &key->right, NULL);  // As a store to its neighbour would.
  ebb_collect(t, EBB_YOUNG);
  ebb_run_to(t, EBB_IDLE);
  expect_fired("e");
  expect_dead("A K V");
}

TEST_WITH(MANUAL, a_queue_stays_whole_when_the_pause_that_evacuates_delivers_to_it) {
  ebb_queue *queue = ebb_queue_new(t);
  ebb_ref *first = NULL, *second = NULL;
  node *bystander = NULL;
  EBB_ROOTS(t, queue, first, second, bystander);
  bystander = new_node(t, 0);
  first = ebb_ref_new(t, EBB_WEAK, new_bytes(t, 1), queue);
  ebb_run_to(t, EBB_EVACUATING);
  second = ebb_ref_new(t, EBB_WEAK, new_bytes(t, 1), queue);
  ebb_run_to(t, EBB_IDLE);
  assert_true(stats_of(t).moved_bytes > 0);
  ebb_collect(t, EBB_YOUNG);
  assert_ptr_equal(ebb_queue_poll(t, queue), second);
  assert_ptr_equal(ebb_queue_poll(t, queue), first);
}

// ---- Trace functions and root callbacks

typedef struct slots {
  node *weak, *key, *value;
} slots;

static void trace_slots(ebb_visitor *v, void *object) {
  slots *s = object;
  ebb_visit_weak(v, &s->weak);
  ebb_visit_ephemeron(v, &s->key, &s->value);
}
static const ebb_type slots_type = {EBB_LAYOUT(slots), .trace = trace_slots};

static void fill(ebb_thread *t, slots *s, bool is_object) {
  node *weak = new_node(t, 1), *key = new_node(t, 2), *value = new_node(t, 3);
  value->left = key;
  if (is_object) ebb_will_change(t, s);
  *s = (slots){weak, key, value};
}

static void expect_only_the_held_key_to_stay(ebb_thread *t, slots *s, bool is_object,
                                             ebb_collection kind) {
  fill(t, s, is_object);
  ebb_collect(t, kind);
  assert_true(!s->weak && !s->key && !s->value);
  fill(t, s, is_object);
  node **far = new_refs(t, 1);  // So that the pair is seen before its key.
  far[0] = s->key;
  ebb_handle *handle = ebb_handle_new(t, far);
  ebb_collect(t, kind);
  assert_null(s->weak);
  assert_true(s->key->number == 2 && s->value->number == 3 && s->value->left == s->key);
  ebb_handle_free(t, handle);
}

TEST_WITH(BY_HAND, weak_slots_and_pairs_of_an_old_object_are_judged) {
  slots *s = ebb_new(t, &slots_type);
  assert_ok(ebb_pin(t, s));
  ebb_collect(t, EBB_FULL);
  expect_only_the_held_key_to_stay(t, s, true, EBB_YOUNG);
}

TEST_WITH(BY_HAND, weak_slots_and_pairs_of_a_root_callback_are_judged) {
  slots s = {0};
  assert_ok(ebb_root_callback_add(t, trace_slots, &s));
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_LAST_RESORT; kind++)
    expect_only_the_held_key_to_stay(t, &s, false, kind);
  assert_ok(ebb_root_callback_remove(t, trace_slots, &s));
}

TEST_WITH(BY_HAND, a_writer_or_a_clone_after_a_young_decision_finds_dead_slots_cleared) {
  for (int clones = 0; clones < 2; clones++) {
    slots *s = ebb_new(t, &slots_type);
    EBB_ROOTS(t, s);
    fill(t, s, true);
    begin_young_cycle(t);
    decide_young_cycle(t);
    if (clones) s = ebb_clone(t, s);
    if (!clones) ebb_will_change(t, s);
    assert_true(!s->weak && !s->key && !s->value);
    end_young_cycle(t);
  }
}

TEST_WITH(BY_HAND, a_weak_map_counts_its_young_dead_from_the_decision_on) {
  ebb_weak_map *map = ebb_weak_map_new(t);
  node **keys = NULL;
  EBB_ROOTS(t, map, keys);
  keys = new_numbered_nodes(t, 100);
  for (size_t i = 0; i < 100; i++) assert_ok(ebb_weak_map_put(t, map, keys[i], keys[i]));
  keep_every(t, keys, 10);
  begin_young_cycle(t);
  decide_young_cycle(t);
  assert_int_equal(ebb_weak_map_count(t, map), 10);
  end_young_cycle(t);
  assert_int_equal(ebb_weak_map_count(t, map), 10);
}

static void finalize_nothing(ebb_thread *, void *, void *) {}

TEST_WITH(MANUAL, what_is_kept_for_a_finalizer_does_not_raise_the_goal) {
  const pacer *p = &ebb_heap_of(t)->pacer;
  assert_ok(ebb_finalizer_add(t, new_bytes(t, 64 * MIB), finalize_nothing, NULL));
  ebb_collect(t, EBB_FULL);
  assert_true(ebb_finalizers_pending(t));
  assert_in_range(p->goal, 0, 20 * MIB);
  assert_int_equal(pacer_cycle_due(p, heap_usage_now(ebb_heap_of(t)), CYCLE_NONE), CYCLE_FULL);
}

static size_t whole_at_shutdown;

static void check_after_a_cycle(ebb_thread *t, void *object, void *) {
  EBB_ROOTS(t, object);
  ebb_collect(t, EBB_YOUNG);
  make_garbage(t, 64 * KIB);
  whole_at_shutdown += is_whole_list(object, 3);
}

// The cycle has looked for roots among the entries, and has yet to look for finalizers.
TEST_WITH(BY_HAND " finalizers=manual",
          finalizing_all_in_the_middle_of_a_young_cycle_loses_nothing) {
  for (int i = 0; i < 20; i++)
    assert_ok(ebb_finalizer_add(t, new_list(t, 3), check_after_a_cycle, NULL));
  begin_young_cycle(t);
  judgement_of(ebb_heap_of(t), CYCLE_YOUNG)->root_cursor = (entry_cursor){0};
  ebb_finalize_all(t);
  assert_int_equal(whole_at_shutdown, 20);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
