// Threads on Windows, waiting, and the clock. There is no fork, no cancellation and no signal.
#include "os/win32.h"

#ifdef OS_WINDOWS

#include <errno.h>
#include <process.h>

// MinGW's headers lack these.
WINBASEAPI HRESULT WINAPI SetThreadDescription(HANDLE thread, PCWSTR name);
WINBASEAPI HRESULT WINAPI GetThreadDescription(HANDLE thread, PWSTR *name);
enum { TIMER_IS_PRECISE = 2 };  // CREATE_WAITABLE_TIMER_HIGH_RESOLUTION

// ---- Time and waiting

int64_t os_now(void) {
  LARGE_INTEGER now, rate;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&rate);
  return now.QuadPart / rate.QuadPart * SECOND +
         now.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

// A timeout ends only at a tick, which may be 15 ms away. So a short one is slept in naps.
void os_sleep_on(uint32_t *address, uint32_t expected, int64_t ns) {
  if (ns <= 2 * MILLISECOND) {
    if (SEQ_LOAD(*address) == expected) os_nap(time_min(ns, 250 * MICROSECOND));
    return;
  }
  KEEPING_LAST_ERROR;
  int64_t milliseconds = time_min((ns - 1) / MILLISECOND + 1, INFINITE);
  WaitOnAddress(address, &expected, sizeof expected, (DWORD)milliseconds);
}

void os_wake_all(uint32_t *address) { WakeByAddressAll(address); }
void os_yield(void) { SwitchToThread(); }

void os_nap(int64_t ns) {
  KEEPING_LAST_ERROR;
  HANDLE timer = CreateWaitableTimerExW(NULL, NULL, TIMER_IS_PRECISE, TIMER_ALL_ACCESS);
  if (!timer) return;
  if (SetWaitableTimer(timer, &(LARGE_INTEGER){.QuadPart = -ns / 100 - 1}, 0, NULL, NULL, FALSE))
    WaitForSingleObject(timer, INFINITE);
  CloseHandle(timer);
}

// ---- Each thread's own memory. Other modules' exit callbacks may come after ebb's and still call
// it, so this is freed by a later thread, once its own has ended.

typedef struct thread_memory {
  _Alignas(16) char locals[LOCALS][LOCAL_BYTES_MOST];
  void *(*run)(void *), *argument;
  HANDLE spawned;
  void *exit_value;
  bool watches_fiber;
  char *variable;
  HANDLE ending;
  struct thread_memory *next_ending;
} thread_memory;

static DWORD memory_slot = TLS_OUT_OF_INDEXES;
static void (*exit_hook)(void *);

// The module then stays loaded, for its threads and for its exit callback.
static void make_memory_slot(void) {
  HMODULE module = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     (LPCWSTR)&exit_hook, &module);
  POKE(memory_slot, TlsAlloc());
}

static thread_memory *memory_new(void) {
  return HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, sizeof(thread_memory));
}

static void memory_free(thread_memory *memory) {
  free(memory->variable);
  HeapFree(GetProcessHeap(), 0, memory);
}

static void adopt_memory(thread_memory *own) {
  if (!own || !TlsSetValue(memory_slot, own)) die("no memory for a thread's own state");
}

static thread_memory *own_memory(void) {
  static once first;
  KEEPING_LAST_ERROR;
  run_once_only(&first, make_memory_slot);
  thread_memory *own = TlsGetValue(memory_slot);
  if (UNLIKELY(!own)) adopt_memory(own = memory_new());
  return own;
}

void *os_thread_local(int which) { return own_memory()->locals[which]; }

// The loader's lock, which is held for every exit callback, guards the list.
static void free_memory_later(thread_memory *own) {
  static thread_memory *ending;
  for (thread_memory **link = &ending, *other; (other = *link);) {
    if (WaitForSingleObject(other->ending, 0) != WAIT_OBJECT_0) {
      link = &other->next_ending;
      continue;
    }
    *link = other->next_ending;
    CloseHandle(other->ending);
    memory_free(other);
  }
  if (!(own->ending = OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId()))) return;
  own->next_ending = ending;
  ending = own;
}

bool os_exit_has_ended_threads(void) {
  FARPROC ask = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlDllShutdownInProgress");
  return ask && (BOOLEAN)ask();
}

// The destructor of a fiber's storage, below, misses a thread that ends on some other fiber.
static void NTAPI on_loader_event(void *, DWORD event, void *) {
  DWORD slot = PEEK(memory_slot);
  thread_memory *own =
      event == DLL_THREAD_DETACH && slot != TLS_OUT_OF_INDEXES ? TlsGetValue(slot) : NULL;
  if (!own) return;
  for (void *value; (value = own->exit_value); exit_hook(value)) own->exit_value = NULL;
  free_memory_later(own);
}

