// What a full cycle's marker does with a slot that is not strong.
//
// Invariant: whatever holds an unmarked object weakly is on a list for processing by the time that
// marking ends, or else that object has been marked after all.
#include "collect/marker.h"

static void mark_reference(ebb_visitor *v, reference *ref) {
  marker *m = (marker *)v;
  if (m->tag || reference_is_retained(m->thread->lifetime, ref)) {
    mark_slot(v, &ref->referent);
    return;
  }
  word referent = marker_load(m, &ref->referent);
  if (referent && !cell_is_live(v->space, referent))
    discover(&m->discovered, (word)ref, &ref->discovered);
}

// False if the key is known to be live, so that the pair is two plain slots.
static bool mark_value_after_key(marker *m, word *key_slot, word *value_slot) {
  space *s = m->visitor.space;
  word key = marker_load(m, key_slot);
  if (!key || cell_is_live(s, key)) {
    mark_slot(&m->visitor, value_slot);
    return false;
  }
  word value = marker_load(m, value_slot);
  if (value && (m->tag ? cell_is_dead(s, value) : !cell_is_live(s, value)))
    ephemeron_await(m->thread, key, value, m->tag);
  return true;
}

static void mark_ephemeron(ebb_visitor *v, ebb_ephemeron *e) {
  marker *m = (marker *)v;
  if (mark_value_after_key(m, &e->key, &e->value))
    discover(&m->discovered, (word)e, &e->discovered);
}

// With no room to list the holder, what it holds weakly lasts one cycle more.
static void list_weak_holder(marker *m, word *weak_slot) {
  word holder = visitor_object(&m->visitor);
  if (holder == m->listed_holder || stack_push(&m->visitor.space->pool, &m->weak_holders, holder))
    m->listed_holder = holder;
  else
    mark_slot(&m->visitor, weak_slot);
}

static void mark_weak(ebb_visitor *v, word *slot) {
  word object = marker_load((marker *)v, slot);
  if (object && !cell_is_live(v->space, object)) list_weak_holder((marker *)v, slot);
}

static void mark_pair(ebb_visitor *v, word *key, word *value) {
  if (mark_value_after_key((marker *)v, key, value)) list_weak_holder((marker *)v, key);
}

void marker_judge_weak_slots(marker *m) {
  m->visitor.weak = mark_weak;
  m->visitor.pair = mark_pair;
  m->visitor.reference = mark_reference;
  m->visitor.ephemeron = mark_ephemeron;
}

void marker_publish_weak_slots(marker *m) {
  discoveries_publish(m->thread->lifetime, &m->discovered);
  stack_publish_packed(&m->visitor.space->pool, &m->weak_holders,
                       &m->thread->lifetime->weak_holders);
}
