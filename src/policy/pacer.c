// The pacer. The goal is the live data plus headroom, which holds the nursery and what grows old
// between full cycles. Each gets as much as makes its kind of cycle cheap, up to a bound.
//
// A cycle starts early enough to end at the goal, and a program that would overrun it marks too.
#include "policy/headroom.h"

// Of the live data, which with headroom_for_threads bounds the headroom. That leaves a fifth for
// side tables and free cells, if the process is to stay within 1.6 times the live data.
enum { HEADROOM_PERCENT = 40 };

#define GROWTH_LEAST (2 * MIB)
#define PROBATION_MOST (96 * MIB)  // Of pages, whose bitmaps a pause then has to go through.
#define WAKING_BYTES MIB           // What a program allocates while a marker wakes.

enum {
  // A cycle is cheap if the program runs this many times as long between two as one takes.
  YOUNG_RARITY = 8,
  CACHED_YOUNG_RARITY = 64,
  FULL_RARITY = 3,
  NURSERY_MOST_PARTS = 32,  // Of the live data: see nursery_wanted.
  GROWTH_LEAST_PARTS = 12,  // Of the live data, however rarely a full cycle is needed.
  CHEAP_NURSERY_PARTS = 4,  // Of the bound, which then leaves most to what grows old.
  // Old objects die even if none is added. After so many heapfuls, finding them costs a few
  // percent.
  TURNOVERS_MOST = 32,
  FAILURES_MOST = 5,          // The rest doubles with each.
  RECHECKS_MOST = 32,         // Of the survival, in one full cycle that is behind.
  WARM_LEAST_PARTS = 128,     // Of the live data.
  RETRIED_BYTES_PER_NS = 64,  // What their bitmaps cost, besides the marking.
  FRAGMENTED_PARTS = 8,       // Of the goal, in free cells, which are worth moving objects for
  EXCESS_PARTS = 32,          // once they take the heap past it by this part.
  // With less than this part of the limit left, a program that is slowed so much is better told.
  CRAWLING_ROOM_PARTS = 16,
  CRAWLING_SLOWDOWN = 128,
};

static size_t headroom_for_threads(const pacer *p) {
  return HEADROOM_FOR_ANY_HEAP + size_less(p->threads, 1) * NURSERY_LEAST;
}

// One that no longer fits the processor's cache slows the program, so it has to be needed more. And
// where a fixed share survives, no size makes a cycle cheap.
static size_t nursery_wanted(const pacer *p) {
  size_t lead = p->cycles[CYCLE_YOUNG].lead, cached = headroom_for_threads(p);
  size_t large = size_min(YOUNG_RARITY * lead, 2 * cached + p->live / NURSERY_MOST_PARTS);
  return size_max(size_max(NURSERY_LEAST, size_min(CACHED_YOUNG_RARITY * lead, cached)), large);
}

// What grows old during a full cycle, if young ones go on beside it.
static size_t promotion_lead(const pacer *p) {
  return scaled_by(p->cycles[CYCLE_FULL].lead, p->survival);
}

static size_t headroom_most(const pacer *p) {
  size_t most = p->percent ? p->live / 100 * p->percent + NURSERY_LEAST
                           : p->live / 100 * HEADROOM_PERCENT + headroom_for_threads(p);
  return size_min(most, headroom_under_limit(p));
}

// Then the heap need not be as large as it may, and a full cycle need not free what young ones
// would. There has to be room for a nursery that leaves the markers idle half the time.
static bool young_cycles_are_cheap(const pacer *p) {
  size_t nursery = size_max(nursery_wanted(p), 2 * p->cycles[CYCLE_YOUNG].lead);
  return !p->young.rest && nursery <= headroom_most(p) / CHEAP_NURSERY_PARTS;
}

