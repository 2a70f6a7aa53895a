// Makes the heap, on GC_init or at the first call that needs it, and keeps the lock.
#include "collect.h"

#include <stdio.h>
#include <unistd.h>

#include "record/recorder.h"

ebb_heap *heap;
thread *collector;

static pthread_mutex_t the_lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static word holder;  // Its thread pointer, which is quicker to get than thread-local storage.
static unsigned lock_depth;

void *must_have(void *memory) {
  if (!memory) abort_with("no memory for the collector's bookkeeping");
  return memory;
}

// The engine parses the value, as if it were that of `key` in EBB_OPTIONS.
static ebb_options option_from_variable(const char *name, const char *key, const char *accepted) {
  ebb_options options = {0};
  const char *value = secure_getenv(name);
  char text[128];
  if (!value || !*value || strcmp(value, "0") == 0) return options;
  (void)snprintf(text, sizeof text, "%s=%s", key, value);
  if (ebb_options_parse(&options, text) != EBB_OK) {
    (void)snprintf(text, sizeof text, "%s, which must be %s", name, accepted);
    warn("ebb: ignoring %s\n", (word)text);
  }
  return options;
}

static size_t size_from_variable(const char *name) {
  return option_from_variable(name, "heap_max", "a size such as 64M").heap_max;
}

static word number_from_variable(const char *name) {
  return option_from_variable(name, "stress", "a whole number").stress;
}

static void read_variables(void) {
  size_t most = size_from_variable("GC_MAXIMUM_HEAP_SIZE");
  int markers = option_from_variable("GC_MARKERS", "gc_threads", "from 1 to 64").gc_threads;
  if (most) settings.heap_most = most;
  if (markers > 0) settings.markers = (unsigned)markers;
  GC_dont_gc += secure_getenv("GC_DONT_GC") != NULL;
  GC_find_leak |= secure_getenv("GC_FIND_LEAK") != NULL;
  word divisor = number_from_variable("GC_FREE_SPACE_DIVISOR");
  word milliseconds = number_from_variable("GC_PAUSE_TIME_TARGET");
  if (divisor) GC_free_space_divisor = divisor;
  if (milliseconds) GC_time_limit = milliseconds;
}

// The client is stopped while marking lasts, so by default every core marks.
static ebb_options choose_options(void) {
  ebb_options options = {0};
  const char *text = secure_getenv("EBB_OPTIONS");
  if (text && ebb_options_parse(&options, text) != EBB_OK) {
    (void)fprintf(stderr, "ebb: EBB_OPTIONS: %s\n", ebb_error_message());
    _exit(2);
  }
  size_t markers =
      settings.markers ? settings.markers : size_min(os_core_count(), MARKERS_WORTH_HAVING);
  if (!options.gc_threads)
    options.gc_threads = markers > 1 ? (int)size_min(markers - 1, WORKERS_MOST) : EBB_NONE;
  settings.pause_ns = options.pause_ns;
  options.pause_ns = EBB_NONE;
  return options;
}

static int64_t release_on_worker(thread *t) {
  return is_first_worker(t) && release_some() ? 0 : EBB_FOREVER;
}

// What is leaked at the very end would go unreported.
static void report_last_leaks(void) {
  if (GC_find_leak && !lock_is_held()) GC_gcollect();
}

static void start(void) {
  WITHOUT_CANCELLATION;
  read_variables();
  ebb_options options = choose_options();
  static const front_end cells_front_end = {sizeof(ebb_heap), sizeof(marking_thread),
                                            .step = cells_step, .worker_turn = release_on_worker};
  ebb_heap *h = heap_new(&cells_front_end, &options);
  if (!h || recorder_create(h) != EBB_OK) abort_with("%s", ebb_error_message());
  registry_change(&h->world, true);
  space *s = &h->space;
  s->is_checked = s->poisons = false;  // A conservative scan reads free cells too.
  pacer_finish_stopped(&h->pacer, (cycle_report){0}, (scanned_bytes){0}, 0);
  pacer_set_least_goal(&h->pacer, size_from_variable("GC_INITIAL_HEAP_SIZE"));
  collector = must_have(thread_new(h));
  cells_prepare(s);
  silent_fork_prepare();
  shared = must_have(calloc(KINDS_MOST, sizeof *shared));
  settings.stress = options.stress;
  settings.padding = GC_all_interior_pointers != 0;
  GC_parallel = (int)h->workers.wanted;
  GC_least_plausible_heap_addr = s->base;
  GC_greatest_plausible_heap_addr = block_start(s, s->block_count);
  heap = h;
  stop_prepare();
  mutators_prepare();
  if (settings.pause_ns > 0 || secure_getenv("GC_ENABLE_INCREMENTAL")) GC_enable_incremental();
  if (GC_find_leak) (void)atexit(report_last_leaks);
}

// The holder may be collecting, and waiting for this thread to stop, though its caller has blocked
// every signal, as is usual around a fork.
static NOINLINE void lock_contended(void) {
  sigset_t before;
  bool may_be_stopped = self() != &nobody;
  if (may_be_stopped) stop_signal_unblock(&before);
  pthread_mutex_lock(&the_lock);
  if (may_be_stopped && sigismember(&before, settings.suspend_signal))
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool lock_is_held(void) { return PEEK(holder) == (word)__builtin_thread_pointer(); }
bool lock_is_nested(void) { return lock_depth > 1; }

void lock_alone(void) {
  if (!lock_is_held() && pthread_mutex_trylock(&the_lock) != 0) lock_contended();
  POKE(holder, (word)__builtin_thread_pointer());
  lock_depth++;
}

void lock(void) {
  lock_alone();
  if (UNLIKELY(!heap)) start();
  carrier *known = self_if_cached()->carrier;
  collector->carrier = known ? known : carrier_current();
  // In a true fork, an early handler of the client's finds the lock still held.
  if (UNLIKELY(!*process_is_known) && !lock_is_nested()) silent_fork_recover();
}

void unlock(void) {
  if (--lock_depth) return;
  POKE(holder, 0);
  pthread_mutex_unlock(&the_lock);
}

EXPORT void GC_init(void) {
  if (self_if_cached() != &nobody) return;
  lock();
  unlock();
}

EXPORT int GC_is_init_called(void) { return heap != NULL; }
EXPORT void GC_alloc_lock(void) { lock(); }
EXPORT void GC_alloc_unlock(void) { unlock(); }

EXPORT void *GC_call_with_alloc_lock(void *(*run)(void *), void *data) {
  lock();
  void *result = run(data);
  unlock();
  return result;
}
