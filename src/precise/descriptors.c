// Dead objects that await their duties may hold descriptors. A thread that finds the process
// running short of those collects, and waits for the duties to run.
//
// Invariant: descriptors that stay open after that are the program's own, and call for no more.
#include "precise/collect.h"

static void collect_for_descriptors(thread *t) {
  int64_t start = os_now();
  uint64_t paused = PEEK(t->heap->stats.pause_total_ns);
  if (cycle_run(t, CAUSE_DUTIES, EBB_FOREVER)) finalizers_await_progress(t, 0);
  count_delay_around_pauses(t->heap, DELAY_BY_DESCRIPTORS, os_now() - start, paused);
}

static size_t count_descriptors(thread *t, size_t end) {
  carrier_park(t->carrier);
  size_t count = os_descriptors_open_below(end);
  carrier_resume(t->carrier);
  return count;
}

// The program may come to need fewer, so they are counted again, at most once for each full cycle.
void make_room_for_descriptors(thread *t) {
  precise_heap *precise = precise_of(t->heap);
  const full_cycle *full = &t->heap->full;
  descriptor_use use = os_descriptor_use();
  size_t needed = PEEK(precise->descriptors_needed);
  size_t most = descriptors_worth_collecting_at(needed, use.limit);
  buffers_of(t)->unchecked_duties = 0;
  if (use.next > most && full->breakpoint == PHASE_NONE) {
    collect_for_descriptors(t);
    needed = count_descriptors(t, use.next);
    POKE(precise->descriptors_end, use.next);
  } else if (use.next < needed && PEEK(precise->descriptors_counted_at) != full->finished) {
    needed = size_min(needed, count_descriptors(t, PEEK(precise->descriptors_end)));
  } else {
    return;
  }
  POKE(precise->descriptors_needed, needed);
  POKE(precise->descriptors_counted_at, full->finished);
}