static void resize(pacer *p) {
  size_t growth =
      size_max(GROWTH_LEAST + p->live / GROWTH_LEAST_PARTS, FULL_RARITY * promotion_lead(p));
  size_t most = headroom_most(p);
  p->nursery = young_cycles_are_cheap(p) ? nursery_wanted(p) : most;
  p->goal = p->live + (p->percent ? most : size_min(p->nursery + growth, most));
}

void pacer_configure(pacer *p, size_t limit, size_t percent) {
  p->limit = limit;
  p->percent = percent;
  resize(p);
}

pacer pacer_new(size_t limit, unsigned markers, size_t percent) {
  pacer p = {.markers = markers};
  pacer_configure(&p, limit, percent);
  return p;
}

// ---- When

// Free cells of sizes that are no longer asked for have taken it so far past its goal.
static bool has_holes_past_goal(const pacer *p, heap_usage now, size_t excess) {
  return now.footprint > p->goal + excess + p->stubborn &&
         now.footprint - now.occupied > p->goal / FRAGMENTED_PARTS + p->stubborn;
}

// Near the limit it has to act sooner, since moving takes room as well.
bool pacer_is_fragmented(const pacer *p, heap_usage now) {
  return has_holes_past_goal(p, now,
                             size_min(p->goal / EXCESS_PARTS, size_less(p->limit, p->goal) / 4));
}

// They have taken it far past, and evacuation within the pause goal has not stopped its growth.
bool pacer_evacuation_is_urgent(const pacer *p, heap_usage now) {
  size_t excess = size_min(headroom_most(p), size_less(p->limit, p->goal) / 2);
  return has_holes_past_goal(p, now, excess) && now.footprint > p->footprint_at_choice;
}

bool pacer_may_evacuate(const pacer *p, heap_usage now) {
  return !p->evacuation.rest || pacer_evacuation_is_urgent(p, now);
}

// A little excess is no reason for a cycle of its own: a nursery's holes come to that. And if
// moving is no help, that must not keep it collecting all the time.
static bool wants_evacuation(const pacer *p, heap_usage now) {
  return has_holes_past_goal(p, now, p->goal / FRAGMENTED_PARTS) && pacer_may_evacuate(p, now) &&
         p->allocated + now.taken > headroom(p) / 3;
}

static bool probation_may_take(const pacer *p, size_t bytes) {
  return p->probation.pays && p->probation.bytes + bytes <= PROBATION_MOST;
}

// The next nursery takes half its room at the least.
static bool will_retry(const pacer *p) {
  return p->probation.bytes &&
         probation_may_take(p, size_min(p->nursery, size_less(headroom(p), p->promoted)) / 2);
}

static bool wants_full(const pacer *p) {
  if (p->young.rest || p->allocated / TURNOVERS_MOST > p->goal) return true;
  size_t room = size_less(headroom(p), p->promoted);
  if (!young_cycles_are_cheap(p)) return room < headroom(p) / (will_retry(p) ? 8 : 2);
  return room < p->nursery + size_min(promotion_lead(p), (headroom(p) - p->nursery) / 2);
}

// While young cycles rest, a full one is still not worth having before the heap has grown.
bool pacer_full_is_next(const pacer *p) { return wants_full(p) && p->allocated > headroom(p) / 2; }

// Entries count as part of the heap, but they are in no block and no cell.
static size_t blocks_of(heap_usage usage) { return size_less(usage.footprint, usage.entries); }
static size_t cells_of(heap_usage usage) { return size_less(usage.occupied, usage.entries); }

// What may yet be taken. Free cells are no use to a size that has none of its own, so blocks may
// run out first, at the rate at which they have gone since the last cycle.
static size_t room_under_limit(const pacer *p, heap_usage now) {
  size_t room = size_less(p->limit, now.occupied);
  size_t blocks_taken = size_less(blocks_of(now), blocks_of(p->swept));
  size_t cells_taken = size_less(cells_of(now), cells_of(p->swept));
  if (!blocks_taken) return room;
  double stretch = (double)cells_taken / (double)blocks_taken;
  return size_min(room, scaled_by(size_less(p->limit, now.footprint), stretch));
}

