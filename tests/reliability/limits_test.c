// Under each limit that a system can set, allocation fails cleanly before the process is killed;
// and where there is room, the largest jobs work. Each limit is set in a child process.
#include "engine/thread.h"

#include "reliability/jobs.h"
#include "reliability/system.h"

#define LIMIT (96 * MIB)

// With objects of many sizes, and then with what the collector keeps beside them.
static size_t fill_and_recover(ebb_thread *t) {
  uint64_t random = 1;
  size_t filled = 0;
  void **hoard = NULL, **more = NULL;
  EBB_ROOTS(t, hoard);
  for (size_t most = 4096; most >= 4; most /= 32) {
    for (; (more = ebb_new_array(t, &ebb_refs_type, 1 + random_below(&random, most)));) {
      more[0] = hoard;
      hoard = more;
      filled += ebb_length(more) * sizeof *more;
    }
    assert_error(EBB_ENOMEM, "out of memory");
  }
  for (size_t i = 0; simulated.files && hoard && i < LIMIT / 32; i++) ebb_handle_new(t, NULL);
  assert_ok(ebb_verify(t));
  hoard = NULL;
  if (filled) assert_true(is_whole_list(new_list(t, 10000), 10000));
  return filled;
}

// Only that knows of cgroups, of the processors that it may use, and of how much is mapped.
static void skip_unless_on_linuxs_layer(void) {
#ifndef HAS_LINUX_LAYER
  skip();
#endif
}

static void run_simulated(simulation limits, const char *options, test_body *body) {
  if ((limits.files && !limits.physical_bytes) || limits.address_bits)
    skip_unless_on_linuxs_layer();
  skip_if_sanitized();
  simulated = limits;
  output_of_succeeding(options, body);
  simulated = (simulation){0};
}

// ---- Overcommit

static void fill_until_refused(ebb_thread *t) {
  size_t refusals = counted.refusals;
  assert_in_range(fill_and_recover(t), LIMIT / 10 * 7, LIMIT);
  assert_true(counted.refusals > refusals);
  assert_in_range(stats_of(t).last_resorts, 1, 30);
}

TEST_WITHOUT_HEAP(a_heap_uses_what_strict_overcommit_allows) {
  run_simulated((simulation){.commit_limit = LIMIT}, "heap_max=256M", fill_until_refused);
}

static void ask_for_too_much(ebb_thread *t) {
  long long mapped = counted.mapped_bytes;
  assert_null(ebb_new_array(t, &ebb_bytes_type, 2 * LIMIT));
  assert_int_equal(counted.mapped_bytes, mapped);
}

TEST_WITHOUT_HEAP(a_request_that_the_system_refuses_leaves_nothing_mapped) {
  run_simulated((simulation){.commit_limit = LIMIT}, "heap_max=256M", ask_for_too_much);
}

#ifndef _WIN32  // Its limits are those of a job: see host/windows_test.c.
// ---- cgroups

static const simulated_file version_2[] = {{"/proc/self/cgroup", "0::/outer/inner\n"},
                                           {"/sys/fs/cgroup/outer/inner/memory.max", "max\n"},
                                           {"/sys/fs/cgroup/outer/memory.max", "100663296\n"},
                                           {"/sys/fs/cgroup/memory.max", "1073741824\n"},
                                           {0}};
static const simulated_file version_1_in_a_container[] = {
    {"/proc/self/cgroup", "junk\n5:cpu,cpuacct:/box/7\n4:memory:/box/7\n0::/\n"},
    {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "100663296\n"},
    {0}};

static void fill_within_the_limit(ebb_thread *t) {
  assert_in_range(fill_and_recover(t), LIMIT / 2, LIMIT);
  struct rusage usage;
  require(getrusage(RUSAGE_SELF, &usage) == 0);
  assert_in_range((size_t)usage.ru_maxrss * KIB, LIMIT / 2, LIMIT);
}

TEST_WITHOUT_HEAP(a_heap_stays_within_the_limit_of_any_cgroup_above_it) {
  run_simulated((simulation){.files = version_2}, "", fill_within_the_limit);
}

TEST_WITHOUT_HEAP(a_cgroup_limit_overrules_a_larger_heap_max) {
  run_simulated((simulation){.files = version_1_in_a_container}, "heap_max=1G",
                fill_within_the_limit);
}

static const simulated_file throttled[] = {{"/proc/self/cgroup", "0::/job\n"},
                                           {"/sys/fs/cgroup/job/memory.max", "max\n"},
                                           {"/sys/fs/cgroup/job/memory.high", "100663296\n"},
                                           {0}};

TEST_WITHOUT_HEAP(a_heap_stays_below_the_mark_at_which_a_cgroup_is_throttled) {
  run_simulated((simulation){.files = throttled}, "", fill_within_the_limit);
}

