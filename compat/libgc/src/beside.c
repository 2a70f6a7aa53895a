// Cycles that mark and sweep beside the program, which has no barriers. Instead the kernel says
// which pages it has written, and the marked cells on those are scanned again.
//
// 1. `beside_try_start`: workers protect the heap. A young cycle takes the last one's marks.
// 2. `try_to_end_marking`: a pause shades the roots and what has been written. If it has no time to
//    trace all that, workers go on, take what is written meanwhile, and it is tried again.
// 3. `end_sweeping`, once workers have swept.
//
// Pauses are taken by whichever thread allocates. The client's mark procedures run only in those.
//
// Invariant: a marked cell that points at an unmarked one is gray, or on a page that has been
// written since it was last reported, or on a block that is owed a chore, or of a kind that needs a
// stop. So marking is over when a pause finds none of those left. Between cycles the same holds for
// `old`.
#include "collect.h"
#include "policy/headroom.h"

#define DEFAULT_GOAL_NS (5 * MILLISECOND)  // To scan the page tables of a gigabyte takes about one.
// After a pause each size of cell needs a page at once, and their hold-ups would add up to one.
#define RESPITE_FROM_HOLD_UPS_NS (100 * MICROSECOND)
enum {
  SMALL_PART = 8,
  // After so many pauses the program has to help, and each as many again it gets twice as long.
  PATIENT_ATTEMPTS = 4,
  RUNAWAY_HEADROOMS = 2,  // Past the goal by so many, a thread sees the cycle through.
};

static struct {
  bool is_running;
  unsigned attempts;  // To end marking.
  int64_t paused_at, held_until;
  bool old_is_tracked;  // The invariant holds for it, so the next cycle may be young.
  unsigned youngs;      // In a row.
  size_t occupied_at_start;
  int64_t stop_ns;  // What the last pause took before it could trace anything.
  const char *excuse;
} beside;

bool cycle_is_beside(void) { return beside.is_running; }
bool pause_may_end_marking(void) {
  return !beside.is_running || beside.attempts || cycle_is_young();
}
const char *beside_take_excuse(void) { return SEQ_SWAP(beside.excuse, NULL); }

// ---- Starting

static int64_t pause_goal(void) {
  if (settings.pause_ns) return settings.pause_ns == EBB_NONE ? EBB_FOREVER : settings.pause_ns;
  if (GC_time_limit >= TIME_UNLIMITED) return DEFAULT_GOAL_NS;
  return (int64_t)(GC_time_limit * MILLISECOND + settings.time_limit_ns) + 1;
}

size_t bytes_grown_old(void) { return size_less(heap->space.swept_live_bytes, heap->pacer.live); }

static bool most_died(void) { return 2 * cells.reclaimed_bytes > heap->full.taken_before; }

// Not if the program writes all over the heap, or once much has grown old only for its finalizers,
// or so much that the next cycle would be due at once.
static bool next_may_be_young(void) {
  return beside.old_is_tracked && (int)beside.youngs < GC_full_freq && most_died() &&
         !writing_is_heavy() && SMALL_PART * bytes_kept_for_finalizers() < cells.reclaimed_bytes &&
         bytes_grown_old() < headroom(&heap->pacer) / 8 * 3;
}

// Marking what has been allocated since the last takes at worst about a nanosecond for each byte.
static bool one_pause_will_do(void) {
  size_t may_be_live = cells.taken_bytes / (most_died() ? SMALL_PART : 1);
  return heap->pacer.cycles[CYCLE_FULL].work_ns + (int64_t)may_be_live <
         work_within_goal(heap->pause_goal);
}

// A start that is fitted to the last cycle is often late, and the heap then grows past its goal.
size_t beside_lead(void) { return one_pause_will_do() ? 0 : headroom(&heap->pacer) / 2; }

bool beside_try_start(pause_cause cause, size_t fresh_bytes, bool insists) {
  if (!settings.wants_short_pauses || !collection_is_allowed()) return false;
  POKE(heap->pause_goal, pause_goal());
  beside.excuse = NULL;
  if (heap->pause_goal == EBB_FOREVER || (!insists && one_pause_will_do())) return false;
  beside.excuse = objects_are_checked() ? "checking objects" : writes_begin_tracking();
  beside.old_is_tracked &= !beside.excuse;
  if (beside.excuse) return false;
  WITHOUT_CANCELLATION;
  announce(EVENT_START);
  if (!heap->workers.were_started) workers_start(heap);
  pause_record p;
  pause_begin(&p, collector, cause);
  bool is_young = next_may_be_young();
  beside.is_running = true;
  beside.attempts = 0;
  beside.occupied_at_start = usage_with(fresh_bytes).occupied;
  uncollectable_restart();
  beside.old_is_tracked = false;
  cycle_begin(&p, is_young);
  rounds_start();
  pause_release(&p);
  return true;
}

// ---- Pauses

// It gets at least as long as the roots took, or it might never be enough.
static bool mark_within_goal(void) {
  int64_t now = os_now();
  beside.stop_ns = now - beside.paused_at;
  if (!pause_may_end_marking()) return false;
  int64_t left = work_within_goal(heap->pause_goal) - beside.stop_ns,
          budget = left > beside.stop_ns ? left : beside.stop_ns;
  round_begin();
  cycle_step(collector, CYCLE_FULL,
             deadline_after(now, budget << size_min(beside.attempts / PATIENT_ATTEMPTS, 16)));
  return round_is_over() && !heap->space.chore_count[CHORE_CHANGED] &&
         !mark_has_gray(heap, CYCLE_FULL) && !writes_lost();
}

