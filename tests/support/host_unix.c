// host.h and child processes, on Linux, macOS and the BSDs.
#include "os/os.h"

#include "support/child.h"

#ifndef _WIN32

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach/mach.h>
#endif

void start_watchdog(unsigned seconds) { alarm(seconds); }
void set_variable(const char *name, const char *value) { require(setenv(name, value, 1) == 0); }
void make_pipe(int ends[2]) { require(pipe(ends) == 0); }

void send_output_to(const char *path) {
  require(freopen(path, "a", stderr) && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
}

void name_this_thread(const char *name) { os_name_thread(name); }

#ifdef __APPLE__
size_t resident_bytes(void) {
  mach_task_basic_info_data_t task;
  mach_msg_type_number_t words = MACH_TASK_BASIC_INFO_COUNT;
  require(!task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&task, &words));
  return task.resident_size;
}

size_t count_os_threads(void) {
  thread_act_array_t threads = NULL;
  mach_msg_type_number_t count = 0;
  require(!task_threads(mach_task_self(), &threads, &count));
  return count;
}
#else
static size_t number_in_status(const char *label) {
  size_t number = 0;
  FILE *file = fopen("/proc/self/status", "r");
  require(file);
  for (char line[256]; fgets(line, sizeof line, file);)
    if (strncmp(line, label, strlen(label)) == 0) number = strtoull(line + strlen(label), NULL, 10);
  (void)fclose(file);
  return number;
}

size_t resident_bytes(void) { return number_in_status("VmRSS:") * KIB; }
size_t count_os_threads(void) { return number_in_status("Threads:"); }
#endif

size_t limit_descriptors(size_t most) {
  struct rlimit before;
  require(getrlimit(RLIMIT_NOFILE, &before) == 0);
  require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, before.rlim_max}) == 0);
  return before.rlim_cur;
}

void *map_memory(size_t address, size_t bytes) {
  void *given =
      mmap((void *)address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return given == MAP_FAILED || (address && (size_t)given != address) ? NULL : given;
}

void protect_memory(void *start, size_t bytes, bool is_accessible) {
  require(mprotect(start, bytes, is_accessible ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
}

void unmap_memory(void *start, size_t bytes) { require(munmap(start, bytes) == 0); }

static void prepare_child(FILE *capture) {
  // cmocka would catch these and go on to run the other tests in the child.
  static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
  for (size_t i = 0; i < COUNT_OF(caught); i++) (void)signal(caught[i], SIG_DFL);
  require(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  require(dup2(fileno(capture), STDOUT_FILENO) >= 0 && dup2(fileno(capture), STDERR_FILENO) >= 0);
}

child_end run_in_child(const char *options, test_body *body, char *output, size_t size) {
  FILE *capture = tmpfile();
  require(capture);
  (void)fflush(NULL);
  pid_t child = fork();
  require(child >= 0);
  if (child == 0) prepare_child(capture);
  if (child == 0) be_child(options, body);

  int status = 0;
  require(waitpid(child, &status, 0) == child);
  require(fseek(capture, 0, SEEK_SET) == 0);
  output[fread(output, 1, size - 1, capture)] = '\0';
  (void)fclose(capture);
  return (child_end){(unsigned)status, WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT};
}

#endif
