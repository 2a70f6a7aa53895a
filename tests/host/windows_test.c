// What only Windows has: job objects, memory that is committed, the last error, and its own ways to
// end threads and name files.
#include "os/win32.h"
#include "precise/heap.h"

#include "reliability/system.h"
#include "support/support.h"

#include <process.h>

#define LIMIT (96 * MIB)

// ---- A job

// Wine accepts its limits and forgets them, so there they are simulated.
static void join_a_job(void) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION seen = {0}, limits = {.BasicLimitInformation.LimitFlags =
                                                                 JOB_OBJECT_LIMIT_PROCESS_MEMORY,
                                                             .ProcessMemoryLimit = LIMIT};
  HANDLE job = CreateJobObjectW(NULL, NULL);
  require(SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits));
  require(AssignProcessToJobObject(job, GetCurrentProcess()));
  QueryInformationJobObject(job, JobObjectExtendedLimitInformation, &seen, sizeof seen, NULL);
  if (seen.ProcessMemoryLimit != LIMIT) simulated.job_limit = simulated.commit_limit = LIMIT;
}

static size_t fill(ebb_thread *t) {
  size_t filled = 0;
  void **hoard = NULL;
  EBB_ROOTS(t, hoard);
  for (void **more; (more = ebb_new_array(t, &ebb_refs_type, 500)); filled += 500 * sizeof *more) {
    more[0] = hoard;
    hoard = more;
  }
  assert_error(EBB_ENOMEM, "out of memory");
  return filled;
}

static void fill_in_a_job(ebb_thread *t) {
  join_a_job();
  t = open_heap("");
  assert_int_equal(stats_of(t).heap_max, LIMIT / 4 * 3);
  assert_in_range(fill(t), LIMIT / 2, LIMIT);
  assert_true(is_whole_list(new_list(t, 10000), 10000));
  assert_in_range(committed_bytes(), 0, LIMIT);
  close_heap(t);
}

TEST_WITHOUT_HEAP(a_heap_fits_itself_into_its_jobs_memory_limit) {
  output_of_succeeding(NULL, fill_in_a_job);
}

static void give_back_and_take_again(ebb_thread *t) {
  size_t filled = fill(t), full = committed_bytes();
  ebb_collect(t, EBB_COMPACT);
  assert_in_range(committed_bytes(), 0, full - filled / 10 * 9);
  simulated.commit_limit = 1;
  assert_in_range(fill(t), 0, MIB);
  assert_ok(ebb_verify(t));
  simulated.commit_limit = 0;
  assert_in_range(fill(t), filled / 10 * 9, filled / 10 * 11);
}

TEST_WITHOUT_HEAP(memory_that_is_given_back_is_not_committed_and_may_be_refused_next_time) {
  output_of_succeeding("heap_max=32M", give_back_and_take_again);
}

TEST_WITHOUT_HEAP(a_heap_that_is_destroyed_leaves_no_reservation) {
  t = open_heap("");
  new_bytes(t, 40 * MIB);
  const char *base = (const char *)t->base;
  close_heap(t);
  MEMORY_BASIC_INFORMATION part;
  require(VirtualQuery(base - 16 * MIB, &part, sizeof part));
  assert_true(part.State == MEM_FREE && part.RegionSize > 256 * MIB);
}

TEST_WITH("gc_threads=0", an_array_may_be_longer_than_a_long_can_count) {
  size_t length = ((size_t)1 << 32) + 5;
  char *bytes = ebb_new_array(t, &ebb_bytes_type, length);
  if (!bytes && stats_of(t).heap_max < 2 * length) skip();
  require(bytes);
  EBB_ROOTS(t, bytes);
  bytes[length - 1] = 7;
  ebb_collect(t, EBB_FULL);
  assert_true(ebb_length(bytes) == length && bytes[length - 1] == 7 &&
              stats_of(t).live_bytes > length);
}

// ---- Threads

static void let_it_leave_then_dawdle(ebb_visitor *, void *turns) {
  sem_post(&((baton *)turns)->to_worker);
  Sleep(20);  // So that it has to sleep.
}

static void leave_during_a_pause(ebb_thread *t, void *turns) {
  ebb_blocking_enter(t);
  sem_post(&((baton *)turns)->to_test);
  sem_wait(&((baton *)turns)->to_worker);
  SetLastError(ERROR_BROKEN_PIPE);
  ebb_blocking_leave(t);
  require(GetLastError() == ERROR_BROKEN_PIPE);
}

TEST(leaving_a_blocking_region_keeps_the_last_error) {
  baton turns;
  init_baton(&turns);
  worker *other = start_worker(t, leave_during_a_pause, &turns);
  await(t, &turns.to_test);
  assert_ok(ebb_root_callback_add(t, let_it_leave_then_dawdle, &turns));
  ebb_collect(t, EBB_YOUNG);
  assert_ok(ebb_root_callback_remove(t, let_it_leave_then_dawdle, &turns));
  join_worker(t, other);
}

static ebb_heap *shared_heap;
static ebb_handle *locked;

static unsigned WINAPI end_while_attached(void *blocks) {
  ebb_thread *t = ebb_attach(shared_heap);
  node *list = new_list(t, 10);
  EBB_ROOTS(t, list);
  require(ebb_monitor_enter(t, ebb_handle_get(t, locked)) == EBB_OK);
  if (blocks) ebb_blocking_enter(t);
  ExitThread(0);
}

