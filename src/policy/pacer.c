// The pacer.
//
// A snapshot collector keeps what is promoted during a cycle until the end of the next, so the heap
// peaks at the live data plus twice the runway. The runway is therefore at most half the headroom,
// and a program that would overrun it marks for itself.
#include "policy/policy.h"

#define HEADROOM_LEAST (4 * MIB)
#define HEADROOM_FOR_ANY_HEAP (36 * MIB)
enum { PERCENT_LEAST = 50, PERCENT_BUSY = 78, PERCENT_MOST = 92, PERCENT_STEP = 14 };

static size_t headroom(const pacer *p) { return size_less(p->goal, p->live); }

// A program that could fill all the headroom during one marking will do much of that marking
// anyway. Then a shorter runway, which leaves less floating garbage, means fewer cycles.
static size_t longest_runway(const pacer *p) {
  double parts = 2 * (double)p->lead / (double)(headroom(p) + 1);
  return (size_t)((double)headroom(p) / (parts < 2 ? 2 : parts > 5 ? 5 : parts));
}

pacer pacer_new(size_t limit, unsigned markers) {
  pacer p = {.limit = limit, .markers = markers, .percent = PERCENT_LEAST};
  pacer_set_nursery(&p, 0);
  return p;
}

// Memory buys time only while marking is a real share of it: eight leads keep a marker busy for
// about a seventh of the time.
void pacer_set_nursery(pacer *p, size_t nursery) {
  size_t wanted = size_max(8 * p->lead, size_max(HEADROOM_LEAST, p->live / 5 * 2)) + nursery;
  size_t most = p->live / 100 * p->percent + HEADROOM_FOR_ANY_HEAP;
  size_t room = size_less(p->limit, p->live);
  p->goal = p->live + size_min(size_min(wanted, most), room - room / 6);
}

// The goal is reached when the holes run out, or sooner if what misses them fills the rest.
size_t pacer_occupied(const pacer *p, size_t footprint, size_t holes, double miss_share) {
  size_t occupied = size_less(footprint, holes);
  if (footprint > p->goal + p->goal / 16) return footprint;
  if (miss_share < 0.05) return occupied;
  double room = (double)size_less(p->goal, footprint) / miss_share;
  return size_max(occupied, size_less(p->goal, (size_t)room));
}

bool pacer_should_start(const pacer *p, size_t occupied, size_t promoted) {
  size_t lead = size_min(p->markers ? p->lead + p->lead / 4 : SIZE_MAX, longest_runway(p));
  // A heap that stays over its goal, such as one full of pins, must not collect without end.
  return occupied + lead >= p->goal && promoted > headroom(p) / 8;
}

void pacer_start(pacer *p, size_t occupied) {
  size_t room = size_less(p->limit, occupied) / 4 * 3;
  size_t runway = size_max(size_less(p->goal, occupied), headroom(p) / 7);
  p->occupied = size_max(occupied, p->live);
  p->runway = size_min(size_min(runway, longest_runway(p)), room / 4 * 3) + 1;
  p->extension = size_min((p->occupied - p->live) / 2, size_less(room, p->runway) / 2) + 1;
}

bool pacer_is_behind(const pacer *p, size_t promoted, size_t marked) {
  double expected = (double)p->live, due = 0;
  if (promoted <= p->runway) {
    // The first eighth is free, so that a marker has time to wake.
    due = expected * ((double)promoted / (double)p->runway * 8 - 1) / 7;
  } else {
    double share = (double)(promoted - p->runway) / (double)p->extension;
    if (share >= 1) return true;
    due = expected + ((double)p->occupied - expected) * share;
  }
  return (double)marked < due;
}

// More memory is for a program that keeps the marker busy, and the last of it for one that has had
// to mark for itself. A heap that is growing says little, and a fragmented one needs the room.
static size_t next_percent(const pacer *p, cycle_report report) {
  size_t wanted = PERCENT_LEAST;
  if (report.marking_ns * 3 > report.program_ns) wanted = PERCENT_BUSY;
  if (report.pacing_ns * 20 > report.program_ns) wanted = PERCENT_MOST;
  if (report.is_fragmented) return PERCENT_LEAST;
  if (report.marked > p->live + p->live / 4) return p->percent;
  return wanted > p->percent ? size_min(wanted, p->percent + PERCENT_STEP)
                             : size_max(wanted, p->percent - PERCENT_STEP / 4);
}

void pacer_finish(pacer *p, cycle_report report, size_t nursery) {
  double rate = (double)report.promoted / (double)(report.program_ns > 0 ? report.program_ns : 1);
  double lead = rate * (double)report.marking_ns / (p->markers ? p->markers : 1);
  size_t measured = lead < (double)p->limit ? (size_t)lead : p->limit;
  // Quick to rise and slow to fall: a late start costs more than an early one.
  p->lead = size_max(measured, (measured + p->lead) / 2);
  p->percent = next_percent(p, report);
  p->live = report.marked;
  p->marking_ns = report.marking_ns;
  pacer_set_nursery(p, nursery);
}

double pacer_marking_ns_per_byte(const pacer *p) {
  return (double)p->marking_ns / (double)(headroom(p) + 1);
}

bool pacer_is_at_limit(const pacer *p) { return p->goal + headroom(p) / 4 > p->limit; }

size_t pacer_external_trigger(const pacer *p, size_t retained) {
  return retained + size_max(16 * MIB, (retained + p->live) / 4);
}