// How long before the goal a cycle starts. What is allocated meanwhile cannot be freed by it, so if
// markers could not keep up in all the room there is, a head start is only to spread the work out.
static size_t early_start(const pacer *p, cycle_kind kind, size_t room) {
  size_t lead = p->cycles[kind].lead;
  if (!p->markers || lead > 2 * room) return room / 8;
  return size_min(lead + lead / 4 + WAKING_BYTES, room / 3);
}

// A program that is being slowed would take long to fill the nursery, and to show that its objects
// have stopped surviving.
static bool young_is_due_beside(const pacer *p, heap_usage now) {
  bool is_in_doubt =
      now.taken >= WAKING_BYTES && pacer_is_behind(p, CYCLE_FULL, now, now.full_work) &&
      now.full_work - p->full_work_at_snapshot > p->cycles[CYCLE_FULL].work / RECHECKS_MOST;
  return p->runs_young_beside && (now.taken >= p->nursery || is_in_doubt);
}

cycle_kind pacer_cycle_due(const pacer *p, heap_usage now, cycle_kind running) {
  if (running == CYCLE_FULL) return young_is_due_beside(p, now) ? CYCLE_YOUNG : CYCLE_NONE;
  if (heap_is_brimming(p->live, p->limit)) return CYCLE_NONE;  // Until an allocation finds no room.
  if (wants_evacuation(p, now)) return CYCLE_FULL;
  cycle_kind kind = wants_full(p) ? CYCLE_FULL : CYCLE_YOUNG;
  if (young_cycles_are_cheap(p) && (kind == CYCLE_FULL || now.taken >= p->nursery)) return kind;
  size_t goal = size_min(p->goal, now.occupied + room_under_limit(p, now));
  size_t room = size_less(goal, size_less(now.occupied, now.taken));
  // A heap that stays over its goal, such as one full of pins, must not collect without end.
  if (now.taken + (kind == CYCLE_FULL ? p->allocated : 0) < headroom(p) / 8) return CYCLE_NONE;
  bool is_due = now.occupied + early_start(p, kind, room) >= goal ||
                (kind == CYCLE_YOUNG && now.taken >= p->nursery);
  return is_due ? kind : CYCLE_NONE;
}

void pacer_start(pacer *p, cycle_kind kind, heap_usage now, int64_t program_ns) {
  p->taken_ever += now.taken;
  p->program_ns_ever += program_ns;
  if (now.taken >= WAKING_BYTES)
    p->rate = (double)now.taken / (double)(program_ns > 0 ? program_ns : 1);
  // A goal below the bound is only thrift, and not worth slowing the program for.
  size_t room = size_less(p->live + headroom_most(p), now.occupied);
  if (kind == CYCLE_FULL) p->runs_young_beside = p->markers && young_cycles_are_cheap(p);
  if (kind == CYCLE_FULL && p->runs_young_beside) room = size_less(room, p->nursery);
  size_t most = room_under_limit(p, now) / 2;
  p->cycles[kind].runway = size_min(size_max(room, p->nursery / 8), most) + 1;
  p->cycles[kind].used = 0;
  p->full_work_at_snapshot = kind == CYCLE_FULL ? 0 : now.full_work;
}

static void back_off_after(back_off *b, bool has_failed) {
  b->failures = has_failed ? (unsigned)size_min(b->failures + 1, FAILURES_MOST) : 0;
  b->rest = has_failed ? 1U << b->failures : 0;
}

static void count_rest_down(back_off *b) {
  if (b->rest) b->rest--;
}

void pacer_finish_evacuation(pacer *p, bool had_no_time) {
  back_off_after(&p->evacuation, had_no_time);
}

static bool young_yields_less(const pacer *p) {
  return p->cycles[CYCLE_YOUNG].yield < p->cycles[CYCLE_FULL].yield;
}

// A cycle that hopes for a retry is judged after it, or as soon as it is clear that none will come.
static void judge_young(pacer *p) {
  back_off_after(&p->young, young_yields_less(p));
  p->awaits_retry = false;
}

