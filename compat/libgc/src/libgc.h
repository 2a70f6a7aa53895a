// The Boehm collector's ABI on ebb's engine. This file is what the parts share.
//
// Clients have no barriers and no safepoints, so nothing moves, every word may be a pointer, and a
// collection marks while signals hold the threads still, unless short pauses are on: see beside.c.
// Any address inside an object retains it.
//
// One lock guards all that is shared, and is held throughout a pause. Without it a thread may
// only bump a buffer, which is safe at any instruction, or work in a busy section, during which a
// request to stop waits.
#ifndef EBB_LIBGC_H
#define EBB_LIBGC_H

#include "cells.h"
#include "record/graph.h"

#include <signal.h>

#define EXPORT __attribute__((visibility("default")))
#define ALIAS(name, target) EXPORT __typeof__(target) name __attribute__((alias(#target)))

enum { GC_SUCCESS, GC_DUPLICATE, GC_NO_MEMORY = 2, GC_UNIMPLEMENTED, GC_NOT_FOUND };

typedef enum {
  EVENT_START,
  EVENT_MARK_START,
  EVENT_MARK_END,
  EVENT_RECLAIM_START,
  EVENT_RECLAIM_END,
  EVENT_END,
  EVENT_PRE_STOP_WORLD,
  EVENT_POST_STOP_WORLD,
  EVENT_PRE_START_WORLD,
  EVENT_POST_START_WORLD,
  EVENT_THREAD_SUSPENDED,
  EVENT_THREAD_UNSUSPENDED,
} collection_event;

typedef enum {
  //                    key     owner                      data
  ENTRY_FINALIZER = ENTRY_FREE + 1,  // object  procedure and order  root
  ENTRY_DUE_FINALIZER,               // root    likewise                   root
} entry_kind;

// A thread of the client's.
typedef struct mutator {
  supply common[2][SIZE_CLASSES];  // For KIND_ATOMIC and KIND_NORMAL.
  supply *buffers[KINDS_MOST];     // The others are made on first use.
  size_t freed;
  size_t allocated;  // With what is left in its buffers.
  bool is_busy, owes_stop;
  bool is_blocking, is_main;
  bool is_suspended;  // By the client.
  bool has_buffers;   // It has not only used the shared ones.
  uint32_t stops_seen;
  unsigned exit_rounds;
  uint64_t number;
  pthread_t id;
  struct cached_self *cached;
  carrier *carrier;
  int os_id;
  word native_low, native_high;  // The stack that it was born with.
  word base;                     // The cold end of the stack that it runs on,
  word top;                      // and the hot end, while it is stopped or blocking.
  word context_end;              // A signal left its registers between `top` and here.
  struct mutator *next;
} mutator;

extern INTERNAL mutator nobody, *mutators;

// ---- self.c: the calling thread's mutator. One that is not registered has `nobody`, whose buffers
// are empty.

enum { SELF_CACHE_BITS = 12 };
typedef struct cached_self {
  word thread_pointer;
  mutator *mutator;
} cached_self;
extern INTERNAL cached_self self_cache[1 << SELF_CACHE_BITS];

ALWAYS_INLINE cached_self *self_cache_entry(void) {
  return &self_cache[(uint32_t)(word)__builtin_thread_pointer() * 0x9e3779b1U >>
                     (32 - SELF_CACHE_BITS)];
}

// `nobody` also if another thread has the entry.
ALWAYS_INLINE mutator *self_if_cached(void) {
  const cached_self *cached = self_cache_entry();
  return LIKELY(PEEK(cached->thread_pointer) == (word)__builtin_thread_pointer()) ? cached->mutator
                                                                                  : &nobody;
}

INTERNAL mutator *self_uncached(void);
ALWAYS_INLINE mutator *self(void) {
  mutator *m = self_if_cached();
  return LIKELY(m != &nobody) ? m : self_uncached();
}

INTERNAL void self_set(mutator *m);  // These two need the lock.
INTERNAL void self_forget(const mutator *m);

