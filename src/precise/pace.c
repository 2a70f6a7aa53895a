// Where the policy meets the heap: each time that a thread has taken some more memory, it pauses if
// that is due, and works on a cycle that is falling behind.
#include "precise/collect.h"

static double duty_overshoot_of(const ebb_heap *h) {
  return duty_overshoot(PEEK(lifetime_of(h)->fresh_duties));
}

static bool is_pause_due(const ebb_heap *h, pause_cause *cause) {
  const space *s = &h->space;
  *cause = CAUSE_PROGRESS;
  if (s->young_phase != YOUNG_IDLE) return PEEK(h->progress[CYCLE_YOUNG].is_ripe);
  if (full_wants_pause(h))
    return s->phase != PHASE_EVACUATING || PEEK(h->world.taken_bytes) >= TAKEN_BETWEEN_EVACUATIONS;
  return cycle_due(h, cause) != CYCLE_NONE;
}

static bool is_behind(const ebb_heap *h, cycle_kind kind) {
  const space *s = &h->space;
  if (!cycle_has_steps(h, kind)) return false;
  // Native memory waits for a full cycle, and that waits for the young one.
  if (external_overshoot_of(h) > 0) return true;
  if (kind == CYCLE_YOUNG && PEEK(lifetime_of(h)->fresh_duties) >= DUTIES_PER_CYCLE) return true;
  // Allocation did not call for it, and may be too slow ever to see it through.
  if (kind == CYCLE_FULL && h->full.cause != CAUSE_ALLOCATION && !PEEK(h->workers.count))
    return true;
  // Or the next young cycle would be as long, and it has to fit in a pause.
  if (s->phase == PHASE_EVACUATING || loans_await_recall(h)) return true;
  if (cycle_is_marking(h, kind))
    return pacer_is_behind(&h->pacer, kind, heap_usage_now(h), PEEK(h->progress[kind].work));
  // Sweeping is little work, and what is allocated meanwhile has to have new pages.
  return kind == CYCLE_YOUNG || s->phase == PHASE_SWEEPING || !PEEK(h->workers.count) ||
         pacer_is_behind(&h->pacer, kind, heap_usage_now(h), SIZE_MAX);
}

static bool owes_slice(thread *t) {
  const ebb_heap *h = t->heap;
  if (!cycle_is_marking(h, CYCLE_FULL) || external_overshoot_of(h) > 0 || loans_await_recall(h))
    return true;
  size_t *unpaid = &buffers_of(t)->unpaid_bytes;
  *unpaid += pacer_bytes_to_pay_for(&h->pacer, CYCLE_FULL, PACE_BYTES);
  bool owes = *unpaid >= PACE_BYTES;
  if (owes) *unpaid = 0;
  return owes;
}

// Whether there is no longer room to wait for those who have the work to share some.
static bool is_out_of_room(const ebb_heap *h, cycle_kind kind) {
  return loans_await_recall(h) || pacer_is_behind(&h->pacer, kind, heap_usage_now(h), SIZE_MAX) ||
         external_overshoot_of(h) > 0 || (kind == CYCLE_YOUNG && duty_overshoot_of(h) > 0);
}

// Slices with none of the program's work between them are one hold-up.
typedef struct {
  int64_t start, end, slices_ns;
} hold_up;

static void hold_up_extend(hold_up *held, int64_t start) {
  if (!held->start) held->start = start;
  held->end = os_now();
  held->slices_ns += held->end - start;
}

// Shorter than the goal. If others have all the work, it is a wait. False if it was neither.
static bool take_slice(thread *t, cycle_kind kind, hold_up *held) {
  ebb_heap *h = t->heap;
  int64_t start = os_now();
  int64_t end = start + time_min(work_within_goal(h->pause_goal), SLICE_NS);
  bool was_held = false;
  do {
    if (step_for_program(t, kind, end)) {
      was_held = true;
    } else if (!cycle_check_ripe(h, kind) && is_out_of_room(h, kind)) {
      os_yield();  // Whoever has the work may be waiting for this core.
      was_held = true;
    } else {
      break;
    }
  } while (os_now() < end && !thread_should_yield(t) && is_behind(h, kind));
  if (was_held) COUNT(h->stats.pacing_slices, 1);
  if (was_held) hold_up_extend(held, start);
  return was_held;
}

static double memory_overshoot(const ebb_heap *h) {
  return pacer_overshoot(&h->pacer, heap_usage_now(h)) + external_overshoot_of(h);
}