probation_step pacer_start_probation(pacer *p, bool is_allowed, size_t taken) {
  probation_history *past = &p->probation;
  bool goes_on = is_allowed && probation_may_take(p, taken);
  if (p->awaits_retry && !goes_on) judge_young(p);
  past->retried = goes_on ? past->bytes : 0;
  past->bytes = 0;
  p->promoted -= past->retried;
  return !goes_on ? PROBATION_NONE : past->retried ? PROBATION_RETRY : PROBATION_START;
}

bool pacer_expects_short_young_cycle(const pacer *p) {
  return !p->markers || p->cycles[CYCLE_YOUNG].work_ns < 2 * WORK_IN_PAUSE_NS;
}

// A young cycle beside a full one frees most of what is taken, so only its survivors count.
size_t pacer_bytes_to_pay_for(const pacer *p, cycle_kind kind, size_t taken) {
  return kind == CYCLE_FULL && p->runs_young_beside ? scaled_by(taken, p->survival) : taken;
}

bool pacer_is_behind(const pacer *p, cycle_kind kind, heap_usage now, size_t work) {
  const cycle_history *cycle = &p->cycles[kind];
  size_t used = cycle->used + pacer_bytes_to_pay_for(p, kind, now.taken);
  size_t runway = size_min(cycle->runway, used + room_under_limit(p, now) / 2);
  return used >= runway || work_lags((double)work, (double)cycle->work, used, runway);
}

// As if no marker helped, since the cycle may also have more to do than the last.
size_t pacer_slices_to_end_in_time(const pacer *p, cycle_kind kind, heap_usage now, size_t work) {
  const cycle_history *cycle = &p->cycles[kind];
  size_t slices_left = scaled_by((size_t)(cycle->work_ns / SLICE_NS),
                                 (double)size_less(cycle->work, work) / (double)(cycle->work + 1));
  return 1 + slices_left / (room_under_limit(p, now) / PACE_BYTES + 1);
}

// One large object may take the heap far past its bound, and to slow what follows would undo
// nothing.
bool pacer_is_running_away(const pacer *p, heap_usage now) {
  return pacer_overshoot(p, now) >= 1 && now.taken >= headroom_most(p);
}

double pacer_overshoot(const pacer *p, heap_usage now) {
  size_t most = headroom_most(p);
  return (double)size_less(now.occupied, p->live + most) / (double)(most + 1);
}

// ---- What a cycle teaches

// Such a young cycle says little about the next.
static bool was_cut_short(const pacer *p, cycle_report young) {
  return young.allocated < p->nursery / 4;
}

// The share of a full cycle that so many old bytes bring about.
static int64_t promotion_ns(const pacer *p, size_t bytes) {
  return (int64_t)scaled_by((size_t)p->cycles[CYCLE_FULL].work_ns,
                            2 * (double)bytes / (double)(headroom(p) + 1));
}

// Retries go on while what they free would cost more to promote, and until the objects that really
// are long-lived have cost as much again.
static void learn_from_probation(pacer *p, cycle_report report) {
  probation_history *past = &p->probation;
  int64_t ns = report.work_ns + (int64_t)(report.survived / RETRIED_BYTES_PER_NS);
  past->bytes = report.on_probation;
  if (!past->retried) {
    past->in_use = report.survived;
    past->first_ns = ns;
    past->extra_ns = 0;
    count_rest_down(&past->retries);
    past->pays = !past->retries.rest && promotion_ns(p, report.survived) > 2 * ns;
    return;
  }
  past->extra_ns += ns - time_min(ns, past->first_ns);
  past->pays = past->extra_ns < promotion_ns(p, past->in_use);
  if (report.allocated < past->retried / 4) return;  // They have had no time to die.
  back_off_after(&past->retries, promotion_ns(p, report.freed_by_retry) < ns);
  past->pays &= !past->retries.rest;
}

