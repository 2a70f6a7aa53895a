// Short pauses: cycles that mark beside the program, and learn of its stores from the kernel.
#include "client.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void skip_unless_the_kernel_tracks_writes(void) {
  struct uffdio_api api = {.api = UFFD_API, .features = 1 << 15};
  int descriptor = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  bool tracks = descriptor >= 0 && ioctl(descriptor, UFFDIO_API, &api) == 0;
  close(descriptor);
  if (!tracks) skip();
}

#define BESIDE_TEST(part, name)                                             \
  CHILD_TEST(name, skip_unless_the_kernel_tracks_writes();                  \
             const char *output = output_of_succeeding(NULL, name##_child); \
             assert_contains(output, part))

// With no marker thread a cycle moves only when the test says so.
static void start_by_hand(void) {
  GC_set_markers_count(1);
  GC_set_time_limit(10000);
  GC_set_disable_automatic_collection(1);
  GC_enable_incremental();
}

static void mark_all_but_the_last_pause(void) {
  GC_word before = GC_get_gc_no();
  GC_start_incremental_collection();
  for (int step = 0; step < 3; step++) require(GC_collect_a_little());
  require(GC_get_gc_no() == before);
}

static void finish_cycle(void) {
  while (GC_collect_a_little()) {
  }
}

static void **holder;
static size_t place;

static void store_new_object(void) {
  holder[place] = watch('a', GC_malloc(24));
  watch('b', GC_malloc(24));
}

static void expect_a_store_to_be_seen(void **object, size_t at) {
  holder = object;
  place = at;
  GC_set_full_freq(0);
  mark_all_but_the_last_pause();
  leave_no_trace(store_new_object);
  finish_cycle();
  assert_string_equal(watched(), "a");
}

BESIDE_TEST("", a_store_into_a_marked_object_of_any_sort_is_seen) {
  GC_word second = 2;
  start_by_hand();
  expect_a_store_to_be_seen(GC_malloc(16), 1);
  expect_a_store_to_be_seen(GC_malloc(20000), 2000);
  expect_a_store_to_be_seen(GC_malloc(8 * MIB), 700000);
  expect_a_store_to_be_seen(GC_malloc_uncollectable(40), 3);
  expect_a_store_to_be_seen(GC_calloc_explicitly_typed(9000, 16, GC_make_descriptor(&second, 2)),
                            8001);
}

static void read_new_object(void) {
  int ends[2];
  void *object = watch('a', GC_malloc(24));
  require(pipe(ends) == 0 && write(ends[1], &object, sizeof object) == sizeof object);
  require(read(ends[0], holder, sizeof object) == sizeof object);
}

BESIDE_TEST("", so_is_one_by_a_system_call) {
  start_by_hand();
  holder = GC_malloc(MIB);
  mark_all_but_the_last_pause();
  leave_no_trace(read_new_object);
  finish_cycle();
  assert_string_equal(watched(), "a");
}

static atomic_bool is_stopped;
static void note_stop(GC_EventType event) {
  if (event == GC_EVENT_POST_STOP_WORLD || event == GC_EVENT_PRE_START_WORLD)
    is_stopped = event == GC_EVENT_POST_STOP_WORLD;
}

static struct GC_ms_entry *mark_outside(GC_word *, struct GC_ms_entry *top, struct GC_ms_entry *end,
                                        GC_word) {
  require(is_stopped);
  return GC_MARK_AND_PUSH(holder[0], top, end, holder);
}

BESIDE_TEST("", a_mark_procedure_runs_only_in_pauses_and_may_read_any_memory) {
  static void **volatile owner;
  start_by_hand();
  GC_set_on_collection_event(note_stop);
  unsigned kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_outside), 0), 0, 1);
  owner = GC_malloc(8);
  *owner = GC_generic_malloc(16, (int)kind);
  expect_a_store_to_be_seen(calloc(1, sizeof(void *)), 0);
}

static void make_old_garbage(void) { holder[1] = watch('c', GC_malloc(24)); }

BESIDE_TEST("young 1", a_young_cycle_frees_only_young_objects_that_nothing_points_at) {
  require(setenv("EBB_OPTIONS", "log=stderr", 1) == 0);
  start_by_hand();
  holder = GC_malloc(16);
  leave_no_trace(make_old_garbage);
  churn(MIB);
  GC_start_incremental_collection();
  finish_cycle();
  holder[1] = NULL;
  leave_no_trace(store_new_object);
  GC_start_incremental_collection();
  finish_cycle();
  assert_string_equal(watched(), "ac");
  assert_string_equal(survivors(), "a");
}

