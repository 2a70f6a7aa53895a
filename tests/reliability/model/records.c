// The model of a territory: what is reachable, and so what a weak read may give.
//
// While threads run, the collector may lag behind the model but never be ahead of it. When a
// territory settles, the two must agree.
#include <string.h>

#include "reliability/model/model.h"

tally model_tally;
_Atomic uint64_t disturbance_seed;
atomic_int failures_held = 1;

record *record_of(actor *a, cell_id id) {
  record *r = &a->land->records[id % RECORDS];
  return id && r->id == id ? r : NULL;
}

record *held_record(actor *a, size_t hand) { return record_of(a, a->held[hand]); }

static bool has_died(actor *a, const record *r) { return !r->watch || is_gone(a->t, r->watch); }

void *meet(actor *a, void *object, cell_id id) {
  require(!object == !id);
  if (!id) return NULL;
  const record *r = record_of(a, id);
  require(r && ebb_handle_refers_to(a->t, r->watch, object));
  require(body_of(r, object)->id == id && !r->is_mourned);
  require(!r->fixed_address || r->fixed_address == disguised(object));
  require(r->kind != KIND_ALIGNED || (uintptr_t)object % 16 == 0);
  return object;
}

void hold(actor *a, size_t hand, void *object, cell_id id) {
  a->hands[hand] = meet(a, object, id);
  a->held[hand] = id;
}

// ---- Reachability

static bool is_reached(actor *a, cell_id id) {
  const record *r = record_of(a, id);
  return r && r->is_reached;
}

static bool reach(actor *a, cell_id id) {
  record *r = record_of(a, id);
  if (!r || r->is_reached) return false;
  r->is_reached = true;
  reach(a, r->owner);
  for (size_t i = 0; i < EDGES; i++) reach(a, r->edges[i]);
  return true;
}

static void search(actor *a, bool follows_soft) {
  record *records = a->land->records;
  for (size_t i = 0; i < RECORDS; i++) records[i].is_reached = false;
  for (size_t i = 0; i < HANDS; i++) reach(a, a->held[i]);
  for (size_t i = 0; i < ROOTS; i++) reach(a, a->land->roots[i]);
  for (bool grew = true; grew;) {
    grew = false;
    for (const record *r = records; r < records + RECORDS; r++) {
      if (!r->is_reached) continue;
      grew |= reach(a, r->mapped);
      if (is_reached(a, r->key)) grew |= reach(a, r->value);
      if (follows_soft && r->kind == KIND_REFERENCE && r->strength == EBB_SOFT)
        grew |= reach(a, r->weak);
    }
  }
}

void note_lapses(actor *a) {
  search(a, false);
  for (record *r = a->land->records; r < a->land->records + RECORDS; r++) {
    r->has_lapsed |= !r->is_reached;
    require(!r->is_reached || (!has_died(a, r) && !r->is_mourned));
  }
}

void require_dead(actor *a, cell_id id) {
  const record *r = record_of(a, id);
  require(!r || has_died(a, r));
}

static bool is_spent(actor *a, const record *r) {
  return has_died(a, r) && !r->awaits_finalizer && r->notices_owed == 0;
}

record *record_claim(actor *a) {
  for (size_t tries = 0; tries < RECORDS; tries++) {
    record *r = &a->land->records[++a->land->last_id % RECORDS];
    if (!is_spent(a, r)) continue;
    if (r->watch) {
      if (!r->has_lapsed) note_lapses(a);
      require(r->has_lapsed);
      model_tally.deaths++;
    }
    ebb_handle_free(a->t, r->watch);
    memset(r, 0, sizeof *r);
    r->id = a->land->last_id;
    return r;
  }
  return NULL;
}

// ---- Weak reads. Each follows note_lapses, and puts what it finds in a hand.

static void expect_cleared_rightly(actor *a, record *r) {
  const record *referent = record_of(a, r->weak);
  bool is_short =
      r->kind == KIND_SPLIT || (r->kind == KIND_REFERENCE && r->strength != EBB_PHANTOM);
  if (!is_short) require_dead(a, r->weak);
  require(!referent || referent->has_lapsed);
  model_tally.clearings += r->weak != 0;
  r->weak = 0;
}

static void read_weak(actor *a, record *r, void *object, size_t into) {
  bool is_reference = r->kind == KIND_REFERENCE;
  void *target = is_reference            ? ebb_ref_get(a->t, object)
                 : r->kind == KIND_SPLIT ? ebb_short_weak_load(a->t, &((cell *)object)->weak)
                                         : ebb_weak_load(a->t, &((cell *)object)->weak);
  if (is_reference && r->strength == EBB_PHANTOM) {
    require(!target);
    if (!ebb_ref_refers_to(a->t, object, NULL)) return;
  }
  if (target)
    hold(a, into, target, r->weak);
  else
    expect_cleared_rightly(a, r);
}

