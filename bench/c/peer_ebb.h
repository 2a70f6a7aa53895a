// peer.h for ebb. Options come from EBB_OPTIONS alone.
#ifndef BENCH_PEER_EBB_H
#define BENCH_PEER_EBB_H

#include <ebb.h>

#define EXPLICIT_FREE 0
typedef ebb_heap Heap;
typedef ebb_thread Thread;

#define TYPE(T, ...) static const ebb_type T##_type = EBB_TYPE(T, __VA_ARGS__)
#define DATA_TYPE(T) static const ebb_type T##_type = EBB_TYPE(T)
#define FLEX_DATA_TYPE(T, member) static const ebb_type T##_type = EBB_FLEX_TYPE(T, member)
#define NEW(t, T) ((T *)must(ebb_new(t, &T##_type)))
#define NEW_FLEX(t, T, length) ((T *)must(ebb_new_flex(t, &T##_type, length)))
#define STORE ebb_store

#ifdef USE_CONSERVATIVE
#define ROOTS(...) ((void)0)
#define PEER_OPTIONS (&(ebb_options){.stacks = EBB_STACKS_CONSERVATIVE})
#else
#define ROOTS EBB_ROOTS
#define PEER_OPTIONS NULL
#endif

static inline void check(ebb_status status) {
  if (status) fail(ebb_error_message());
}

static inline Thread *attach(Heap *heap) { return must(ebb_attach(heap)); }
static inline void detach(Thread *t) { ebb_detach(t); }
static inline Heap *heap_of(Thread *t) { return ebb_heap_of(t); }
static inline void poll_for_stop(Thread *t) { ebb_safepoint(t); }
static inline void blocking_enter(Thread *t) { ebb_blocking_enter(t); }
static inline void blocking_leave(Thread *t) { ebb_blocking_leave(t); }
static inline void root_add(Thread *t, volatile void *slot) {
  check(ebb_root_add(t, (void *)slot));
}
static inline void root_remove(Thread *t, void *slot) { check(ebb_root_remove(t, slot)); }

static inline void *new_refs(Thread *t, size_t length) {
  return must(ebb_new_array(t, &ebb_refs_type, length));
}
static inline void *new_bytes(Thread *t, size_t length) {
  return must(ebb_new_array(t, &ebb_bytes_type, length));
}
static inline void release(void *object) { (void)object; }

static inline Thread *peer_init(void) {
  Heap *heap = ebb_heap_create(PEER_OPTIONS);
  if (!heap) fail(ebb_error_message());
  return attach(heap);
}

static inline void peer_figures(Thread *t) {
  ebb_stats stats = ebb_heap_stats(heap_of(t));
#define STAT(field) figure(#field, (double)stats.field)
  STAT(pause_max_ns);
  STAT(pause_total_ns);
  STAT(pause_count);
  STAT(pauses_over_goal);
  STAT(mark_ns);
  STAT(young_collections);
  STAT(full_collections);
  STAT(allocated_bytes);
  STAT(live_bytes);
  STAT(moved_bytes);
  STAT(committed_bytes);
  STAT(memory_stalls);
  STAT(pacing_slices);
  STAT(evacuated_pages);
  STAT(compactions);
#undef STAT
}

#endif
