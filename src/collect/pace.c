// Where the policy meets the heap: each time a thread needs more memory, it collects if that is
// due, and works on the cycle if the cycle is falling behind.
#include "collect/heap.h"

#define SLICE_MOST (250 * MICROSECOND)
#define LONG_SLICE_MOST (4 * MILLISECOND)
#define WORKERS_START_AT (2 * MIB)  // A small program starts no thread.

static size_t expected_survivors(const ebb_heap *h) {
  return (size_t)(h->survival * (double)PEEK(h->world.nursery_bytes));
}

// Where sizes drift, the holes that fit today may not tomorrow.
size_t pace_occupied(const ebb_heap *h) {
  double miss_share = heap_is_fragmented(h) ? 1 : h->hole_miss_share;
  return pacer_occupied(&h->pacer, heap_footprint(h), PEEK(h->space.hole_bytes), miss_share);
}

static size_t occupied_with_nursery(const ebb_heap *h) {
  return pace_occupied(h) +
         (h->world.remembers ? size_less(h->nursery_limit, PEEK(h->world.nursery_bytes)) : 0);
}

static bool external_is_past(const ebb_heap *h, int64_t factor) {
  // What was there at the sweep may be waiting for its cleaners, so some must be new.
  return PEEK(h->external_bytes) / factor > h->external_trigger &&
         PEEK(h->external_added) - h->external_at_sweep > (uint64_t)h->external_trigger / 4;
}

bool pace_should_start_cycle(const ebb_heap *h, pause_cause *cause) {
  *cause = external_is_past(h, 1) ? CAUSE_EXTERNAL : CAUSE_ALLOCATION;
  size_t promoted = h->promoted + (h->world.remembers ? 0 : PEEK(h->world.nursery_bytes));
  size_t entries = PEEK(h->lifetime.entry_count) * sizeof(entry);
  return *cause == CAUSE_EXTERNAL ||
         pacer_should_start(&h->pacer,
                            occupied_with_nursery(h) + size_less(entries, h->side_bytes_at_sweep),
                            promoted);
}

// Copies fill holes well. A nursery in holes costs the barrier time, so it waits for a reason.
bool pace_prefers_holes(const ebb_heap *h) {
  return !h->world.remembers || !h->space.may_move || heap_footprint(h) >= h->pacer.goal;
}

static bool is_between_cycles(const ebb_heap *h) {
  return h->space.phase == PHASE_IDLE || (h->space.phase == PHASE_SWEEPING && PEEK(h->is_ripe));
}

static bool is_pause_due(const ebb_heap *h, size_t bytes, pause_cause *cause) {
  size_t nursery = PEEK(h->world.nursery_bytes);
  *cause = CAUSE_ALLOCATION;
  if (nursery && nursery + bytes > h->nursery_limit) return true;
  if (h->is_held) return false;
  if (is_between_cycles(h) && pace_should_start_cycle(h, cause)) return true;
  *cause = CAUSE_PROGRESS;
  // Evacuation takes many pauses, and the program should get to run between them.
  return cycle_wants_pause(h) && (h->space.phase != PHASE_EVACUATING || nursery >= 4 * PAGE_BYTES);
}

static bool marking_is_behind(const ebb_heap *h, size_t promoted) {
  // With no marker of its own, a program that promotes little must still finish the cycle.
  if (!PEEK(h->worker_count))
    promoted = size_max(promoted,
                        (size_t)(PEEK(h->world.allocated_bytes) - h->cycle.allocated_at_start) / 4);
  return pacer_is_behind(&h->pacer, promoted, PEEK(h->world.marked_bytes));
}

static bool is_nearly_full(const ebb_heap *h) {
  return heap_footprint(h) + h->pacer.limit / 32 > h->pacer.limit;
}

static bool cycle_is_behind(const ebb_heap *h, size_t promoted) {
  if (h->space.phase == PHASE_IDLE || h->is_held || PEEK(h->is_ripe)) return false;
  if (external_is_past(h, 2)) return true;
  if (h->space.phase == PHASE_MARKING) return marking_is_behind(h, promoted);
  return !PEEK(h->worker_count) || is_nearly_full(h) ||
         promoted - h->cycle.promoted_at_phase > h->pacer.runway / 8 + MIB;
}

// One slice, shorter than the goal. If others have all the work, it is a wait.
static void help_cycle(thread *t, size_t bytes) {
  ebb_heap *h = t->heap;
  size_t promoted = h->promoted + expected_survivors(h);
  if (!cycle_is_behind(h, promoted)) return;
  bool is_far_behind = h->space.phase == PHASE_MARKING &&
                       marking_is_behind(h, size_less(promoted, h->pacer.runway / 16));
  int64_t start = os_now(),
          slice = is_far_behind
                      ? time_min(h->pause_goal / 5 * 3, LONG_SLICE_MOST)
                      : time_min(h->pause_goal / 4, SLICE_MOST * (int64_t)(1 + bytes / MIB));
  for (int64_t now = start; now < start + slice && !thread_should_yield(t); now = os_now()) {
    if (!cycle_step(t, time_min(start + slice, now + SLICE_MOST / 4)) && !cycle_check_ripe(h))
      os_yield();  // Whoever has the work may be waiting for this core.
    if (!cycle_is_behind(h, promoted)) break;
  }
  COUNT(h->stats.pacing_slices, 1);
  int64_t spent = os_now() - start;
  COUNT(h->pacing_ns, spent);
  count_hold_up(h, HELD_BY_PACING, spent);
}

static void tend_memory(thread *t) {
  ebb_heap *h = t->heap;
  workers_note_activity(t);
  if (!PEEK(h->has_used_workers) && heap_footprint(h) >= WORKERS_START_AT) workers_start(h);
  if (!PEEK(h->worker_count)) {
    if (h->space.phase == PHASE_IDLE) pages_release_some(&h->space, heap_memory_worth_keeping(h));
  } else if (!PEEK(h->wants_warm_pages) && pages_are_running_cold(&h->space)) {
    POKE(h->wants_warm_pages, true);
    workers_wake(h);
  }
}

void pace(thread *t, size_t bytes) {
  t->owes_pacing = false;
  buffer_report(t);
  tend_memory(t);
  pause_cause cause = CAUSE_ALLOCATION;
  while (is_pause_due(t->heap, bytes, &cause)) {
    pause_record p;
    if (!pause_try_begin(&p, t, cause, EBB_FOREVER)) continue;
    collect_in_pause(&p, INTENT_YOUNG);
    pause_end(&p);
    if (bytes <= PAGE_BYTES) return;  // A slice right after a pause would make one long gap.
    break;
  }
  help_cycle(t, bytes);
}
