// macOS and the BSDs. There is no futex, no /proc and no advice that empties a page, and the few
// calls that POSIX lacks are the only ones that differ between them.
#include "os/unix.h"

#ifdef OS_POSIX

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#if __has_include(<pthread_np.h>)
#include <pthread_np.h>
#endif

// ---- Memory

size_t os_address_space_bytes(void) { return (size_t)1 << 47; }
uint32_t os_process_seed(void) { return scramble((word)os_process_seed); }

// New pages take the place of the old in one step.
bool os_release(word start, size_t bytes) {
  word low = os_page_above(start), high = os_page_below(start + bytes);
  return low >= high || mmap((void *)low, high - low, PROT_READ | PROT_WRITE,
                             HEAP_MAPPING | MAP_FIXED, -1, 0) != MAP_FAILED;
}

void os_prefault(word, size_t) {}
void os_advise_huge_pages(word, size_t, bool) {}
void os_aligned_free(void *memory, size_t) { free(memory); }

// The kernel reads a path from there.
bool os_is_readable(const uint32_t *address) {
  return access((const char *)address, F_OK) == 0 || errno != EFAULT;
}

// ---- Limits. These systems do not agree on what RLIMIT_DATA counts, and a refusal is dealt with.

size_t os_memory_limit(void) { return os_physical_bytes(); }
size_t os_data_left(void) { return SIZE_MAX; }

size_t os_address_space_left(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
             ? (size_t)limit.rlim_cur
             : SIZE_MAX;
}

unsigned os_core_count(void) {
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
  return cores > 0 ? (unsigned)cores : 1;
}

int unix_open_anything(void) { return open("/", O_RDONLY | O_CLOEXEC); }

// ---- Waiting. Words share a few conditions, so a sleeper may be woken for another's.

enum { SLEEPING_PLACES = 64 };
static struct sleeping_place {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
} sleeping_places[SLEEPING_PLACES];

// Also in a fork's child, where a thread that is gone may have held one.
static void make_sleeping_places(void) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
#ifndef __APPLE__
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
  for (size_t i = 0; i < SLEEPING_PLACES; i++) {
    pthread_mutex_init(&sleeping_places[i].mutex, NULL);
    pthread_cond_init(&sleeping_places[i].changed, &attributes);
  }
  pthread_condattr_destroy(&attributes);
}

static void prepare_layer(void);

static struct sleeping_place *enter_sleeping_place(const uint32_t *address) {
  prepare_layer();
  struct sleeping_place *place = &sleeping_places[scramble((word)address) % SLEEPING_PLACES];
  pthread_mutex_lock(&place->mutex);
  return place;
}

void os_sleep_on(uint32_t *address, uint32_t expected, int64_t ns) {
  WITHOUT_CANCELLATION;
  int saved = errno;
  ns = time_min(ns, 3600 * SECOND);  // Some refuse a time that is far off.
  struct sleeping_place *place = enter_sleeping_place(address);
  if (SEQ_LOAD(*address) == expected) {
#ifdef __APPLE__
    pthread_cond_timedwait_relative_np(&place->changed, &place->mutex,
                                       &(struct timespec){ns / SECOND, ns % SECOND});
#else
    int64_t end = os_now() + ns;
    pthread_cond_timedwait(&place->changed, &place->mutex,
                           &(struct timespec){end / SECOND, end % SECOND});
#endif
  }
  pthread_mutex_unlock(&place->mutex);
  errno = saved;
}

void os_wake_all(uint32_t *address) {
  int saved = errno;
  struct sleeping_place *place = enter_sleeping_place(address);
  pthread_cond_broadcast(&place->changed);
  pthread_mutex_unlock(&place->mutex);
  errno = saved;
}

void os_nap(int64_t ns) {
  WITHOUT_CANCELLATION;
  int saved = errno;
  nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);
  errno = saved;
}

// ---- Each thread's own memory. It is under a key, and lasts until the last round of the keys'
// destructors. Two kinds outlast that, and are listed by their thread's id:
//
//   - One of ebb's threads keeps it until it is joined, since the last thread of a process goes on
//     to run the exit handlers.
//   - A thread that first came in one of those rounds cannot tell which is the last. So each one is
//     listed while it ends, and what it leaves is freed when its id is next used.

typedef struct thread_memory {
  _Alignas(16) char locals[LOCALS][LOCAL_BYTES_MOST];
  void *exit_value;
  int id, exit_rounds;

  void *(*run)(void *), *argument;  // These are for ebb's threads.

  pthread_t owner;
  struct thread_memory *next_listed;
} thread_memory;

static pthread_key_t memory_key;
static void (*exit_hook)(void *);
static spinlock list_lock;
static thread_memory *first_listed;

static thread_memory *find_listed(pthread_t id, bool unlists) {
  spin_lock(&list_lock);
  thread_memory **link = &first_listed, *found;
  while ((found = *link) && !pthread_equal(found->owner, id)) link = &found->next_listed;
  if (found && unlists) *link = found->next_listed;
  spin_unlock(&list_lock);
  return found;
}

static void list_as_own(thread_memory *own) {
  own->owner = pthread_self();
  spin_lock(&list_lock);
  own->next_listed = first_listed;
  first_listed = own;
  spin_unlock(&list_lock);
}

static void adopt_memory(thread_memory *own) {
  if (!own || pthread_setspecific(memory_key, own) != 0) die("no memory for a thread's own state");
}

