// Ephemerons and weak maps: a value lives as long as its key, and never keeps that key.
#include "precise/collect.h"

#include "support/by_hand.h"
#include "support/support.h"

SCENARIO(a_value_that_points_at_its_key_does_not_keep_it) {
  build_graph(t, "root -> K, e(K, V), V -> K, w(V)");
  collect_graph();
  expect_fired("");
  expect_graph("V -> K");
  remove_edge("root -> K");
  collect_graph();
  expect_fired("e w");
}

SCENARIO(a_dead_ephemeron_keeps_no_value) {
  build_graph(t, "root -> K, unrooted e(K, V), w(V)");
  collect_graph();
  expect_fired("w");
}

static void expect_value_still_there(ebb_thread *t, node *key) {
  require(ebb_ephemeron_key(t, named("e")) == key);
  require(named("V") && ebb_ephemeron_value(t, named("e")) == named("V"));
}

SCENARIO(the_finalizer_of_a_key_still_finds_its_value) {
  build_graph(t, "e(K*, V*), w(V), p(V)");
  when_finalized("K", expect_value_still_there);
  collect_graph();
  expect_fired("w");
  expect_run("K V");
  collect_graph();
  expect_fired("e p");
}

SCENARIO(an_ephemeron_behind_a_finalizer_keeps_its_value_only_for_a_key_that_survives) {
  build_graph(t, "F* -> e1(K, V), F -> e2(L, W), root -> K, w(V)");
  collect_graph();
  expect_fired("e2 w");
  expect_dead("L W");
}

SCENARIO(ephemerons_and_soft_references_reach_one_fixed_point) {
  build_graph(t, "root -> K, e2(B, C), e1(K, A), A -> s(B), w(C)");
  collect_graph();
  expect_fired("");
  expect_dead("");
}

typedef enum chain_order { FORWARD, REVERSE, SHUFFLED } chain_order;

// Ephemerons from each key to the next, in an array of the given order; *first is the first key.
static ebb_ephemeron **new_chain(ebb_thread *t, size_t length, chain_order order, node **first) {
  node **keys = new_numbered_nodes(t, length + 1);
  EBB_ROOTS(t, keys);
  ebb_ephemeron **chain = new_refs(t, length);
  EBB_ROOTS(t, chain);
  uint64_t seed = length;
  for (size_t i = 0; i < length; i++) {
    size_t link = order == REVERSE ? length - 1 - i : i;
    size_t place = order == SHUFFLED ? random_below(&seed, i + 1) : i;
    ebb_store(t, &chain[i], chain[place]);
    ebb_store(t, &chain[place], ebb_ephemeron_new(t, keys[link], keys[link + 1]));
  }
  *first = keys[0];
  return chain;
}

static size_t count_intact(ebb_thread *t, ebb_ephemeron **chain) {
  size_t intact = 0;
  for (size_t i = 0; i < ebb_length(chain); i++) {
    const node *key = ebb_ephemeron_key(t, chain[i]), *value = ebb_ephemeron_value(t, chain[i]);
    require(key ? value && value->number == key->number + 1 : !value);
    intact += key != NULL;
  }
  return intact;
}

// A fixed point found by rounds would also need minutes for the longer chains.
SCENARIO(a_chain_of_ephemerons_in_any_order_is_traced_once) {
  for (size_t length = 10000; length <= scaled(100000); length *= 10) {
    for (chain_order order = FORWARD; order <= SHUFFLED; order++) {
      node *first = NULL;
      EBB_ROOTS(t, first);
      ebb_ephemeron **chain = new_chain(t, length, order, &first);
      EBB_ROOTS(t, chain);
      ebb_collect(t, EBB_FULL);
      uint64_t before = stats_of(t).marked_objects;
      collect_fully(t);
      assert_in_range(stats_of(t).marked_objects - before, length, 4 * length);
      assert_int_equal(count_intact(t, chain), length);
      first = NULL;
      collect_fully(t);
      assert_int_equal(count_intact(t, chain), 0);
    }
  }
}

// ---- Weak maps

enum { ENTRIES = 3000 };

