// The stacks of threads that are asleep at a snapshot, in a blocking region or a wait. There may be
// thousands, so the pause scans only so much of them, and markers do the rest beside the program.
//
// Invariant: such a stack is scanned before its thread runs or its frames die, by that thread if
// need be, and no cycle's marking ends while one is left.
//
// One that sleeps from one snapshot to the next becomes dormant, and then costs pauses nothing.
// Stacks are scanned even if they have not run since the last snapshot, because another thread may
// have put a result in one of their variables.
#include "precise/mutator.h"

typedef struct {
  ebb_visitor visitor;
  thread *thread;
} shader;

static word shade_root(ebb_visitor *v, word *slot) {
  shade(((shader *)v)->thread, os_load_beside_writer(slot));
  return 0;
}

static void shade_guess(ebb_visitor *v, word address) {
  shade_if_object(((shader *)v)->thread, address);
}

static sleeper_list *sleepers_of(const thread *t) { return &precise_of(t->heap)->sleepers; }

static void pass_by(thread *sleeper) {
  sleeper_list *list = sleepers_of(sleeper);
  // release: pairs with sleepers_are_left.
  if (list->next == sleeper) STORE_RELEASE(list->next, stacks_of(sleeper)->next_sleeper);
}

static void unlist(thread *sleeper) {
  thread_stacks *stacks = stacks_of(sleeper);
  *stacks->sleeper_link = stacks->next_sleeper;
  if (stacks->next_sleeper) stacks_of(stacks->next_sleeper)->sleeper_link = stacks->sleeper_link;
  STORE_RELEASE(stacks->is_sleeper, false);
}

// With the lock. Returns how many words it read.
static size_t scan_part_of(thread *sleeper, thread *t) {
  shader s = {{.space = t->space, .slot = shade_root, .ambiguous = shade_guess}, t};
  thread_stacks *stacks = stacks_of(sleeper);
  uint64_t round = sleepers_of(t)->round;
  if (stacks->scan_begun != round) {
    stacks->scan_begun = round;
    stacks->unscanned = stack_cursor_for(sleeper);
    thread_visit_owned(sleeper, &s.visitor);
  }
  size_t words = stack_visit_some(&stacks->unscanned, &s.visitor, STACK_WORDS_PER_STEP);
  if (words >= STACK_WORDS_PER_STEP) return words;
  stacks->scan_ended = round;
  pass_by(sleeper);
  return words;
}

static void enlist(thread *t) {
  thread_stacks *stacks = stacks_of(t);
  sleeper_list *list = sleepers_of(t);
  stacks->is_sleeper = true;
  stacks->sleeper_link = &list->first;
  stacks->next_sleeper = list->first;
  if (list->first) stacks_of(list->first)->sleeper_link = &stacks->next_sleeper;
  list->first = t;
}

// One that the last snapshot left unfinished starts again, since shading serves both cycles.
void sleepers_take_snapshot(ebb_heap *h) {
  sleeper_list *list = &precise_of(h)->sleepers;
  ASSERT(heap_is_paused(h));
  threads_lull(&h->world, thread_is_sleeper);
  FOR_EACH_AWAKE(t, &h->world) {
    if (PEEK(t->blocking) || PEEK(mutator_of(t)->parking.entry)) enlist(t);
  }
  list->round++;
  POKE(list->next, list->first);
}

bool sleepers_scan_some(thread *t, size_t most_words) {
  sleeper_list *list = sleepers_of(t);
  if (!sleepers_are_left(t->heap)) return false;
  spin_lock_politely(&list->lock);
  for (size_t words = 0; list->next && words < most_words;)
    words += scan_part_of(list->next, t) + SLEEPER_WORDS_LEAST;
  spin_unlock(&list->lock);
  return true;
}

void sleeper_settle(thread *t) {
  sleeper_list *list = sleepers_of(t);
  while (UNLIKELY(thread_is_sleeper(t))) {
    BUSY(t);
    thread_wake(t);
    spin_lock(&list->lock);
    if (stacks_of(t)->scan_ended == list->round)
      unlist(t);
    else
      scan_part_of(t, t);
    spin_unlock(&list->lock);
  }
}
