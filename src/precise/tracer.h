// A marker that visits precise objects, as the files below share it.
#ifndef EBB_PRECISE_TRACER_H
#define EBB_PRECISE_TRACER_H

#include "precise/collect.h"

typedef struct {
  ebb_visitor visitor;
  marker step;
  mark_view view;
  word tag;        // GRAY_KEPT, GRAY_SURE or 0.
  bool is_writer;  // It is about to change the object that it traces.
  bool records;    // Roots are scanned again when pages are evacuated, so they need no record.
  bool is_in_long_object;  // Whose slots evacuation will not update.
  word traced;             // The object whose slots are being read beside its writers, or 0.

  word listed_holder;
  stack weak_holders;
  discoveries discovered;
} tracer;

static inline tracer *tracer_of(marker *step) {
  return (tracer *)((char *)step - offsetof(tracer, step));
}

// ---- drain.c

INTERNAL word mark_slot(ebb_visitor *v, word *slot);
INTERNAL word tracer_load(tracer *m, word *slot);  // Its object, which is not marked for that.
INTERNAL void mark_elements(tracer *m, word object, const ebb_type *type, size_t from, size_t to);
INTERNAL void tracer_drain(marker *step);

// ---- trace.c

// True if the young cycle is recalling loans from the object. The caller then shows the same slots
// to `full`, and finishes that.
INTERNAL bool recall_begin(tracer *young, word object, tracer *full);

INTERNAL void trace_uncommon(tracer *m, word item);
INTERNAL void wake_if_key(tracer *m, word item);

// ---- weak.c

INTERNAL void tracer_judge_weak_slots(tracer *m);
INTERNAL void tracer_finish(tracer *m);  // Hands in the weak slots that it has found.

// ---- cards.c

INTERNAL bool cards_scan_some(tracer *m);  // False when none is left to take.

#endif