TEST(a_thread_that_ends_while_attached_is_detached) {
  shared_heap = ebb_heap_of(t);
  locked = ebb_handle_new(t, new_node(t, 0));
  for (uintptr_t round = 0; round < 20; round++) {
    ebb_blocking_enter(t);
    HANDLE id = (HANDLE)_beginthreadex(NULL, 0, end_while_attached, (void *)(round % 2), 0, NULL);
    require(WaitForSingleObject(id, INFINITE) == WAIT_OBJECT_0 && CloseHandle(id));
    ebb_blocking_leave(t);
    compact_everything(t);
    assert_ok(ebb_monitor_try_enter(t, ebb_handle_get(t, locked)));
    assert_ok(ebb_monitor_exit(t, ebb_handle_get(t, locked)));
  }
}

static ULONG_PTR fiber_low, fiber_high;

static void WINAPI end_on_a_fiber(void *home) {
  GetCurrentThreadStackLimits(&fiber_low, &fiber_high);
  SwitchToFiber(home);
  ExitThread(0);
}

static unsigned WINAPI run_a_fiber(void *) {
  ebb_thread *t = ebb_attach(shared_heap);
  void *home = ConvertThreadToFiber(NULL), *fiber = CreateFiber(0, end_on_a_fiber, home);
  SwitchToFiber(fiber);
  ebb_coroutine_switch(t,
                       ebb_coroutine_new(t, (void *)fiber_low, fiber_high - fiber_low, NULL, NULL));
  SwitchToFiber(fiber);
  return 1;
}

TEST_WITH("stacks=conservative", so_is_one_that_ends_on_a_fiber) {
  shared_heap = ebb_heap_of(t);
  ebb_blocking_enter(t);
  HANDLE id = (HANDLE)_beginthreadex(NULL, 0, run_a_fiber, NULL, 0, NULL);
  require(WaitForSingleObject(id, INFINITE) == WAIT_OBJECT_0 && CloseHandle(id));
  ebb_blocking_leave(t);
  assert_int_equal(ebb_heap_of(t)->world.program_threads, 1);
  ebb_collect(t, EBB_FULL);
}

static baton last_turns;

static void WINAPI wind_up(void *its_thread) {
  sem_post(&last_turns.to_test);
  sem_wait(&last_turns.to_worker);
  require(ebb_attach(shared_heap) == its_thread && is_whole_list(new_list(its_thread, 100), 100));
  compact_everything(its_thread);
  ebb_detach(its_thread);
  ebb_detach(its_thread);
}

static unsigned WINAPI leave_it_to_a_destructor(void *slot) {
  ebb_thread *t = ebb_attach(shared_heap);
  node *list = new_list(t, 10);
  EBB_ROOTS(t, list);
  locked = ebb_weak_handle_new(t, list);
  require(FlsSetValue(*(DWORD *)slot, t));
  ExitThread(0);
}

TEST(a_thread_local_destructor_may_block_use_the_heap_and_detach) {
  DWORD slot = FlsAlloc(wind_up);
  shared_heap = ebb_heap_of(t);
  init_baton(&last_turns);
  HANDLE id = (HANDLE)_beginthreadex(NULL, 0, leave_it_to_a_destructor, &slot, 0, NULL);
  await(t, &last_turns.to_test);
  compact_everything(t);
  sem_post(&last_turns.to_worker);
  ebb_blocking_enter(t);
  require(WaitForSingleObject(id, INFINITE) == WAIT_OBJECT_0 && CloseHandle(id) && FlsFree(slot));
  ebb_blocking_leave(t);
  ebb_collect(t, EBB_FULL);
  assert_true(is_gone(t, locked));
  assert_int_equal(ebb_heap_of(t)->world.program_threads, 1);
}

static unsigned WINAPI end_during_a_stop(void *ready) {
  ebb_thread *t = ebb_attach(shared_heap);
  sem_post(ready);
  while (claim_read(&thread_of(t)->world->claim) != CLAIM_MOVE) SwitchToThread();
  return 0;
}

// One has the loader's lock and waits for the stop, which waits for the other.
TEST(two_threads_may_end_while_a_stop_waits_for_them) {
  sem_t ready;
  sem_init(&ready, 0, 0);
  shared_heap = ebb_heap_of(t);
  HANDLE ids[2];
  for (size_t i = 0; i < 2; i++)
    ids[i] = (HANDLE)_beginthreadex(NULL, 0, end_during_a_stop, &ready, 0, NULL);
  for (size_t i = 0; i < 2; i++) await(t, &ready);
  ebb_collect(t, EBB_FULL);

  assert_int_equal(WaitForMultipleObjects(2, ids, TRUE, INFINITE), WAIT_OBJECT_0);
}

// ---- Files

TEST_WITHOUT_HEAP(a_path_is_unicode_in_the_environment_and_utf8_in_a_call) {
  require(_wputenv(L"EBB_OPTIONS=log=.\\\u6f6e.log") == 0);
  t = open_heap("");
  require(_wputenv(L"EBB_OPTIONS=") == 0);
  assert_ok(ebb_census_write(ebb_heap_of(t), "\xe6\xbd\xae.txt"));
  assert_int_equal(ebb_census_write(ebb_heap_of(t), "\xff.txt"), EBB_EIO);
  close_heap(t);
  assert_true(DeleteFileW(L"\u6f6e.log") && DeleteFileW(L"\u6f6e.txt"));
}

TEST(a_log_whose_reader_has_gone_says_so) {
  HANDLE pipe = CreateNamedPipeA("\\\\.\\pipe\\ebb-test", PIPE_ACCESS_INBOUND, 0, 1, 0, 0, 0, NULL);
  assert_ok(ebb_log_to(ebb_heap_of(t), "\\\\.\\pipe\\ebb-test"));
  CloseHandle(pipe);
  ebb_collect(t, EBB_YOUNG);
  assert_int_equal(ebb_log_to(ebb_heap_of(t), NULL), EBB_EIO);
  assert_error(EBB_EIO, "pipe");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
