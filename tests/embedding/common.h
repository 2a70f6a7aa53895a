// What the tests of the embedding guide share.
#ifndef EMBEDDING_COMMON_H
#define EMBEDDING_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"

#define FOR_EACH_PHASE(phase) for (ebb_phase phase = EBB_IDLE; phase <= EBB_EVACUATING; phase++)

// Like open_heap, from one of the guide's option structs.
static inline ebb_thread *open_heap_like(ebb_options options, const char *more) {
  require(ebb_options_parse(&options, more) == EBB_OK);
  ebb_heap *heap = ebb_heap_create(&options);
  require(heap);
  return ebb_attach(heap);
}

// Ends a held collection, and reuses what it freed, so that a lost object shows.
static inline void finish_and_churn(ebb_thread *t) {
  ebb_run_to(t, EBB_IDLE);
  require(ebb_verify(t) == EBB_OK);
  make_garbage(t, 256 * KIB);
  compact_everything(t);
  require(ebb_verify(t) == EBB_OK);
}

// Whether a young collection and then a full one change a slot that is not itself in the heap.
static inline bool collecting_changes(ebb_thread *t, void *const *slot) {
  uintptr_t before = disguised(*slot);
  ebb_collect(t, EBB_YOUNG);
  collect_fully(t);
  return disguised(*slot) != before;
}

// A weak handle to an object, to learn of its death through is_gone.
static inline ebb_handle *watch(ebb_thread *t, void *object) {
  ebb_handle *weak = ebb_weak_handle_new(t, object);
  require(weak);
  return weak;
}

#endif
