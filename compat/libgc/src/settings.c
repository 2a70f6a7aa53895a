// Settings, hints and statistics. None of the setters makes the heap.
#include "libgc.h"

#include <signal.h>
#include <stdio.h>

#define ACCESSORS(name, place)                                            \
  EXPORT void GC_set_##name(__typeof__(place) value) { (place) = value; } \
  EXPORT __typeof__(place) GC_get_##name(void) { return place; }

static void *return_null(size_t) { return NULL; }

static void push_nothing(void) {}  // Stacks are scanned whether or not a callback chains to this.

static void warn_on_stderr(char *format, word argument) { (void)fprintf(stderr, format, argument); }

EXPORT void GC_ignore_warn_proc(char *, word) {}

int never_stop(void) { return 0; }

client_settings settings = {.heap_most = SIZE_MAX,
                            .bytes_per_finalizer = 10000,
                            .should_stop = never_stop,
                            .suspend_signal = SIGPWR,
                            .restart_signal = SIGXCPU,
                            .warn = warn_on_stderr};

int GC_all_interior_pointers = 1, GC_no_dls, GC_dont_gc, GC_finalize_on_demand, GC_parallel,
    GC_find_leak, GC_full_freq = 19;
unsigned long GC_time_limit = TIME_UNLIMITED;
word GC_free_space_divisor = DEFAULT_DIVISOR;
word GC_gc_no, GC_least_plausible_heap_addr, GC_greatest_plausible_heap_addr, GC_stackbottom;
oom_fn GC_oom_fn = return_null;
callback GC_finalizer_notifier, GC_push_other_roots = push_nothing;
resize_fn GC_on_heap_resize;

ACCESSORS(no_dls, GC_no_dls)
ACCESSORS(find_leak, GC_find_leak)
ACCESSORS(full_freq, GC_full_freq)
ACCESSORS(time_limit, GC_time_limit)
ACCESSORS(free_space_divisor, GC_free_space_divisor)
ACCESSORS(allocd_bytes_per_finalizer, settings.bytes_per_finalizer)
ACCESSORS(pages_executable, settings.is_executable)
ACCESSORS(stop_func, settings.should_stop)
ACCESSORS(on_thread_event, settings.on_thread_event)
ACCESSORS(sp_corrector, settings.correct_stack_pointer)
ACCESSORS(await_finalize_proc, settings.on_finalizable)
ACCESSORS(finalize_on_demand, GC_finalize_on_demand)
ACCESSORS(finalizer_notifier, GC_finalizer_notifier)
ACCESSORS(oom_fn, GC_oom_fn)
ACCESSORS(on_heap_resize, GC_on_heap_resize)
ACCESSORS(push_other_roots, GC_push_other_roots)
ACCESSORS(start_callback, settings.on_start)
ACCESSORS(on_collection_event, settings.on_event)
ACCESSORS(warn_proc, settings.warn)
ACCESSORS(disable_automatic_collection, settings.only_on_request)
ACCESSORS(force_unmap_on_gcollect, settings.unmaps_on_request)

EXPORT void GC_set_all_interior_pointers(int value) {
  settings.padding = (size_t)(GC_all_interior_pointers = value != 0);
}
EXPORT int GC_get_all_interior_pointers(void) { return GC_all_interior_pointers; }
EXPORT void GC_set_max_heap_size(word bytes) { settings.heap_most = bytes ? bytes : SIZE_MAX; }
EXPORT void GC_set_markers_count(unsigned count) { settings.markers = count; }
EXPORT int GC_get_parallel(void) { return GC_parallel; }
EXPORT void GC_register_has_static_roots_callback(static_roots_fn test) {
  settings.has_static_roots = test;
}

EXPORT void GC_set_suspend_signal(int number) {
  if (!heap) settings.suspend_signal = number;
}
EXPORT int GC_get_suspend_signal(void) { return settings.suspend_signal; }

static void change_disabled(int change) {
  if (heap) lock();  // A collection that has begun ends first.
  GC_dont_gc += change;
  if (heap) unlock();
}
EXPORT void GC_disable(void) { change_disabled(1); }
EXPORT void GC_enable(void) { change_disabled(-1); }
EXPORT int GC_is_disabled(void) { return GC_dont_gc != 0; }

EXPORT unsigned GC_get_version(void) { return 8 << 16 | 2 << 8 | 2; }

typedef struct {
  unsigned long ms, ns;
} time_limit;
EXPORT time_limit GC_get_time_limit_tv(void) {
  return (time_limit){GC_time_limit, settings.time_limit_ns};
}
EXPORT void GC_set_time_limit_tv(time_limit limit) {
  GC_time_limit = limit.ms;
  settings.time_limit_ns = limit.ns;
}

// ---- Hints. They are remembered, and change nothing that a client can rely on.

#define HINT(type, name, initial)  \
  EXPORT type GC_##name = initial; \
  ACCESSORS(name, GC_##name)
HINT(int, java_finalization, 1)  // What a finalizer can reach is always kept.
HINT(int, dont_expand, 0)
HINT(int, dont_precollect, 0)

HINT(word, max_retries, 0)
HINT(word, non_gc_bytes, 0)
EXPORT int GC_use_entire_heap;
static size_t least_allocated = 1;
static int rate = 10, prior_attempts = 1, allows_manual_tracking;
ACCESSORS(manual_vdb_allowed, allows_manual_tracking)
ACCESSORS(min_bytes_allocd, least_allocated)
ACCESSORS(rate, rate)
ACCESSORS(max_prior_attempts, prior_attempts)
ACCESSORS(thr_restart_signal, settings.restart_signal)  // Threads are restarted without one.

EXPORT int GC_incremental_protection_needs(void) { return 0; }

// Every displacement is valid, no store needs recording, fork is always handled, and signal stacks
// and finalizers' data are always found.
EXPORT void GC_noop1(word) {}
ALIAS(GC_register_displacement, GC_noop1);
ALIAS(GC_change_stubborn, GC_noop1);
ALIAS(GC_end_stubborn_change, GC_noop1);
ALIAS(GC_set_handle_fork, GC_noop1);
EXPORT void GC_atfork_prepare(void) {}
ALIAS(GC_atfork_parent, GC_atfork_prepare);
ALIAS(GC_atfork_child, GC_atfork_prepare);
ALIAS(GC_start_performance_measurement, GC_atfork_prepare);
ALIAS(GC_debug_register_displacement, GC_noop1);
ALIAS(GC_debug_change_stubborn, GC_noop1);
ALIAS(GC_debug_end_stubborn_change, GC_noop1);
ALIAS(GC_register_altstack, GC_noop1);
ALIAS(GC_push_finalizer_structures, GC_atfork_prepare);
ALIAS(GC_deinit, GC_atfork_prepare);