// The linker sorts these sections by name, so it comes after the C library's own.
__attribute__((used, section(".CRT$XLY"))) static const PIMAGE_TLS_CALLBACK loader_callback =
    on_loader_event;

static DWORD fiber_slot;
static void (*exit_warning)(void *);

static void *stack_high(void) {
  word low = 0, high = 0;
  os_stack_bounds(&low, &high);
  return (void *)high;
}

// A fiber that ends while it is running takes its thread with it.
static void NTAPI on_fiber_end(void *its_stack) {
  if (its_stack == stack_high() && own_memory()->exit_value) exit_warning(own_memory()->exit_value);
}

bool os_exit_hook_create(void (*run)(void *), void (*warn)(void *)) {
  own_memory();  // The module must stay loaded from here on.
  exit_hook = run;
  exit_warning = warn;
  return (fiber_slot = FlsAlloc(on_fiber_end)) != FLS_OUT_OF_INDEXES;
}

void os_exit_hook_delete(void) {}

// The fiber's storage is set only once, since it may be gone by the time that the hook runs.
bool os_exit_hook_set(void *value) {
  KEEPING_LAST_ERROR;
  thread_memory *own = own_memory();
  if (value && !own->watches_fiber && !(own->watches_fiber = FlsSetValue(fiber_slot, stack_high())))
    return false;
  own->exit_value = value;
  return true;
}

const char *os_variable(const char *name) {
  thread_memory *own = own_memory();
  wchar_t *wide_name = wide_from_utf8(name);
  DWORD size = wide_name ? GetEnvironmentVariableW(wide_name, NULL, 0) : 0;
  wchar_t *value = size ? calloc(size, sizeof *value) : NULL;
  if (value) GetEnvironmentVariableW(wide_name, value, size);
  free(own->variable);
  own->variable = value ? utf8_from_wide(value) : NULL;
  free(value);
  free(wide_name);
  return own->variable;
}

// ---- Threads

static unsigned WINAPI run_spawned(void *memory) {
  thread_memory *own = memory;
  adopt_memory(own);
  own->run(own->argument);
  return 0;
}

// It starts suspended, so that it can be told its handle.
bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument) {
  KEEPING_LAST_ERROR;
  thread_memory *theirs = memory_new();
  if (!theirs) return false;
  theirs->run = run;
  theirs->argument = argument;
  HANDLE id = theirs->spawned =
      (HANDLE)_beginthreadex(NULL, (unsigned)stack_bytes, run_spawned, theirs,
                             CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  if (id)
    ResumeThread(id);
  else
    memory_free(theirs);
  return id;
}

os_thread os_spawned_self(void) { return own_memory()->spawned; }
bool os_is_caller(os_thread id) { return id == os_spawned_self(); }
void os_detach(os_thread id) { CloseHandle(id); }

void os_join(os_thread id) {
  WaitForSingleObject(id, INFINITE);
  CloseHandle(id);
}

int os_thread_id(void) { return (int)GetCurrentThreadId(); }
int os_process_id(void) { return (int)GetCurrentProcessId(); }

void os_name_thread(const char *name) {
  wchar_t *wide = wide_from_utf8(name);
  if (wide) SetThreadDescription(GetCurrentThread(), wide);
  free(wide);
}

void os_thread_name(int id, char name[THREAD_NAME_BYTES]) {
  KEEPING_LAST_ERROR;
  HANDLE named = OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)id);
  wchar_t *wide = NULL;
  char *whole =
      named && SUCCEEDED(GetThreadDescription(named, &wide)) ? utf8_from_wide(wide) : NULL;
  (void)snprintf(name, THREAD_NAME_BYTES, "%s", whole ? whole : "");
  free(whole);
  LocalFree(wide);
  if (named) CloseHandle(named);
}

// Those of the fiber that it is running, if it is.
bool os_stack_bounds(word *low, word *high) {
  ULONG_PTR lowest = 0, highest = 0;
  GetCurrentThreadStackLimits(&lowest, &highest);
  *low = lowest;
  *high = highest;
  return true;
}

bool os_at_fork(void (*)(void), void (*)(void), void (*)(void)) { return true; }
bool os_has_children(void) { return false; }
bool os_thread_waits_for_lock(int) { return false; }
bool os_thread_waits_to_fork(int) { return false; }
signal_mask os_blocked_signals(void) { return 0; }
void os_block_signals(signal_mask) {}

#endif
