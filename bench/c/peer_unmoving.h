// peer.h for Boehm and mimalloc, which need no roots, barriers or thread argument.
#ifndef BENCH_PEER_UNMOVING_H
#define BENCH_PEER_UNMOVING_H

typedef struct Heap Heap;
typedef struct Thread Thread;

#ifdef USE_BOEHM
#define GC_THREADS
#include <gc.h>
#define EXPLICIT_FREE 0

static inline Thread *peer_init(void) {
  // Recognising interior pointers (the default) pads every object by a byte.
  if (getenv("PEER_NO_INTERIOR")) GC_set_all_interior_pointers(0);
  GC_INIT();
  GC_start_mark_threads();  // A single-threaded program has to ask for them.
  if (getenv("PEER_INCREMENTAL")) GC_enable_incremental();
  return NULL;
}
static inline void *new_object(size_t size) { return must(GC_MALLOC(size)); }
static inline void *new_zeroed(size_t size) { return new_object(size); }
static inline void *new_data(size_t size) { return must(GC_MALLOC_ATOMIC(size)); }
static inline void release(void *object) { (void)object; }
#else
#include <mimalloc.h>
#define EXPLICIT_FREE 1

static inline Thread *peer_init(void) { return NULL; }
static inline void *new_object(size_t size) { return must(mi_malloc(size)); }
static inline void *new_zeroed(size_t size) { return must(mi_zalloc(size)); }
static inline void *new_data(size_t size) { return new_object(size); }
static inline void release(void *object) { mi_free(object); }
#endif

#define TYPE(T, ...) enum { T##_has_refs = 1 }
#define DATA_TYPE(T) enum { T##_has_refs = 0 }
#define FLEX_DATA_TYPE(T, member) enum { T##_element_size = sizeof(((T *)0)->member[0]) }
#define NEW(t, T) ((void)(t), (T *)(T##_has_refs ? new_object(sizeof(T)) : new_data(sizeof(T))))
#define NEW_FLEX(t, T, length) ((T *)new_bytes(t, sizeof(T) + (length) * T##_element_size))
#define STORE(t, slot, value) ((void)(t), *(slot) = (value))
#define ROOTS(...) ((void)0)

#define new_refs(t, length) ((void)(t), new_zeroed((length) * sizeof(void *)))
#define new_bytes(t, length) ((void)(t), new_data(length))
#define attach(heap) ((void)(heap), (Thread *)NULL)
#define detach(t) ((void)(t))
#define heap_of(t) ((void)(t), (Heap *)NULL)
#define poll_for_stop(t) ((void)(t))
#define blocking_enter(t) ((void)(t))
#define blocking_leave(t) ((void)(t))
#define root_add(t, slot) ((void)(t))
#define root_remove(t, slot) ((void)(t))
#define peer_figures(t) ((void)(t))

#endif
