#include "support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static char output[1 << 16];

static _Noreturn void be_child(const char *options, test_body *body, FILE *capture) {
  // cmocka would catch these and go on to run the other tests in the child.
  static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
  for (size_t i = 0; i < COUNT_OF(caught); i++) (void)signal(caught[i], SIG_DFL);
  require(setenv("CMOCKA_TEST_ABORT", "1", 1) == 0);
  require(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  require(dup2(fileno(capture), STDOUT_FILENO) >= 0 && dup2(fileno(capture), STDERR_FILENO) >= 0);
  alarm(120);

  ebb_thread *t = options ? open_heap(options) : NULL;
  body(t);
  if (t) close_heap(t);
  (void)fflush(NULL);
  _exit(0);
}

// Returns the wait status, and fills `output`.
static int run_in_child(const char *options, test_body *body) {
  FILE *capture = tmpfile();
  require(capture);
  (void)fflush(NULL);
  pid_t child = fork();
  require(child >= 0);
  if (child == 0) be_child(options, body, capture);

  int status = 0;
  require(waitpid(child, &status, 0) == child);
  require(fseek(capture, 0, SEEK_SET) == 0);
  output[fread(output, 1, sizeof output - 1, capture)] = '\0';
  (void)fclose(capture);
  return status;
}

const char *output_of_aborting(const char *options, test_body *body) {
  int status = run_in_child(options, body);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT)
    fail_msg("the child did not abort: wait status %#x, output \"%s\"", (unsigned)status, output);
  return output;
}

const char *output_of_succeeding(const char *options, test_body *body) {
  int status = run_in_child(options, body);
  if (status != 0)
    fail_msg("the child failed: wait status %#x, output \"%s\"", (unsigned)status, output);
  return output;
}
