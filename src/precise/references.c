// Soft, weak and phantom references, and their queues.
//
// The marker discovers each reference that it reaches strongly before its referent. After the
// decision the marks are final, so a read works out for itself what processing will do to its
// reference. To the program all clearing therefore happens at the decision, and processing can run
// beside it in any order.
//
// Before the decision a read shades its result, which may lie outside the snapshot, or lends it.
#include "precise/collect.h"

void soft_clock_advance(lifetime *l, size_t free_bytes) {
  l->soft_clock = l->soft_clock_source();
  if (__builtin_mul_overflow((int64_t)(free_bytes / MIB), l->soft_ms_per_mib, &l->soft_interval))
    l->soft_interval = INT64_MAX;
}

void reference_stamp(const lifetime *l, reference *ref, ebb_strength strength) {
  POKE(ref->stamp, (word)l->soft_clock * 4 + strength);
}

bool reference_is_retained(const lifetime *l, const reference *ref) {
  word stamp = PEEK(ref->stamp);
  return stamp % 4 == EBB_SOFT && !l->clears_soft &&
         (int64_t)((word)l->soft_clock * 4 - stamp) / 4 <= l->soft_interval;
}

// Two markers, or a rescan, can reach it twice, so it is claimed first. The two cycles cannot both
// want it, since its referent is young or it is not.
void discover(discoveries *found, reference *ref) {
  word none = 0;
  if (!SEQ_CAS(ref->discovered, none, found->first ? found->first : DISCOVERED_END)) return;
  if (!found->first) found->last_link = &ref->discovered;
  found->first = (word)ref;
}

// The list is read only after a pause.
void discoveries_publish(judgement *cycle, const discoveries *found) {
  if (found->first) POKE(*found->last_link, SEQ_SWAP(cycle->discovered, found->first));
}

static bool referent_is_lost(const space *s, cycle_kind kind, const reference *ref, word referent) {
  word object = has_decided(s, kind) ? object_in(s, referent) : 0;
  return object && (reference_strength(ref) == EBB_PHANTOM ? is_dead_in(s, kind, object)
                                                           : !is_live_in(s, kind, object));
}

// acquire: pairs with reference_process, so one that is off the list is seen cleared. A young sweep
// may change the referent's marks after it is read, but has then cleared the reference.
static word referent_now(const space *s, const reference *ref) {
  if (!some_cycle_has_decided(s) || !LOAD_ACQUIRE(ref->discovered)) return PEEK(ref->referent);
  word referent = LOAD_ACQUIRE(ref->referent);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    if (referent_is_lost(s, kind, ref, referent)) return 0;
  return LOAD_ACQUIRE(ref->referent);
}

word weak_read(thread *t, const word *slot, bool keeps) {
  const space *s = t->space;
  word bits = LOAD_ACQUIRE(*slot);  // As ebb_load_acquire.
  word object = some_cycle_has_decided(s) ? object_in(s, bits) : 0;
  if (object && s->phase == PHASE_PROCESSING && cell_is_dead(s, object)) return 0;
  // A young sweep may have got to the page since the slot was read, but has then cleared the slot.
  if (object && (cell_died_young(s, object) || !LOAD_ACQUIRE(*slot))) return 0;
  if (object) note_if_kept(t->heap, object);
  if (keeps) give_out(t, bits);
  return bits;
}

// With the lock.
static bool deliver(thread *t, reference *ref) {
  ebb_queue *queue = (ebb_queue *)ref->queue;
  if (!queue) return false;
  barrier_update(t, &ref->next, queue->head);
  barrier_update(t, &queue->head, (word)ref);
  barrier_update(t, &ref->queue, 0);
  if (queue->waiters) parking_wake(t->space, (word)queue, WAITS_FOR_DELIVERY, true);
  return true;
}

// Cells may move in this very pause, before any cycle has seen the cards that a delivery dirties.
static void keep_queue_in_place(space *s, const ebb_queue *queue) {
  if (!queue || s->phase != PHASE_EVACUATING) return;
  sparse_pass_over(s, (word)queue);
  sparse_pass_over(s, queue->head);
}

static word reference_process(thread *t, cycle_kind kind, reference *ref) {
  word next = ref->discovered;
  if (referent_is_lost(t->space, kind, ref, PEEK(ref->referent))) {
    POKE(ref->referent, 0);
    keep_queue_in_place(t->space, (ebb_queue *)ref->queue);
    deliver(t, ref);
  }
  STORE_RELEASE(ref->discovered, 0);
  return next;
}

