// What calls for a cycle besides the heap's growth: native memory that objects own, their duties,
// time, and a program that has gone idle.
#include "policy/policy.h"

// ---- Native memory

#define EXTERNAL_LEAST (16 * MIB)  // As HEADROOM_FOR_ANY_HEAP.
enum {
  EXTERNAL_GROWTH_PARTS = 4,  // Of all that is live, native or not, by which it may grow.
  EXTERNAL_FRESH_PARTS = 4,   // Of the trigger. The rest may only be waiting for its cleaners.
};

// It is freed only once its owners' cleaners run, so the low point says what is live.
external_budget external_budget_after_sweep(const pacer *p, int64_t lowest, uint64_t added) {
  size_t retained = lowest > 0 ? (size_t)lowest : 0;
  size_t growth = size_max(EXTERNAL_LEAST, (retained + p->live) / EXTERNAL_GROWTH_PARTS);
  return (external_budget){(int64_t)(retained + growth), (int64_t)growth, added};
}

bool external_calls_for_full(external_budget budget, int64_t bytes, uint64_t added) {
  return bytes > budget.trigger &&
         added - budget.added_at_sweep > (uint64_t)budget.trigger / EXTERNAL_FRESH_PARTS;
}

// It may grow by as much again while the cycle runs.
double external_overshoot(external_budget budget, int64_t bytes) {
  double growths = (double)(bytes - budget.trigger) / (double)budget.growth;
  return growths > 1 ? (growths - 1) / 2 : 0;
}

// ---- Duties and time

#define FIRST_COST_NS (50 * MICROSECOND)
// A program that allocates faster than this counts as busy all the time.
#define BUSY_NS_PER_BYTE 4
enum {
  DUTY_RARITY = 3,  // The program runs this many times as long as a cycle for duties takes.
  // Collecting on a mere suspicion takes under 1% of a core, and at first this part of a busy one.
  IDLE_RARITY = 128,
  BUSY_RARITY = 4,
  FRUITFUL_PARTS = 8,  // Of the live data. A cycle that frees less is fruitless.
  FRUITLESS_MOST = 4,  // Each halves that part.
};

bool cycle_was_fruitless(const pacer *p, cycle_report full) {
  return full.survived > p->live - p->live / FRUITFUL_PARTS;
}

// One that took long may only have lost its core.
int64_t cost_after_cycle(past_cycle last, int64_t ns) {
  return time_min(ns, 2 * last.cost_ns + FIRST_COST_NS);
}

// `duties` are those since the last snapshot for a young cycle, and all the rest for a full one.
bool duties_call_for(cycle_kind kind, past_cycle last, size_t duties, int64_t now) {
  size_t enough = DUTIES_PER_CYCLE + (kind == CYCLE_FULL ? last.duties + last.duties / 2 : 0);
  return duties >= enough && now - last.ended >= DUTY_RARITY * last.cost_ns;
}

// Old objects die even if none is added.
bool time_calls_for_full(past_cycle last, uint64_t allocated, int64_t now) {
  int64_t passed = now - last.ended;
  int64_t busy = time_min(passed, (int64_t)(allocated - last.allocated) * BUSY_NS_PER_BYTE);
  int64_t earned =
      passed / IDLE_RARITY + (busy / BUSY_RARITY >> size_min(last.fruitless, FRUITLESS_MOST));
  return passed >= IDLE_PERIOD_NS / 2 && earned >= last.cost_ns;
}

// ---- Loans

#define LOAN_WORK_LEAST ((size_t)1 << 24)  // Some tens of milliseconds.
enum {
  LOAN_RARITY = 32,  // Recalls may cost as much as two cycles, and most find nothing to free.
  LOAN_GROWTH_PARTS = 4,
  RECALLS_MOST = 16,  // Each is shorter than the last, or else none will fit in a pause.
  LOAN_WORK_TIMES = 3,
};

// Growth may be only what loads have kept, which would then earn itself more room with every cycle.
bool loans_are_due(past_recall last, past_cycle full, size_t live, int64_t now) {
  return now - last.at >= LOAN_RARITY * full.cost_ns ||
         live > last.live + last.live / LOAN_GROWTH_PARTS;
}

bool lending_goes_on(unsigned recalls, size_t work, size_t usual_work) {
  return recalls < RECALLS_MOST && work < LOAN_WORK_TIMES * usual_work + LOAN_WORK_LEAST;
}

// ---- Idleness

#define WORTH_COLLECTING MIB  // Less garbage than this is lost among the process's other memory.
enum {
  IDLE_GROWTH_PARTS = 4,  // A heap that has grown by this part has paid for a collection.
  IDLE_HOLES_PARTS = 4,   // Of the heap, in free cells, for which it is worth evacuating again.
};

bool idle_collection_is_due(idle_history *idle, period_report period, bool time_allows) {
  // The program may have let go of objects without allocating.
  idle->may_have_garbage |=
      period.was_active && (period.has_duties || period.footprint > WORTH_COLLECTING);
  idle->is_follow_up &= !period.was_active;
  bool has_grown = period.footprint > idle->footprint + idle->footprint / IDLE_GROWTH_PARTS;
  return period.was_idle && idle->may_have_garbage && (has_grown || time_allows);
}

// What a duty held goes in the collection after. A finalizer that registers itself again must not
// keep those coming, so they end when duties stop getting fewer.
idle_history idle_history_after(idle_history last, size_t footprint, size_t duties_before,
                                size_t duties_left) {
  bool follows_up =
      duties_left < duties_before && (!last.is_follow_up || duties_before < last.duties);
  return (idle_history){footprint, follows_up, follows_up, duties_before};
}

bool idle_heap_is_compact(heap_usage now) {
  return now.footprint - now.occupied <
         size_max(now.footprint / IDLE_HOLES_PARTS, WORTH_COLLECTING);
}
