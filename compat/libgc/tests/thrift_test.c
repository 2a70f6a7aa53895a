// Shapes of program that must cost no more than they do on Boehm.
#include "client.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/objects.h"

static void *volatile root;

static void hold_list(size_t bytes) {
  for (size_t i = 0; i < bytes / 32; i++) {
    void **head = GC_malloc(24);
    *head = root;
    root = head;
  }
}

static void close_file(void *, void *number) { close((int)(intptr_t)number); }

CLIENT_TEST(files_that_are_left_to_finalizers_do_not_run_out) {
  require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){512, 512}) == 0);
  hold_list(16 * MIB);
  for (int i = 0; i < 5000; i++) {
    intptr_t number = open("/dev/null", O_RDONLY);
    assert_true(number >= 0);
    GC_register_finalizer(GC_malloc(8), close_file, (void *)number, NULL, NULL);
  }
}

static void finalize_nothing(void *, void *) {}

CLIENT_TEST(garbage_that_is_kept_for_finalizers_earns_no_room) {
  GC_set_allocd_bytes_per_finalizer(0);
  for (size_t i = 0; i < 100000; i++) {
    void **owner = GC_malloc(8);
    *owner = GC_malloc(10000);
    GC_register_finalizer(owner, finalize_nothing, NULL, NULL, NULL);
  }
  assert_in_range(GC_get_obtained_from_os_bytes(), 1, 40 * MIB);
}

CLIENT_TEST(nor_do_chains_of_ordered_ones_pile_up) {
  for (size_t i = 0; i < 100000; i++) {
    void **first = NULL;
    for (int link = 0; link < 4; link++) {
      void **next = first;
      *(first = GC_malloc(200)) = next;
      GC_register_finalizer(first, finalize_nothing, NULL, NULL, NULL);
    }
  }
  assert_in_range(GC_get_obtained_from_os_bytes(), 1, 32 * MIB);
}

CLIENT_TEST(finalizers_halve_the_headroom_however_long_collections_take) {
  hold_list(64 * MIB);
  GC_gcollect();
  size_t most = 0;
  for (size_t i = 0; i < 50000; i++) {
    GC_register_finalizer(GC_malloc(8), finalize_nothing, NULL, NULL, NULL);
    GC_malloc_atomic(4000);
    if (GC_get_bytes_since_gc() > most) most = GC_get_bytes_since_gc();
  }
  assert_in_range(most, 1, 48 * MIB);
}

// Each size fills 8 MiB, and leaves a survivor in every 40 KiB.
CLIENT_TEST(scattered_survivors_keep_little_from_other_sizes) {
  static void *survivors[8192];
  size_t count = 0;
  for (size_t bytes = 32; bytes < 512; bytes += 16, root = NULL) {
    void **batch = root = GC_malloc(8 * MIB / bytes * sizeof *batch);
    for (size_t i = 0; i < 8 * MIB / bytes; i++) {
      batch[i] = GC_malloc(bytes - 8);
      if (i % (40 * KIB / bytes) == 0) survivors[count++] = batch[i];
    }
    memset(batch, 0, 8 * MIB / bytes * sizeof *batch);
  }
  GC_reachable_here(survivors);
  assert_in_range(GC_get_obtained_from_os_bytes(), 1, 90 * MIB);
}

CLIENT_TEST(the_records_of_links_count_as_allocation) {
  for (size_t i = 0; i < 500000; i++) {
    void **slot = GC_malloc_atomic(8);
    require(GC_general_register_disappearing_link(slot, *slot = slot) == GC_SUCCESS);
  }
  assert_in_range(GC_get_gc_no(), 4, 20);
}

CLIENT_TEST(a_buffer_that_grows_by_small_steps_is_seldom_copied) {
  size_t copies = 0;
  for (size_t bytes = 128 * KIB; bytes < 16 * MIB; bytes += 8 * KIB) {
    uintptr_t before = (uintptr_t)root;
    root = GC_realloc(root ? root : GC_malloc_atomic(1), bytes);
    copies += (uintptr_t)root != before;
  }
  assert_in_range(copies, 1, 30);
}

static void *allocate_a_little(void *unused) {
  for (size_t bytes = 8; bytes < 1000; bytes += 16) require(GC_malloc(bytes));
  return unused;
}

CLIENT_TEST(a_thread_that_allocates_little_takes_no_page) {
  GC_disable();
  for (int i = 0; i < 200; i++) {
    pthread_t id;
    require(GC_pthread_create(&id, NULL, allocate_a_little, NULL) == 0 &&
            GC_pthread_join(id, NULL) == 0);
  }
  assert_in_range(GC_get_memory_use(), 1, GC_get_total_bytes() + 2 * MIB);
}

static pthread_barrier_t meeting;

static void *open_holes_and_wait(void *unused) {
  for (int round = 0; round < 300; round++) allocate_a_little(NULL);
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  return unused;
}

