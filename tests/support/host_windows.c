// host.h and child processes, on Windows.
//
// With no fork, a child is this program again, which runs the same test up to the call that started
// it. Earlier calls are given the results that the parent had, from files. So a test must not
// remove what an earlier child has left.
#include "os/win32.h"

#include "support/child.h"

#ifdef _WIN32

#include <fcntl.h>
#include <io.h>
#include <process.h>
#include <psapi.h>
#include <signal.h>
#include <tlhelp32.h>

static void CALLBACK bark(void *, BOOLEAN) { (void)raise(WATCHDOG_SIGNAL); }

void start_watchdog(unsigned seconds) {
  static HANDLE timer;
  if (timer) DeleteTimerQueueTimer(NULL, timer, NULL);
  require(CreateTimerQueueTimer(&timer, NULL, bark, NULL, seconds * 1000, 0, WT_EXECUTEONLYONCE));
}

void set_variable(const char *name, const char *value) { require(_putenv_s(name, value) == 0); }
void make_pipe(int ends[2]) { require(_pipe(ends, 4096, _O_BINARY) == 0); }
void name_this_thread(const char *name) { os_name_thread(name); }

static void share_output_with_windows(void) {
  SetStdHandle(STD_OUTPUT_HANDLE, (HANDLE)_get_osfhandle(1));
  SetStdHandle(STD_ERROR_HANDLE, (HANDLE)_get_osfhandle(2));
}

void send_output_to(const char *path) {
  require(freopen(path, "wb", stderr) && _dup2(_fileno(stderr), 1) == 0);
  share_output_with_windows();
}

size_t resident_bytes(void) {
  PROCESS_MEMORY_COUNTERS used;
  require(K32GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used));
  return used.WorkingSetSize;
}

size_t count_os_threads(void) {
  HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  THREADENTRY32 one = {.dwSize = sizeof one};
  size_t count = 0;
  for (BOOL has = Thread32First(all, &one); has; has = Thread32Next(all, &one))
    count += one.th32OwnerProcessID == GetCurrentProcessId();
  CloseHandle(all);
  return count;
}

size_t limit_descriptors(size_t most) { return most; }  // The C library has its own, of 2,048.

void *map_memory(size_t address, size_t bytes) {
  return VirtualAlloc((void *)address, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void protect_memory(void *start, size_t bytes, bool is_accessible) {
  require(
      VirtualProtect(start, bytes, is_accessible ? PAGE_READWRITE : PAGE_NOACCESS, &(DWORD){0}));
}

void unmap_memory(void *start, size_t) { require(VirtualFree(start, 0, MEM_RELEASE)); }

// ---- Children

#define CHILD_VARIABLE "EBB_TEST_CHILD"
enum { ABORTED = 99 };

static void end_as_aborted(int) { _exit(ABORTED); }

static const char *result_path(unsigned long parent, unsigned long call) {
  static char path[MAX_PATH + 64];
  DWORD length = GetTempPathA(MAX_PATH, path);
  (void)snprintf(path + length, sizeof path - length, "ebb-child-%lu-%lu", parent, call);
  return path;
}

static unsigned long calls;  // In this test.

static void forget_results(void) {
  for (; calls; calls--) (void)remove(result_path(GetCurrentProcessId(), calls));
}

// The file ends with the child's exit code.
static void start_and_await_child(const char *path) {
  char program[MAX_PATH], command[2 * MAX_PATH + 8], which[64];
  SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
  HANDLE capture = CreateFileA(path, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited,
                               CREATE_ALWAYS, 0, NULL);
  require(capture != INVALID_HANDLE_VALUE && GetModuleFileNameA(NULL, program, sizeof program));
  (void)snprintf(command, sizeof command, "test \"%s\"", current_test());
  (void)snprintf(which, sizeof which, "%lu %lu %llu", GetCurrentProcessId(), calls,
                 (unsigned long long)(uintptr_t)capture);
  HANDLE nowhere =
      CreateFileA("NUL", GENERIC_WRITE, FILE_SHARE_WRITE, &inherited, OPEN_EXISTING, 0, NULL);
  STARTUPINFOA start = {.cb = sizeof start,
                        .dwFlags = STARTF_USESTDHANDLES,
                        .hStdOutput = nowhere,
                        .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION child;
  DWORD code = 0;
  SetEnvironmentVariableA(CHILD_VARIABLE, which);
  require(CreateProcessA(program, command, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child));
  SetEnvironmentVariableA(CHILD_VARIABLE, NULL);
  WaitForSingleObject(child.hProcess, INFINITE);
  require(GetExitCodeProcess(child.hProcess, &code));
  require(WriteFile(capture, &code, sizeof code, &(DWORD){0}, NULL));
  HANDLE handles[] = {child.hProcess, child.hThread, capture, nowhere};
  for (size_t i = 0; i < COUNT_OF(handles); i++) CloseHandle(handles[i]);
}

static void prepare_child(intptr_t capture) {
  (void)fflush(NULL);
  int file = _open_osfhandle(capture, _O_BINARY);
  require(_dup2(file, 1) == 0 && _dup2(file, 2) == 0);
  share_output_with_windows();
  SetUnhandledExceptionFilter(NULL);  // cmocka's would go on to the other tests.
  (void)signal(SIGABRT, end_as_aborted);
}

child_end run_in_child(const char *options, test_body *body, char *output, size_t size) {
  static const char *test;
  char *which = getenv(CHILD_VARIABLE);
  if (!test && !which) require(atexit(forget_results) == 0);
  if (test != current_test()) forget_results();
  test = current_test();
  calls++;
  unsigned long parent = which ? strtoul(which, &which, 10) : GetCurrentProcessId();
  if (!which) {
    start_and_await_child(result_path(parent, calls));
  } else if (strtoul(which, &which, 10) == calls) {
    prepare_child((intptr_t)strtoull(which, NULL, 10));
    be_child(options, body);
  }
  DWORD code = 0;
  FILE *capture = fopen(result_path(parent, calls), "rb");
  require(capture);
  size_t length = fread(output, 1, size - 1, capture) - sizeof code;
  require(fseek(capture, -(long)sizeof code, SEEK_END) == 0 &&
          fread(&code, sizeof code, 1, capture));
  output[length] = '\0';
  (void)fclose(capture);
  return (child_end){code, code == ABORTED};
}

#endif
