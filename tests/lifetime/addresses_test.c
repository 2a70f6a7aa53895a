// Pins, hashes and side tables, which must stay right while objects move.
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

enum { COUNT = 400, PAYLOAD = 1000, FOUR_PAGES = 4 * 65536 / NODE_BYTES };

static void assert_moved_since(ebb_thread *t, uint64_t moved_bytes) {
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > moved_bytes);
}

// ---- Pins

SCENARIO(a_pinned_array_stays_put_while_its_neighbours_move) {
  node **before = new_numbered_nodes(t, COUNT), **after = NULL;
  ebb_ref *weak = NULL;
  EBB_ROOTS(t, before, after, weak);
  make_garbage(t, 8 * KIB);
  char *pinned = new_bytes(t, PAYLOAD), *inside = pinned + 8;
  assert_ok(ebb_pin(t, pinned));
  weak = ebb_ref_new(t, EBB_WEAK, pinned, NULL);
  after = new_numbered_nodes(t, COUNT);

  ebb_collect(t, EBB_YOUNG);
  assert_ptr_equal(ebb_ref_get(t, weak), pinned);
  keep_every(t, before, 2);
  keep_every(t, after, 2);
  collect_fully(t);
  compact_everything(t);
  assert_moved_since(t, 0);
  fill_pattern(inside - 8, PAYLOAD, 1);

  assert_ptr_equal(ebb_ref_get(t, weak), pinned);
  assert_int_equal(ebb_length(pinned), PAYLOAD);
  assert_true(has_numbered_nodes(before, COUNT / 2));
  assert_true(has_numbered_nodes(after, COUNT / 2));
  make_garbage(t, MIB);
  assert_true(has_pattern(pinned, PAYLOAD, 1));
}

SCENARIO(pins_are_counted) {
  build_graph(t, "w(P), root -> A");
  node *pinned = named("P");
  assert_ok(ebb_pin(t, pinned));
  assert_ok(ebb_pin(t, pinned));
  assert_ok(ebb_unpin(t, pinned));
  compact_everything(t);
  assert_ptr_equal(weak_get("w"), pinned);
  assert_ok(ebb_unpin(t, pinned));
  collect_fully(t);
  expect_fired("w");
  assert_int_equal(ebb_unpin(t, named("A")), EBB_ESTATE);
  assert_error(EBB_ESTATE, "pin");
}

static node **new_sparse_old_nodes(ebb_thread *t) {
  node **nodes = new_numbered_nodes(t, FOUR_PAGES);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_YOUNG);
  keep_every(t, nodes, 8);
  return nodes;
}

TEST(compaction_moves_around_a_pinned_old_object_and_updates_its_slots) {
  node **nodes = new_sparse_old_nodes(t);
  EBB_ROOTS(t, nodes);
  node *pinned = nodes[FOUR_PAGES / 2], *child = nodes[FOUR_PAGES - 8];
  assert_ok(ebb_pin(t, pinned));
  ebb_store(t, &pinned->left, child);
  compact_everything(t);
  assert_ptr_equal(nodes[FOUR_PAGES / 2], pinned);
  assert_ptr_not_equal(pinned->left, child);
  assert_ptr_equal(pinned->left, nodes[FOUR_PAGES - 8]);
  assert_true(has_numbered_nodes(nodes, FOUR_PAGES / 8));
}

TEST(an_object_pinned_at_any_phase_is_not_evacuated) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    node **nodes = new_sparse_old_nodes(t);
    EBB_ROOTS(t, nodes);
    ebb_run_to(t, phase);
    uint64_t moved = stats_of(t).moved_bytes;
    node *pinned = nodes[FOUR_PAGES / 2];
    assert_ok(ebb_pin(t, pinned));
    ebb_run_to(t, EBB_IDLE);
    assert_moved_since(t, moved);
    assert_ptr_equal(nodes[FOUR_PAGES / 2], pinned);
    assert_true(has_numbered_nodes(nodes, FOUR_PAGES / 8));
    assert_ok(ebb_unpin(t, pinned));
  }
}

TEST(an_unpinned_object_moves_again) {
  node *ballast = new_list(t, FOUR_PAGES), *object = NULL;
  EBB_ROOTS(t, ballast, object);
  compact_everything(t);
  object = new_old_node(t, 3);
  uintptr_t before = disguised(object);
  assert_ok(ebb_pin(t, object));
  ballast = NULL;
  compact_everything(t);
  assert_int_equal(disguised(object), before);
  assert_ok(ebb_unpin(t, object));
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_int_not_equal(disguised(object), before);
}

