// Readers of the whole heap. All run with the world stopped.
#ifndef EBB_INSPECT_INSPECT_H
#define EBB_INSPECT_INSPECT_H

#include "precise/collect.h"

// ---- breakpoint.c

INTERNAL void drain_in_pause(thread *t);

// ---- verify.c

INTERNAL ebb_status verify_heap(ebb_heap *h);
INTERNAL void verify_or_die(ebb_heap *h, const char *when);
// For a visitor that follows only strong slots.

INTERNAL void skip_reference(ebb_visitor *v, reference *ref);
// Writes "node 0x1234, field left" or the like.
INTERNAL void describe_slot(word holder, const word *slot, char *text, size_t size);

// For the calls that only tests make, which have no way to fail.
static inline void require_stop(bool has_stopped) {
  if (!has_stopped) die("%s", ebb_error_message());
}

#endif