static void read_pair(actor *a, record *r, cell *c, size_t into) {
  bool is_built_in = r->kind == KIND_EPHEMERON;
  void *key = is_built_in ? ebb_ephemeron_key(a->t, c->extra) : ebb_weak_load(a->t, &c->key);
  if (key) {
    meet(a, key, r->key);
    hold(a, into, is_built_in ? ebb_ephemeron_value(a->t, c->extra) : c->value, r->value);
    return;
  }
  require(!is_built_in || !ebb_ephemeron_value(a->t, c->extra));
  require_dead(a, r->key);
  r->key = r->value = 0;
}

void read_weak_edges(actor *a, size_t hand, size_t into) {
  record *r = held_record(a, hand);
  void *object = a->hands[hand];
  if (is_traced(r) || r->kind == KIND_REFERENCE) read_weak(a, r, object, into);
  if (is_traced(r) || r->kind == KIND_EPHEMERON) read_pair(a, r, object, into);
}

void read_mapped(actor *a, size_t hand, size_t into) {
  hold(a, into, ebb_weak_map_get(a->t, a->land->range.map, a->hands[hand]),
       held_record(a, hand)->mapped);
}

bool adopt_risen(actor *a, record *r, size_t hand) {
  if (!r->awaits_finalizer || !r->is_finalized) return false;
  note_lapses(a);
  require(r->has_lapsed);
  if (r->risen) hold(a, hand, ebb_handle_get(a->t, r->risen), r->id);
  model_tally.resurrections += r->risen != NULL;
  ebb_handle_free(a->t, r->risen);
  r->awaits_finalizer = false;
  r->is_finalized = false;
  return true;
}

bool receive_reference(actor *a, size_t hand) {
  ebb_queue *queue = a->land->range.queue;
  ebb_ref *ref = roll(a, 2) ? ebb_queue_poll(a->t, queue) : ebb_queue_wait(a->t, queue, 0);
  if (!ref) return false;
  note_lapses(a);
  hold(a, hand, ref, ((cell *)(ref + 1))->id);
  record *r = held_record(a, hand);
  require(r->is_queued && !r->was_delivered && ebb_ref_refers_to(a->t, ref, NULL));
  r->was_delivered = true;
  expect_cleared_rightly(a, r);
  model_tally.deliveries++;
  return true;
}

// ---- Settling

static void empty_hands(actor *a) {
  for (size_t i = 0; i < HANDS; i++) hold(a, i, NULL, 0);
}

// True if nothing came back from the dead, so that the collection had the last word.
static bool collect_and_drop_arrivals(actor *a) {
  bool is_quiet = true;
  ebb_collect(a->t, roll(a, 4) ? EBB_FULL : EBB_COMPACT);
  run_finalizers(a);
  for (size_t i = 0; i < RECORDS; i++) {
    is_quiet &= !adopt_risen(a, &a->land->records[i], 0);
    empty_hands(a);
  }
  for (; receive_reference(a, 0); empty_hands(a)) is_quiet = false;
  return is_quiet;
}

static bool all_garbage_is_gone(actor *a) {
  search(a, true);
  for (const record *r = a->land->records; r < a->land->records + RECORDS; r++)
    if (!r->is_reached && !is_spent(a, r)) return false;
  return true;
}

static void audit(actor *a, record *r, bool is_exact) {
  bool has_lost_referent = r->weak && !is_reached(a, r->weak);
  hold(a, 0, ebb_handle_get(a->t, r->watch), r->id);
  for (size_t i = 0; i < EDGES; i++) edge_read(a, 0, i);
  read_weak_edges(a, 0, 1);
  read_mapped(a, 0, 1);
  if (is_exact && has_lost_referent) require(!r->weak && (!r->is_queued || r->was_delivered));
}

// A stale word on a stack may keep anything, and so may a thread that a fork has left behind.
void settle(actor *a) {
  bool is_exact = !a->trial->is_conservative && !a->is_forked;
  failures_held++;
  empty_hands(a);
  while (!collect_and_drop_arrivals(a)) {
  }
  require(!is_exact || all_garbage_is_gone(a));
  failures_held--;
  note_lapses(a);
  bool is_sure[RECORDS];
  for (size_t i = 0; i < RECORDS; i++) is_sure[i] = a->land->records[i].is_reached;
  search(a, true);
  for (size_t i = 0; i < RECORDS; i++)
    if (is_sure[i]) audit(a, &a->land->records[i], is_exact);
  for (size_t i = 0; i < ROOTS; i++) root_read(a, i);
  ballast_check(a);
  model_tally.settlings++;
}
