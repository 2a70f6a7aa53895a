// What a heap takes from its process, and what it gives back.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "support/support.h"

TEST_WITHOUT_HEAP(a_heap_with_one_object_takes_under_2_mib) {
  skip_if_sanitized();
  size_t before = resident_bytes();
  ebb_thread *own = open_heap("");
  new_node(own, 0);
  assert_in_range(resident_bytes(), 0, before + 2 * MIB);
  close_heap(own);
}

#ifdef __linux__
static void live_within_an_address_limit(ebb_thread *t) {
  require(setrlimit(RLIMIT_AS, &(struct rlimit){512 * MIB, 512 * MIB}) == 0);
  t = open_heap("");
  size_t limit = stats_of(t).heap_max;
  assert_in_range(limit, 128 * MIB, 512 * MIB);
  {
    void **blocks = new_refs(t, 512 * MIB / 4000);
    EBB_ROOTS(t, blocks);
    size_t count = 0;
    for (void *made; (made = ebb_new_array(t, &ebb_bytes_type, 4000)); count++)
      ebb_store(t, &blocks[count], made);
    assert_in_range(count * 4008, limit / 100 * 85, limit);
    void *volatile room = malloc(48 * MIB);
    assert_non_null(room);
    free(room);
  }
  make_garbage(t, 32 * MIB);
  close_heap(t);
}

TEST_WITHOUT_HEAP(a_heap_fits_an_address_limit_of_512_mib_and_leaves_room_for_malloc) {
  skip_if_sanitized();
  output_of_succeeding(NULL, live_within_an_address_limit);
}
#endif

TEST_IN_EVERY_MODE("", short_lived_garbage_does_not_grow_the_heap) {
  make_garbage(t, scaled(500 * MIB));
  assert_in_range(stats_of(t).committed_bytes, 0, 64 * MIB);
}

TEST(large_garbage_does_not_grow_the_heap) {
  for (size_t i = 0; i < scaled(2000); i++) new_bytes(t, 300 * KIB);
  assert_in_range(stats_of(t).committed_bytes, 0, 64 * MIB);
}

// Returns the resident bytes from before it began.
static size_t make_and_drop_100_mib(ebb_thread *t) {
  size_t before = resident_bytes();
  node *list = new_list(t, 60 * MIB / NODE_BYTES);
  EBB_ROOTS(t, list);
  memset(new_bytes(t, 40 * MIB), 1, 40 * MIB);
  assert_true(resident_bytes() > before + 90 * MIB);
  return before;
}

TEST(compaction_gives_free_memory_back) {
  skip_if_sanitized();
  size_t before = make_and_drop_100_mib(t);
  ebb_collect(t, EBB_COMPACT);
  assert_in_range(stats_of(t).committed_bytes, 0, 8 * MIB);
  assert_in_range(resident_bytes(), 0, before + 8 * MIB);
}

TEST(a_program_that_shrinks_gives_memory_back_as_it_runs) {
  skip_if_sanitized();
  size_t before = make_and_drop_100_mib(t);
  for (int i = 0; i < 1000 && resident_bytes() > before + 50 * MIB; i++) {
    make_garbage(t, 8 * MIB);
    ebb_collect(t, EBB_FULL);
  }
  assert_in_range(resident_bytes(), 0, before + 50 * MIB);
}

// Idleness is a matter of time, so this has to wait.
static void expect_memory_back_when_idle(ebb_thread *t, size_t before) {
  ebb_blocking_enter(t);
  for (int i = 0; i < 600 && resident_bytes() > before + 16 * MIB; i++)
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
  size_t after = resident_bytes();
  ebb_blocking_leave(t);
  assert_in_range(after, 0, before + 16 * MIB);
}

TEST(an_idle_program_gives_its_garbage_back_from_inside_a_blocking_region) {
  skip_if_sanitized();
  expect_memory_back_when_idle(t, make_and_drop_100_mib(t));
}

TEST(so_does_one_whose_last_cycle_has_left_no_garbage) {
  skip_if_sanitized();
  size_t before = make_and_drop_100_mib(t);
  ebb_collect(t, EBB_FULL);
  expect_memory_back_when_idle(t, before);
}

TEST_WITHOUT_HEAP(destroying_a_heap_gives_everything_back) {
  skip_if_sanitized();
  size_t before = resident_bytes();
  for (int i = 0; i < 100; i++) {
    ebb_thread *own = open_heap("");
    ebb_handle_new(own, new_list(own, 20000));
    ebb_collect(own, EBB_FULL);
    close_heap(own);
  }
  assert_in_range(resident_bytes(), 0, before + 4 * MIB);
}

// Each size replaces the one before at random, and so leaves survivors on all of its pages.
TEST_WITH("gc_threads=0", free_cells_of_sizes_that_are_no_longer_used_do_not_pile_up) {
  skip_if_sanitized();
  enum { SLOTS = 100000 };
  void **slots = new_refs(t, SLOTS);
  EBB_ROOTS(t, slots);
  uint64_t seed = 1;
  size_t most = 0;
  for (size_t size = 64; size < 256; size += 8) {
    for (size_t i = 0; i < 2 * SLOTS; i++)
      ebb_store(t, &slots[random_below(&seed, SLOTS)], new_bytes(t, size));
    if (stats_of(t).committed_bytes > most) most = stats_of(t).committed_bytes;
  }
  assert_true(stats_of(t).evacuated_pages > 0);
  assert_in_range(most, 0, 4 * SLOTS * 256);
}

// ---- A survivor that cannot move must not cost its whole page.

enum { SURVIVORS = 2000 };

static void leave_survivors_far_apart(ebb_thread *t, bool pins) {
  node **survivors = new_refs(t, SURVIVORS);
  EBB_ROOTS(t, survivors);
  size_t count = scaled(SURVIVORS);
  for (size_t i = 0; i < count; i++) {
    ebb_store(t, &survivors[i], new_node(t, i));
    if (pins) assert_ok(ebb_pin(t, survivors[i]));
    make_garbage(t, 64 * KIB);
  }
  assert_true(has_numbered_nodes(survivors, count));
  assert_in_range(stats_of(t).committed_bytes, 0, 48 * MIB);
}

TEST(pinned_survivors_share_their_pages_with_new_objects) { leave_survivors_far_apart(t, true); }

TEST_WITH("moving=off", without_moving_survivors_share_their_pages_with_new_objects) {
  leave_survivors_far_apart(t, false);
  assert_int_equal(stats_of(t).moved_bytes, 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
