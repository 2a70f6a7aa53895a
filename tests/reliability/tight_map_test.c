// A weak map in a heap that has no room for a second table, and readers that a writer interrupts.
#include "precise/lifetime.h"

#include "reliability/wrap.h"
#include "support/support.h"

#define TIGHT "heap_max=4M"
enum { KEYS = 22000, TABLE_LENGTH = 65536 };  // That of the table which it would like next.

static ebb_weak_map *map;
static node **keys;
static void *ballast;
static uint64_t seed;

static void fill_map(ebb_thread *t) {
  skip_if_sanitized();
  map = NULL, keys = NULL, ballast = NULL;
  require(!ebb_root_add(t, &map) && !ebb_root_add(t, &keys) && !ebb_root_add(t, &ballast));
  map = ebb_weak_map_new(t);
  keys = new_numbered_nodes(t, KEYS);
  for (size_t i = 0; i < KEYS; i++) assert_ok(ebb_weak_map_put(t, map, keys[i], keys[i]));
  ballast = new_bytes(t, 500 * KIB);
  assert_null(ebb_new_array(t, &ebb_refs_type, TABLE_LENGTH));
  seed = 1;
}

// All but the first.
static void replace_keys(ebb_thread *t, size_t count) {
  for (size_t i = 0; i < count; i++) {
    node *key = new_node(t, i), **place = &keys[1 + random_below(&seed, KEYS - 1)];
    require(ebb_weak_map_get(t, map, *place) == *place);
    ebb_store(t, place, key);
    assert_ok(ebb_weak_map_put(t, map, key, key));
  }
}

TEST_WITH(TIGHT, it_goes_on_taking_keys_in_place_of_those_that_die) {
  fill_map(t);
  replace_keys(t, 6 * KEYS);
  ebb_collect(t, EBB_FULL);
  assert_int_equal(ebb_weak_map_count(t, map), KEYS);
}

// The keys last until the last resort, as they do if a reader keeps coming upon them.
TEST_WITH(TIGHT, the_entries_of_keys_that_die_in_a_last_resort_are_room) {
  fill_map(t);
  ballast = ebb_ref_new(t, EBB_SOFT, keys, NULL);
  keys = NULL;
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 3 * MIB));
}

// Its table has 16,384 places, and there is room for their entries but not for the next table.
TEST_WITH(TIGHT, keys_that_the_failed_rebuild_finds_dead_leave_places) {
  skip_if_sanitized();
  ebb_weak_map *crowded = ebb_weak_map_new(t);
  node **all = NULL;
  void **hoard = NULL;
  EBB_ROOTS(t, crowded, all, hoard);
  all = new_numbered_nodes(t, 16384);
  size_t count = 0;
  for (size_t i = 0; i < ebb_length(all); i++) ebb_hash(t, all[i]);
  while (count < 12000) assert_ok(ebb_weak_map_put(t, crowded, all[count++], NULL));
  for (void **more; (more = ebb_new_array(t, &ebb_refs_type, 500)); hoard = more) more[0] = hoard;
  for (int i = 0; i < 56; i++) hoard = hoard[0];
  while (ebb_weak_map_put(t, crowded, all[count], NULL) == EBB_OK) count++;
  assert_error(EBB_ENOMEM, "ebb_weak_map_places");
  for (size_t i = 0; i < 1000; i++) ebb_store(t, &all[i], NULL);
  assert_ok(ebb_weak_map_put(t, crowded, all[count], NULL));
}

// A reader reads the key of each entry that it passes. A writer may do anything between two.
static _Thread_local ptrdiff_t reads_until_writer;
static void (*writer)(ebb_thread *t);

WRAP(word, weak_read, (thread * t, const word *slot, bool keeps)) {
  word key = REAL(weak_read)(t, slot, keeps);
  if (--reads_until_writer == 0) writer(&t->fast);
  return key;
}

static void replace_all_keys(ebb_thread *t) { replace_keys(t, KEYS); }

TEST_WITH(TIGHT " moving=off", a_reader_finds_an_entry_that_moves_during_its_search) {
  fill_map(t);
  writer = replace_all_keys;
  for (size_t interrupted = 0; interrupted < 4; reads_until_writer = 0) {
    ebb_store(t, &keys[0], new_node(t, 0));
    assert_ok(ebb_weak_map_put(t, map, keys[0], keys[0]));
    reads_until_writer = 6;
    assert_ptr_equal(ebb_weak_map_get(t, map, keys[0]), keys[0]);
    interrupted += reads_until_writer <= 0;
  }
}

static void remove_the_only_key(ebb_thread *t) { require(ebb_weak_map_remove(t, map, map)); }

TEST_WITH("moving=off", an_entry_that_is_removed_during_iteration_is_not_given_without_its_value) {
  assert_ok(ebb_root_add(t, &map));
  map = ebb_weak_map_new(t);
  assert_ok(ebb_weak_map_put(t, map, map, map));
  void *key = NULL, *value = NULL;
  writer = remove_the_only_key;
  reads_until_writer = 1;
  assert_false(ebb_weak_map_next(t, map, &(size_t){0}, &key, &value));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