typedef void (*callback)(void);
typedef void *(*oom_fn)(size_t bytes);
typedef void (*warn_fn)(char *format, word argument);
typedef void (*event_fn)(collection_event event);
typedef void (*thread_event_fn)(collection_event event, void *id);
typedef void (*corrector_fn)(word *stack_pointer, void *id);
typedef int (*stop_fn)(void);
typedef void (*finalizer_fn)(void *object, void *data);
typedef void (*resize_fn)(word bytes);
typedef int (*static_roots_fn)(const char *library, void *start, size_t bytes);

// ---- settings.c. Old clients store straight into the exported ones.

extern EXPORT int GC_all_interior_pointers, GC_no_dls, GC_dont_gc, GC_finalize_on_demand,
    GC_parallel, GC_find_leak, GC_full_freq;
extern EXPORT unsigned long GC_time_limit;
extern EXPORT word GC_gc_no, GC_free_space_divisor, GC_non_gc_bytes, GC_least_plausible_heap_addr,
    GC_greatest_plausible_heap_addr, GC_stackbottom;
extern EXPORT oom_fn GC_oom_fn;
extern EXPORT callback GC_finalizer_notifier, GC_push_other_roots;
extern EXPORT resize_fn GC_on_heap_resize;

typedef struct {
  size_t padding;  // 1 if a pointer just past an object must retain it.
  size_t heap_most;
  unsigned markers;
  unsigned stress;  // Allocations between forced collections, or 0.
  int only_on_request, unmaps_on_request, suspend_signal, restart_signal;
  int is_executable;
  bool has_threads, has_mark_procs;
  bool wants_short_pauses;
  int64_t pause_ns;             // The option, or 0.
  unsigned long time_limit_ns;  // To add to GC_time_limit.
  word bytes_per_finalizer;
  stop_fn should_stop;
  thread_event_fn on_thread_event;
  corrector_fn correct_stack_pointer;
  void (*on_finalizable)(void *object);
  callback on_start;
  event_fn on_event;
  warn_fn warn;
  static_roots_fn has_static_roots;
} client_settings;
extern INTERNAL client_settings settings;
enum { DEFAULT_DIVISOR = 3, TIME_UNLIMITED = 999999 };
INTERNAL int never_stop(void);

// Whether the `allocated` bits of a kind's cells say which are objects, once buffers are settled.
static inline bool kind_is_exact(unsigned kind) {
  return kind_is_uncollectable(kind) || kinds[kind].disclaim || GC_find_leak || settings.stress;
}

static inline void warn(const char *format, word argument) {
  WITHOUT_CANCELLATION;
  settings.warn((char *)format, argument);
}

static inline void announce(collection_event event) {
  if (settings.on_event) settings.on_event(event);
}

// ---- print.c

EXPORT void GC_err_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));
// As die, by way of the client's abort function.
INTERNAL _Noreturn void abort_with(const char *format, ...)
    __attribute__((format(printf, 1, 2), cold));

// ---- start.c

extern INTERNAL ebb_heap *heap;     // NULL until the first call that needs it.
extern INTERNAL thread *collector;  // The engine's view of whichever thread holds the lock.
EXPORT void GC_init(void);
INTERNAL void lock(void);        // Nests, and makes the heap if there is none.
INTERNAL void lock_alone(void);  // Makes none.
INTERNAL void unlock(void);
INTERNAL bool lock_is_held(void);        // By the caller.
INTERNAL bool lock_is_nested(void);      // The caller has it.
INTERNAL void *must_have(void *memory);  // For bookkeeping from malloc.

// ---- stop.c

INTERNAL void stop_prepare(void);
INTERNAL void stop_signal_unblock(sigset_t *before);
INTERNAL void mutators_stop(void);  // All but the caller.
INTERNAL void mutators_resume(void);
INTERNAL bool mutators_are_stopped(void);  // By the thread that has the engine's pause.
INTERNAL void mutator_stop_now(void);
INTERNAL void mutator_await_resumption(void);  // It is blocking, and has not the lock.
// Calls `run` with the caller's registers on the stack, above its `top`.
INTERNAL void *with_stack_top(void *(*run)(void *), void *data);
INTERNAL void mutator_visit_stack(const mutator *m, void (*visit)(word from, word to));