BESIDE_TEST("", a_large_object_that_is_freed_meanwhile_goes_at_the_end_of_marking) {
  start_by_hand();
  holder = GC_malloc_uncollectable(64 * MIB);
  mark_all_but_the_last_pause();
  GC_free(holder);
  assert_non_null(GC_base(holder));
  finish_cycle();
  assert_null(GC_base(holder));
}

static struct GC_ms_entry *refuse_if_freed(GC_word *, struct GC_ms_entry *top, struct GC_ms_entry *,
                                           GC_word) {
  require(!place);
  return top;
}

BESIDE_TEST("", a_large_object_that_is_freed_meanwhile_is_not_scanned_again) {
  start_by_hand();
  unsigned kind =
      GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(refuse_if_freed), 0), 0, 1);
  holder = GC_generic_malloc(MIB, (int)kind);
  mark_all_but_the_last_pause();
  GC_free(holder);
  place = 1;
  finish_cycle();
}

BESIDE_TEST("", a_cycle_that_cannot_go_on_does_not_hoard_what_is_freed) {
  start_by_hand();
  mark_all_but_the_last_pause();
  for (int i = 0; i < 200; i++) GC_free(GC_malloc_atomic(MIB));
  assert_in_range(GC_get_heap_size(), 1, 16 * MIB);
}

static int stop_at_second_call(void) { return place++ > 0; }

BESIDE_TEST("", a_freed_object_stays_so_through_an_abandoned_collection_and_a_young_one) {
  start_by_hand();
  void *freed = GC_malloc_uncollectable(16);
  for (size_t i = 0; i < 500000; i++) holder = memcpy(GC_malloc(8), &holder, sizeof holder);
  churn(64 * MIB);
  GC_start_incremental_collection();
  finish_cycle();
  GC_free(freed);
  assert_false(GC_try_to_collect(stop_at_second_call));
  GC_start_incremental_collection();
  finish_cycle();
  assert_false(GC_is_marked(freed));
}

static void fill_cells_with_ones(void) {
  for (int i = 0; i < 1000; i++) memset(GC_malloc_atomic(100), 0xff, 100);
}

// A marker may see that it is allocated before the allocating thread could zero it.
CLIENT_TEST(a_typed_cell_is_zero_before_it_is_allocated) {
  leave_no_trace(fill_cells_with_ones);
  GC_gcollect();
  const char *first = GC_malloc_explicitly_typed(100, 0),
             *next = GC_base((char *)first + GC_size(first));
  assert_memory_equal(next, (char[100]){0}, 100);
}

static void start_with_a_log(void) {
  require(setenv("EBB_OPTIONS", "log=stderr pause=1us", 1) == 0);
  GC_set_markers_count(1);
  GC_set_disable_automatic_collection(1);
  holder = GC_malloc(16);
  GC_start_incremental_collection();
  for (int step = 0; step < 2; step++) require(GC_collect_a_little());
}

static void expect_it_to_go_on(void) {
  for (int round = 0; round < 2; round++) {
    leave_no_trace(store_new_object);
    finish_cycle();
    require(strchr(watched(), 'a') && strcmp(survivors(), "a") == 0);
    GC_start_incremental_collection();
    require(GC_collect_a_little());
  }
}

BESIDE_TEST("the program has closed the descriptor",
            closing_every_descriptor_costs_one_long_pause) {
  start_with_a_log();
  close_range(100, 200, 0);
  require(dup2(STDERR_FILENO, 100) == 100 && dup2(STDERR_FILENO, 101) == 101);
  expect_it_to_go_on();
  require(fcntl(100, F_GETFD) == 0 && fcntl(101, F_GETFD) == 0);  // ebb's own close on exec.
}

BESIDE_TEST("not been tracked since a fork", so_does_a_fork_in_its_child) {
  int status = -1;
  start_with_a_log();
  pid_t child = fork();
  expect_it_to_go_on();
  if (child == 0) _exit(0);
  require(waitpid(child, &status, 0) == child && status == 0);
}

BESIDE_TEST("", large_cells_that_were_freed_during_a_cycle_are_room_though_collection_is_disabled) {
  GC_set_max_heap_size(40 * MIB);
  start_by_hand();
  GC_start_incremental_collection();
  GC_disable();
  GC_free(GC_malloc_atomic(30 * MIB));
  assert_non_null(GC_malloc_atomic(30 * MIB));
}

