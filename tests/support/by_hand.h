// A young cycle, a phase at a time. With no collector thread it stays where a test leaves it.
#ifndef SUPPORT_BY_HAND_H
#define SUPPORT_BY_HAND_H

#include "support/harness.h"

#define BY_HAND "gc_threads=0"

void begin_young_cycle(ebb_thread *t);
void decide_young_cycle(ebb_thread *t);  // Nothing is cleared, pruned or freed yet.
void end_young_cycle(ebb_thread *t);     // From either, and verifies the heap.

void run_young_cycle_with_probation(ebb_thread *t);  // It retries what the last one left.

// Until it is given back, no list of the collector's can grow, except a marker's stack.
void *take_the_pool(ebb_thread *t);
void give_back_the_pool(ebb_thread *t, void *taken);

#endif
