// What is dead goes without being asked for, though it takes little or none of the heap.
#include <stdatomic.h>
#include <unistd.h>

#include "precise/collect.h"
#include "support/support.h"

static atomic_size_t open_files;

static void close_file(void *) { open_files--; }
static void finalize_file(ebb_thread *t, void *object, void *data) {
  (void)t, (void)object, close_file(data);
}
static void clean_file(ebb_thread *t, void *data) { (void)t, close_file(data); }

enum { BY_FINALIZER, BY_CLEANER, BY_DESTRUCTOR, BY_RELEASE, WAYS };

// Opening a real one takes about this long.
static node *open_file(ebb_thread *t, int way, ebb_side_table *table) {
  static const ebb_type file_type = {EBB_LAYOUT(node, left), .destructor = close_file};
  for (int64_t end = os_now() + (is_sanitized() ? 40 : 4) * MICROSECOND; os_now() < end;) {
  }
  node *file = ebb_new(t, way == BY_DESTRUCTOR ? &file_type : &node_type);
  EBB_ROOTS(t, file);
  open_files++;
  if (way == BY_FINALIZER) assert_ok(ebb_finalizer_add(t, file, finalize_file, NULL));
  if (way == BY_CLEANER) assert_non_null(ebb_cleaner_add(t, file, clean_file, NULL));
  if (way == BY_RELEASE) assert_ok(ebb_side_table_put(t, table, file, &open_files));
  return file;
}

// The last few are in use, so some grow old.
TEST(files_that_are_left_to_the_collector_never_reach_the_limit_on_descriptors) {
  enum { IN_USE = 4 };
  ebb_side_table *table = ebb_side_table_create(t, close_file);
  node **in_use = new_refs(t, IN_USE);
  EBB_ROOTS(t, in_use);
  for (int way = 0; way < WAYS; way++) {
    for (size_t i = 0; i < (is_sanitized() ? 3000 : 20000); i++) {
      ebb_store(t, &in_use[i % IN_USE], open_file(t, way, table));
      assert_in_range(open_files, 1, 1000);
    }
  }
}

static void close_descriptor(ebb_thread *, void *object, void *) {
  close((int)((node *)object)->number);
}

// They all grow old, and a full cycle takes as long as opening thousands.
TEST(nor_do_real_ones_that_are_in_use_for_long_beside_much_live_data) {
  enum { IN_USE = 200 };
  size_t before = limit_descriptors(1024);
  node *ballast = new_list(t, scaled(1000000)), **in_use = NULL;
  EBB_ROOTS(t, ballast, in_use);
  in_use = new_refs(t, IN_USE);
  for (size_t i = 0; i < 5000; i++) {
    int descriptor = dup(STDERR_FILENO);
    assert_true(descriptor >= 0);
    ebb_store(t, &in_use[i % IN_USE], new_node(t, (size_t)descriptor));
    assert_ok(ebb_finalizer_add(t, in_use[i % IN_USE], close_descriptor, NULL));
  }
  ebb_finalize_all(t);
  limit_descriptors(before);
}

TEST_WITH("gc_threads=0", slices_in_a_row_are_one_hold_up) {
  node *ballast = new_list(t, scaled(2000000));
  EBB_ROOTS(t, ballast);
  ebb_collect(t, EBB_FULL);
  ebb_stats before = stats_of(t);
  assert_ok(ebb_external_reserve(t, 1024 * MIB));
  ebb_safepoint(t);
  assert_true(stats_of(t).pacing_slices - before.pacing_slices > 20);
  assert_in_range(stats_of(t).pause_count - before.pause_count, 1, 12);
}

TEST_WITH("gc_threads=0 pause=50us", a_large_request_within_the_bound_pays_only_a_few_slices) {
  node *ballast = new_list(t, 2000000);
  EBB_ROOTS(t, ballast);
  ebb_collect(t, EBB_FULL);
  while (ebb_heap_of(t)->space.phase != PHASE_MARKING) {
    ebb_external_bytes(t, 16 * KIB);
    ebb_safepoint(t);
  }
  uint64_t before = stats_of(t).pacing_slices;
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 4 * MIB));
  assert_in_range(stats_of(t).pacing_slices - before, 1, 4);
}

TEST_WITH("gc_threads=0", native_memory_that_calls_for_no_cycle_hurries_none) {
  ebb_external_bytes(t, 1024 * MIB);
  assert_true(external_overshoot_of(ebb_heap_of(t)) > 1);
  ebb_collect(t, EBB_FULL);
  assert_true(external_overshoot_of(ebb_heap_of(t)) == 0);
}

static sem_t is_stuck, may_go_on;

static void get_stuck(ebb_thread *t, void *, void *) {
  sem_post(&is_stuck);
  await(t, &may_go_on);
}

TEST(a_stuck_finalizer_holds_the_program_up_at_most_once) {
  sem_init(&is_stuck, 0, 0);
  sem_init(&may_go_on, 0, 0);
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), get_stuck, NULL));
  ebb_collect(t, EBB_FULL);
  await(t, &is_stuck);
  uint64_t before = stats_of(t).pacing_slices;
  for (size_t i = 0; i < 1000; i++) {
    assert_ok(ebb_finalizer_add(t, new_node(t, i), finalize_file, NULL));
    if (i % 50 == 0) ebb_collect(t, EBB_YOUNG);
  }
  assert_in_range(stats_of(t).pacing_slices - before, 0, 1);
  sem_post(&may_go_on);
}