// The descriptor that it inherits reports on its parent, which has written nothing.
BESIDE_TEST("", a_child_that_no_fork_handler_ran_for_does_not_take_its_parents_writes_for_its_own) {
  int status = -1;
  start_by_hand();
  holder = GC_malloc(MIB);
  place = 70000;
  GC_set_full_freq(0);
  mark_all_but_the_last_pause();
  pid_t child = _Fork();
  if (!child) {
    leave_no_trace(store_new_object);
    finish_cycle();
    _exit(!strchr(watched(), 'a'));
  }
  require(waitpid(child, &status, 0) == child && status == 0);
}

// Each child starts at another point of a cycle, with a marker at work.
BESIDE_TEST("", a_child_that_no_fork_handler_ran_for_keeps_its_objects_and_its_parents) {
  require(setenv("EBB_OPTIONS", "pause=100us gc_threads=1", 1) == 0);
  GC_set_disable_automatic_collection(1);
  holder = GC_malloc(16);
  for (int steps = 0; steps < 4; steps++) {
    int status = -1;
    churn(MIB);
    GC_start_incremental_collection();
    for (int i = 0; i < steps; i++) GC_collect_a_little();
    leave_no_trace(store_new_object);
    pid_t child = _Fork();
    if (child) require(waitpid(child, &status, 0) == child && status == 0);
    if (!child) alarm(20);
    leave_no_trace(store_new_object);
    finish_cycle();
    require(strchr(watched(), 'a') && strcmp(survivors(), "a") == 0);
    if (!child) _exit(0);
  }
}

static void *collect_once(void *) {
  GC_gcollect();
  return NULL;
}

CLIENT_TEST(such_a_child_keeps_its_first_thread_though_another_is_first_to_take_the_lock) {
  int status = -1;
  pthread_t other;
  GC_INIT();
  pid_t child = _Fork();
  if (!child) {
    alarm(20);
    require(GC_pthread_create(&other, NULL, collect_once, NULL) == 0);
    require(GC_pthread_join(other, NULL) == 0);
    _exit(GC_unregister_my_thread());
  }
  require(waitpid(child, &status, 0) == child && status == 0);
}

// As a container's filter or an older kernel does.
static void refuse_system_call(unsigned number) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  struct sock_fprog filter = {COUNT_OF(steps), steps};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void expect_whole_collections(void) {
  for (int round = 0; round < 2; round++) {
    leave_no_trace(store_new_object);
    finish_cycle();
    GC_set_disable_automatic_collection(0);
    for (GC_word before = GC_get_gc_no(); GC_get_gc_no() < before + 2;) churn(MIB);
    require(strcmp(watched(), "a") == 0);
  }
}

CLIENT_TEST_PRINTING("the kernel refuses to track writes",
                     without_userfaultfd_pauses_are_long_and_the_log_says_why) {
  refuse_system_call(SYS_userfaultfd);
  require(setenv("EBB_OPTIONS", "log=stderr pause=1us", 1) == 0);
  holder = GC_malloc(16);
  expect_whole_collections();
}

BESIDE_TEST("the kernel refuses to report written pages",
            so_they_are_if_the_kernel_refuses_halfway) {
  start_with_a_log();
  refuse_system_call(SYS_ioctl);
  expect_whole_collections();
}

// ---- Threads that rewire lists, each of whose nodes shows for itself that it is whole

typedef struct link {
  struct link *next;
  size_t length;
} list;
enum { LISTS = 20000 };

static void *rewire(void *seed) {
  uint64_t state = (uintptr_t)seed;
  list **lists = GC_malloc(LISTS * sizeof(void *));
  for (size_t step = 0; step < 600000; step++) {
    list **from = &lists[random_below(&state, LISTS)], **to = &lists[random_below(&state, LISTS)];
    list *moved = *from;
    size_t length = 0;
    for (const list *l = moved; l; l = l->next) require(l->length == moved->length - length++);
    require(!moved || length == moved->length);
    *from = NULL;
    list *head = GC_malloc(sizeof *head + random_below(&state, 8) * 16);
    *head = length > 20 ? (list){NULL, 1} : (list){moved, length + 1};
    *to = head;
  }
  return NULL;
}

BESIDE_TEST("", lists_that_threads_keep_moving_stay_whole) {
  pthread_t other;
  require(setenv("EBB_OPTIONS", "pause=200us stress=3000", 1) == 0);
  require(GC_pthread_create(&other, NULL, rewire, (void *)1) == 0);
  rewire((void *)2);
  require(GC_pthread_join(other, NULL) == 0 && GC_get_gc_no() > 10);
}
