// ebb_will_change: the barrier for an object that takes plain stores.
//
// Invariant: an object that is not new is CHANGING from its first such call until the next pause
// that collects, and the next young cycle scans it whole. Before that call returns, the writer has
// done what each running cycle would do with the object (shaded its slots, or cleared its dead weak
// ones), so nobody runs its trace function meanwhile. A marker may be halfway through a plain
// object, but uses no word that it reads there once the object is CHANGING: such a word may be half
// written, or lead to a page not yet seen.
#include "precise/collect.h"

static void do_the_cycles_work(thread *t, word object) {
  const space *s = t->space;
  WITHOUT_CANCELLATION;  // Its trace function may run.
  if (some_cycle_has_decided(s) && type_has_tracer(object_type(object)))
    weak_slots_clear(t->heap, object);
  // It is about to be traced as live, so it must not be a mere loan.
  if (precise_of(t->heap)->loans.lends) shade(t, object);
  if (s->phase == PHASE_MARKING && (!cell_is_young(s, object) || s->is_recalling))
    mark_children(t, CYCLE_FULL, object);
  if (s->young_phase == YOUNG_MARKING) mark_children(t, CYCLE_YOUNG, object);
}

// It is not new.
static void change_begin(thread *t, word object) {
  BUSY(t);
  if (!trace_begin(t->space, object)) return;
  if (UNLIKELY(object_is_split(object))) pieces_will_change(t, object);
  if (cycle_may_trace(t)) do_the_cycles_work(t, object);
  remember_change(t, object, true);
  SEQ_OR(*header_of(object), HEADER_CHANGING);  // seq_cst: pairs with ebb_will_change.
  trace_end(t->space, object);
  os_order_stores();  // Pairs with may_be_plain_store.
}

// A writer may have had to run a trace function, or wait for a marker that did.
static void count_if_slow(thread *t, word object, int64_t start) {
  int64_t end = os_now();
  if (end - start < TRACING_DELAY_LEAST_NS) return;
  blame_type(t->heap, type_name(object_type(object)), end);
  count_delay(t->heap, DELAY_BY_TRACING, end - start);
}

static NOINLINE void change_begin_timed(thread *t, word object) {
  int64_t start = cycle_may_trace(t) ? os_now() : 0;
  change_begin(t, object);
  if (start) count_if_slow(t, object, start);
}

void object_will_change(thread *t, word object) {
  // acquire: as in ebb_will_change.
  if (!cell_is_new(t->space, object) && !(LOAD_ACQUIRE(*header_of(object)) & HEADER_CHANGING))
    change_begin_timed(t, object);
}

void change_until_next_pause(thread *t, word object, uint64_t *changed_at) {
  if (cell_is_new(t->space, object)) return;
  BUSY(t);
  remember_change(t, object, false);
  if (!cycle_may_trace(t)) return;
  int64_t start = os_now();
  if (!trace_begin(t->space, object)) return;
  do_the_cycles_work(t, object);
  *changed_at = t->heap->pause_number;
  trace_end(t->space, object);
  count_if_slow(t, object, start);
}

void ebb_will_change_slow(ebb_thread *self, void *target) {
  check_call(thread_of(self), target, "ebb_will_change");
  object_will_change(thread_of(self), (word)target);
}

// A writer does the clearing itself, and keeps the cycle from doing it again.
void ebb_will_read(ebb_thread *t, void *object) {
  if (some_cycle_has_decided(thread_of(t)->space)) ebb_will_change(t, object);
}

void ebb_will_read_elements(ebb_thread *t, void *object, size_t from, size_t count) {
  if (some_cycle_has_decided(thread_of(t)->space)) ebb_will_change_elements(t, object, from, count);
}

static void change_end(void *s, word object) {
  if (!cell_is_new(s, object)) *header_of(object) &= ~HEADER_CHANGING;
}

// These two chores are by block, since a sweep may split a page before they are done.
void changes_end(ebb_heap *h) {
  space *s = &h->space;
  change_lists *lists = &precise_of(h)->changes;
  for (const chunk *c = lists->changing.chunks; c; c = c->next) {
    for (size_t i = 0; i < c->count; i++) {
      __builtin_prefetch(header_of(c->items[size_min(i + QUEUE_ITEMS, c->count - 1)]), 1);
      change_end(s, c->items[i]);
    }
  }
  chunk_list_move(&lists->changed, &lists->changing);
  for (uint32_t block; (block = chore_take(s, CHORE_CHANGING)) != NO_PAGE;) {
    page_each_object(s, s->page_of[block], change_end, s);
    chore_add(s, CHORE_CHANGED, block);
  }
}

void changes_take_snapshot(ebb_heap *h, cycle_kind kind) {
  space *s = &h->space;
  change_lists *lists = &precise_of(h)->changes;
  if (kind == CYCLE_YOUNG) chunk_list_move(&h->progress[CYCLE_YOUNG].gray, &lists->changed);
  pool_give_all(&s->pool, lists->changed.chunks);
  lists->changed.chunks = NULL;
  for (uint32_t block; (block = chore_take(s, CHORE_CHANGED)) != NO_PAGE;)
    if (kind == CYCLE_YOUNG) chore_add(s, CHORE_RESCAN_YOUNG, s->page_of[block]);
}

void changes_reopen(thread *t) {
  const word_list *open = &precise_of(t->heap)->roots.open;
  for (size_t i = 0; i < open->count; i++)
    if (!cell_is_new(t->space, open->items[i])) change_begin(t, open->items[i]);
}

typedef struct {
  ebb_visitor visitor;
  thread *thread;
  word clone, original;
} clone_visitor;

static word shade_slot(ebb_visitor *v, word *slot) {
  shade(((clone_visitor *)v)->thread, *slot);
  return object_in(v->space, *slot);
}

// A pointer into the original's own body becomes one into the clone's.
static word rebase_interior(ebb_visitor *v, word *slot) {
  const clone_visitor *c = (clone_visitor *)v;
  if (*slot - c->original < object_bytes(c->original, header_load(c->original)))
    slot_follow(slot, (stale_address){c->original}, c->clone);
  return *slot;
}

// No running cycle will trace the clone, so what it holds weakly is shaded here.
void clone_adopt_slots(thread *t, word clone, word original) {
  WITHOUT_CANCELLATION;
  clone_visitor c = {
      {.space = t->space, .slot = shade_slot, .interior = rebase_interior}, t, clone, original};
  call_tracers(&c.visitor, clone, false);
}
