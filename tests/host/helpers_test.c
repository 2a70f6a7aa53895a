// ebb's own threads: how they are woken, when they end, and which signals they take.
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

static size_t threads_before;

static void await_helpers(size_t count) {
  for (int i = 0; count_os_threads() != threads_before + count; i++) {
    require(i < 6000);
    usleep(10000);
  }
}

static atomic_size_t finalized;

static void count(ebb_thread *, void *, void *) { finalized++; }

static void run_on_the_finalizer_thread(ebb_thread *t, ebb_finalizer_fn run, void *data) {
  require(ebb_finalizer_add(t, new_node(t, 0), run, data) == EBB_OK);
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
}

TEST(waiting_for_finalizers_never_misses_the_last) {
  finalized = 0;
  for (size_t i = 1; i <= scaled(20000); i++) {
    run_on_the_finalizer_thread(t, count, NULL);
    require(finalized == i);
  }
}

// ---- Ending

#define AFRESH "--afresh"
static ebb_heap *abandoned;

static void use_it_at_exit(void) {
  ebb_thread *t = ebb_attach(abandoned);
  run_on_the_finalizer_thread(t, count, NULL);
  close_heap(t);
  printf("%zu finalized\n", (size_t)finalized);
}

static void come_back(ebb_thread *t, void *, void *data) {
  make_garbage(t, 2 * MIB);
  require(ebb_finalizer_add(t, new_node(t, 0), come_back, data) == EBB_OK);
}

static void rest_stir_and_leave(void) {
  threads_before = count_os_threads();
  ebb_thread *t = open_heap("gc_threads=2");
  finalized = 0;
  come_back(t, NULL, NULL);  // What a finalizer allocates is no sign of life.
  for (int round = 0; round < 2; round++) {
    make_garbage(t, 8 * MIB);
    run_on_the_finalizer_thread(t, count, NULL);
    await_helpers(3);
    ebb_blocking_enter(t);
    if (round == 0) await_helpers(0);
    ebb_blocking_leave(t);
  }
  abandoned = ebb_heap_of(t);
  require(atexit(use_it_at_exit) == 0);
#ifdef _WIN32
  exit(0);  // There a process whose last thread ends runs no exit handlers.
#else
  pthread_exit(NULL);
#endif
}

#ifdef __linux__
// Under musl 1.2.3, a forked process cannot outlive its first thread.
static void start_afresh(ebb_thread *) {
  require(execl("/proc/self/exe", "helpers_test", AFRESH, NULL) == 0);
}

#else
static void start_afresh(ebb_thread *) { rest_stir_and_leave(); }
#endif

TEST_WITHOUT_HEAP(helpers_end_when_idle_come_back_when_needed_and_keep_no_process_alive) {
  skip_if_sanitized();  // Those have threads of their own.
  assert_string_equal(output_of_succeeding(NULL, start_afresh), "3 finalized\n");
}

// ---- Signals

#ifdef HAS_FORK
#include <spawn.h>

extern char **environ;  // NOLINT(readability-redundant-declaration): macOS has none.
static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }

static void fault(ebb_thread *, void *, void *caught) {
  int number = sigsetjmp(recovery, true);
  if (!number) (void)raise(SIGSEGV);  // A blocked one would only be pending.
  *(int *)caught = number;
}

static void fault_with_everything_blocked(ebb_thread *t) {
  sigset_t all;
  sigfillset(&all);
  require(signal(SIGSEGV, recover) != SIG_ERR && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  int caught = 0;
  run_on_the_finalizer_thread(t, fault, &caught);
  require(caught == SIGSEGV);
}

TEST_WITHOUT_HEAP(the_hosts_fault_handler_works_in_a_finalizer) {
  output_of_succeeding("", fault_with_everything_blocked);
}

// posix_spawn runs no fork handler, so the mask must be right on the thread itself.
static void run_a_program_that_ends_itself(ebb_thread *, void *, void *status) {
  char shell[] = "sh", option[] = "-c", command[] = "kill -TERM $$";
  pid_t child = 0;
  require(!posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){shell, option, command, NULL},
                       environ));
  require(waitpid(child, status, 0) == child);
}

static void note_mask(ebb_thread *, void *, void *mask) { pthread_sigmask(SIG_BLOCK, NULL, mask); }

TEST(finalizers_have_the_hosts_signal_mask_and_so_do_the_programs_they_start) {
  int status = 0;
  run_on_the_finalizer_thread(t, run_a_program_that_ends_itself, &status);
  assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);

  sigset_t awaited, before, seen;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR2);
  pthread_sigmask(SIG_BLOCK, &awaited, &before);
  run_on_the_finalizer_thread(t, note_mask, &seen);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  assert_true(sigismember(&seen, SIGUSR2) && !sigismember(&seen, SIGTERM));
}
#endif

int main(int argc, char **argv) {
  if (argc > 1 && strcmp(argv[1], AFRESH) == 0) rest_stir_and_leave();
  return run_all_tests(argc, argv);
}