static void try_to_end_marking(void) {
  prepare_to_stop();
  pause_record p;
  pause_begin(&p, collector, CAUSE_PROGRESS);
  beside.paused_at = p.start;
  rounds_hold();
  if (!stop_and_mark(mark_within_goal)) {
    beside.attempts++;
    rounds_resume();
    heap->progress[CYCLE_FULL].is_ripe = false;
  }
  if (2 * beside.stop_ns > os_now() - p.start)
    p.excuse = "stopping threads, and their roots and mark procedures";
  pause_release(&p);
}

static void end_sweeping(void) {
  pause_record p;
  pause_begin(&p, collector, CAUSE_PROGRESS);
  sweep_to_the_end();
  beside.is_running = false;
  beside.old_is_tracked = true;
  beside.youngs = cycle_is_young() ? beside.youngs + 1 : 0;
  cycle_end(&p, heap->progress[CYCLE_FULL].work_ns);
  pause_release(&p);
  cycle_tidy();
}

void beside_wind_up(void) {
  if (!beside.is_running) return;
  if (heap->space.phase == PHASE_SWEEPING) {
    end_sweeping();
    return;
  }
  pause_record p;
  pause_begin(&p, collector, CAUSE_PROGRESS);
  beside.is_running = false;
  rounds_hold();
  cycle_abandon();
  pause_release(&p);
}

// ---- The program's share

// A marker that found another in the middle of a round may have taken the phase for ripe.
static bool is_ripe(void) {
  bool *seems_so = &heap->progress[CYCLE_FULL].is_ripe;
  if (!PEEK(*seems_so)) return false;
  if (heap->space.phase == PHASE_SWEEPING) return !PEEK(heap->space.sweep_cursor);
  if (round_is_over()) return true;
  POKE(*seems_so, false);
  workers_wake(heap);
  return false;
}

static void help_for(int64_t ns) {
  int64_t start = os_now(), deadline = deadline_after(start, ns);
  while (!is_ripe() && os_now() < deadline) {
    if (cycle_step(collector, CYCLE_FULL, deadline) || cycle_check_ripe(heap, CYCLE_FULL)) continue;
    os_yield();  // Whoever has the work may be waiting for this core.
  }
  count_delay(heap, DELAY_BY_PACING, os_now() - start);
}

// One large object may have taken the heap far past its goal, and to slow what follows would undo
// nothing.
static double overshoot(void) {
  const pacer *p = &heap->pacer;
  size_t goal = size_max(p->goal, beside.occupied_at_start);
  size_t room = size_max(headroom(p), goal / 4);
  return (double)size_less(usage_with(0).occupied, goal) / (double)(room + 1);
}

// A young cycle may come to as much work as a full one.
static bool is_behind(void) {
  const pacer *p = &heap->pacer;
  size_t used = size_less(usage_with(0).occupied, beside.occupied_at_start),
         runway = size_less(p->goal, beside.occupied_at_start);
  return work_lags((double)PEEK(heap->progress[CYCLE_FULL].work_ns),
                   (double)p->cycles[CYCLE_FULL].work_ns, used, runway);
}

// Sweeping is little work, and what is allocated meanwhile may have to have new pages.
static int64_t help_owed(bool insists) {
  int64_t most = work_within_goal(heap->pause_goal);
  if (heap->space.phase == PHASE_SWEEPING) return insists ? most : time_min(SLICE_NS, most);
  if (overshoot() > RUNAWAY_HEADROOMS) return EBB_FOREVER;
  if (insists || beside.attempts >= PATIENT_ATTEMPTS || writing_is_heavy()) return most;
  if (!overshoot() && !is_behind() && PEEK(heap->workers.count)) return 0;
  return time_min((int64_t)slices_per_payment(overshoot()) * SLICE_NS, most);
}

void beside_keep_pace(bool insists) {
  if (!collection_is_allowed()) return;
  WITHOUT_CANCELLATION;
  if (heap->space.phase == PHASE_MARKING && writes_lost()) {
    pause_cause cause = heap->full.cause;
    beside_wind_up();
    beside.excuse = writes_begin_tracking();
    collect(cause, never_stop);
    return;
  }
  int64_t owed = help_owed(insists);
  if (!insists && owed != EBB_FOREVER && os_now() < beside.held_until + RESPITE_FROM_HOLD_UPS_NS)
    return;
  if (!is_ripe() && !owed) return;
  if (!is_ripe())
    help_for(owed);
  else if (heap->space.phase == PHASE_SWEEPING)
    end_sweeping();
  else
    try_to_end_marking();
  beside.held_until = os_now();
}

// ---- The client's calls

EXPORT void GC_enable_incremental(void) {
  lock();
  settings.wants_short_pauses |= !GC_find_leak && !secure_getenv("GC_DISABLE_INCREMENTAL");
  if (settings.wants_short_pauses) POKE(heap->pause_goal, pause_goal());
  unlock();
}

EXPORT int GC_is_incremental_mode(void) { return settings.wants_short_pauses; }

EXPORT void GC_start_incremental_collection(void) {
  mutator_current();
  lock();
  if (!beside.is_running) beside_try_start(CAUSE_REQUEST, 0, true);
  unlock();
}
