// Clears what still points weakly at the dead, once a cycle has decided who they are.
//
// Invariant: all of a cycle's clearing is done before it frees any cell. Until then a read works
// out for itself what will become of its slot: see references.c.
#include "precise/lifetime.h"

// Whichever cycle found it so. A writer has to do the work of both.
bool pair_clear_if_dead(const space *s, word *key, word *value) {
  word object = object_in(s, PEEK(*key));
  if (!object || !cell_is_condemned(s, object)) return false;
  POKE(*key, 0);
  POKE(*value, 0);
  return true;
}

typedef struct {
  ebb_visitor visitor;
  ebb_heap *heap;
} clearer;

static bool clear_pair(ebb_visitor *v, word *key, word *value) {
  if (pair_clear_if_dead(v->space, key, value)) return true;
  note_if_kept(((clearer *)v)->heap, object_in(v->space, PEEK(*key)));
  return false;
}

static bool clear_weak(ebb_visitor *v, word *slot) {
  word object = object_in(v->space, PEEK(*slot));
  bool is_lost = object && cell_is_condemned(v->space, object);
  if (is_lost)
    POKE(*slot, 0);
  else
    note_if_kept(((clearer *)v)->heap, object);
  return is_lost;
}

// Once a young cycle has done its clearing, a finalizer may store its object anywhere.
bool is_lost_to_short_slots(const ebb_heap *h, word object) {
  const space *s = &h->space;
  return (s->phase == PHASE_PROCESSING && !cell_is_live(s, object)) ||
         (s->young_phase == YOUNG_SWEEPING && cell_is_unreached(s, object) &&
          !clearing_is_done(h, CYCLE_YOUNG));
}

static bool clear_short_weak(ebb_visitor *v, word *slot) {
  word object = object_in(v->space, PEEK(*slot));
  bool is_lost = object && is_lost_to_short_slots(((clearer *)v)->heap, object);
  if (is_lost) POKE(*slot, 0);
  return is_lost;
}

static clearer clearer_new(ebb_heap *h) {
  bool is_young_alone = h->space.phase != PHASE_PROCESSING && h->space.phase != PHASE_SWEEPING;
  return (clearer){
      {
          .filter = filter_for_pages(&h->space, is_young_alone ? h->space.judged_flag : 0),
          .space = &h->space,
          .slot = leave_slot,
          .interior = leave_interior,
          .weak = clear_weak,
          .short_weak = clear_short_weak,
          .pair = clear_pair,
      },
      h};
}

void weak_slots_clear(ebb_heap *h, word object) {
  bool may_hold_dead = false;
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    may_hold_dead |= has_decided(&h->space, kind) && judgement_of(h, kind)->had_weak_holders;
  if (!may_hold_dead || long_object_has_had(h, object, JOB_CLEARING)) return;
  bool is_long = object_is_long(h, object);
  clearer c = clearer_new(h);
  if (is_long) long_work_begin(&h->world);
  call_tracers(&c.visitor, object, true);
  if (is_long) long_work_end(&h->world);
  if (is_long) long_object_note(h, object, JOB_CLEARING);
}

// Root callbacks run only in pauses.
void clearing_begin(ebb_heap *h, cycle_kind kind) {
  long_objects_need(h, JOB_CLEARING);
  judgement *cycle = judgement_of(h, kind);
  if (!has_decided(&h->space, kind == CYCLE_FULL ? CYCLE_YOUNG : CYCLE_FULL))
    lifetime_of(h)->may_have_given_kept = false;
  cycle->clearing = CLEARING_NEEDED;
  clearer c = clearer_new(h);
  if (cycle->has_weak_roots) heap_visit_callbacks(h, &c.visitor);
  cycle->has_weak_roots = cycle->has_unheard = false;
  cycle->rescans = 0;
  cycle->had_weak_holders =
      cycle->weak_holders.chunks || h->space.chore_count[chore_of(CHORE_UNLISTED_YOUNG, kind)];
  if (!clearing_is_left(h, kind)) cycle->clearing = CLEARING_DONE;
}

