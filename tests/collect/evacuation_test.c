// Moving old objects: sparse pages a few at a time, and the whole heap by compaction.
#include "policy/headroom.h"
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

enum { COUNT = 20000, STRIDE = 16, KEPT = COUNT / STRIDE };

static node **new_sparse_pages(ebb_thread *t) {
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_YOUNG);
  keep_every(t, nodes, STRIDE);
  return nodes;
}

static size_t count_pages(node *const *nodes) {
  static uintptr_t pages[COUNT];
  size_t count = 0;
  for (size_t i = 0; i < ebb_length(nodes); i++) {
    uintptr_t place = (uintptr_t)nodes[i] / (64 * KIB);
    size_t k = 0;
    while (k < count && pages[k] != place) k++;
    if (nodes[i] && k == count) pages[count++] = place;
  }
  return count;
}

TEST(evacuation_packs_sparse_pages_without_a_compaction) {
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  ebb_run_to(t, EBB_EVACUATING);
  assert_true(count_pages(nodes) >= 10);
  ebb_run_to(t, EBB_IDLE);
  assert_in_range(count_pages(nodes), 1, 2);
  assert_true(stats_of(t).evacuated_pages >= 10);
  assert_int_equal(stats_of(t).compactions, 0);
  assert_true(has_numbered_nodes(nodes, KEPT));
}

TEST(evacuation_updates_slots_between_the_objects_that_it_moves) {
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < COUNT; i += STRIDE)
    ebb_store(t, &nodes[i]->left, nodes[(i + 300 * STRIDE) % COUNT]);
  ebb_run_to(t, EBB_EVACUATING);
  for (size_t i = 0; i < COUNT; i += STRIDE)
    ebb_store(t, &nodes[i]->right, nodes[(i + 700 * STRIDE) % COUNT]);
  ebb_run_to(t, EBB_IDLE);
  assert_true(stats_of(t).evacuated_pages > 0);
  for (size_t i = 0; i < COUNT; i += STRIDE) {
    assert_ptr_equal(nodes[i]->left, nodes[(i + 300 * STRIDE) % COUNT]);
    assert_ptr_equal(nodes[i]->right, nodes[(i + 700 * STRIDE) % COUNT]);
  }
}

TEST(a_copy_made_at_any_phase_records_its_own_slots) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    node *target = new_old_node(t, 7), *holder = NULL;
    EBB_ROOTS(t, target, holder);
    ebb_run_to(t, phase);
    uintptr_t before = disguised(target);
    holder = new_node(t, 0);
    holder->left = target;
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, EBB_IDLE);
    assert_int_not_equal(disguised(target), before);
    assert_ptr_equal(holder->left, target);
  }
}

// The dead array's slots were recorded, and its memory now holds integers that look like them.
TEST_WITH("finalizers=manual", a_recorded_slot_of_a_dead_object_is_not_written) {
  enum { LENGTH = 2000, ARRAYS = 40 };
  node *target = new_old_node(t, 7);
  node **doomed = NULL;
  uintptr_t **integers = NULL;
  EBB_ROOTS(t, target, doomed, integers);
  ebb_run_to(t, EBB_MARK_STARTED);
  doomed = new_refs(t, LENGTH);
  for (size_t i = 0; i < LENGTH; i++) ebb_store(t, &doomed[i], target);
  ebb_collect(t, EBB_YOUNG);
  doomed = NULL;
  for (int cycle = 0; cycle < 2; cycle++) {
    ebb_run_to(t, EBB_EVACUATING);
    uintptr_t before = (uintptr_t)target;
    integers = new_refs(t, ARRAYS);
    for (size_t k = 0; k < ARRAYS; k++) {
      ebb_store(t, &integers[k], new_bytes(t, 8 * LENGTH));
      for (size_t i = 0; i < LENGTH; i++) integers[k][i] = before;
    }
    ebb_run_to(t, EBB_IDLE);
    assert_int_not_equal((uintptr_t)target, before);
    for (size_t i = 0; i < ARRAYS * LENGTH; i++)
      require(integers[i / LENGTH][i % LENGTH] == before);
  }
}