static void on_thread_end(void *memory) {
  thread_memory *own = memory;
  adopt_memory(own);
  if (!own->exit_rounds && !own->run) list_as_own(own);
  bool is_last = ++own->exit_rounds == _POSIX_THREAD_DESTRUCTOR_ITERATIONS;
  do {
    void *value = own->exit_value;
    own->exit_value = NULL;
    if (value) exit_hook(value);
  } while (is_last && own->exit_value);
  if (!is_last) return;
  pthread_setspecific(memory_key, NULL);
  if (!own->run) free(find_listed(own->owner, true));
}

static void renew_in_child(void) {
  make_sleeping_places();
  list_lock = (spinlock){0};
  first_listed = NULL;
}

// The library, or a plugin that has it inside, then stays loaded for the key's destructor.
static void prepare_layer_now(void) {
  Dl_info own;
  if (dladdr(&memory_key, &own) && !dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
    dlerror();
  make_sleeping_places();
  if (pthread_key_create(&memory_key, on_thread_end) != 0 ||
      pthread_atfork(NULL, NULL, renew_in_child) != 0)
    die("no thread key or fork handler could be had");
}

static void prepare_layer(void) {
  static pthread_once_t first = PTHREAD_ONCE_INIT;
  pthread_once(&first, prepare_layer_now);
}

// A child has its sleeping places again before `in_child` runs.
bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
  prepare_layer();
  return pthread_atfork(before, in_parent, in_child) == 0;
}

static thread_memory *own_memory(void) {
  prepare_layer();
  thread_memory *own = pthread_getspecific(memory_key);
  if (LIKELY(own)) return own;
  own = find_listed(pthread_self(), false);
  if (!own || !own->run) {
    if (own) free(find_listed(own->owner, true));
    own = calloc(1, sizeof *own);
  }
  adopt_memory(own);
  return own;
}

void *os_thread_local(int which) { return own_memory()->locals[which]; }

bool os_exit_hook_create(void (*run)(void *), void (*)(void *)) {
  prepare_layer();
  return (exit_hook = run);
}

bool os_exit_hook_set(void *value) {
  own_memory()->exit_value = value;
  return true;
}

void os_exit_hook_delete(void) {}

// ---- Threads

static void *run_spawned(void *memory) {
  thread_memory *own = memory;
  adopt_memory(own);
  list_as_own(own);
  return own->run(own->argument);
}

bool os_spawn(size_t stack_bytes, void *(*run)(void *), void *argument) {
  thread_memory *theirs = calloc(1, sizeof *theirs);
  if (!theirs) return false;
  theirs->run = run;
  theirs->argument = argument;
  // The default on macOS is only 512 KiB.
  if (unix_spawn(stack_bytes ? stack_bytes : 8 * MIB, run_spawned, theirs)) return true;
  free(theirs);
  return false;
}

// Its id may be another's as soon as it has been joined.
void os_join(os_thread id) {
  thread_memory *theirs = find_listed(id, true);
  pthread_join(id, NULL);
  free(theirs);
}

void os_detach(os_thread id) {
  find_listed(id, true);  // It is the caller, and the process is exiting.
  pthread_detach(id);
}

int os_thread_id(void) {
  static int count;
  thread_memory *own = own_memory();
  return own->id ? own->id : (own->id = COUNT(count, 1));
}

void os_thread_name(int, char name[THREAD_NAME_BYTES]) { *name = 0; }
bool os_thread_waits_for_lock(int) { return false; }
bool os_thread_waits_to_fork(int) { return false; }

void os_name_thread(const char *name) {
#if defined(__APPLE__)
  pthread_setname_np(name);
#elif defined(__NetBSD__)
  pthread_setname_np(pthread_self(), "%s", (void *)name);
#else
  pthread_setname_np(pthread_self(), name);
#endif
}

bool os_stack_bounds(word *low, word *high) {
#ifdef __APPLE__
  *high = (word)pthread_get_stackaddr_np(pthread_self());
  *low = *high - pthread_get_stacksize_np(pthread_self());
  return true;
#else
  WITHOUT_CANCELLATION;
  pthread_attr_t attributes;
  void *start = NULL;
  size_t bytes = 0;
#ifdef __FreeBSD__
  if (pthread_attr_init(&attributes) != 0) return false;
  bool is_known = pthread_attr_get_np(pthread_self(), &attributes) == 0;
#else
  bool is_known = pthread_getattr_np(pthread_self(), &attributes) == 0;
  if (!is_known) return false;
#endif
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_destroy(&attributes);
  *low = (word)start;
  *high = (word)start + bytes;
  return is_known;
#endif
}

const char *os_variable(const char *name) {
#ifdef __linux__
  return secure_getenv(name);
#else
  return issetugid() ? NULL : getenv(name);
#endif
}

// ---- Code

typedef struct {
  word *addresses;
  size_t count, most;
} call_list;

static _Unwind_Reason_Code note_call(struct _Unwind_Context *frame, void *list) {
  call_list *calls = list;
  word address = _Unwind_GetIP(frame);
  if (!address || calls->count == calls->most) return _URC_END_OF_STACK;
  calls->addresses[calls->count++] = address;
  return _URC_NO_REASON;
}

size_t os_backtrace(word *addresses, size_t most) {
  call_list calls = {addresses, 0, most};
  _Unwind_Backtrace(note_call, &calls);
  return calls.count;
}

const char *os_function_at(const code_mapping *, word address) {
  Dl_info found;
  return dladdr((void *)address, &found) ? found.dli_sname : NULL;
}

// The loader names functions wherever they are, so all code counts as one mapping.
void os_each_code_mapping(void (*each)(void *context, const code_mapping *mapping), void *context) {
  each(context, &(code_mapping){.start = 1, .end = os_address_space_bytes(), .path = ""});
}

#endif
