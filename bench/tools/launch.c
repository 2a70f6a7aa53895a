// Usage: launch SECONDS COMMAND...
// Runs a command under a time limit, then prints its wall time, CPU time and peak RSS as JSON.
// A child's peak RSS starts at its parent's, so the parent has to be as small as this one.
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../c/report.h"

enum { NOT_RUN = 127, SIGNALLED = 128 };

static volatile pid_t child;

static void kill_child(int signal_number) {
  (void)signal_number;
  kill(child, SIGKILL);
}

static double milliseconds(struct timeval t) {
  return (double)t.tv_sec * 1e3 + (double)t.tv_usec / 1e3;
}

// A virtual machine's host may take free memory back within seconds, and first touch then costs
// many times more. Without this, each run's time would depend on what ran before it.
static void warm_memory(void) {
  const size_t bytes = (size_t)1 << 30;
  if (fork() == 0) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) _exit(1);
    madvise(memory, bytes, MADV_HUGEPAGE);
    for (size_t i = 0; i < bytes; i += 4096) memory[i] = 1;
    _exit(0);
  }
  wait(NULL);
}

int main(int argc, char **argv) {
  if (argc < 3) fail("usage: launch SECONDS COMMAND...");
  int limit = positive_argument(argc, argv, 1, 0), status;
  struct rusage usage;
  if (argc > 3) warm_memory();  // Start-up, which has no arguments, is timed cold.
  int64_t start = now_ns();
  child = fork();
  if (child < 0) fail("cannot fork");
  if (child == 0) {
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    _exit(NOT_RUN);
  }
  signal(SIGALRM, kill_child);
  alarm((unsigned)limit);
  if (wait4(child, &status, 0, &usage) < 0) fail("cannot wait for the command");
  double process_ms = (double)(now_ns() - start) / 1e6;
  printf("\n{\"process_ms\":%.3f,\"cpu_ms\":%.3f,\"rss_mib\":%.2f}\n", process_ms,
         milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime),
         (double)usage.ru_maxrss / 1024);
  return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
}
