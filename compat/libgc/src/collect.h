// Collections: their parts, the two ways of putting those together, and when one is due.
#ifndef EBB_LIBGC_COLLECT_H
#define EBB_LIBGC_COLLECT_H

#include "libgc.h"

// ---- collect.c. All need the lock.

INTERNAL bool collect(pause_cause cause, stop_fn should_stop);  // False if it did not.
EXPORT void GC_gcollect(void);
INTERNAL size_t bytes_kept_for_finalizers(void);  // By the last cycle.
INTERNAL bool collector_is_free(void);            // The caller is not within one of its callbacks.
INTERNAL bool collection_is_allowed(void);
INTERNAL bool cycle_is_young(void);    // The one that is under way, or else the last.
INTERNAL bool marks_are_in_use(void);  // From a stop until the threads resume, or the sweep begins.
// The parts of a cycle, in order. They are called in a pause, which holds the workers, unless they
// say otherwise.
INTERNAL void cycle_begin(pause_record *p, bool is_young);
INTERNAL void prepare_to_stop(void);  // Before the pause.
// Stops the threads, shades the roots and calls `mark`. If that is true, marking is over, and the
// cycle has gone on to its sweep.
INTERNAL bool stop_and_mark(bool (*mark)(void));
INTERNAL void sweep_to_the_end(void);
INTERNAL void cycle_end(pause_record *p, int64_t cost_ns);  // It has swept.
INTERNAL void cycle_tidy(void);                             // After that pause.
INTERNAL void cycle_abandon(void);                          // It is marking.
INTERNAL void mark_to_the_end(void);                        // The threads are stopped.

// ---- beside.c. All but the first need the lock.

INTERNAL bool cycle_is_beside(void);  // One is under way between pauses.
EXPORT void GC_enable_incremental(void);
// False if it must be one pause. With `insists`, however short that would be.
INTERNAL bool beside_try_start(pause_cause cause, size_t fresh_bytes, bool insists);
INTERNAL bool pause_may_end_marking(void);
INTERNAL void beside_keep_pace(bool insists);   // Helps it, and takes a pause if one is due.
INTERNAL void beside_wind_up(void);             // Ends or abandons it, if there is one.
INTERNAL const char *beside_take_excuse(void);  // Why the last was not started, or NULL.
INTERNAL size_t beside_lead(void);              // Bytes before the goal at which to start.
INTERNAL size_t bytes_grown_old(void);          // Since the last full cycle.

// ---- rounds.c. The first four need a pause.

INTERNAL void rounds_start(void);   // A cycle's first only protects, or copies marks too.
INTERNAL void rounds_hold(void);    // Markers begin no more,
INTERNAL void rounds_resume(void);  // until this.
INTERNAL void round_begin(void);
INTERNAL bool round_is_over(void);
INTERNAL void rounds_after_fork(void);  // In the child.
INTERNAL bool writing_is_heavy(void);   // In this cycle, or the last.
// Once marking has ended. False when there is no more to do.
INTERNAL bool lift_some_protection(void);
INTERNAL bool marks_are_being_copied(void);
INTERNAL bool scan_for_writes(void);    // A part of the heap. False if there is none to take.
INTERNAL bool find_written(marker *m);  // These two are for markers: see scanner.
INTERNAL bool find_more_written(marker *m);

// ---- writes.c: which of the heap's pages have been written, from the kernel

INTERNAL const char *writes_begin_tracking(void);  // NULL, or why not.
INTERNAL const char *writes_lost(void);            // Likewise, since then.
// Reports each run of written pages, and has them count as unwritten. One thread at a time.
INTERNAL void writes_take(word from, word to, void (*each)(word from, word to));
// One call is cheaper than a fault for each page.
INTERNAL void writes_expect(word from, size_t bytes);
INTERNAL void writes_after_fork(void);

// ---- sizing.c. All but the last two need the lock.

INTERNAL bool collect_if_due(size_t fresh_bytes);       // True if pages may have been freed.
INTERNAL void collect_if_finalizers_call_for_it(void);  // One has been registered.
INTERNAL void heap_note_growth(void);
INTERNAL void heap_resize(cycle_report report, int64_t program_ns);  // After a full cycle.
INTERNAL void heap_note_collection(int64_t cost_ns);                 // After any.
INTERNAL heap_usage usage_with(size_t fresh_bytes);
INTERNAL size_t heap_bytes(void);
INTERNAL bool release_some(void);

// ---- markers.c. All need the lock.

INTERNAL bool markers_may_stay(void);  // Between collections.
INTERNAL void markers_gather(int64_t expected_ns);
INTERNAL void markers_dismiss(void);

#endif
