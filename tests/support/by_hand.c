// The library comes first, because cmocka has a macro named as one of its functions.
#include "precise/collect.h"

#include "support/by_hand.h"

static void in_a_pause(ebb_thread *t, void (*act)(pause_record *p)) {
  pause_record p;
  pause_begin(&p, thread_of(t), CAUSE_REQUEST);
  changes_end(ebb_heap_of(t));
  act(&p);
  p.has_collected = true;
  pause_end(&p);
}

static void decide(pause_record *p) {
  while (p->owner->space->young_phase == YOUNG_MARKING) young_try_deciding(p, EBB_FOREVER);
}

static void finish(pause_record *p) { require(young_advance(p, EBB_FOREVER)); }

static void begin(pause_record *p) {
  finish(p);
  young_start(p, CAUSE_REQUEST);
}

static void run_with_probation(pause_record *p) {
  finish(p);
  p->owner->heap->pacer.probation.pays = true;
  young_start(p, CAUSE_ALLOCATION);
  finish(p);
}

void run_young_cycle_with_probation(ebb_thread *t) {
  in_a_pause(t, run_with_probation);
  assert_ok(ebb_verify(t));
}

void begin_young_cycle(ebb_thread *t) { in_a_pause(t, begin); }
void decide_young_cycle(ebb_thread *t) { in_a_pause(t, decide); }

void end_young_cycle(ebb_thread *t) {
  in_a_pause(t, finish);
  assert_ok(ebb_verify(t));
}

void *take_the_pool(ebb_thread *t) {
  stack *taken = calloc(1, sizeof *taken);
  require(taken);
  while (stack_push(&ebb_heap_of(t)->space.pool, taken, 1)) {
  }
  return taken;
}

void give_back_the_pool(ebb_thread *t, void *taken) {
  stack_clear(&ebb_heap_of(t)->space.pool, taken);
  free(taken);
}