TEST(a_page_that_holds_a_pin_is_passed_over) {
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  node *pinned = nodes[COUNT / 2];
  ebb_run_to(t, EBB_EVACUATING);
  assert_ok(ebb_pin(t, pinned));
  ebb_run_to(t, EBB_IDLE);
  assert_ptr_equal(nodes[COUNT / 2], pinned);
  assert_int_equal(stats_of(t).failed_evacuations, 1);
  assert_true(stats_of(t).evacuated_pages > 0);
  assert_true(has_numbered_nodes(nodes, KEPT));
}

TEST_WITH("pause=1ms", a_page_with_too_many_incoming_slots_is_passed_over) {
  size_t count = MIB;
  node **slots = new_refs(t, count), *popular = NULL;
  EBB_ROOTS(t, slots, popular);
  popular = new_old_node(t, 7);
  for (size_t i = 0; i < count; i++) ebb_store(t, &slots[i], popular);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_true(stats_of(t).failed_evacuations > 0);
  for (size_t i = 0; i < count; i++) require(slots[i] == popular);
}

static void miss_every_pause(ebb_thread *t, bool is_urgent) {
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_FULL);
  ebb_run_to(t, EBB_EVACUATING);
  precise_of(ebb_heap_of(t))->evacuation.missed = FAILED_EVACUATIONS_MOST;
  precise_of(ebb_heap_of(t))->evacuation.is_urgent = is_urgent;
  ebb_run_to(t, EBB_IDLE);
  assert_int_equal(stats_of(t).evacuated_pages, 0);
  assert_true(has_numbered_nodes(nodes, KEPT));
}

// Or they would call for one full cycle after another.
TEST(pages_that_no_pause_has_time_for_wait_until_they_are_urgent) {
  miss_every_pause(t, false);
  assert_true(ebb_heap_of(t)->pacer.evacuation.rest > 0);
  assert_int_equal(ebb_heap_of(t)->pacer.stubborn, 0);
}

TEST(if_they_were_urgent_they_count_as_passed_over) {
  miss_every_pause(t, true);
  assert_true(ebb_heap_of(t)->pacer.stubborn > COUNT / 2 * sizeof(node));
}

TEST_WITH("pause=1ms", evacuation_ends_early_once_the_heap_is_past_its_bound) {
  enum { MANY = 1000000, MANY_KEPT = MANY / 4 };
  node **nodes = new_numbered_nodes(t, MANY);
  void *large = NULL;
  EBB_ROOTS(t, nodes, large);
  keep_every(t, nodes, MANY / MANY_KEPT);
  ebb_run_to(t, EBB_EVACUATING);
  uint64_t before = stats_of(t).moved_bytes;
  ebb_suspend_collection(ebb_heap_of(t));
  large = new_bytes(t, 64 * MIB);
  ebb_run_to(t, EBB_IDLE);
  assert_in_range(stats_of(t).moved_bytes - before, 0, MANY_KEPT / 2 * sizeof(node));
  assert_true(has_numbered_nodes(nodes, MANY_KEPT));
}

TEST(it_does_so_even_if_no_pause_has_yet_had_time_to_move_anything) {
  node **nodes = new_sparse_pages(t);
  void *large = NULL;
  EBB_ROOTS(t, nodes, large);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_suspend_collection(ebb_heap_of(t));
  large = new_bytes(t, 64 * MIB);
  precise_of(ebb_heap_of(t))->evacuation.missed = 1;
  ebb_run_to(t, EBB_IDLE);
  assert_int_equal(stats_of(t).evacuated_pages, 0);
  assert_true(has_numbered_nodes(nodes, KEPT));
}

