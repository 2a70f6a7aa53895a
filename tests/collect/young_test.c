// Young cycles: what they keep and free, within one pause and beside the program.
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

TEST(a_young_collection_keeps_survivors_in_place_and_leaves_nothing_young) {
  node *moved = new_list(t, 100), *pinned = NULL, **large = NULL;
  EBB_ROOTS(t, moved, pinned, large);
  pinned = new_node(t, 0);
  assert_ok(ebb_pin(t, pinned));
  large = new_refs(t, 10000);
  uintptr_t before = disguised(moved);
  assert_true(ebb_is_young(t, moved) && ebb_is_young(t, pinned) && ebb_is_young(t, large));
  ebb_collect(t, EBB_YOUNG);
  assert_false(ebb_is_young(t, moved) || ebb_is_young(t, pinned) || ebb_is_young(t, large));
  assert_int_equal(disguised(moved), before);
  assert_true(is_whole_list(moved, 100));
}

TEST(a_young_collection_keeps_sharing_and_cycles) {
  build_graph(t, "root -> A -> B -> A, A -> C -> C, B -> C");
  ebb_collect(t, EBB_YOUNG);
  make_garbage(t, MIB);
  expect_graph("root -> A -> B -> A, A -> C -> C, B -> C");
}

TEST_IN_EVERY_MODE("", every_kind_of_new_object_takes_plain_stores_at_each_phase) {
  static const size_t lengths[] = {1, 767, 768, 5000, 20000, 1000000};
  for (size_t i = 0; i < 10 * COUNT_OF(lengths); i++) {
    size_t length = lengths[i / 10];
    ebb_run_to(t, (ebb_phase)(i % 5));
    node *list = new_list(t, 3), **fresh = NULL;
    EBB_ROOTS(t, list, fresh);
    fresh = i % 2 ? ebb_new_unmoving(t, &ebb_refs_type, length) : new_refs(t, length);
    assert_true(ebb_is_young(t, fresh));
    fresh[0] = fresh[length - 1] = list;
    ebb_collect(t, EBB_YOUNG);
    assert_ptr_equal(fresh[length - 1], list);
    list = NULL;
    ebb_run_to(t, EBB_IDLE);
    assert_true(is_whole_list(fresh[0], 3));
  }
}

static void finalize_nothing(ebb_thread *, void *, void *) {}

TEST_WITH("stress=1", a_new_object_is_young_even_if_making_it_took_several_safepoints) {
  static const ebb_type finalized = {EBB_LAYOUT(node, left), .finalizer = finalize_nothing};
  assert_true(ebb_is_young(t, ebb_new(t, &finalized)));
  assert_true(ebb_is_young(t, new_refs(t, 1000000)));
  assert_true(ebb_is_young(t, ebb_ref_new(t, EBB_WEAK, new_node(t, 0), NULL)));
}

static void store_new_beside_old(ebb_thread *t, bool pins) {
  enum { COUNT = 2000 };
  node **old = new_refs(t, COUNT);
  EBB_ROOTS(t, old);
  for (size_t i = 0; i < COUNT; i++) {
    ebb_store(t, &old[i], new_node(t, i));
    if (pins) assert_ok(ebb_pin(t, old[i]));
    make_garbage(t, 4 * KIB);
  }
  ebb_collect(t, EBB_FULL);
  size_t beside_old = 0;
  for (size_t i = 0; i < 100 * COUNT; i++) {
    node *young = new_list(t, 2), *holder = old[i % COUNT];
    require(!holder->left || is_whole_list(holder->left, 2));
    ebb_store(t, &holder->left, young);
    if (((uintptr_t)young ^ (uintptr_t)holder) / BLOCK_BYTES) continue;
    beside_old++;
    assert_true(ebb_is_young(t, young) && !ebb_is_young(t, holder));
  }
  // Under a memory checker, free cells stay poisoned for longer than this.
  assert_true(beside_old > 0 || ebb_heap_of(t)->space.is_checked);
  assert_true(has_numbered_nodes(old, COUNT));
}

TEST_WITH("heap_max=8M",
          a_store_from_a_pinned_survivor_to_a_young_object_on_its_page_is_remembered) {
  store_new_beside_old(t, true);
}

TEST_WITH("moving=off", a_store_from_an_old_object_to_a_young_one_on_its_page_is_remembered) {
  store_new_beside_old(t, false);
}

// ---- Beside the program

TEST_WITH(BY_HAND, what_is_allocated_during_a_cycle_is_neither_freed_nor_made_old_by_it) {
  node *holder = new_node(t, 0);
  EBB_ROOTS(t, holder);
  begin_young_cycle(t);
  ebb_handle *dropped = ebb_weak_handle_new(t, new_node(t, 1));
  ebb_store(t, &holder->left, new_list(t, 3));
  ebb_handle *held = ebb_weak_handle_new(t, holder->left);
  end_young_cycle(t);
  assert_true(!ebb_is_young(t, holder) && ebb_is_young(t, holder->left) && !is_gone(t, dropped));
  ebb_collect(t, EBB_YOUNG);
  assert_true(is_gone(t, dropped) && !is_gone(t, held) && is_whole_list(holder->left, 3));
}

static void trace_left(ebb_visitor *v, void *object) { ebb_visit(v, &((node *)object)->left); }