static void learn_from_young(pacer *p, cycle_report report) {
  learn_from_probation(p, report);
  p->promoted += report.survived;
  p->cycles[CYCLE_FULL].used += report.survived;
  if (!p->probation.retried && report.allocated >= size_min(WAKING_BYTES, p->nursery / 4))
    p->survival = (double)report.survived / (double)(report.allocated + 1);
  if (was_cut_short(p, report) && !p->awaits_retry) return;
  p->awaits_retry = will_retry(p) && young_yields_less(p);
  if (!p->awaits_retry) judge_young(p);
}

void pacer_finish(pacer *p, cycle_kind kind, cycle_report report) {
  cycle_history *cycle = &p->cycles[kind];
  size_t judged =
      report.allocated + (kind == CYCLE_FULL ? p->live + p->promoted : p->probation.retried);
  size_t lead = size_min(scaled_by((size_t)report.work_ns, p->rate / (p->markers ? p->markers : 1)),
                         p->limit);
  // Quick to rise and slow to fall: a late start costs more than an early one.
  size_t fall =
      kind == CYCLE_YOUNG && was_cut_short(p, report) ? 0 : size_less(cycle->lead, lead) / 4;
  cycle->lead = size_max(lead, cycle->lead - fall);
  p->swept = report.after;
  cycle->work = report.work;
  cycle->work_ns = report.work_ns;
  cycle->yield = (double)size_less(judged, report.survived) / (double)(report.work_ns + 1);
  p->allocated += report.allocated;

  if (kind == CYCLE_YOUNG) {
    learn_from_young(p, report);
  } else {
    // A heap that is growing has nothing to free, whichever kind of cycle looks.
    if (report.survived > p->live + (p->promoted + report.allocated) / 4 * 3) cycle->yield = 0;
    count_rest_down(&p->evacuation);
    count_rest_down(&p->young);
    if (!young_yields_less(p)) p->young.rest = 0;
    // Neither what awaits a finalizer nor what grew old meanwhile is known to be live.
    p->promoted = size_min(report.kept + cycle->used, report.survived);
    p->live = report.survived - p->promoted;
    p->allocated = 0;
  }
  resize(p);
}

bool pacer_is_crawling(const pacer *p, cycle_report full, size_t limit) {
  // So little room slows even the program's own work, so its latest rate may understate the loss.
  double usual = p->program_ns_ever > 0 ? (double)p->taken_ever / (double)p->program_ns_ever : 0;
  double missed = (double)full.work_ns * (usual > p->rate ? usual : p->rate);
  return full.survived > limit - limit / CRAWLING_ROOM_PARTS &&
         (double)(p->allocated + full.allocated) * CRAWLING_SLOWDOWN < missed;
}

// ---- Memory

bool pacer_is_short(const pacer *p, heap_usage now) {
  return now.footprint + headroom(p) / 2 > p->limit;
}

// That packs every size tightly, into the lowest blocks. But it needs room for a second copy.
bool pacer_may_move_all(const pacer *p, heap_usage now) {
  return p->live <= NURSERY_LEAST && now.footprint + 2 * NURSERY_LEAST <= p->limit;
}

// The goal wavers, and memory that is given back has to be faulted in again.
size_t pacer_memory_worth_keeping(const pacer *p, heap_usage now) {
  return size_max(p->goal, now.footprint) + HEADROOM_FOR_ANY_HEAP + p->goal / 16;
}

// Enough that the program need not wait for a page fault. A cycle may end past the goal, so there
// is a little even there, in proportion to the heap.
size_t pacer_memory_worth_warming(const pacer *p, heap_usage now) {
  // It would take blocks as fast as they are warmed, and so keep the worker from marking.
  if (pacer_is_fragmented(p, now)) return 0;
  size_t to_goal = size_less(size_min(p->goal, p->live + p->promoted + p->nursery), now.footprint);
  return size_min(size_max(to_goal, p->live / WARM_LEAST_PARTS), NURSERY_LEAST);
}
