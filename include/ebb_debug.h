// Calls for tests and debugging. All are safepoints unless they say otherwise.
#ifndef EBB_DEBUG_H
#define EBB_DEBUG_H

#include "ebb.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Checks the whole heap. EBB_ECORRUPT names the object, the field and the broken rule.
ebb_status ebb_verify(ebb_thread *t);

// Whether the object has yet to meet a young collection. No safepoint.
int ebb_is_young(ebb_thread *t, const void *object);

// ---- Held collections

typedef enum ebb_phase {
  EBB_IDLE,          // Finished, and the hold released.
  EBB_MARK_STARTED,  // Roots taken, nothing traced.
  EBB_MARK_DRAINED,  // Traced, not yet ended.
  EBB_MARK_ENDED,    // Colours final, references not yet processed.
  EBB_EVACUATING,    // Swept, and sparse pages not yet evacuated.
} ebb_phase;

// Drives a full collection to a phase and holds it there while the program runs as usual. A
// collection that was not held is finished first, as is one that is past the phase. A held
// collection takes every old page of small objects as sparse. ebb_collect of any kind but
// EBB_YOUNG, or a full heap, releases the hold.
void ebb_run_to(ebb_thread *t, ebb_phase phase);

// In a held marking, traces this one object: it turns black and its children gray.
void ebb_scan_object(ebb_thread *t, void *object);

// EBB_KEPT is black, but reached only from objects that await finalization. A young object is
// black.
typedef enum ebb_color { EBB_WHITE, EBB_GRAY, EBB_BLACK, EBB_KEPT } ebb_color;
ebb_color ebb_color_of(ebb_thread *t, const void *object);
void ebb_set_color(ebb_thread *t, void *object, ebb_color color);  // To make the checker fail.

// The tri-colour checker, for a collection held at EBB_MARK_DRAINED or EBB_MARK_ENDED. On 0,
// ebb_error_message() names the source, the slot and the target.
int ebb_no_black_to_white(ebb_thread *t);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
