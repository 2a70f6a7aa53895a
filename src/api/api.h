// What the entry points share.
#ifndef EBB_API_API_H
#define EBB_API_API_H

#include "inspect/inspect.h"
#include "inspect/recorder.h"

// ---- options.c

// Fills what `given` leaves unset from EBB_OPTIONS and then the defaults, and checks the result.
INTERNAL ebb_status options_resolve(ebb_options *resolved, const ebb_options *given);

// ---- threads.c

INTERNAL void safepoint(thread *t);   // A poll, with `stress` and any pacing that is owed.
INTERNAL void thread_end(thread *t);  // However deeply it is attached or blocked.
INTERNAL bool threads_prepare(void);  // Once per process.

// ---- allocate.c

// Safepoint. Any type, the library's own included. 0 after failing.
INTERNAL word allocate(thread *t, const ebb_type *type, size_t length);

// The same, with the inline bump, for a plain struct that the inline path would refuse.
ALWAYS_INLINE word allocate_builtin(thread *t, const ebb_type *type) {
  word start = t->fast.cursor, end = start + WORD_BYTES + type->size;
  if (UNLIKELY(end > PEEK(t->fast.limit))) return allocate(t, type, 0);
  t->fast.cursor = end;
  *(word *)start =
      (word)type | (type->flags & (EBB_TYPE_REF_ | EBB_TYPE_EPHEMERON_) ? HEADER_SPECIAL : 0);
  return (word)memset((word *)start + 1, 0, type->size);
}

// ---- finalizers.c

INTERNAL void finalizers_prepare(thread *t);  // Safepoint, before each registration.
INTERNAL void finalizer_thread_start(ebb_heap *h);
// Safepoint. Waits while the finalizer thread gets anywhere. True if its count has passed
// `run_before`.
INTERNAL bool finalizers_await_progress(thread *t, uint64_t run_before);
INTERNAL void finalizer_thread_stop(ebb_heap *h);

// ---- fork.c

INTERNAL bool fork_handlers_install(void);

#endif
