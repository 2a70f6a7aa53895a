// A heap at its limit: it holds most of heap_max, fails cleanly, and recovers.
#include "precise/heap.h"

#include "support/support.h"

enum { HEAP_MIB = 32 };
#define LIMITED "heap_max=32M"

// Where an OS page is several blocks, a free one cannot go back while another there is in use.
static size_t committed_by_choice(ebb_thread *t) {
  const space *s = &ebb_heap_of(t)->space;
  size_t unit = os_page_bytes() / BLOCK_BYTES, stuck = 0, committed = stats_of(t).committed_bytes;
  for (size_t b = 0; unit > 1 && b < s->top; b++)
    stuck += bit_test(s->free, b) && bit_test(s->resident, b) &&
             bits_count(s->free, b / unit * unit, (b / unit + 1) * unit) < unit;
  return stuck ? committed - committed / s->resident_blocks * stuck : committed;
}

typedef struct block {
  struct block *next;
  char data[];
} block;
static const ebb_type block_type = EBB_FLEX_TYPE(block, data, next);

// Adds blocks to *list until the heap is full, and returns their bytes with headers.
static size_t fill(ebb_thread *t, block **list, size_t smallest, size_t largest) {
  uint64_t seed = smallest;
  for (size_t total = 0;;) {
    size_t bytes = smallest + random_below(&seed, largest - smallest + 1) / 8 * 8;
    block *made = ebb_new_flex(t, &block_type, bytes - sizeof(block) - 8);
    if (!made) return total;
    made->next = *list;
    *list = made;
    total += bytes;
  }
}

static size_t bytes_in(const block *list) {
  size_t total = 0;
  for (; list; list = list->next) total += 8 + sizeof(block) + ebb_length(list);
  return total;
}

static void expect_to_hold_85_percent(ebb_thread *t, size_t smallest, size_t largest) {
  block *list = NULL;
  EBB_ROOTS(t, list);
  size_t total = fill(t, &list, smallest, largest);
  assert_error(EBB_ENOMEM, "heap_max");
  if (total < HEAP_MIB * MIB / 100 * 85)
    fail_msg("objects of %zu to %zu bytes fill %zu%%", smallest, largest,
             total * 100 / (HEAP_MIB * MIB));
  assert_int_equal(bytes_in(list), total);
  assert_in_range(committed_by_choice(t), total, HEAP_MIB * MIB);
}

// Each round also shows that the heap works again once the last round's objects are dropped.
TEST_WITH(LIMITED, a_full_heap_is_85_percent_live_objects_of_any_one_size) {
  static const size_t sizes[] = {16,    24,    136,   1000,   3456,   5048,   5960,   6144,
                                 6152,  7000,  8200,  13112,  16392,  21856,  32776,  40000,
                                 65536, 65544, 70000, 131080, 200000, 524296, 1048584};
  for (size_t i = is_sanitized() ? 2 : 0; i < COUNT_OF(sizes); i++)
    expect_to_hold_85_percent(t, sizes[i], sizes[i]);
}

TEST_IN_EVERY_MODE(LIMITED, a_full_heap_is_85_percent_live_objects_of_mixed_sizes) {
  expect_to_hold_85_percent(t, 16, 1000);
  expect_to_hold_85_percent(t, 16, 20000);
  expect_to_hold_85_percent(t, 4000, 300000);
}

TEST_IN_EVERY_MODE(LIMITED, a_full_heap_stays_whole_and_every_call_that_allocates_fails_cleanly) {
  block *list = NULL;
  EBB_ROOTS(t, list);
  size_t total = fill(t, &list, 1000, 1000) + fill(t, &list, 16, 16);
  assert_null(ebb_new(t, &node_type));
  assert_null(ebb_ref_new(t, EBB_WEAK, list, NULL));
  assert_int_equal(ebb_error(), EBB_ENOMEM);
  assert_null(ebb_ephemeron_new(t, list, list));
  assert_int_equal(ebb_error(), EBB_ENOMEM);
  assert_ok(ebb_verify(t));
  assert_int_equal(bytes_in(list), total);
  list = NULL;
  assert_true(is_whole_list(new_list(t, 100000), 100000));
}