CLIENT_TEST(a_stopped_thread_keeps_one_free_cell_of_each_size) {
  pthread_t ids[8];
  GC_disable();
  pthread_barrier_init(&meeting, NULL, COUNT_OF(ids) + 1);
  for (size_t i = 0; i < COUNT_OF(ids); i++)
    require(GC_pthread_create(&ids[i], NULL, open_holes_and_wait, NULL) == 0);
  pthread_barrier_wait(&meeting);
  GC_enable();
  GC_gcollect();
  assert_in_range(GC_get_memory_use(), 1, MIB);
  pthread_barrier_wait(&meeting);
}

CLIENT_TEST(buffers_that_are_hardly_used_stay_untouched) {
  char **buffers = GC_malloc(300 * sizeof *buffers);
  size_t before = resident_bytes();
  for (int i = 0; i < 300; i++) *(buffers[i] = GC_malloc_atomic(MIB)) = 1;
  assert_in_range(resident_bytes(), 0, before + 32 * MIB);
}

static size_t heap_beside_32_mib(GC_word divisor) {
  size_t most = 0;
  GC_set_free_space_divisor(divisor);
  GC_gcollect_and_unmap();
  for (int i = 0; i < 150; i++)
    if (churn(MIB) && GC_get_memory_use() > most) most = GC_get_memory_use();
  return most;
}

CLIENT_TEST(the_free_space_divisor_sets_the_headroom) {
  hold_list(32 * MIB);
  assert_in_range(heap_beside_32_mib(1), 90 * MIB, 104 * MIB);
  assert_in_range(heap_beside_32_mib(20), 34 * MIB, 42 * MIB);
}

static int thread_count(void) {
  char line[256];
  long count = 0;
  FILE *status = fopen("/proc/self/status", "r");
  require(status);
  while (fgets(line, sizeof line, status))
    if (strncmp(line, "Threads:", 8) == 0) count = strtol(line + 8, NULL, 10);
  require(fclose(status) == 0);
  return (int)count;
}

static int most_threads;
static void count_threads(GC_EventType event) {
  if (event == GC_EVENT_RECLAIM_START && thread_count() > most_threads)
    most_threads = thread_count();
}

CLIENT_TEST(a_program_with_one_thread_has_markers_only_within_a_collection) {
  GC_set_markers_count(2);
  GC_set_on_collection_event(count_threads);
  hold_list(32 * MIB);
  for (int i = 0; i < 10; i++) {
    GC_gcollect();
    assert_int_equal(thread_count(), 1);
  }
  assert_int_equal(most_threads, 2);
}

CLIENT_TEST(so_has_the_child_of_one_with_threads) {
  int status = -1;
  GC_set_markers_count(2);
  GC_allow_register_threads();
  hold_list(32 * MIB);
  require(thread_count() == 2);
  pid_t child = fork();
  if (child == 0) _exit(churn(128 * MIB) && thread_count() == 1 ? 0 : 1);
  require(waitpid(child, &status, 0) == child && status == 0);
}

CLIENT_TEST(totals_never_fall) {
  root = GC_malloc_atomic(64 * MIB);
  size_t obtained = GC_get_obtained_from_os_bytes();
  GC_free(root);
  GC_gcollect_and_unmap();
  assert_true(GC_get_obtained_from_os_bytes() >= obtained);
}

// ---- Many links and ranges, each against a model

enum { PLACES = 3000 };

CLIENT_TEST(links_come_and_go_in_any_order) {
  static bool is_registered[PLACES];
  void **slots = calloc(PLACES, sizeof *slots);
  uint64_t seed = 1;
  root = GC_malloc(8);
  for (size_t step = 0; step < 200000; step++) {
    size_t i = random_below(&seed, PLACES);
    bool adds = random_below(&seed, 40) > step / 5000 % 2 * 38;
    if (adds)
      assert_int_equal(GC_general_register_disappearing_link(&slots[i], root),
                       is_registered[i] ? GC_DUPLICATE : GC_SUCCESS);
    else
      assert_int_equal(GC_unregister_disappearing_link(&slots[i]), is_registered[i]);
    is_registered[i] = adds;
    if (step % 5000 == 0) GC_gcollect();
  }
  free(slots);
}

static void **ranges, **watches;
static bool is_root[PLACES];

static void fill_and_change_ranges(void) {
  static uint64_t seed = 1;
  GC_disable();
  for (size_t i = 0; i < PLACES; i++)
    require(GC_general_register_disappearing_link(
                &watches[i], watches[i] = ranges[i] = GC_malloc(8)) <= GC_DUPLICATE);
  for (size_t step = 0; step < 5000; step++) {
    size_t i = random_below(&seed, PLACES - 4), count = random_below(&seed, 4);
    if (count) GC_remove_roots(ranges + i, ranges + i + count);
    memset(is_root + i, 0, count);
    i = random_below(&seed, PLACES);
    GC_add_roots(ranges + i, ranges + i + 1);
    is_root[i] = true;
  }
  GC_enable();
}

CLIENT_TEST(so_do_ranges_of_roots) {
  ranges = calloc(PLACES, sizeof *ranges);
  watches = calloc(PLACES, sizeof *watches);
  for (int round = 0; round < 5; round++) {
    leave_no_trace(fill_and_change_ranges);
    GC_gcollect();
    for (size_t i = 0; i < PLACES; i++) assert_int_equal(watches[i] != NULL, is_root[i]);
  }
}