TEST(every_object_of_a_nursery_can_be_pinned) {
  node **nodes = new_numbered_nodes(t, FOUR_PAGES);
  EBB_ROOTS(t, nodes);
  static node *places[FOUR_PAGES];
  for (size_t i = 0; i < FOUR_PAGES; i++) assert_ok(ebb_pin(t, places[i] = nodes[i]));
  compact_everything(t);
  assert_memory_equal(places, nodes, sizeof places);
  assert_true(has_numbered_nodes(nodes, FOUR_PAGES));
  for (size_t i = 0; i < FOUR_PAGES; i++) assert_ok(ebb_unpin(t, places[i]));
}

// ---- References that move

static void count_cleaning(ebb_thread *, void *count) { ++*(size_t *)count; }

SCENARIO(references_that_move_with_their_referents_and_queue_are_judged_rightly) {
  size_t cleaned = 0;
  node *ballast = new_list(t, COUNT), **objects = NULL;
  ebb_ref **refs = NULL;
  ebb_queue *queue = NULL;
  EBB_ROOTS(t, ballast, objects, refs, queue);
  compact_everything(t);
  queue = ebb_queue_new(t);
  objects = new_numbered_nodes(t, COUNT);
  refs = new_refs(t, COUNT);
  for (size_t i = 0; i < COUNT; i++) {
    make_garbage(t, 100);
    ebb_store(t, &refs[i], ebb_ref_new(t, EBB_WEAK, objects[i], queue));
    if (i % 2) assert_non_null(ebb_cleaner_add(t, objects[i], count_cleaning, &cleaned));
  }
  if (current_mode()->holds || current_mode()->compacts) ebb_collect(t, EBB_YOUNG);
  uintptr_t before[] = {disguised(queue), disguised(refs[COUNT - 1]),
                        disguised(objects[COUNT - 2])};
  keep_every(t, objects, 2);
  ballast = NULL;

  collect_fully(t);
  ebb_run_finalizers(t);
  assert_moved_as_the_mode_says(disguised(queue) != before[0]);
  assert_moved_as_the_mode_says(disguised(refs[COUNT - 1]) != before[1]);
  assert_moved_as_the_mode_says(disguised(objects[COUNT - 2]) != before[2]);
  assert_true(has_numbered_nodes(objects, COUNT / 2));
  for (size_t i = 0; i < COUNT; i++) assert_ptr_equal(ebb_ref_get(t, refs[i]), objects[i]);
  size_t delivered = 0;
  for (ebb_ref *ref; (ref = ebb_queue_poll(t, queue)); delivered++)
    assert_true(ebb_ref_refers_to(t, ref, NULL));
  assert_int_equal(delivered, COUNT / 2);
  assert_int_equal(cleaned, COUNT / 2);
}

// ---- Side tables, monitors and hashes

static void count_release(void *count) { ++*(size_t *)count; }

// Waiting leaves the object with a full monitor, and not just a thin lock.
static void give_a_monitor(ebb_thread *t, node *object) {
  EBB_ROOTS(t, object);
  assert_ok(ebb_monitor_enter(t, object));
  assert_int_equal(ebb_monitor_wait(t, object, 0), EBB_ETIMEOUT);
  assert_ok(ebb_monitor_exit(t, object));
}

static int compare_words(const void *a, const void *b) {
  uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
  return (first > second) - (first < second);
}

static size_t count_on_addresses(node **nodes, uintptr_t *addresses, size_t count) {
  size_t found = 0;
  qsort(addresses, count, sizeof *addresses, compare_words);
  for (size_t i = 0; i < ebb_length(nodes); i++) {
    uintptr_t address = disguised(nodes[i]);
    found += bsearch(&address, addresses, count, sizeof address, compare_words) != NULL;
  }
  return found;
}