// An object that is CHANGING was cleared by its writer.
static void clear_holder(void *heap, word object) {
  space *s = &((ebb_heap *)heap)->space;
  if (!type_has_tracer(object_type(object)) || cell_is_condemned(s, object) ||
      !trace_begin(s, object))
    return;
  weak_slots_clear(heap, object);
  trace_end(s, object);
}

static void clear_listed_holder(ebb_heap *h, chunk_list *list) {
  chunk *c = list->chunks;
  word object = c->items[--c->count];
  if (!c->count) pool_give(&h->space.pool, chunk_list_take(list));
  clear_holder(h, object);
}

static bool clear_unlisted_holders(ebb_heap *h, cycle_kind kind) {
  space *s = &h->space;
  uint32_t p = chore_take(s, chore_of(CHORE_UNLISTED_YOUNG, kind));
  if (p == NO_PAGE) return false;
  page_each_with(s, p, s->old, clear_holder, h);
  if (kind == CYCLE_YOUNG && s->has_young_kept) page_each_with(s, p, s->kept, clear_holder, h);
  return true;
}

static clearing_result clear_next(thread *t, cycle_kind kind, bool is_hurried) {
  chunk_list *holders = &judgement_of(t->heap, kind)->weak_holders;
  if (references_process_some(t, kind) || ephemerons_process_some(t, kind)) return CLEARED_SOME;
  const chunk *c = holders->chunks;
  if (!c) return clear_unlisted_holders(t->heap, kind) ? CLEARED_SOME : CLEARED_ALL;
  if (is_hurried && object_is_long(t->heap, c->items[c->count - 1])) return CLEARED_NONE;
  clear_listed_holder(t->heap, holders);
  return CLEARED_SOME;
}

clearing_result clearing_do_some(thread *t, cycle_kind kind, bool is_hurried) {
  uint32_t *state = &judgement_of(t->heap, kind)->clearing, seen = CLEARING_NEEDED;
  if (SEQ_LOAD(*state) == CLEARING_DONE) return CLEARED_ALL;
  if (!SEQ_CAS(*state, seen, CLEARING_BUSY)) return CLEARED_BY_ANOTHER;
  clearing_result result = clear_next(t, kind, is_hurried);
  SEQ_STORE(*state, result == CLEARED_ALL ? CLEARING_DONE : CLEARING_NEEDED);
  return result;
}

bool clearing_is_done(const ebb_heap *h, cycle_kind kind) {
  return SEQ_LOAD(judgement_of(h, kind)->clearing) == CLEARING_DONE;
}

// ---- An object that is kept for a finalizer is lost to short slots, but a long one still gives it
// out. The program may then store it in a short slot that the clearing has passed, and a load
// cannot tell that slot from one that has yet to be cleared.

void note_if_kept(ebb_heap *h, word object) {
  if (object && is_lost_to_short_slots(h, object)) POKE(lifetime_of(h)->may_have_given_kept, true);
}

bool short_slot_is_doomed(thread *t, word object) {
  ebb_heap *h = t->heap;
  if (!is_lost_to_short_slots(h, object)) return false;
  if (!PEEK(lifetime_of(h)->may_have_given_kept) || cell_is_condemned(t->space, object))
    return true;
  WITHOUT_CANCELLATION;
  BUSY(t);
  int64_t start = os_now();
  long_work_begin(&h->world);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++) {
    for (unsigned waits = 0; has_decided(t->space, kind) && !clearing_is_done(h, kind);)
      if (clearing_do_some(t, kind, false) == CLEARED_BY_ANOTHER) os_back_off(waits++);
  }
  long_work_end(&h->world);
  int64_t ns = os_now() - start;
  if (ns >= TRACING_DELAY_LEAST_NS) count_delay(h, DELAY_BY_CLEARING, ns);
  return false;
}

bool clearing_is_left(const ebb_heap *h, cycle_kind kind) {
  const judgement *cycle = judgement_of(h, kind);
  return cycle->discovered != DISCOVERED_END || cycle->weak_holders.chunks ||
         h->space.chore_count[chore_of(CHORE_KEYS_YOUNG, kind)] ||
         h->space.chore_count[chore_of(CHORE_UNLISTED_YOUNG, kind)];
}