static void hide_in_a_new_object(ebb_thread *t, const ebb_type *type, bool is_old) {
  node *from = ebb_new(t, type), *to = NULL;
  EBB_ROOTS(t, from, to);
  if (is_old) ebb_collect(t, EBB_YOUNG);
  node *list = new_list(t, 3);
  ebb_will_change(t, from);
  ebb_handle *watch = ebb_weak_handle_new(t, from->left = list);
  begin_young_cycle(t);
  to = new_node(t, 0);
  to->left = from->left;
  if (type->trace) {
    ebb_will_change(t, from);
    from->left = NULL;
  } else {
    ebb_store(t, &from->left, NULL);
  }
  end_young_cycle(t);
  assert_false(is_gone(t, watch));
  assert_true(is_whole_list(to->left, 3));
}

TEST_WITH(BY_HAND, nothing_can_be_hidden_from_a_young_cycle) {
  static const ebb_type traced = {EBB_LAYOUT(node), .trace = trace_left};
  for (int i = 0; i < 4; i++) hide_in_a_new_object(t, i % 2 ? &traced : &node_type, i / 2);
}

TEST_WITH(BY_HAND, a_weak_handle_keeps_before_the_decision_and_is_empty_after_it) {
  ebb_handle *read = ebb_weak_handle_new(t, new_node(t, 1));
  ebb_handle *unread = ebb_weak_handle_new(t, new_node(t, 2));
  begin_young_cycle(t);
  node *kept = ebb_handle_get(t, read);
  EBB_ROOTS(t, kept);
  decide_young_cycle(t);
  assert_null(ebb_handle_get(t, unread));
  assert_ptr_equal(ebb_handle_get(t, read), kept);
  end_young_cycle(t);
}

TEST_WITH(BY_HAND, one_barrier_serves_a_young_cycle_and_a_full_one_at_once) {
  node *holder = new_node(t, 0), *hiding = NULL;
  EBB_ROOTS(t, holder, hiding);
  ebb_store(t, &holder->left, new_list(t, 3));
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_store(t, &holder->right, new_list(t, 4));
  begin_young_cycle(t);
  hiding = new_node(t, 0);
  *hiding = *holder;
  ebb_store(t, &holder->left, NULL);
  ebb_store(t, &holder->right, NULL);
  end_young_cycle(t);
  ebb_run_to(t, EBB_IDLE);
  assert_ok(ebb_verify(t));
  assert_true(is_whole_list(hiding->left, 3) && is_whole_list(hiding->right, 4));
}

TEST(young_cycles_free_garbage_while_a_full_one_is_marking) {
  ebb_run_to(t, EBB_MARK_STARTED);
  make_garbage(t, scaled(400 * MIB));
  assert_int_equal(stats_of(t).full_collections, 0);
  assert_in_range(stats_of(t).committed_bytes, 0, 24 * MIB);
}

TEST(a_young_cycle_scans_only_the_part_of_an_array_that_was_written) {
  enum { LENGTH = 1000000 };
  node **nodes = new_numbered_nodes(t, LENGTH);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_FULL);
  ebb_store(t, &nodes[LENGTH / 2], new_node(t, LENGTH / 2));
  ebb_collect(t, EBB_YOUNG);
  assert_in_range(ebb_heap_of(t)->progress[CYCLE_YOUNG].work, 1, 100);
  assert_false(ebb_is_young(t, nodes[LENGTH / 2]));
}

// Its elements do not divide a card, so some lie across two.
TEST(an_element_that_straddles_two_cards_is_scanned_from_either) {
  enum { LENGTH = 300 };
  static const ebb_type flat = EBB_ARRAY_TYPE(node, left, right);
  node *array = ebb_new_array(t, &flat, LENGTH);
  EBB_ROOTS(t, array);
  for (size_t i = 0; i < 2 * LENGTH; i++) {
    ebb_collect(t, EBB_YOUNG);
    node **slot = i % 2 ? &array[i / 2].left : &array[i / 2].right;
    ebb_store(t, slot, new_node(t, i));
    ebb_collect(t, EBB_YOUNG);
    assert_ok(ebb_verify(t));
  }
}

TEST_WITH("heap_max=4M", changed_objects_are_remembered_though_no_list_has_room_for_them) {
  enum { COUNT = 30000 };
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_FULL);
  node *young = new_node(t, 7);
  ebb_handle *watch = ebb_weak_handle_new(t, young);
  for (size_t i = 0; i < COUNT; i++) ebb_will_change(t, nodes[i]);
  nodes[COUNT - 1]->left = young;
  assert_true(ebb_heap_of(t)->space.chore_count[CHORE_CHANGING] > 0);
  ebb_collect(t, EBB_YOUNG);
  assert_false(is_gone(t, watch));
}

TEST_WITH(BY_HAND, native_memory_that_calls_for_a_full_cycle_hurries_the_young_one) {
  node *list = new_list(t, 1000);
  EBB_ROOTS(t, list);
  begin_young_cycle(t);
  ebb_heap *heap = ebb_heap_of(t);
  external_add(heap, 256 * MIB);  // Reporting it would also fill the nursery.
  pace(thread_of(t), PACE_BYTES);
  assert_true(stats_of(t).pacing_slices > 0);
  external_add(heap, -256 * (int64_t)MIB);
}

static void trace_slowly(ebb_visitor *, void *) {
  nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

TEST_WITH("pause=10ms", a_pause_that_passes_the_goal_is_counted) {
  static const ebb_type slow_type = {EBB_LAYOUT(node), .trace = trace_slowly};
  node *slow = ebb_new(t, &slow_type);
  EBB_ROOTS(t, slow);
  ebb_collect(t, EBB_COMPACT);
  assert_true(stats_of(t).pauses_over_goal > 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
