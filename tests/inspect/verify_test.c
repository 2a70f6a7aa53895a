// Each rule of the verifier can fire, and `verify` and `stress` name the mistake that was made.
#include "support/support.h"

// Puts `word` in a slot with no barrier, and takes it out again.
static void expect_bad_slot(ebb_thread *t, void *word, const char *rule) {
  node *holder = named("H");
  holder->right = word;
  ebb_status verdict = ebb_verify(t);
  holder->right = NULL;
  assert_int_equal(verdict, EBB_ECORRUPT);
  assert_error(EBB_ECORRUPT, "node");
  assert_error(EBB_ECORRUPT, "right");
  assert_error(EBB_ECORRUPT, rule);
}

TEST(a_pointer_into_the_middle_of_an_object_is_found) {
  build_old_graph(t, "root -> H -> A");
  expect_bad_slot(t, &((node *)named("A"))->right, "middle");
}

TEST(a_pointer_to_a_dead_object_is_found) {
  build_old_graph(t, "root -> H, A");
  void *dead = named("A");
  ebb_collect(t, EBB_FULL);
  expect_bad_slot(t, dead, "forgotten root");
}

TEST(a_pointer_from_before_a_move_is_found) {
  build_graph(t, "root -> H -> A");
  void *stale = named("A");
  move_everything(t);
  expect_bad_slot(t, stale, "forgotten root");
}

TEST(a_young_object_stored_without_a_barrier_is_found) {
  build_old_graph(t, "root -> H");
  expect_bad_slot(t, new_node(t, 0), "forgotten barrier");
}

TEST(another_heaps_object_is_found) {
  build_old_graph(t, "root -> H");
  ebb_thread *other = open_heap("");
  expect_bad_slot(t, new_old_node(other, 0), "another heap");
  close_heap(other);
}

static void expect_bad_headers(ebb_thread *t, void *object) {
  uintptr_t *header = (uintptr_t *)object - 1, original = *header;
  const uintptr_t overruns[] = {UINT64_C(0x4141414141414141), 0x4140, (uintptr_t)header,
                                UINT64_C(0xfff0) << 48};
  for (size_t i = 0; i < COUNT_OF(overruns); i++) {
    *header = overruns[i];
    ebb_status verdict = ebb_verify(t);
    *header = original;
    assert_int_equal(verdict, EBB_ECORRUPT);
    assert_error(EBB_ECORRUPT, "header");
  }
}

TEST(an_overwritten_header_is_found) {
  build_old_graph(t, "root -> A -> B");
  expect_bad_headers(t, named("B"));
  expect_bad_headers(t, new_node(t, 0));
  expect_bad_headers(t, new_bytes(t, 10000));
}

TEST(a_bad_root_is_found) {
  node *object = new_old_node(t, 0);
  void *inside = &object->right;
  EBB_ROOTS(t, object, inside);
  assert_int_equal(ebb_verify(t), EBB_ECORRUPT);
  assert_error(EBB_ECORRUPT, "root");
}

TEST(a_broken_chain_of_root_frames_is_found) {
  node *object = NULL;
  EBB_ROOTS(t, object);
  void **frame = t->roots, *outer = frame[0];
  frame[0] = frame;
  ebb_status verdict = ebb_verify(t);
  frame[0] = outer;
  assert_int_equal(verdict, EBB_ECORRUPT);
  assert_error(EBB_ECORRUPT, "frame");
}

TEST_IN_EVERY_MODE("verify=on finalizers=manual", a_sound_heap_passes_at_every_phase) {
  build_graph(t, "root -> A -> B, F* -> w1(C), w2(D), s(E), p(F), g(A), c(D), e(A, V), G -> H");
  for (ebb_phase phase = EBB_IDLE; phase <= EBB_EVACUATING; phase++) {
    ebb_run_to(t, phase);
    ebb_store(t, &((node *)named("A"))->right, new_list(t, 10));
    assert_ok(ebb_verify(t));
  }
}

// ---- Mistakes that end the program

static void forget_a_barrier(ebb_thread *t) {
  node *old = new_old_node(t, 0);
  EBB_ROOTS(t, old);
  node *young = new_node(t, 1);
  old->left = young;
  ebb_collect(t, EBB_YOUNG);
}

TEST_WITHOUT_HEAP(verify_names_a_forgotten_barrier) {
  expect_abort("verify=on", forget_a_barrier, "forgotten barrier");
}

