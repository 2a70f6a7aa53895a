// Usage: launch SECONDS COMMAND...
// Runs a command under a time limit, then prints its wall time, CPU time and peak RSS as JSON.
// A child's peak RSS starts at its parent's, so the parent has to be as small as this one.
#include <signal.h>
#include <stdio.h>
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

int main(int argc, char **argv) {
  if (argc < 3) fail("usage: launch SECONDS COMMAND...");
  int limit = positive_argument(argc, argv, 1, 0), status;
  struct rusage usage;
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
