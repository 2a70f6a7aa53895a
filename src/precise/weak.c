// What the marker does with a slot that is not strong.
//
// Invariant: whatever holds an unmarked object weakly is on a list, or on a page that is owed a
// chore, by the time that marking ends.
#include "precise/tracer.h"

static bool is_live(const tracer *m, word object) {
  return is_live_in(m->visitor.space, m->step.kind, object);
}

// What a soft reference or an ephemeron holds is not GRAY_SURE, even if that is. And a full cycle
// must not put off its look at a young object, which may be a pair's dead value.
static void mark_unsurely(tracer *m, word *slot) {
  word object = tracer_load(m, slot);
  if (object) shade_in(m->view, object, m->tag & GRAY_KEPT);
}

// To deliver a reference that is not live itself would be an error, and to wait is only a delay.
static bool counts_as_slot(const tracer *m, const reference *ref) {
  if (m->step.kind == CYCLE_YOUNG)
    return m->tag != GRAY_SURE || reference_strength(ref) == EBB_SOFT;
  return m->tag || reference_is_retained(lifetime_of(m->step.thread->heap), ref);
}

static void mark_reference(ebb_visitor *v, reference *ref) {
  tracer *m = (tracer *)v;
  if (counts_as_slot(m, ref)) {
    mark_unsurely(m, &ref->referent);
    return;
  }
  word referent = tracer_load(m, &ref->referent);
  if (referent && !is_live(m, referent)) discover(&m->discovered, ref);
}

// The key, or 0 if it is known to be live, so that the value has been marked.
static word key_in_doubt(tracer *m, word *key_slot, word *value_slot) {
  word key = tracer_load(m, key_slot);
  if (key && !is_live(m, key)) return key;
  mark_unsurely(m, value_slot);
  return 0;
}

static void mark_ephemeron(ebb_visitor *v, ebb_ephemeron *e) {
  tracer *m = (tracer *)v;
  word key = key_in_doubt(m, &e->key, &e->value);
  if (!key) return;
  tracer_load(m, &e->value);  // It may point into a sparse page.
  ephemeron_await(m->step.thread, m->step.kind, e, key, m->tag & GRAY_KEPT);
}

static void list_weak_holder(tracer *m) {
  space *s = m->visitor.space;
  word holder = visitor_object(&m->visitor);
  if (!holder)
    judgement_of(m->step.thread->heap, m->step.kind)->has_weak_roots = true;
  else if (holder != m->listed_holder && !stack_push(&s->pool, &m->weak_holders, holder))
    chore_add(s, chore_of(CHORE_UNLISTED_YOUNG, m->step.kind), page_at(s, holder));
  m->listed_holder = holder;
}

static bool mark_weak(ebb_visitor *v, word *slot) {
  word object = tracer_load((tracer *)v, slot);
  if (object && !is_live((tracer *)v, object)) list_weak_holder((tracer *)v);
  return false;
}

// A rescan would not find a pair that the program has overwritten meanwhile. So if that can happen
// the value stays, and EBB_FULL makes up for it with a cycle during which it cannot.
static bool mark_pair(ebb_visitor *v, word *key_slot, word *value_slot) {
  tracer *m = (tracer *)v;
  thread *t = m->step.thread;
  word key = key_in_doubt(m, key_slot, value_slot), holder = visitor_object(v);
  if (!key) return false;
  list_weak_holder(m);
  word value = tracer_load(m, value_slot), tag = m->tag & GRAY_KEPT;
  if (!value || (tag ? !is_dead_in(v->space, m->step.kind, value) : is_live(m, value)) ||
      pair_await(t, m->step.kind, holder, key, value | tag) || (holder && !m->is_writer) ||
      lifetime_of(t->heap)->is_in_one_pause)
    return false;
  POKE(judgement_of(t->heap, m->step.kind)->has_given_up, true);
  mark_unsurely(m, value_slot);
  return false;
}

void tracer_judge_weak_slots(tracer *m) {
  m->visitor.weak = mark_weak;
  m->visitor.pair = mark_pair;
  m->visitor.reference = mark_reference;
  m->visitor.ephemeron = mark_ephemeron;
}

void tracer_finish(tracer *m) {
  judgement *cycle = judgement_of(m->step.thread->heap, m->step.kind);
  discoveries_publish(cycle, &m->discovered);
  stack_publish_packed(&m->visitor.space->pool, &m->weak_holders, &cycle->weak_holders);
}