static inline void busy_begin(mutator *m) {
  POKE(m->is_busy, true);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void busy_end(mutator *m) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  POKE(m->is_busy, false);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (UNLIKELY(PEEK(m->owes_stop))) mutator_stop_now();
}

// ---- threads.c

typedef struct {
  void *(*run)(void *);
  void *data;
} client_call;

EXPORT void *GC_do_blocking(void *(*run)(void *), void *data);
INTERNAL void mutators_prepare(void);                         // Registers the caller.
INTERNAL void mutators_forget_others(const mutator *forker);  // In a child.
INTERNAL mutator *mutator_current(void);    // Registers a stranger, with a warning.
INTERNAL void mutator_join_launched(void);  // Registers the caller, which has only just begun.
INTERNAL uint64_t mutators_ever_joined(void);

// ---- wrappers.c

INTERNAL bool *finished_thread_suspension(pthread_t id);  // NULL unless it awaits its join.
INTERNAL void thread_results_visit(void (*visit)(word from, word to));

// ---- silent_fork.c

extern INTERNAL bool *process_is_known;  // The kernel clears it in any child.
INTERNAL void silent_fork_prepare(void);
INTERNAL void silent_fork_recover(void);

// ---- allocate.c

EXPORT void *GC_malloc_kind(size_t bytes, unsigned kind);
INTERNAL void *allocate_kind(size_t bytes, unsigned kind);
INTERNAL void *allocate_aligned(size_t bytes, size_t alignment);  // To a power of two.
INTERNAL size_t cell_bytes_for(size_t bytes);

// ---- buffers.c. All but the first need the lock.

EXPORT void GC_free(void *object);
// A thread's first few cells of each size come from these, so that one which allocates little holds
// no page. They also have the freed cells that no thread wanted.
extern INTERNAL supply (*shared)[SIZE_CLASSES];
INTERNAL void buffers_settle(void);             // With the threads stopped, before marking.
INTERNAL void buffers_share_freed(mutator *m);  // Even one that a fork has lost.
INTERNAL void buffers_give_up(mutator *m);      // It is leaving.
INTERNAL void lone_cells_free_deferred(void);   // When no worker is marking or sweeping.
INTERNAL size_t bytes_allocated(void);
INTERNAL size_t bytes_freed(void);

static inline supply *supply_of(mutator *m, unsigned kind, unsigned size_class) {
  if (UNLIKELY(!m->buffers[kind]))
    m->buffers[kind] = must_have(calloc(SIZE_CLASSES, sizeof(supply)));
  return &m->buffers[kind][size_class];
}

// Small holes are the common ones, and a call costs more than their stores.
ALWAYS_INLINE void zero(word from, word to) {
  if (to - from > 8 * GRANULE) {
    memset((void *)from, 0, to - from);
    return;
  }
  for (; from < to; from += GRANULE) {
    memset((void *)from, 0, GRANULE);
    __asm__("" : "+r"(from));  // Or the loop becomes a call.
  }
}

// ---- objects.c

EXPORT void *GC_realloc(void *object, size_t bytes);

// Dies if it is none. It is nearly always the cell itself, and what follows need not wait to learn
// that.
ALWAYS_INLINE word cell_of_object(const void *object, const char *call) {
  word cell = cell_at((word)object), guess = (word)object;
  __asm__("" : "+r"(guess));
  if (LIKELY(cell == (word)object && cell)) return guess;
  __asm__ __volatile__("");  // Or the branch becomes a conditional move.
  if (!cell) abort_with("%s was given %p, which is not an object of the collector's", call, object);
  return cell;
}

INTERNAL char *string_fill(char *copy, const char *text, size_t length);  // NULL sets errno.
INTERNAL void cell_forget_entries(word cell, size_t bytes);  // Its finalizer, and links inside it.

// ---- kinds.c

typedef word (*mark_proc)(word cell, word stack, word stack_end, word environment);