// It would have no time left to choose pages, and that cycle's marking would be wasted.
TEST_WITH("gc_threads=0", the_pause_that_ends_evacuation_starts_no_cycle) {
  ebb_heap *h = ebb_heap_of(t);
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  ebb_run_to(t, EBB_EVACUATING);
  h->full.breakpoint = PHASE_NONE;
  precise_of(h)->is_time_for_full = true;
  uint64_t cycle = h->full.started;
  while (h->full.finished < cycle)
    assert_true(cycle_drive(thread_of(t), CAUSE_PROGRESS, INTENT_PACE, EBB_FOREVER));
  assert_true(stats_of(t).evacuated_pages > 0);
  assert_int_equal(h->full.started, cycle);
  assert_true(cycle_drive(thread_of(t), CAUSE_PROGRESS, INTENT_PACE, EBB_FOREVER));
  assert_int_equal(h->full.started, cycle + 1);
}

// Free cells are most of it, as the pacer has just learnt. Returns what is live.
static void **new_heap_after_mass_death(ebb_thread *t) {
  enum { LONG_BYTES = 1000 };
  void **kept = new_byte_arrays(t, 96 * MIB / LONG_BYTES, LONG_BYTES);
  EBB_ROOTS(t, kept);
  ebb_collect(t, EBB_FULL);
  keep_every(t, kept, STRIDE);
  ebb_collect(t, EBB_FULL);
  return kept;
}

TEST_WITH("gc_threads=0", a_heap_that_has_only_just_become_fragmented_keeps_the_pause_goal) {
  void **kept = new_heap_after_mass_death(t), *more = NULL;
  EBB_ROOTS(t, kept, more);
  ebb_suspend_collection(ebb_heap_of(t));
  more = new_bytes(t, 8 * MIB);
  assert_true(cycle_drive(thread_of(t), CAUSE_REQUEST, INTENT_FULL, EBB_FOREVER));
  assert_true(precise_of(ebb_heap_of(t))->evacuation.is_needed);
  assert_false(precise_of(ebb_heap_of(t))->evacuation.is_urgent);
}

// Its pause goal leaves no time for anything.
static void **start_cycle_in_outgrown_heap(ebb_thread *t, int64_t ends_by) {
  ebb_heap *h = ebb_heap_of(t);
  void **kept = new_heap_after_mass_death(t);
  EBB_ROOTS(t, kept);
  h->pause_goal = 1;
  h->pacer.footprint_at_choice = 0;
  pause_record p;
  assert_true(pause_begin(&p, thread_of(t), CAUSE_REQUEST));
  p.ends_by = ends_by;
  collect_in_pause(&p, INTENT_FULL);
  pause_end(&p);
  return kept;
}

TEST_WITH("gc_threads=0", a_heap_that_outgrows_evacuation_has_more_chosen_than_a_pause_allows) {
  start_cycle_in_outgrown_heap(t, 0);
  assert_true(ebb_heap_of(t)->space.sparse_count > PAGES_CHOSEN_PER_CHECK);
}

TEST_WITH("gc_threads=0", but_no_more_than_a_step_has_been_given_time_for) {
  start_cycle_in_outgrown_heap(t, os_now());
  assert_in_range(ebb_heap_of(t)->space.sparse_count, 1, PAGES_CHOSEN_PER_CHECK);
}

TEST_WITH("gc_threads=0", its_pages_are_emptied_though_no_young_cycle_fits_the_goal) {
  ebb_heap *h = ebb_heap_of(t);
  void **kept = start_cycle_in_outgrown_heap(t, 0);
  node *survivors = NULL;
  EBB_ROOTS(t, kept, survivors);
  ebb_suspend_collection(h);
  size_t chosen = h->space.sparse_count, pauses = 0;
  while (h->space.phase != PHASE_IDLE) {
    if (h->space.phase == PHASE_EVACUATING && h->space.young_phase == YOUNG_IDLE) {
      survivors = new_list(t, COUNT / 4);
      pauses++;
    }
    assert_true(cycle_drive(thread_of(t), CAUSE_REQUEST, INTENT_ADVANCE, EBB_FOREVER));
  }
  assert_true(stats_of(t).evacuated_pages > chosen / 4);
  assert_true(stats_of(t).evacuated_pages > 2 * pauses);
  assert_true(is_whole_list(survivors, COUNT / 4));
}

