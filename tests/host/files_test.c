// Diagnostics lose nothing of the host's, and add to nothing that they were not told to.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/socket.h>
#endif

#include "diagnostics/text_file.h"
#include "support/support.h"

#define APP_LOG "host_files_test.log"

static const char *log_path;

static void log_beside_the_host(ebb_thread *t) {
  (void)remove(APP_LOG);  // A run that failed may have left it.
  send_output_to(APP_LOG);
  require(fputs("before\n", stderr) >= 0 && fflush(stderr) == 0);
  require(ebb_log_to(ebb_heap_of(t), log_path) == EBB_OK);
  ebb_collect(t, EBB_YOUNG);
  require(fputs("after\n", stderr) >= 0 && fflush(stderr) == 0);
}

static void expect_it_to_add_to_the_hosts(const char *path) {
  log_path = path;
  output_of_succeeding("pause=none", log_beside_the_host);
  const char *text = take_text(APP_LOG);
  // Removed, so that one failure does not fail every later run.
  bool made_a_file = remove(path[0] == '/' ? "stderr" : path) == 0;
  assert_false(made_a_file);
  assert_true(strncmp(text, "before\n[ebb ", 12) == 0);
  assert_contains(text, "ms\nafter\n[ebb ");
}

TEST_WITHOUT_HEAP(a_log_adds_to_the_hosts_own_output) { expect_it_to_add_to_the_hosts("stderr"); }
TEST_WITHOUT_HEAP(whatever_the_case_of_its_name) { expect_it_to_add_to_the_hosts("STDOUT"); }
TEST_WITHOUT_HEAP(so_does_one_that_is_named_by_a_dash) { expect_it_to_add_to_the_hosts("-"); }
TEST_WITHOUT_HEAP(so_does_one_that_names_its_file) { expect_it_to_add_to_the_hosts("./" APP_LOG); }

TEST_WITHOUT_HEAP(off_names_no_file_in_a_struct_or_a_call) {
  ebb_heap *heap =
      ebb_heap_create(&(ebb_options){.log = "off", .timeline = "off", .profile = "off"});
  assert_ok(ebb_log_to(heap, "off"));
  assert_ok(ebb_timeline_to(heap, "off"));
  ebb_heap_destroy(heap);
  assert_int_not_equal(access("off", F_OK), 0);
}

#ifndef _WIN32  // There ebb keeps no descriptor, and windows_test.c has the pipe.
TEST_WITHOUT_HEAP(a_log_that_names_the_hosts_descriptor_adds_to_it) {
  static const char *const names[] = {"/dev/stderr", "/dev/stdout", "/dev/fd/2", "/proc/self/fd/1"};
  for (size_t i = 0; i < COUNT_OF(names); i++) expect_it_to_add_to_the_hosts(names[i]);
}

static void become_a_daemon(ebb_thread *t) {
  int logs_number = dup(STDERR_FILENO);
  close(logs_number);
  require(ebb_log_to(ebb_heap_of(t), "/dev/null") == EBB_OK);
  close(logs_number);
  require(open(APP_LOG, O_WRONLY | O_CREAT | O_TRUNC, 0600) == logs_number);
  ebb_collect(t, EBB_YOUNG);
  require(ebb_log_to(ebb_heap_of(t), NULL) == EBB_EIO);
  require(write(logs_number, "its own", 7) == 7);
}

TEST_WITHOUT_HEAP(a_descriptor_that_the_host_has_closed_and_reused_is_left_alone) {
  output_of_succeeding("", become_a_daemon);
  assert_string_equal(take_text(APP_LOG), "its own");
}

static void log_to_a_reader_that_has_gone(ebb_thread *t) {
  int ends[2];
  char path[32];
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  (void)snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
  require(ebb_log_to(ebb_heap_of(t), path) == EBB_OK);
  close(ends[1]);
  ebb_collect(t, EBB_YOUNG);
  require(ebb_log_to(ebb_heap_of(t), NULL) == EBB_EIO && strstr(ebb_error_message(), "pipe"));
}

TEST_WITHOUT_HEAP(a_log_whose_reader_has_gone_does_not_end_the_process) {
  output_of_succeeding("", log_to_a_reader_that_has_gone);
}
#endif

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