TEST_WITHOUT_HEAP(a_share_of_memory_is_a_share_of_what_the_cgroup_allows) {
  skip_unless_on_linuxs_layer();
  static const simulated_file no_proc[] = {{"/sys/fs/cgroup/memory.max", "100663296\n"}, {0}};
  ebb_options options = {0};
  simulated.files = no_proc;
  ebb_status status = ebb_options_parse(&options, "heap_max=12.5%");
  simulated = (simulation){0};
  assert_ok(status);
  assert_int_equal(options.heap_max, LIMIT / 8);
}

// On a machine of 64 cores.
static void expect_for_quota(const simulated_file *files, long workers, bool spins) {
  simulated = (simulation){.files = files, .cores = 64};
  long long before = counted.threads;
  ebb_thread *t = open_heap("");
  simulated = (simulation){0};
  make_garbage(t, 8 * MIB);
  assert_int_equal(counted.threads - before, workers);
  assert_int_equal(world_has_core_to_spin_on(thread_of(t)->world), spins);
  close_heap(t);
}

static void try_quotas(ebb_thread *) {
  expect_for_quota(
      (simulated_file[]){
          {"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/cpu.max", "max 100000\n"}, {0}},
      8, true);
  expect_for_quota((simulated_file[]){{"/proc/self/cgroup", "0::/pod/box\n"},
                                      {"/sys/fs/cgroup/pod/box/cpu.max", "800000 100000\n"},
                                      {"/sys/fs/cgroup/pod/cpu.max", "25000 50000\n"},
                                      {0}},
                   1, false);
  expect_for_quota((simulated_file[]){{"/proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/box\n"},
                                      {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
                                      {"/sys/fs/cgroup/cpu/box/cpu.cfs_quota_us", "550000\n"},
                                      {"/sys/fs/cgroup/cpu/box/cpu.cfs_period_us", "100000\n"},
                                      {0}},
                   3, true);
}

// In a child, since malloc keeps address space for threads that have gone.
TEST_WITHOUT_HEAP(a_cpu_quota_decides_how_many_threads_start_and_whether_they_spin) {
  skip_unless_on_linuxs_layer();
  run_simulated((simulation){0}, NULL, try_quotas);
}

// ---- Address space and mappings

static void fill_under_rlimit_as(ebb_thread *t) {
  require(setrlimit(RLIMIT_AS, &(struct rlimit){2 * LIMIT, 2 * LIMIT}) == 0);
  t = open_heap("");
  assert_in_range(fill_and_recover(t), LIMIT / 3, 2 * LIMIT);
  close_heap(t);
  require(setrlimit(RLIMIT_AS, &(struct rlimit){MIB, MIB}) == 0);
  assert_null(ebb_heap_create(NULL));
  assert_int_equal(ebb_error(), EBB_ENOMEM);
}

TEST_WITHOUT_HEAP(a_heap_fits_itself_into_rlimit_as) {
  run_simulated((simulation){0}, NULL, fill_under_rlimit_as);
}

static void fill_under_rlimit_data(ebb_thread *t) {
  require(setrlimit(RLIMIT_DATA, &(struct rlimit){LIMIT, LIMIT}) == 0);
  t = open_heap("");
  assert_in_range(fill_and_recover(t), LIMIT / 2, LIMIT);
}

TEST_WITHOUT_HEAP(a_heap_fits_itself_into_rlimit_data) {
  skip_unless_on_linuxs_layer();
  run_simulated((simulation){0}, NULL, fill_under_rlimit_data);
}

static void fill_with_few_mappings(ebb_thread *t) {
  size_t refusals = counted.refusals, before = count_mappings();
  for (size_t spare = 1; counted.refusals > refusals || spare == 1; spare++) {
    refusals = counted.refusals;
    simulated.map_limit = before + spare;
    ebb_heap *heap = ebb_heap_create_from_text("heap_max=6M");
    if (heap && (t = ebb_attach(heap))) fill_and_recover(t);
    require(heap || ebb_error() == EBB_ENOMEM);
    ebb_heap_destroy(heap);
    assert_in_range(spare, 1, 40);
  }
}

TEST_WITHOUT_HEAP(a_heap_needs_few_mappings_and_fails_cleanly_with_fewer) {
  run_simulated((simulation){0}, NULL, fill_with_few_mappings);
}

static void punch_holes(ebb_thread *t) {
  void **arrays = new_refs(t, 400);
  EBB_ROOTS(t, arrays);
  ebb_store(t, &arrays[0], new_bytes(t, 4 * MIB));
  size_t before = count_mappings();
  for (size_t i = 1; i < 400; i++) ebb_store(t, &arrays[i], new_bytes(t, 128 * KIB));
  keep_every(t, arrays, 2);
  ebb_collect(t, EBB_COMPACT);
  assert_in_range(count_mappings(), 0, before + 4);
}

TEST_WITHOUT_HEAP(giving_back_scattered_memory_adds_no_mappings) {
  run_simulated((simulation){0}, "gc_threads=0", punch_holes);
}

static int limit_to_come;
static void *do_nothing(void *unused) { return unused; }

// The heap exists already.
static void fill_under_a_later_limit(ebb_thread *t) {
  require(setrlimit(limit_to_come, &(struct rlimit){2 * LIMIT, 2 * LIMIT}) == 0);
  void *volatile room = malloc(LIMIT);
  assert_non_null(room);
  free(room);
  pthread_t other;
  assert_int_equal(pthread_create(&other, NULL, do_nothing, NULL), 0);
  assert_int_equal(pthread_join(other, NULL), 0);
  assert_in_range(fill_and_recover(t), LIMIT, 2 * LIMIT);
  assert_non_null((room = malloc(4 * MIB)));
  free(room);
}

TEST_WITHOUT_HEAP(rlimit_as_may_be_lowered_after_a_heap_is_made) {
  skip_unless_on_linuxs_layer();
  limit_to_come = RLIMIT_AS;
  run_simulated((simulation){0}, "gc_threads=0", fill_under_a_later_limit);
}

TEST_WITHOUT_HEAP(rlimit_data_may_be_lowered_after_a_heap_is_made) {
  skip_unless_on_linuxs_layer();
  limit_to_come = RLIMIT_DATA;
  run_simulated((simulation){0}, "gc_threads=0", fill_under_a_later_limit);
}

// The arrays are never written, so they take addresses and no memory.
static void take_turns_with_malloc(ebb_thread *t) {
  require(setrlimit(RLIMIT_AS, &(struct rlimit){1024 * MIB, 1024 * MIB}) == 0);
  t = open_heap("gc_threads=0");
  void *volatile room = malloc(950 * MIB);
  assert_non_null(room);
  free(room);
  assert_non_null(ebb_new_array(t, &ebb_bytes_type, 750 * MIB));
}

TEST_WITHOUT_HEAP(either_malloc_or_the_heap_may_have_most_of_rlimit_as) {
  run_simulated((simulation){0}, NULL, take_turns_with_malloc);
}

#endif

#ifdef _WIN32  // Each commits 4 MiB.
enum { MANY_HEAPS = 800 };
#else
enum { MANY_HEAPS = 4000 };
#endif

static void make_many_heaps(ebb_thread *t) {
  size_t before = count_mappings();
  for (size_t i = 0; i < MANY_HEAPS; i++) {
    ebb_heap *heap = ebb_heap_create(NULL);
    require(heap && (t = ebb_attach(heap)) && is_whole_list(new_list(t, 100), 100));
    ebb_detach(t);
  }
  assert_in_range(count_mappings() - before, 0, 22 * PLACES_MOST + 4 * (MANY_HEAPS - PLACES_MOST));
  assert_in_range(counted.mapped_bytes, 0, os_address_space_bytes() / 3);
}

TEST_WITHOUT_HEAP(thousands_of_heaps_leave_mappings_and_addresses_to_spare) {
  run_simulated((simulation){0}, NULL, make_many_heaps);
}

TEST_WITHOUT_HEAP(thousands_of_heaps_fit_in_39_bits) {
  run_simulated((simulation){.address_bits = 39}, NULL, make_many_heaps);
}

static void fill_a_reservation(ebb_thread *t) {
  assert_false(thread_of(t)->space->has_place);
  assert_in_range(fill_and_recover(t), 12 * MIB, 16 * MIB);
}

TEST_WITHOUT_HEAP(a_heap_works_where_the_system_chooses_every_address) {
  run_simulated((simulation){.ignores_hints = true}, "heap_max=16M", fill_a_reservation);
}

// ---- Large jobs. scale.c times them, and fills its heap with small objects.

static const simulated_file no_cgroup[] = {{0}};
static const simulation large_machine = {.files = no_cgroup, .physical_bytes = 32768 * MIB};

// The arrays are never written, so they take addresses and no memory.
static void hold_twelve_gibibytes(ebb_thread *t) {
  void **arrays = new_byte_arrays(t, 24, 512 * MIB);
  node **nodes = NULL;
  EBB_ROOTS(t, arrays, nodes);
  nodes = new_numbered_nodes(t, 500000);
  assert_true((uintptr_t)nodes[499999] - (uintptr_t)arrays[0] > 12000 * MIB);
  ebb_collect(t, EBB_FULL);
  assert_true(stats_of(t).live_bytes > 12288 * MIB);
  uintptr_t before = disguised(nodes[499998]);
  arrays = NULL;
  keep_every(t, nodes, 2);
  ebb_collect(t, EBB_COMPACT);
  assert_true(disguised(nodes[499998]) != before && has_numbered_nodes(nodes, 250000));
}

TEST_WITHOUT_HEAP(a_heap_may_hold_twelve_gibibytes) {
  run_simulated(large_machine, "", hold_twelve_gibibytes);
}

static void hold_five_gibibytes(ebb_thread *t) { hold_one_array(t, 5120 * MIB); }

TEST_WITHOUT_HEAP(an_object_may_be_larger_than_four_gibibytes) {
  run_simulated(large_machine, "", hold_five_gibibytes);
}

TEST(five_hundred_threads_may_be_attached_at_once) { run_many_threads(t, scaled(500)); }
TEST(a_million_objects_may_be_pinned) { pin_many(t, scaled(1000000)); }

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