// The pause goal gives way only to what is still growing, a whole headroom past its bound, and to
// an urgent evacuation.
static size_t slices_owed(const ebb_heap *h, cycle_kind kind) {
  double duties = h->space.young_phase ? duty_overshoot_of(h) : 0;
  const evacuation *evacuating = &precise_of(h)->evacuation;
  double misses = evacuation_overshoot(evacuating->missed);
  size_t slices = slices_per_payment(memory_overshoot(h) + duties + misses);
  if (duties + external_overshoot_of(h) >= 1 || (evacuating->missed && evacuating->is_urgent) ||
      pacer_is_running_away(&h->pacer, heap_usage_now(h)))
    return slices;
  slices = size_max(slices, pacer_slices_to_end_in_time(&h->pacer, kind, heap_usage_now(h),
                                                        PEEK(h->progress[kind].work)));
  return size_min(slices, (size_t)(work_within_goal(h->pause_goal) / SLICE_NS) + 1);
}

// Pays for PACE_BYTES. False if no cycle is behind.
static bool help(thread *t, hold_up *held) {
  ebb_heap *h = t->heap;
  cycle_kind kind = is_behind(h, CYCLE_YOUNG) ? CYCLE_YOUNG : CYCLE_FULL;
  if (kind == CYCLE_FULL && !is_behind(h, kind)) return false;
  if (kind == CYCLE_FULL && !owes_slice(t)) return true;
  // Time without a core has slowed it as much as work would.
  size_t left = slices_owed(h, kind);
  int64_t end = os_now() + (int64_t)left * SLICE_NS;
  for (; left && os_now() < end && is_behind(h, kind) && take_slice(t, kind, held); left--)
    thread_poll(t);
  return true;
}

static void tend_memory(thread *t) {
  ebb_heap *h = t->heap;
  space *s = &h->space;
  heap_usage now = heap_usage_now(h);
  if (!PEEK(s->wants_huge_pages) && now.taken >= WORKERS_START_AT) space_use_huge_pages(s, true);
  workers_note_growth(t, WORKERS_START_AT, pacer_memory_worth_warming(&h->pacer, now));
  if (PEEK(h->workers.count) || s->phase != PHASE_IDLE) return;
  blocks_release_some(s, pacer_memory_worth_keeping(&h->pacer, now));
  if (full_is_due_by_time(h)) POKE(precise_of(h)->is_time_for_full, true);
}

// Until the heap is far past its bound, a pause that waits for another thread's long work costs
// this one nothing. False if it need not wait.
static bool wait_for_long_work(thread *t, hold_up *held) {
  ebb_heap *h = t->heap;
  double excess = memory_overshoot(h) + duty_overshoot_of(h) - DEFERRED_HEADROOMS_MOST;
  if (excess <= 0) return false;
  int64_t start = os_now();
  (void)SLEEP_UNTIL(t, &h->world.arrivals, !SEQ_LOAD(h->world.long_workers),
                    start + (int64_t)slices_per_payment(excess) * SLICE_NS);
  hold_up_extend(held, start);
  return true;
}

static bool pause_if_due(thread *t, hold_up *held) {
  pause_cause cause = CAUSE_ALLOCATION;
  pause_record p;
  while (is_pause_due(t->heap, &cause)) {
    if (PEEK(t->world->long_workers)) return wait_for_long_work(t, held);
    if (os_now() < PEEK(t->world->respite_end) &&
        memory_overshoot(t->heap) < DEFERRED_HEADROOMS_MOST)
      return false;
    if (!pause_try_begin_if_convenient(&p, t, cause)) {
      if (stop_was_jammed()) return false;
      continue;
    }
    collect_in_pause(&p, INTENT_PACE);
    pause_end(&p);
    return true;
  }
  return false;
}

void pace(thread *t, size_t bytes) {
  if (buffers_of(t)->unpaced_bytes + bytes < PACE_BYTES && !t->owes_pacing &&
      PEEK(t->heap->workers.saw_activity) && PEEK(t->world->taken_bytes) < t->heap->pacer.nursery)
    return;
  thread_buffers *buffers = buffers_of(t);
  if (buffers->owed_bytes) COUNT(t->world->taken_bytes, buffers->owed_bytes);
  bytes += buffers->owed_bytes;
  t->owes_pacing = false;
  buffers->unpaced_bytes = buffers->owed_bytes = 0;
  if (buffers->has_new_duties) backlog_await(t);
  if (buffers->unchecked_duties >= DUTIES_PER_DESCRIPTOR_CHECK && !collection_is_suspended(t->heap))
    make_room_for_descriptors(t);
  buffers->has_new_duties = false;
  buffers_report(t);
  tend_memory(t);
  // A large request pays as many small ones would. Any other does one thing, to keep the gap short.
  hold_up held = {0};
  for (size_t paid = 0; paid <= bytes; paid += PACE_BYTES) {
    if (collection_is_suspended(t->heap) || (!pause_if_due(t, &held) && !help(t, &held))) break;
    // Unless the heap is already past its bound, later requests can pay the rest.
    if (held.end - held.start > work_within_goal(t->heap->pause_goal) &&
        memory_overshoot(t->heap) <= 0)
      break;
  }
  if (held.start)
    count_hold_up(t->heap, DELAY_BY_PACING, held.end - held.start, (size_t)held.slices_ns);
}
