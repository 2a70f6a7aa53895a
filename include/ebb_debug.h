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

// ---- Events. None of these calls is a safepoint, and any thread may make them.

typedef enum ebb_event_kind {
  EBB_EVENT_PAUSE,  // A stop of the world has ended.
  EBB_EVENT_DELAY,  // One thread was held up while the others ran.
  EBB_EVENT_PHASE,  // A phase of a full collection has ended.
  EBB_EVENT_FULL,   // A full collection has ended.
  EBB_EVENT_LATE,   // A stop is still waiting for `late_thread`: after 0.1 s, 1 s, 10 s and so on.
} ebb_event_kind;

// What does not apply to the kind is 0 or "". Threads are the operating system's ids. Later
// releases may add members at the end.
typedef struct ebb_event {
  ebb_event_kind kind;
  int thread;                     // That did the work, or was delayed.
  const char *cause;              // For a phase, its name.
  uint64_t number;                // Of the young or full collection.
  int64_t start_ns, duration_ns;  // By CLOCK_MONOTONIC.
  uint64_t bytes_before, bytes_after;

  // A pause. The first three are about the young collection that ended in it, if one did.
  const char *outcome;  // "in one pause" or "beside the program".
  uint64_t allocated_bytes, survived_bytes;
  const char *step;     // What it did for a full collection.
  const char *overrun;  // If it missed the goal, what took most of the time.
  int late_thread;      // The last to stop,
  int64_t late_ns;      // and how long it took.

  // A full collection.
  int64_t mark_ns, mark_work_ns;  // On the clock, and summed over the threads that marked.
  uint64_t live_bytes, goal_bytes;
  uint64_t pause_count;
  int64_t pause_max_ns;

  // For a pause or delay: the type whose trace function took long. Copy it to keep it.
  const char *slow_type;
} ebb_event;

// Called for one event at a time, on any thread. It must not touch objects, and may call only
// ebb_heap_stats. NULL stops the calls.
typedef void (*ebb_event_fn)(const ebb_event *event, void *data);
void ebb_on_event(ebb_heap *heap, ebb_event_fn listen, void *data);

// The options `log` and `timeline`. Each first ends the present file, and gives EBB_EIO if any of
// that could not be written. NULL starts no other.
ebb_status ebb_log_to(ebb_heap *heap, const char *path);
ebb_status ebb_timeline_to(ebb_heap *heap, const char *path);

// ---- What is in the heap. A path may be "stderr". One that cannot be written gives EBB_EIO.

// Prints the shortest path from a root to the object that holds this address, in whichever heap.
// No safepoint and needs no attachment, so a debugger may call it and `object` needs no root.
ebb_status ebb_why_alive(const void *object);  // To stderr.
ebb_status ebb_why_alive_write(const void *object, const char *path);
// A table of the reachable objects' count and bytes by type. Likewise no safepoint.
ebb_status ebb_census_write(ebb_heap *heap, const char *path);

// A .heapsnapshot of the reachable objects. Each keeps its id in later snapshots.
ebb_status ebb_snapshot_write(ebb_thread *t, const char *path);
// The option `oom_snapshot`: one is written the next time that the heap runs out. No safepoint.
ebb_status ebb_snapshot_on_oom(ebb_heap *heap, const char *path);

// ---- The allocation profile. Only ebb_profile_write is a safepoint.

#define EBB_PROFILE_RATE ((size_t)4 << 20)
// Samples one allocation in about every `rate` bytes; 0 stops. Earlier samples are kept.
void ebb_profile_sample(ebb_heap *heap, size_t rate);
// Collects, so that only what is alive counts as in use, and writes in pprof's format.
ebb_status ebb_profile_write(ebb_thread *t, const char *path);

typedef struct ebb_frame {
  const char *function;
  const char *file;  // Optional, as is the line.
  int line;
} ebb_frame;
// Fills in zeroed `frames` for the allocating thread, innermost first, and returns how many; 0 asks
// for the C stack. It runs inside an allocation and must reach no safepoint. The text is copied.
typedef size_t (*ebb_frames_fn)(ebb_thread *t, ebb_frame *frames, size_t most, void *data);
void ebb_profile_frames(ebb_heap *heap, ebb_frames_fn get_frames, void *data);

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