static void hide_from_the_marker(ebb_thread *t) {
  build_old_graph(t, "root -> R, root -> A -> X");
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, named("R"));
  *slot_between("R", NULL) = named("X");
  *slot_between("A", "X") = NULL;
  ebb_run_to(t, EBB_MARK_ENDED);
}

TEST_WITHOUT_HEAP(verify_checks_marking_against_a_second_marker) {
  expect_abort("verify=on", hide_from_the_marker, "forgotten barrier");
}

static void store_plainly_after_a_safepoint(ebb_thread *t) {
  node *holder = new_node(t, 0);
  EBB_ROOTS(t, holder);
  node *child = new_node(t, 1);
  holder->left = child;
  new_node(t, 2);
}

TEST_WITHOUT_HEAP(stress_names_a_forgotten_barrier_at_the_next_safepoint) {
  expect_abort("stress=1", store_plainly_after_a_safepoint, "forgotten barrier");
}

static void trace_left(ebb_visitor *v, void *object) { ebb_visit(v, &((node *)object)->left); }

static void change_a_traced_object_unannounced(ebb_thread *t) {
  static const ebb_type traced = {EBB_LAYOUT(node), .trace = trace_left};
  node *holder = ebb_new(t, &traced);
  EBB_ROOTS(t, holder);
  node *child = new_node(t, 1);
  holder->left = child;
  new_node(t, 2);
}

TEST_WITHOUT_HEAP(stress_names_a_forgotten_ebb_will_change) {
  expect_abort("stress=1", change_a_traced_object_unannounced, "ebb_will_change");
}

// The holder's first field is set from a variable that was not rooted while the holder was made.
static void use_unrooted(ebb_thread *t, node *unrooted) {
  node *holder = new_node(t, 1);
  EBB_ROOTS(t, holder);
  holder->left = unrooted;
  new_node(t, 2);
}

static void forget_a_young_root(ebb_thread *t) { use_unrooted(t, new_node(t, 0)); }
static void forget_an_old_root(ebb_thread *t) { use_unrooted(t, new_old_node(t, 0)); }
static void forget_a_large_root(ebb_thread *t) { use_unrooted(t, new_bytes(t, 100000)); }

static void forget_a_second_copy(ebb_thread *t) {
  node *rooted = new_old_node(t, 0);
  EBB_ROOTS(t, rooted);
  use_unrooted(t, rooted);
}

TEST_WITHOUT_HEAP(stress_names_a_forgotten_root_at_the_next_safepoint) {
  expect_abort("stress=1", forget_a_young_root, "forgotten root");
  expect_abort("stress=1", forget_an_old_root, "forgotten root");
  expect_abort("stress=1", forget_a_large_root, "forgotten root");
  expect_abort("stress=1", forget_a_second_copy, "forgotten root");
  expect_abort("stress=1 moving=off", forget_a_young_root, "forgotten root");
}

static void store_into_an_unrooted_object(ebb_thread *t) {
  node *unrooted = new_node(t, 0);
  ebb_store(t, &unrooted->left, new_node(t, 1));
  new_node(t, 2);
}

TEST_WITHOUT_HEAP(stress_names_a_store_into_an_object_that_has_moved) {
  expect_abort("stress=1", store_into_an_unrooted_object, "forgotten root");
}

TEST_WITH("stress=1", stress_poisons_what_an_object_leaves_behind) {
  skip_if_sanitized();  // They report the read itself.
  node *object = new_node(t, 7);
  const volatile node *stale = object;
  EBB_ROOTS(t, object);
  ebb_safepoint(t);
  assert_int_not_equal(stale->number, 7);
  assert_int_equal(object->number, 7);
}

TEST_WITH("stress=10", stress_collects_at_every_nth_safepoint_and_moves_all_that_can_move) {
  node *list = new_list(t, 100);
  EBB_ROOTS(t, list);
  for (int round = 0; round < 20; round++) {
    uintptr_t before = disguised(list);
    uint64_t collections = stats_of(t).full_collections;
    for (int i = 0; i < 10; i++) ebb_safepoint(t);
    assert_int_equal(stats_of(t).full_collections, collections + 1);
    assert_int_not_equal(disguised(list), before);
  }
  assert_true(is_whole_list(list, 100));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