static void release_slowly(void *data) {
  nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
  close_file(data);
}

TEST(a_program_that_outruns_its_releases_is_slowed) {
  ebb_side_table *table = ebb_side_table_create(t, release_slowly);
  open_files = 0;
  for (size_t i = 0; i < 3000; i++) {
    open_file(t, BY_RELEASE, table);
    assert_in_range(open_files, 1, 1000);
  }
}

TEST(types_whose_owners_die_young_are_freed_as_they_are_made) {
  const external_memory *external = &precise_of(ebb_heap_of(t))->external;
  static char name[4000];
  memset(name, 'c', sizeof name - 1);
  for (size_t i = 0; i < 100000; i++) {
    node *owner = new_node(t, i);
    EBB_ROOTS(t, owner);
    assert_non_null(ebb_new(t, ebb_type_new(t, &(ebb_type_spec){.name = name, .size = 8}, owner)));
    assert_in_range(PEEK(external->bytes), 0, 64 * MIB);
  }
}

static void post(ebb_thread *t, void *object, void *semaphore) {
  (void)t, (void)object, sem_post(semaphore);
}

// Its heap is far too small to have started a collector thread otherwise.
TEST(an_idle_programs_one_finalizer_runs) {
  static sem_t has_run;
  sem_init(&has_run, 0, 0);
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), post, &has_run));
  await(t, &has_run);
}

TEST_WITH("gc_threads=0", a_trickling_programs_old_garbage_goes) {
  ebb_handle *watch = ebb_weak_handle_new(t, new_old_node(t, 0));
  precise_of(ebb_heap_of(t))->past[CYCLE_FULL].ended -= 10 * SECOND;
  make_garbage(t, MIB);
  assert_true(is_gone(t, watch));
}

static ebb_heap *blob_heap;
static void free_blob(void *blob) {
  ebb_heap_external_bytes(blob_heap, -(int64_t)((node *)blob)->number);
}

TEST(native_memory_that_is_reported_without_a_thread_stays_in_bounds_too) {
  static const ebb_type blob_type = {EBB_LAYOUT(node), .destructor = free_blob};
  blob_heap = ebb_heap_of(t);
  for (int i = 0; i < 1000; i++) {
    ((node *)ebb_new(t, &blob_type))->number = 8 * MIB;
    ebb_heap_external_bytes(blob_heap, 8 * MIB);
    assert_in_range(PEEK(precise_of(blob_heap)->external.bytes), 0, 64 * MIB);
  }
}

static void free_blob_later(ebb_thread *t, void *) {
  ebb_external_bytes(t, -(int64_t)MIB);
  sem_post(&is_stuck);
  await(t, &may_go_on);
}

// One cleaner runs for each two that fall due.
TEST(native_memory_that_awaits_its_cleaners_does_not_pass_for_live) {
  enum { ROUNDS = 20 };
  const external_budget *budget = &precise_of(ebb_heap_of(t))->external.budget;
  sem_init(&is_stuck, 0, 0);
  sem_init(&may_go_on, 0, 0);
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; i < 2; i++) {
      assert_non_null(ebb_cleaner_add(t, new_node(t, 0), free_blob_later, NULL));
      ebb_heap_external_bytes(ebb_heap_of(t), MIB);
    }
    if (round) sem_post(&may_go_on);
    if (round) await(t, &is_stuck);
    ebb_collect(t, EBB_FULL);
    if (!round) await(t, &is_stuck);
  }
  int64_t taken_for_live = budget->trigger - budget->growth;
  for (int i = 0; i < 2 * ROUNDS; i++) sem_post(&may_go_on);
  assert_in_range(taken_for_live, 0, 2 * MIB);
}

static void set_flag(ebb_thread *t, void *object, void *flag) {
  (void)t, (void)object, *(atomic_bool *)flag = true;
}

// The first is found since making it was activity.
TEST(a_program_that_only_computes_is_still_collected_for) {
  static _Alignas(8) atomic_bool first_has_run, second_has_run;
  skip_if_sanitized();
  node *second = new_node(t, 0);
  EBB_ROOTS(t, second);
  assert_ok(ebb_finalizer_add(t, second, set_flag, &second_has_run));
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), set_flag, &first_has_run));
  while (stats_of(t).full_collections < 2 || thread_of(t)->space->phase != PHASE_IDLE)
    ebb_safepoint(t);
  second = NULL;
  while (!second_has_run) ebb_safepoint(t);
  assert_true(first_has_run);
}

static atomic_bool has_claim;

static void hold_the_claim_briefly(ebb_thread *t, void *unused) {
  claim *world_claim = &thread_of(t)->world->claim;
  (void)unused;
  ebb_blocking_enter(t);
  claim_take(world_claim);
  has_claim = true;
  while (!(PEEK(world_claim->changed.state) & BELL_ARMED)) sched_yield();
  claim_release(world_claim);
  ebb_blocking_leave(t);
}

TEST_WITH("gc_threads=0", an_idle_collection_outwaits_a_thread_that_is_joining_or_leaving) {
  worker *other = start_worker(t, hold_the_claim_briefly, NULL);
  while (!has_claim) sched_yield();
  assert_true(cycle_run(thread_of(t), CAUSE_IDLE, 100 * SECOND));
  join_worker(t, other);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