// Maps each key to a node of the same number that points back at it.
static ebb_weak_map *new_map_of(ebb_thread *t, node **keys) {
  EBB_ROOTS(t, keys);
  ebb_weak_map *map = ebb_weak_map_new(t);
  EBB_ROOTS(t, map);
  for (size_t i = 0; i < ebb_length(keys); i++) {
    node *value = new_node(t, i);
    value->left = keys[i];
    require(ebb_weak_map_put(t, map, keys[i], value) == EBB_OK);
  }
  return map;
}

static bool maps_each_key(ebb_thread *t, ebb_weak_map *map, node **keys) {
  for (size_t i = 0; i < ebb_length(keys); i++) {
    if (!keys[i]) continue;
    const node *value = ebb_weak_map_get(t, map, keys[i]);
    if (!value || value->number != i || value->left != keys[i]) return false;
  }
  return true;
}

SCENARIO(a_weak_map_keeps_the_entries_of_live_keys_and_drops_the_rest) {
  node **keys = new_numbered_nodes(t, ENTRIES);
  EBB_ROOTS(t, keys);
  ebb_weak_map *map = new_map_of(t, keys);
  EBB_ROOTS(t, map);
  assert_int_equal(ebb_weak_map_count(t, map), ENTRIES);
  keep_every(t, keys, 3);
  collect_fully(t);
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > 0);
  assert_int_equal(ebb_weak_map_count(t, map), ENTRIES / 3);
  assert_true(maps_each_key(t, map, keys));
}

TEST(a_weak_map_replaces_and_removes_by_identity) {
  build_graph(t, "root -> K, root -> L, root -> A, root -> B");
  ebb_weak_map *map = ebb_weak_map_new(t);
  EBB_ROOTS(t, map);
  assert_null(ebb_weak_map_get(t, map, named("K")));
  assert_ok(ebb_weak_map_put(t, map, named("K"), named("A")));
  assert_ok(ebb_weak_map_put(t, map, named("K"), named("B")));
  assert_ptr_equal(ebb_weak_map_get(t, map, named("K")), named("B"));
  assert_null(ebb_weak_map_get(t, map, named("L")));
  assert_int_equal(ebb_weak_map_count(t, map), 1);
  assert_int_equal(ebb_weak_map_remove(t, map, named("L")), 0);
  assert_int_equal(ebb_weak_map_remove(t, map, named("K")), 1);
  assert_int_equal(ebb_weak_map_remove(t, map, named("K")), 0);
  assert_null(ebb_weak_map_get(t, map, named("K")));
  assert_int_equal(ebb_weak_map_count(t, map), 0);
  remove_edge("root -> A, root -> B");
  ebb_collect(t, EBB_FULL);
  expect_dead("A B");
}

TEST(iterating_a_weak_map_meets_each_live_entry_once_across_moves) {
  node **keys = new_numbered_nodes(t, ENTRIES);
  EBB_ROOTS(t, keys);
  ebb_weak_map *map = new_map_of(t, keys);
  EBB_ROOTS(t, map);
  keep_every(t, keys, 2);
  ebb_collect(t, EBB_FULL);
  uint64_t moved = stats_of(t).moved_bytes;
  size_t cursor = 0, seen = 0;
  bool was_seen[ENTRIES] = {false};
  for (void *key, *value; ebb_weak_map_next(t, map, &cursor, &key, &value);) {
    size_t number = ((node *)key)->number;
    assert_ptr_equal(((node *)value)->left, key);
    assert_false(was_seen[number]);
    was_seen[number] = true;
    if (++seen == ENTRIES / 4) compact_everything(t);
  }
  assert_int_equal(seen, ENTRIES / 2);
  assert_true(stats_of(t).moved_bytes > moved);
}

TEST(a_weak_map_that_grows_at_any_phase_loses_no_entry_and_keeps_no_dead_key) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    node **keys = new_numbered_nodes(t, ENTRIES), **later = NULL;
    EBB_ROOTS(t, keys, later);
    ebb_weak_map *map = new_map_of(t, keys);
    EBB_ROOTS(t, map);
    later = new_numbered_nodes(t, 4 * ENTRIES);
    keep_every(t, keys, 2);
    ebb_run_to(t, phase);
    for (size_t i = 0; i < 4 * ENTRIES; i++) assert_ok(ebb_weak_map_put(t, map, later[i], keys));
    ebb_run_to(t, EBB_IDLE);
    assert_true(maps_each_key(t, map, keys));
    assert_ptr_equal(ebb_weak_map_get(t, map, later[0]), keys);
    ebb_collect(t, EBB_FULL);
    assert_int_equal(ebb_weak_map_count(t, map), ENTRIES / 2 + 4 * ENTRIES);
  }
}