enum { PROCS_MOST = 64, PROCS_RESERVED = 8, INDIRECT_DESCRIPTOR_BIAS = 16 };
extern EXPORT int GC_gcj_debug_kind;
extern INTERNAL mark_proc mark_procs[PROCS_MOST];
extern INTERNAL unsigned kind_count;
INTERNAL unsigned kind_checked(unsigned kind);
INTERNAL bool kinds_allow_parallel_marking(void);
EXPORT unsigned GC_new_kind(void **lists, word descriptor, int adds_size, int is_zeroed);
INTERNAL void *typed_new_like(word cell, size_t bytes);
INTERNAL size_t typed_trailer_bytes(unsigned kind);

// ---- trace.c. For the thread that collects, and for markers.

typedef struct {
  thread thread;
  size_t kept_bytes;  // That it has marked while `tallies_kept` was set.
} marking_thread;
static inline size_t *kept_by(thread *t) { return &((marking_thread *)t)->kept_bytes; }

INTERNAL bool cells_step(thread *t, cycle_kind kind, int64_t deadline);  // See front_end.
INTERNAL void shade_address(thread *t, word address);
INTERNAL void shade_range_now(thread *t, word from, word to);
INTERNAL void shade_range(thread *t, word from, word to);  // It must stay put until marking ends.
INTERNAL void shade_described(thread *t, word start, size_t bytes, word descriptor);
INTERNAL void shade_children(thread *t, word cell);              // Before it returns.
INTERNAL void shade_marked_in_block(thread *t, uint32_t block);  // Its cells are scanned whole.
extern INTERNAL bool tallies_kept, marking_is_shared;  // These change only while workers are held.

// ---- ranges.c. The caller has the lock.

typedef struct {
  word from, to;
} range;

// Ranges may overlap, and may be empty.
typedef struct {
  range *items;
  size_t count, capacity;
  size_t sorted, emptied;  // So many at its start are in order, and so many of all are empty.
} range_set;

INTERNAL void ranges_add(range_set *set, word from, word to);
INTERNAL void ranges_remove_within(range_set *set, word from, word to);
INTERNAL void ranges_sort(range_set *set);  // By `from`. Calls malloc.

// ---- roots.c

// Calls `run` with the caller's registers on its stack. No library is loaded or unloaded meanwhile.
INTERNAL void with_roots_held(void (*run)(void));
INTERNAL void roots_shade(void);
// So that a pause finds few of those cells left to mark. The second is false when no page is left.
INTERNAL void uncollectable_restart(void);
INTERNAL bool uncollectable_shade_some(thread *t);

// ---- finalize.c

INTERNAL void finalizer_remove(entry *e);
INTERNAL size_t finalizer_count(void);
INTERNAL void finalizers_shade_roots(void);
INTERNAL void finalizers_find_due(void);  // Marks all that they will see.
INTERNAL bool finalizers_attend(void);    // Without the lock. True if any ran.

// ---- disclaim.c, toggles.c and debug.c. In a pause.

INTERNAL void disclaim_dead(void);  // After marking, with the threads running.
INTERNAL void toggles_ask(void);    // Before the stop.
INTERNAL void toggles_shade(void);
INTERNAL void toggles_forget_dead(void);
INTERNAL bool objects_are_checked(void);
INTERNAL void check_objects(void);  // As disclaim_dead. Reports leaks and overwritten guards.

// ---- snapshot.c

// While edges are recorded, shading a word notes it under `edge_source` and marks nothing.
extern INTERNAL bool records_edges;
extern INTERNAL word edge_source;  // A root_kind, or a cell.
INTERNAL void edge_record(word address);
INTERNAL void snapshot_for_full_heap(void);  // If the options ask for one.

// ---- links.c

INTERNAL void links_forget_within(word from, word to);  // Takes the lock if there are any.
INTERNAL void links_clear(bool are_long);  // With the threads stopped. The long ones come last.
INTERNAL void links_shrink(void);          // Once they run again, since it calls malloc.
extern INTERNAL size_t link_count;
INTERNAL void links_each(void (*each)(word slot, word target));

#endif