TEST_WITH(LIMITED, a_fragmented_heap_still_satisfies_a_large_request) {
  block *list = NULL;
  EBB_ROOTS(t, list);
  fill(t, &list, 200, 400);
  for (block *kept = list; kept; kept = kept->next)
    for (int i = 0; i < 3 && kept->next; i++) ebb_store(t, &kept->next, kept->next->next);
  size_t left = bytes_in(list);
  uint64_t moved = stats_of(t).moved_bytes;
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 18 * MIB));
  assert_true(stats_of(t).moved_bytes > moved);
  assert_int_equal(bytes_in(list), left);
}

TEST_WITH(LIMITED, scattered_large_objects_leave_room_for_a_larger_one) {
  block *list = NULL;
  EBB_ROOTS(t, list);
  fill(t, &list, 256 * KIB, 256 * KIB);
  for (block *kept = list; kept; kept = kept->next)
    for (int i = 0; i < 3 && kept->next; i++) ebb_store(t, &kept->next, kept->next->next);
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 18 * MIB));
}

// Each size leaves gaps that are just too short for the next, so the heap needs ever more
// addresses.
TEST_WITH(LIMITED, growing_sizes_that_cannot_move_find_room_between_each_others_survivors) {
  skip_if_sanitized();  // ThreadSanitizer leaves a heap no place.
  block *kept = NULL, *batch = NULL;
  EBB_ROOTS(t, kept, batch);
  for (size_t size = 70 * KIB; size < 8 * MIB; size *= 4, batch = NULL) {
    size_t count = (HEAP_MIB * MIB / 100 * 85 - bytes_in(kept)) / size;
    for (size_t i = 0; i < count; i++) {
      block *made = ebb_new_flex(t, &block_type, size), **list = i % 4 ? &batch : &kept;
      assert_non_null(made);
      made->next = *list;
      *list = made;
    }
  }
  assert_in_range(committed_by_choice(t), 0, HEAP_MIB * MIB);
}

// Each size leaves a survivor on most of its pages.
static void leave_what_cannot_move(ebb_thread *t, size_t smallest, bool is_unmoving) {
  block *kept = NULL, *batch = NULL;
  EBB_ROOTS(t, kept, batch);
  for (size_t size = smallest; size < 4 * smallest; size += size / 8, batch = NULL) {
    for (size_t i = 0; i < HEAP_MIB * MIB / 4 / size; i++) {
      block *made =
          is_unmoving ? ebb_new_unmoving(t, &block_type, size) : ebb_new_flex(t, &block_type, size);
      assert_non_null(made);
      block **list = i % (smallest > KIB ? 12 : 40) ? &batch : &kept;
      made->next = *list;
      *list = made;
    }
  }
}

TEST_WITH(LIMITED, survivors_that_cannot_move_give_up_the_rest_of_their_pages) {
  leave_what_cannot_move(t, 7000, false);
  leave_what_cannot_move(t, 600, true);
}

TEST_IN_EVERY_MODE(LIMITED, a_heap_three_quarters_live_keeps_running) {
  size_t count = HEAP_MIB * MIB / 4 * 3 / (256 + 8);
  size_t **table = new_refs(t, count);
  EBB_ROOTS(t, table);
  uint64_t seed = 1;
  for (size_t i = 0; i < count + scaled(2 * count); i++) {
    size_t place = i < count ? i : random_below(&seed, count);
    require(i < count || *table[place] == place);
    ebb_store(t, &table[place], new_bytes(t, 248));
    *table[place] = place;
  }
  assert_in_range(committed_by_choice(t), 0, HEAP_MIB * MIB);
}

static void churn_at_85_percent(ebb_thread *t, size_t largest, size_t count) {
  enum { PLACES = 8192 };
  size_t most = stats_of(t).heap_max / 100 * 85;
  char **table = new_refs(t, PLACES);
  EBB_ROOTS(t, table);
  uint64_t seed = 1;
  for (size_t i = 0, live = PLACES * sizeof *table; i < count; i++) {
    size_t bytes = 16 + random_below(&seed, largest / 8 - 1) * 8, place = 0;
    do {
      place = random_below(&seed, PLACES);
      if (!table[place] || live + bytes <= most) continue;
      live -= 8 + ebb_length(table[place]);
      ebb_store(t, &table[place], NULL);
    } while (table[place] || live + bytes > most);
    ebb_store(t, &table[place], new_bytes(t, bytes - 8));
    live += bytes;
  }
  assert_true(stats_of(t).moved_bytes > 0);
  assert_in_range(committed_by_choice(t), 0, stats_of(t).heap_max);
}

