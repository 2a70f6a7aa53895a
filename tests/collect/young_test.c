// Young collections: copying, promotion in place, and giving up at the deadline.
#include <time.h>

#include "support/support.h"

TEST(a_young_collection_copies_survivors_and_leaves_nothing_young) {
  node *moved = new_list(t, 100), *pinned = NULL, **large = NULL;
  EBB_ROOTS(t, moved, pinned, large);
  pinned = new_node(t, 0);
  assert_ok(ebb_pin(t, pinned));
  large = new_refs(t, 10000);
  uintptr_t before = disguised(moved);
  assert_true(ebb_is_young(t, moved) && ebb_is_young(t, pinned) && ebb_is_young(t, large));
  ebb_collect(t, EBB_YOUNG);
  assert_false(ebb_is_young(t, moved) || ebb_is_young(t, pinned) || ebb_is_young(t, large));
  assert_int_not_equal(disguised(moved), before);
  assert_true(is_whole_list(moved, 100));
}

TEST(a_young_collection_keeps_sharing_and_cycles) {
  build_graph(t, "root -> A -> B -> A, A -> C -> C, B -> C");
  ebb_collect(t, EBB_YOUNG);
  assert_true(stats_of(t).moved_bytes > 0);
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

static void finalize_nothing(ebb_thread *t, void *object, void *data) {
  (void)t, (void)object, (void)data;
}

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
    if (((uintptr_t)young ^ (uintptr_t)holder) >> EBB_PAGE_SHIFT) continue;
    beside_old++;
    assert_true(ebb_is_young(t, young) && !ebb_is_young(t, holder));
  }
  assert_true(beside_old > 0);
  assert_true(has_numbered_nodes(old, COUNT));
}

TEST_WITH("heap_max=8M",
          a_store_from_a_pinned_survivor_to_a_young_object_on_its_page_is_remembered) {
  store_new_beside_old(t, true);
}

TEST_WITH("moving=off", a_store_from_an_old_object_to_a_young_one_on_its_page_is_remembered) {
  store_new_beside_old(t, false);
}

TEST(a_nursery_that_mostly_survives_is_promoted_in_place) {
  size_t length = 1500000;
  node *list = new_list(t, length);
  assert_true(is_whole_list(list, length));
  assert_true(stats_of(t).promotions_in_place > 0);
  assert_in_range(stats_of(t).moved_bytes, 0, length * NODE_BYTES / 2);
}

// ---- Undo. A trace function that outstays the goal makes the deadline come at a known point.

static bool is_dawdling;

static void trace_slowly(ebb_visitor *v, void *object) {
  ebb_visit(v, &((node *)object)->left);
  if (__atomic_exchange_n(&is_dawdling, false, __ATOMIC_RELAXED))
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

static void count_finalizer(ebb_thread *t, void *object, void *count) {
  (void)t, (void)object;
  ++*(size_t *)count;
}

static void count_release(void *count) { ++*(size_t *)count; }

static node *new_slow_list(ebb_thread *t, size_t length) {
  static const ebb_type slow_type = {EBB_LAYOUT(node), .trace = trace_slowly};
  node *list = new_list(t, length);
  EBB_ROOTS(t, list);
  node *slow = ebb_new(t, &slow_type);
  *slow = (node){list, NULL, length};
  return slow;
}

static void collect_past_the_deadline(ebb_thread *t) {
  ebb_stats before = stats_of(t);
  __atomic_store_n(&is_dawdling, true, __ATOMIC_RELAXED);
  ebb_collect(t, EBB_YOUNG);
  assert_int_equal(stats_of(t).undone_collections, before.undone_collections + 1);
  assert_int_equal(stats_of(t).promotions_in_place, before.promotions_in_place + 1);
}

TEST_WITH("pause=10ms finalizers=manual",
          a_young_collection_that_meets_its_deadline_is_undone_completely) {
  static size_t finalized, released;
  node *old = new_old_node(t, 0), *young = NULL, *slow = NULL;
  ebb_ref *ref = NULL;
  EBB_ROOTS(t, old, young, slow, ref);
  young = new_node(t, 1);
  ref = ebb_ref_new(t, EBB_WEAK, young, NULL);
  slow = new_slow_list(t, 5000);
  ebb_store(t, &old->left, young);
  ebb_handle *handle = ebb_handle_new(t, young), *weak = ebb_weak_handle_new(t, young);
  ebb_side_table *table = ebb_side_table_create(t, count_release);
  assert_ok(ebb_side_table_put(t, table, young, &released));
  assert_ok(ebb_finalizer_add(t, young, count_finalizer, &finalized));
  assert_ok(ebb_monitor_enter(t, young));
  uint32_t hash = ebb_hash(t, young);
  uintptr_t before = disguised(young);

  collect_past_the_deadline(t);
  assert_int_equal(disguised(young), before);
  for (int round = 0; round < 2; round++) {
    assert_ok(ebb_verify(t));
    assert_false(ebb_is_young(t, young));
    assert_ptr_equal(old->left, young);
    assert_ptr_equal(ebb_ref_get(t, ref), young);
    assert_ptr_equal(ebb_handle_get(t, handle), young);
    assert_ptr_equal(ebb_handle_get(t, weak), young);
    assert_ptr_equal(ebb_side_table_get(t, table, young), &released);
    assert_int_equal(ebb_hash(t, young), hash);
    assert_true(ebb_monitor_is_held(t, young));
    assert_true(is_whole_list(slow, 5001));
    ebb_collect(t, EBB_COMPACT);
  }
  ebb_run_finalizers(t);
  assert_int_equal(finalized + released, 0);
}

TEST_WITHOUT_HEAP(slots_that_were_promoted_in_place_are_still_found_by_evacuation) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    ebb_thread *own = open_heap("pause=10ms");
    {
      node *target = new_old_node(own, 7), *holder = NULL, *slow = NULL;
      EBB_ROOTS(own, target, holder, slow);
      ebb_run_to(own, phase);
      uintptr_t before = disguised(target);
      holder = new_node(own, 0);
      holder->left = target;
      slow = new_slow_list(own, 5000);
      collect_past_the_deadline(own);
      ebb_run_to(own, EBB_IDLE);
      assert_int_not_equal(disguised(target), before);
      assert_ptr_equal(holder->left, target);
      assert_ok(ebb_verify(own));
    }
    close_heap(own);
  }
}

TEST_WITH("pause=none", with_no_goal_a_young_collection_takes_its_time) {
  node *slow = new_slow_list(t, 5000);
  EBB_ROOTS(t, slow);
  __atomic_store_n(&is_dawdling, true, __ATOMIC_RELAXED);
  ebb_collect(t, EBB_YOUNG);
  assert_int_equal(stats_of(t).undone_collections, 0);
  assert_true(stats_of(t).pause_max_ns >= 30000000);
}

TEST_WITH("pause=10ms", a_pause_that_passes_the_goal_is_counted) {
  node *slow = new_slow_list(t, 5000);
  EBB_ROOTS(t, slow);
  collect_past_the_deadline(t);
  assert_true(stats_of(t).pauses_over_goal > 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
