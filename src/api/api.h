// What the entry points share.
#ifndef EBB_API_API_H
#define EBB_API_API_H

#include "inspect/inspect.h"
#include "inspect/recorder.h"

// ---- options.c

// Fills what `given` leaves unset from EBB_OPTIONS and then the defaults, and checks the result.
INTERNAL ebb_status options_resolve(ebb_options *resolved, const ebb_options *given);

// ---- process.c

INTERNAL bool process_prepare(void);  // False if no thread key or fork handler could be had.

// ---- threads.c

INTERNAL void safepoint(thread *t);  // A poll, with `stress` and any pacing that is owed.

// ---- exit.c

INTERNAL bool exit_key_create(void);
INTERNAL void exit_key_delete(void);
INTERNAL bool exit_watch(carrier *c);  // Before it is given a thread. False if there is no memory.
INTERNAL void exit_unwatch_if_unused(carrier *c);
INTERNAL void exit_watch_for_unwinding(carrier *c);  // Before it parks for a blocking region.
INTERNAL void exit_unwatch_for_unwinding(carrier *c);
INTERNAL bool exit_has_detached(const thread *t);  // The caller is ending, and `t` may be freed.

// ---- allocate.c

// Safepoint. Any type, the library's own included. 0 after failing.
INTERNAL word allocate(thread *t, const ebb_type *type, size_t length);

// The same, with the inline bump, for a plain struct that the inline path would refuse.
ALWAYS_INLINE word allocate_builtin(thread *t, const ebb_type *type) {
  size_t bytes = WORD_BYTES + type->size;
  buffer *b = &t->fast.buffers[CELLS_TRACED][bytes / WORD_BYTES];
  word start = b->cursor;
  if (UNLIKELY(start + bytes > (b->limit & PEEK(t->fast.may_run)))) return allocate(t, type, 0);
  b->cursor = start + bytes;
  *(word *)start = (word)type | (type_has_hidden_slots(type) ? HEADER_SPECIAL : 0);
  return (word)memset((word *)start + 1, 0, type->size);
}

// ---- finalizers.c

INTERNAL bool run_one_due(thread *t);  // Safepoint. False if nothing was due.

// ---- finalizer_thread.c

INTERNAL void finalizer_thread_init(ebb_heap *h);
INTERNAL void finalizer_thread_replace(ebb_heap *h);  // A finalizer has ended it.
INTERNAL void finalizer_thread_stop(ebb_heap *h);     // Safepoint, if it was ever started.
// Safepoint. Waits until it has run all that is due. False if there is no such thread to wait for.
INTERNAL bool finalizer_thread_finish(thread *t);
INTERNAL void finalizers_prepare(thread *t);  // Safepoint, before each registration.
// Safepoint. Waits while the finalizer thread gets anywhere. True if its count has passed
// `run_before`.
INTERNAL bool finalizers_await_progress(thread *t, uint64_t run_before);

// ---- fork.c

INTERNAL void fork_end_in_child(void);

#endif