TEST_WITH("gc_threads=0", each_miss_gives_the_next_young_cycle_twice_the_time) {
  start_cycle_in_outgrown_heap(t, 0);
  precise_of(ebb_heap_of(t))->evacuation.missed = 6;
  pause_record p;
  assert_true(pause_begin(&p, thread_of(t), CAUSE_REQUEST));
  int64_t allowed = evacuation_young_deadline(&p) - p.start;
  pause_end(&p);
  assert_true(allowed >= 64 * URGENT_YOUNG_NS);
}

// Or each young cycle would leave the next as much to do.
TEST_WITH("gc_threads=0 pause=1ms", a_thread_marks_more_while_urgent_evacuation_misses_its_pauses) {
  ebb_heap *h = ebb_heap_of(t);
  void *ballast = new_bytes(t, 128 * MIB);  // So that the heap stays within its bound.
  node *survivors = NULL;
  EBB_ROOTS(t, ballast, survivors);
  ebb_collect(t, EBB_FULL);
  uint64_t most = 0;
  // Time without a core counts as marking.
  for (int tries = 0; tries < 8 && most <= 8; tries++) {
    ebb_suspend_collection(h);
    survivors = new_list(t, MIB);
    ebb_resume_collection(h);
    begin_young_cycle(t);
    h->pacer.cycles[CYCLE_YOUNG].runway = 1;
    precise_of(h)->evacuation = (evacuation){.is_urgent = true, .missed = 4};
    while (h->space.young_phase == YOUNG_MARKING) {
      uint64_t before = stats_of(t).pacing_slices;
      new_bytes(t, KIB);
      most = size_max(most, stats_of(t).pacing_slices - before);
    }
    survivors = NULL;
    ebb_collect(t, EBB_FULL);
  }
  assert_true(most > 8);
}

// Or the program would take new blocks in their place.
TEST_WITH("gc_threads=0 pause=off",
          a_size_that_is_in_demand_keeps_the_free_cells_that_it_will_use) {
  enum { MANY = 2000000 };
  const ebb_heap *h = ebb_heap_of(t);
  node **nodes = new_numbered_nodes(t, MANY);
  EBB_ROOTS(t, nodes);
  keep_every(t, nodes, STRIDE);
  for (int i = 0; i < 4; i++) ebb_collect(t, EBB_FULL);
  assert_true(stats_of(t).moved_bytes > 0);
  assert_true(h->space.listed_bytes > headroom(&h->pacer) / 4);
  assert_true(has_numbered_nodes(nodes, MANY / STRIDE));
}

// Each size leaves survivors on every page, between holes too small for the next size.
TEST_WITH("heap_max=48M", a_program_whose_sizes_drift_never_needs_a_compaction) {
  enum { ROUNDS = 5, KEEP = 3 };
  void ***rounds = new_refs(t, ROUNDS);
  EBB_ROOTS(t, rounds);
  for (size_t round = 0, size = 64; round < ROUNDS; round++, size *= 3) {
    ebb_store(t, &rounds[round], new_byte_arrays(t, 10 * MIB / size, size));
    keep_every(t, rounds[round], KEEP);
    ebb_collect(t, EBB_FULL);
  }
  assert_true(stats_of(t).evacuated_pages > 0);
  assert_int_equal(stats_of(t).compactions, 0);
}

TEST(compaction_packs_the_survivors) {
  node **nodes = new_sparse_pages(t);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_COMPACT);
  assert_int_equal(stats_of(t).compactions, 1);
  assert_in_range(count_pages(nodes), 1, 2);
  assert_true(has_numbered_nodes(nodes, KEPT));
}

TEST_WITH("moving=off", with_moving_off_no_kind_of_collection_moves_anything) {
  static node *places[COUNT];
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  keep_every(t, nodes, STRIDE);
  ebb_copy_refs(t, places, nodes, COUNT);
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_LAST_RESORT; kind++) ebb_collect(t, kind);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_memory_equal(places, nodes, sizeof places);
  assert_int_equal(stats_of(t).moved_bytes, 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
