// The pacer for libgc's heap, whose cycles mostly stop the program. It has no nursery and no head
// start, so all that there is to decide is the goal.
#include "policy/headroom.h"

#define STOPPED_HEADROOM_LEAST MIB
enum {
  STOPPED_RARITY = 8,        // The program runs this many times as long as a cycle takes.
  KEPT_HEADROOM_PARTS = 16,  // Of what awaits finalizers.
  GROWTH_PARTS = 4,          // Of the live data, by which it may grow between two cycles.
};

// Programs that switch to libgc are used to Boehm's heaps, which are tightest where there is little
// to scan.
void pacer_finish_stopped(pacer *p, cycle_report report, scanned_bytes scanned,
                          int64_t program_ns) {
  cycle_history *cycle = &p->cycles[CYCLE_FULL];
  size_t lead = scaled_by(report.allocated,
                          (double)report.work_ns / (double)(program_ns > 0 ? program_ns : 1));
  lead = size_min(lead, p->limit);
  cycle->lead = size_max(lead, (lead + cycle->lead) / 2);
  size_t live = size_less(report.survived, report.kept);
  size_t cells = size_min(scanned.cells, live);
  size_t weight =
      cells + (live - cells) / 8;  // The rest costs little to mark, and may be untouched.
  size_t wanted = size_max(STOPPED_RARITY * cycle->lead, size_max(NURSERY_LEAST, weight / 5 * 2));
  size_t most =
      scanned.roots / 3 + size_min(2 * weight + 10 * MIB, weight / 2 + cells / 5 * 2 + 24 * MIB);
  // A heap that is growing may die at any moment, and then all of its last step is wasted.
  size_t growth = size_less(report.survived, p->live);
  if (growth) {
    size_t step =
        scaled_by(live / GROWTH_PARTS, (double)size_max(report.allocated, growth) / (double)growth);
    most = size_min(most, scanned.roots / 3 + step + HEADROOM_FOR_ANY_HEAP);
  }
  if (p->percent) wanted = most = (live + scanned.roots / 2) / 100 * p->percent + NURSERY_LEAST;
  // What awaits a finalizer uses headroom up: a chain of ordered ones loses one link in each cycle.
  // But a ring of them stays for good, and must not make it collect without end.
  size_t room = size_max(size_less(size_min(wanted, most), report.kept),
                         size_max(report.kept / KEPT_HEADROOM_PARTS, STOPPED_HEADROOM_LEAST));
  p->live = report.survived;
  p->goal = size_max(p->live + size_min(room, headroom_under_limit(p)), p->least_goal);
  cycle->work_ns = report.work_ns;
}

void pacer_note_stopped_need(pacer *p, size_t bytes, bool forgets_some) {
  size_t recent = forgets_some ? p->recent_goal / 8 * 7 : p->recent_goal;
  p->recent_goal = size_max(recent, size_max(p->goal, bytes));
}

void pacer_set_least_goal(pacer *p, size_t bytes) {
  p->least_goal = bytes;
  p->goal = size_max(p->goal, bytes);
}

// Holes that do not suit what is being allocated must not make it collect without end.
bool pacer_stopped_cycle_is_due(const pacer *p, heap_usage with_request) {
  return with_request.footprint > p->goal && with_request.taken > headroom(p) / 2;
}

size_t pacer_stopped_memory_worth_keeping(const pacer *p, heap_usage now) {
  return size_max(p->recent_goal, now.footprint) + 2 * NURSERY_LEAST;
}

size_t pacer_stopped_memory_worth_warming(const pacer *p, heap_usage now, size_t resident) {
  size_t useful = size_min(size_less(p->goal, now.footprint), now.footprint / 2);
  return resident < p->goal ? size_min(NURSERY_LEAST / 2 * 3, useful) : 0;
}
