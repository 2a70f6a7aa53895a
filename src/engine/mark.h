// The marker, for both kinds of cycle and both front ends. Any number of running threads may take a
// step at once. An object is marked when it is found, and is gray until it has been traced.
//
// Invariant: between steps, all of a cycle's gray work is on its list, on a thread's stack, on a
// page that is owed a rescan, or ahead of one of the front end's cursors. So a pause that finds all
// those empty may end marking, and no other termination protocol is needed.
#ifndef EBB_ENGINE_MARK_H
#define EBB_ENGINE_MARK_H

#include "engine/heap.h"

// A gray item is an address in the heap or among the roots. Its low three bits and its top sixteen
// are the front end's.
enum { GRAY_TAGS = 7, GRAY_TOP_SHIFT = 48 };
static inline word gray_address(word item) { return item << 16 >> 16 & ~(word)GRAY_TAGS; }

static inline enum page_chore chore_of(enum page_chore young_twin, cycle_kind kind) {
  return (enum page_chore)(young_twin + kind);
}

// One thread's step.
typedef struct {
  thread *thread;
  cycle_kind kind;
  int64_t deadline;
  size_t work, objects;  // Since the last check.
  int64_t checked_at;
  const char *suspect;  // The type whose trace function has done most since then,
  size_t suspect_work;  // and how much.
  bool must_stop;
} marker;

// How a front end finds and traces objects. The two that find work may be left out.
typedef struct {
  void (*drain)(marker *m);               // Calls marker_drain.
  void (*rescan)(marker *m, uint32_t p);  // Traces all that is marked on the page.
  // These add to the thread's gray stack, and are false when they have nothing left. One is tried
  // before the cycle's list, and the other after it.
  bool (*find_first)(marker *m);
  bool (*find_last)(marker *m);
} scanner;

// Marks until the deadline or a request to stop. False if it found nothing to do.
INTERNAL bool mark_step(marker *m, const scanner *scan);
INTERNAL bool mark_has_gray(const ebb_heap *h, cycle_kind kind);  // That no thread has.
INTERNAL void marker_check(marker *m);                            // Sets must_stop.
INTERNAL void gray_overflow(thread *t, cycle_kind kind, word item);

// Ends the step after the items that it has taken.
static inline void marker_give_up(marker *m) { m->deadline = 0; }

ALWAYS_INLINE void gray_push(thread *t, cycle_kind kind, word item) {
  if (UNLIKELY(!stack_push(&t->space->pool, &t->gray[kind], item))) gray_overflow(t, kind, item);
}

static inline void gray_publish(thread *t, cycle_kind kind) {
  stack_publish(&t->space->pool, &t->gray[kind], &t->heap->progress[kind].gray);
}

// What a front end adds to the loop below. All but `context` is constant, so that it is inlined.
typedef struct {
  size_t header_bytes;
  size_t (*bytes_to_fetch)(word item);  // From the header on; at least a word.
  void (*trace)(marker *m, word item, const void *context);
  const void *context;
} item_tracer;

ALWAYS_INLINE void fetch_item(word item, item_tracer how) {
  const char *start = (const char *)gray_address(item) - how.header_bytes;
  size_t last = how.bytes_to_fetch(item) - WORD_BYTES;
  __builtin_prefetch(start);
  for (size_t line = CACHE_LINE; line < last; line += CACHE_LINE) __builtin_prefetch(start + line);
  __builtin_prefetch(start + last);
}

// Traces the top chunk of the gray stack, until it is empty or a check is due. Each item waits in a
// short queue while its memory is fetched.
ALWAYS_INLINE void trace_through_queue(marker *m, stack *gray, item_tracer how) {
  word queue[QUEUE_ITEMS];
  size_t taken = 0;
  for (size_t traced = 0;; traced++) {
    while (gray->top != gray->floor && taken - traced < QUEUE_ITEMS &&
           taken * OBJECT_WORK + m->work < WORK_PER_CHECK && m->deadline)
      fetch_item(queue[taken++ % QUEUE_ITEMS] = *--gray->top, how);
    if (traced == taken) break;
    how.trace(m, queue[traced % QUEUE_ITEMS], how.context);
  }
  m->objects += taken;
  m->work += taken * OBJECT_WORK;
}

// Traces the thread's gray stack for the step's cycle, until it is empty or the step is over. The
// caller names it, so that taking and pushing are compiled to use the same address.
ALWAYS_INLINE void marker_drain(marker *m, stack *gray, item_tracer how) {
  while (!m->must_stop) {
    if (m->work >= WORK_PER_CHECK || !m->deadline)
      marker_check(m);
    else if (gray->top != gray->floor || stack_shrink(&m->thread->space->pool, gray))
      trace_through_queue(m, gray, how);
    else
      return;
  }
}

#endif