// Poor pages and borrowed cells would pile up, a few in each cycle.
TEST_WITH("heap_max=16M", it_stays_85_percent_live_while_objects_of_every_size_come_and_go) {
  skip_if_sanitized();
  churn_at_85_percent(t, 6088, 100000);
}

// So would the blocks' ends that splitting their pages wastes.
TEST_WITH(LIMITED, so_it_does_if_most_are_too_large_to_move) {
  skip_if_sanitized();
  churn_at_85_percent(t, 16000, 80000);
}

// The room is then all between survivors that cannot move, whose pages must be split.
static void fill_with_gaps(ebb_thread *t, block **list) {
  size_t count = 0;
  for (size_t i = 0; i < HEAP_MIB * MIB / 100 * 90 / 14336; i++) {
    block *made = ebb_new_flex(t, &block_type, 14000);
    made->next = *list;
    *list = made;
  }
  for (block *kept = *list; kept && kept->next; kept = kept->next)
    if (++count % 4 == 0) ebb_store(t, &kept->next, kept->next->next);
  ebb_collect(t, EBB_FULL);
}

TEST_WITH(LIMITED, last_resorts_that_come_in_a_row_each_make_more_room) {
  block *list = NULL, *others = NULL;
  EBB_ROOTS(t, list, others);
  fill_with_gaps(t, &list);
  uint64_t before = stats_of(t).last_resorts;
  for (size_t i = 0; i < 4000; i++) {
    if (i % 16 == 0) ebb_new_flex(t, &block_type, 14000);  // So that this size stays in demand.
    block *made = ebb_new_flex(t, &block_type, 1000);
    assert_non_null(made);
    made->next = others;
    others = made;
  }
  assert_in_range(stats_of(t).last_resorts - before, 1, 20);
}

TEST_WITH(LIMITED, a_large_request_has_only_as_many_pages_split_as_it_needs) {
  block *list = NULL;
  EBB_ROOTS(t, list);
  fill_with_gaps(t, &list);
  const space *s = &ebb_heap_of(t)->space;
  size_t stranded = s->listed_bytes;
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, blocks_allowed(s) * BLOCK_BYTES + MIB / 2));
  assert_in_range(s->listed_bytes, stranded / 2, stranded - 1);
}

// The free cells of a size that has been left behind are of no use until their pages are split.
TEST_WITH("heap_max=16M", sizes_that_drift_seldom_need_a_last_resort) {
  enum { PLACES = 2048, TURNOVERS = 8 };
  skip_if_sanitized();
  char **table = new_refs(t, PLACES);
  EBB_ROOTS(t, table);
  uint64_t seed = 1;
  for (size_t total = 0, live = 0, count = 0; total < TURNOVERS * (16 * MIB); count++) {
    size_t bytes = 61000 - total / 2450;
    for (total += bytes, live += bytes; live > 16 * MIB / 100 * 78; count--) {
      char **dropped = &table[random_below(&seed, count)];
      live -= ebb_length(*dropped);
      ebb_store(t, dropped, table[count - 1]);
      ebb_store(t, &table[count - 1], NULL);
    }
    ebb_store(t, &table[count], new_bytes(t, bytes));
  }
  assert_in_range(stats_of(t).last_resorts, 0, 4 * TURNOVERS);
}

static void fill_and_drop(ebb_thread *t, void *) {
  for (int round = 0; round < 3; round++) {
    block *list = NULL;
    EBB_ROOTS(t, list);
    size_t total = fill(t, &list, 100, 10000);
    require(ebb_error() == EBB_ENOMEM && bytes_in(list) == total);
  }
}

TEST_WITH(LIMITED, threads_that_exhaust_the_heap_together_each_fail_cleanly) {
  run_workers(t, 4, fill_and_drop, NULL);
  expect_to_hold_85_percent(t, 1000, 1000);
}

static void make_large_garbage(ebb_thread *t, void *) {
  for (int i = 0; i < 60; i++) new_bytes(t, 3 * MIB);
}

TEST_WITH(LIMITED, no_thread_fails_because_another_took_the_room_that_it_had_made) {
  run_workers(t, 4, make_large_garbage, NULL);
  assert_true(stats_of(t).allocated_bytes > 700 * MIB);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