SCENARIO(a_survivor_on_a_dead_objects_address_never_gets_its_entry) {
  static size_t releases[FOUR_PAGES];
  static uintptr_t dead_addresses[FOUR_PAGES / 2];
  memset(releases, 0, sizeof releases);
  ebb_side_table *table = ebb_side_table_create(t, count_release);
  node **nodes = new_numbered_nodes(t, FOUR_PAGES);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < FOUR_PAGES; i++) {
    if (i % 4 == 2) continue;
    assert_ok(ebb_side_table_put(t, table, nodes[i], &releases[i]));
    give_a_monitor(t, nodes[i]);
  }
  compact_everything(t);
  for (size_t i = 1; i < FOUR_PAGES; i += 2) dead_addresses[i / 2] = disguised(nodes[i]);
  keep_every(t, nodes, 2);

  ebb_handle_new(t, new_bytes(t, 8 * MIB));  // Or all would move to new pages.
  if (!current_mode()->compacts) collect_fully(t);
  ebb_collect(t, EBB_COMPACT);
  ebb_run_finalizers(t);
  if (current_mode()->compacts)
    assert_true(count_on_addresses(nodes, dead_addresses, FOUR_PAGES / 2) > 0);
  for (size_t i = 0; i < FOUR_PAGES; i++) {
    assert_int_equal(releases[i], i % 2);
    if (i % 2) continue;
    assert_ptr_equal(ebb_side_table_get(t, table, nodes[i]), i % 4 ? NULL : &releases[i]);
    assert_false(ebb_monitor_is_held(t, nodes[i]));
    give_a_monitor(t, nodes[i]);
  }
}

SCENARIO(a_new_object_on_a_dead_objects_address_has_no_entry) {
  static size_t releases;
  releases = 0;
  ebb_side_table *table = ebb_side_table_create(t, count_release);
  for (size_t round = 0; round < 4; round++) {
    for (size_t i = 0; i < FOUR_PAGES; i++) {
      node *object = new_node(t, i);
      assert_null(ebb_side_table_get(t, table, object));
      assert_ok(ebb_side_table_put(t, table, object, &releases));
    }
    if (round % 2)
      collect_fully(t);
    else
      ebb_collect(t, EBB_YOUNG);
  }
  ebb_run_finalizers(t);
  assert_int_equal(releases, 4 * FOUR_PAGES);
}

SCENARIO(hashes_and_an_owned_monitor_follow_their_objects) {
  uint32_t hashes[COUNT];
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < COUNT; i++) {
    assert_ok(ebb_monitor_enter(t, nodes[i]));
    hashes[i] = ebb_hash(t, nodes[i]);
    assert_ok(ebb_monitor_exit(t, nodes[i]));
  }
  if (current_mode()->holds || current_mode()->compacts) ebb_collect(t, EBB_YOUNG);
  uint64_t moved = stats_of(t).moved_bytes;
  keep_every(t, nodes, 2);
  assert_ok(ebb_monitor_enter(t, nodes[COUNT / 2]));
  collect_fully(t);
  assert_moved_since(t, moved);
  for (size_t i = 0; i < COUNT; i += 2) {
    assert_int_equal(ebb_hash(t, nodes[i]), hashes[i]);
    assert_int_equal(ebb_monitor_is_held(t, nodes[i]), i == COUNT / 2);
  }
  assert_ok(ebb_monitor_exit(t, nodes[COUNT / 2]));
}

TEST(a_hash_lasts_through_every_kind_of_move_for_objects_of_every_size) {
  enum { SIZES = 120 };
  uint32_t hashes[SIZES];
  char **arrays = new_refs(t, SIZES);
  EBB_ROOTS(t, arrays);
  for (size_t i = 0; i < SIZES; i++) {
    ebb_store(t, &arrays[i], new_bytes(t, i * i / 2));
    fill_pattern(arrays[i], i * i / 2, i);
    hashes[i] = ebb_hash(t, arrays[i]);
  }
  for (size_t stride = 1; stride <= 4; stride *= 2) {
    uint64_t moved = stats_of(t).moved_bytes;
    keep_every(t, arrays, stride);
    if (stride == 2) ebb_run_to(t, EBB_EVACUATING);
    ebb_collect(t, stride == 1 ? EBB_YOUNG : stride == 2 ? EBB_FULL : EBB_COMPACT);
    assert_moved_since(t, moved);
    for (size_t i = 0; i < SIZES; i += stride) {
      assert_int_equal(ebb_hash(t, arrays[i]), hashes[i]);
      assert_true(has_pattern(arrays[i], i * i / 2, i));
    }
  }
}