TEST_WITH("heap_max=4M", a_weak_map_of_short_lived_keys_does_not_grow_without_end) {
  ebb_weak_map *map = ebb_weak_map_new(t);
  EBB_ROOTS(t, map);
  for (size_t i = 0; i < scaled(300000); i++) {
    node *key = new_node(t, i);
    assert_ok(ebb_weak_map_put(t, map, key, key));
  }
}

static void use_shared_map(ebb_thread *t, void *handle) {
  node **keys = new_numbered_nodes(t, ENTRIES);
  EBB_ROOTS(t, keys);
  for (size_t i = 0; i < ENTRIES; i++) {
    node *value = new_node(t, i);
    value->left = keys[i];
    require(ebb_weak_map_put(t, ebb_handle_get(t, handle), keys[i], value) == EBB_OK);
    require(ebb_weak_map_get(t, ebb_handle_get(t, handle), keys[i / 2]));
    if (i % 1000 == 0) collect_fully(t);
  }
  require(maps_each_key(t, ebb_handle_get(t, handle), keys));
}

TEST(a_weak_maps_dead_entries_go_though_it_is_not_used_and_its_places_when_it_is) {
  enum { COUNT = 100000 };
  ebb_weak_map *map = ebb_weak_map_new(t);
  node **keys = NULL;
  EBB_ROOTS(t, map, keys);
  keys = new_numbered_nodes(t, COUNT);
  for (size_t i = 0; i < COUNT; i++) assert_ok(ebb_weak_map_put(t, map, keys[i], NULL));
  keys = NULL;
  ebb_collect(t, EBB_FULL);
  ebb_collect(t, EBB_FULL);
  assert_in_range(stats_of(t).live_bytes, 0, 3 * sizeof(void *) * COUNT);
  assert_ok(ebb_weak_map_put(t, map, map, NULL));
  ebb_collect(t, EBB_FULL);
  assert_in_range(stats_of(t).live_bytes, 0, KIB);
  assert_int_equal(ebb_weak_map_count(t, map), 1);
}

TEST_WITH(BY_HAND, a_weak_maps_entries_do_not_wait_for_keys_that_are_live_anyway) {
  enum { COUNT = 5000 };
  ebb_weak_map *map = ebb_weak_map_new(t);
  node *keys = NULL, *key = NULL;
  EBB_ROOTS(t, map, keys, key);
  keys = new_list(t, COUNT);
  for (key = keys; key; key = key->left) assert_ok(ebb_weak_map_put(t, map, key, key));
  ebb_collect(t, EBB_FULL);
  assert_int_equal(ebb_weak_map_count(t, map), COUNT);
  assert_false(ebb_heap_of(t)->space.uses_waiters);
}

// Each map is reached through the table of the last, so steps end with only a table left to trace.
TEST_WITH(BY_HAND, marking_does_not_end_before_a_weak_maps_table_is_traced) {
  enum { MAPS = 20, KEYS = 100 };
  node **keys = new_numbered_nodes(t, KEYS);
  ebb_weak_map *inner = NULL, *map = NULL;
  word first = 0;
  EBB_ROOTS(t, keys, inner, map);
  for (size_t i = 0; i < MAPS; i++) {
    inner = map;
    map = ebb_weak_map_new(t);
    if (!i) first = (word)map;
    for (size_t k = 0; k < KEYS; k++) assert_ok(ebb_weak_map_put(t, map, keys[k], inner));
  }
  inner = NULL;
  begin_young_cycle(t);
  while (mark_has_work(ebb_heap_of(t), CYCLE_YOUNG)) cycle_step(thread_of(t), CYCLE_YOUNG, 1);
  assert_true(cell_is_old(&ebb_heap_of(t)->space, first));
  end_young_cycle(t);
}

TEST(threads_share_a_weak_map) {
  ebb_handle *map = ebb_handle_new(t, ebb_weak_map_new(t));
  run_workers(t, 3, use_shared_map, map);
  ebb_collect(t, EBB_FULL);
  assert_int_equal(ebb_weak_map_count(t, ebb_handle_get(t, map)), 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