bool references_process_some(thread *t, cycle_kind kind) {
  word *first = &judgement_of(t->heap, kind)->discovered;
  if (*first == DISCOVERED_END) return false;
  spin_lock_politely(&t->entries->lock);
  for (int count = 0; count < REFERENCES_PER_STEP && *first != DISCOVERED_END; count++)
    *first = reference_process(t, kind, (reference *)*first);
  spin_unlock(&t->entries->lock);
  return true;
}

void *ebb_weak_load(ebb_thread *t, const void *slot) {
  check_call(thread_of(t), NULL, __func__);
  if (UNLIKELY(precise_of(thread_of(t)->heap)->checks_calls))
    check_not_foreign(thread_of(t), (word)slot, __func__);
  word bits = weak_read(thread_of(t), slot, false);
  lend_or_shade(thread_of(t), bits);
  return (void *)bits;
}

// The slot is read again, since its clearing may have ended before the marks were looked at.
void *ebb_short_weak_load(ebb_thread *self, const void *slot) {
  thread *t = thread_of(self);
  word object =
      some_cycle_has_decided(t->space) ? object_in(t->space, LOAD_ACQUIRE(*(const word *)slot)) : 0;
  return object && short_slot_is_doomed(t, object) ? NULL : ebb_weak_load(self, slot);
}

void *ebb_ref_get(ebb_thread *self, ebb_ref *handle) {
  thread *t = thread_of(self);
  reference *ref = (reference *)handle;
  check_call(t, ref, __func__);
  ebb_strength strength = reference_strength(ref);
  word referent = strength == EBB_PHANTOM ? 0 : referent_now(t->space, ref);
  if (referent && strength == EBB_SOFT) {
    reference_stamp(lifetime_of(t->heap), ref, strength);
    shade(t, referent);  // The marker may have judged it by its old stamp.
  } else {
    give_out(t, referent);
  }
  return (void *)referent;
}

int ebb_ref_refers_to(ebb_thread *t, ebb_ref *ref, const void *object) {
  check_call(thread_of(t), ref, __func__);
  return referent_now(thread_of(t)->space, (reference *)ref) == (word)object;
}

void ebb_ref_clear(ebb_thread *t, ebb_ref *ref) {
  check_call(thread_of(t), ref, __func__);
  POKE(((reference *)ref)->referent, 0);
}

int ebb_ref_enqueue(ebb_thread *self, ebb_ref *ref) {
  thread *t = thread_of(self);
  ebb_ref_clear(self, ref);
  spin_lock(&t->entries->lock);
  bool delivered = deliver(t, (reference *)ref);
  spin_unlock(&t->entries->lock);
  return delivered;
}

// With the lock.
static ebb_ref *queue_take(thread *t, ebb_queue *queue) {
  reference *ref = (reference *)queue->head;
  if (!ref) return NULL;
  barrier_update(t, &queue->head, ref->next);
  barrier_update(t, &ref->next, 0);
  return (ebb_ref *)ref;
}

ebb_ref *ebb_queue_poll(ebb_thread *self, ebb_queue *queue) {
  thread *t = thread_of(self);
  check_call(t, queue, __func__);
  spin_lock(&t->entries->lock);
  ebb_ref *ref = queue_take(t, queue);
  spin_unlock(&t->entries->lock);
  return ref;
}

ebb_ref *ebb_queue_wait(ebb_thread *self, ebb_queue *queue, int64_t timeout_ns) {
  thread *t = thread_of(self);
  check_call(t, queue, __func__);
  int64_t deadline = deadline_after(os_now(), timeout_ns);
  ebb_status status = EBB_OK;
  ebb_ref *ref = NULL;
  EBB_ROOTS(self, queue);
  spin_lock(&t->entries->lock);
  while (status != EBB_EINTERRUPTED && !(ref = queue_take(t, queue)) && status == EBB_OK) {
    queue->waiters++;
    parking_join(t, (word)queue, WAITS_FOR_DELIVERY);
    spin_unlock(&t->entries->lock);
    status = parking_sleep(t, deadline, true);
    spin_lock(&t->entries->lock);
    queue->waiters--;
  }
  spin_unlock(&t->entries->lock);
  return ref;
}