TEST(objects_born_at_one_address_get_different_hashes) {
  enum { ROUNDS = 200 };
  uintptr_t hashes[ROUNDS];
  for (size_t i = 0; i < ROUNDS; i++) {
    hashes[i] = ebb_hash(t, new_node(t, i));
    ebb_collect(t, EBB_YOUNG);
  }
  qsort(hashes, ROUNDS, sizeof *hashes, compare_words);
  size_t repeats = 0;
  for (size_t i = 1; i < ROUNDS; i++) repeats += hashes[i] == hashes[i - 1];
  assert_in_range(repeats, 0, 2);
}

TEST_WITH("finalizers=manual", a_side_table_releases_what_is_replaced_removed_or_left) {
  size_t releases[4] = {0};
  build_graph(t, "root -> A, root -> B");
  ebb_side_table *table = ebb_side_table_create(t, count_release);
  ebb_side_table *other = ebb_side_table_create(t, count_release);
  assert_ok(ebb_side_table_put(t, table, named("A"), &releases[0]));
  assert_ok(ebb_side_table_put(t, other, named("A"), &releases[3]));
  assert_ok(ebb_side_table_put(t, table, named("A"), &releases[1]));
  assert_int_equal(releases[0], 1);
  assert_ok(ebb_side_table_put(t, table, named("A"), NULL));
  assert_int_equal(releases[1], 1);
  assert_null(ebb_side_table_get(t, table, named("A")));
  assert_ok(ebb_side_table_put(t, table, named("B"), &releases[2]));
  ebb_side_table_destroy(t, table);
  assert_int_equal(releases[2], 1);
  assert_ptr_equal(ebb_side_table_get(t, other, named("A")), &releases[3]);
  ebb_side_table_destroy(t, other);
  for (size_t i = 0; i < 4; i++) assert_int_equal(releases[i], 1);
}

SCENARIO(a_side_entry_outlasts_its_objects_finalizer) {
  static size_t releases;
  releases = 0;
  build_graph(t, "F*");
  ebb_side_table *table = ebb_side_table_create(t, count_release);
  assert_ok(ebb_side_table_put(t, table, named("F"), &releases));
  collect_graph();
  expect_run("F");
  assert_ptr_equal(ebb_side_table_get(t, table, named("F")), &releases);
  assert_int_equal(releases, 0);
  collect_graph();
  ebb_run_finalizers(t);
  assert_int_equal(releases, 1);
}

// ---- Foreign memory

SCENARIO(memory_outside_the_heap_is_told_apart_and_left_alone) {
  static int static_data;
  const ebb_heap *heap = ebb_heap_of(t);
  node *held = new_node(t, 555);
  void *block = malloc(128), *foreign_root = block;
  EBB_ROOTS(t, held, foreign_root);
  assert_int_equal(ebb_is_heap_pointer(heap, held), 1);
  ebb_collect(t, EBB_YOUNG);
  assert_int_equal(ebb_is_heap_pointer(heap, held), 1);
  assert_int_equal(ebb_is_heap_pointer(heap, block), 0);
  assert_int_equal(ebb_is_heap_pointer(heap, &held), 0);
  assert_int_equal(ebb_is_heap_pointer(heap, &static_data), 0);
  assert_int_equal(ebb_is_heap_pointer(heap, NULL), 0);
  for (int i = 0; i < 5000; i++) {
    void *volatile passing = malloc(128);
    free(passing);
    ebb_safepoint(t);
    if (i % 500 == 0) collect_fully(t);
  }
  assert_int_equal(held->number, 555);
  assert_ptr_equal(foreign_root, block);
  free(block);
}

SCENARIO(a_pointer_in_foreign_memory_counts_only_while_its_slot_is_registered) {
  build_graph(t, "root -> R, w1(A), w2(B)");
  node *block = malloc(sizeof *block);
  require(block);
  *block = (node){named("A"), named("B"), 0};
  const node original = *block;
  ebb_store(t, slot_between("R", NULL), block);
  assert_ok(ebb_root_add(t, &block->right));
  collect_graph();
  expect_fired("w1");
  assert_ptr_equal(((node *)named("R"))->left, block);
  assert_ptr_equal(block->left, original.left);
  assert_ptr_equal(block->right, named("B"));
  if (current_mode()->compacts) assert_ptr_not_equal(block->right, original.right);
  assert_ok(ebb_root_remove(t, &block->right));
  collect_graph();
  expect_fired("w2");
  free(block);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
