// One thread's part in marking, as mark.c, weak.c and cards.c share it.
#ifndef EBB_COLLECT_MARKER_H
#define EBB_COLLECT_MARKER_H

#include "collect/heap.h"

typedef struct {
  ebb_visitor visitor;
  thread *thread;
  cycle_kind kind;
  word tag;      // GRAY_KEPT or 0.
  bool records;  // Roots are scanned again when pages are evacuated, so they need no record.
  word traced;   // The object whose slots are being read beside its writers, or 0.
  size_t work, objects;  // Since the last check.

  word listed_holder;
  stack weak_holders;
  discoveries discovered;
} marker;

// ---- mark.c

INTERNAL word mark_slot(ebb_visitor *v, word *slot);
INTERNAL word marker_load(marker *m, word *slot);    // Its object, which is not marked for that.
INTERNAL void marker_shade(marker *m, word object);  // One that is in no slot.
INTERNAL void mark_elements(marker *m, word object, const ebb_type *type, size_t from, size_t to);

// ---- weak.c

INTERNAL void marker_judge_weak_slots(marker *m);
INTERNAL void marker_publish_weak_slots(marker *m);

// ---- cards.c

INTERNAL bool cards_scan_some(marker *m);  // False when none is left to take.

#endif
