// Threads that wait on an object. Each is an entry under that object, so it follows every move.
// A thread joins and is woken under the lock, so no wake-up is lost.
#include "lifetime/lifetime.h"

#define UNLISTED_POLL_NS MILLISECOND

void parking_join(thread *t, word object, wait_reason reason) {
  entry *e = entry_add(t, ENTRY_PARKED, object, (word)t, reason);
  POKE(t->parked, e);
  t->is_unlisted = !e;  // With no memory, it looks again now and then.
}

static bool is_to_wake(const thread *t, bool is_interruptible) {
  return (!t->is_unlisted && !SEQ_LOAD(t->parked)) ||
         (is_interruptible && SEQ_LOAD(t->is_interrupted));
}

ebb_status parking_sleep(thread *t, int64_t deadline, bool is_interruptible) {
  (void)SLEEP_UNTIL(t, &t->woken, is_to_wake(t, is_interruptible),
                    t->is_unlisted ? time_min(deadline, os_now() + UNLISTED_POLL_NS) : deadline);
  spin_lock(&t->lifetime->lock);
  bool was_woken = !t->parked && !t->is_unlisted;
  if (t->parked) entry_free(t->lifetime, t->parked);
  t->parked = NULL;
  spin_unlock(&t->lifetime->lock);
  if (was_woken) return EBB_OK;  // An interrupt waits its turn, or a notify would be lost.
  if (is_interruptible && SEQ_SWAP(t->is_interrupted, false))
    return fail(EBB_EINTERRUPTED, "the wait was interrupted");
  return os_now() < deadline ? EBB_OK : fail(EBB_ETIMEOUT, "the wait timed out");
}

static void unpark(lifetime *l, entry *e) {
  thread *t = (thread *)e->owner;
  entry_free(l, e);
  SEQ_STORE(t->parked, NULL);
  bell_ring(&t->woken);
}

bool parking_wake(lifetime *l, word object, wait_reason reason, bool all) {
  entry *longest = NULL;
  size_t count = 0;
  for (entry *e = *entry_bucket(l->space, object), *next; e; e = next) {
    next = e->next;
    if (e->object != object || e->kind != ENTRY_PARKED || e->data != reason) continue;
    if (all)
      unpark(l, e);
    else if (!count++ || e->sequence < longest->sequence)
      longest = e;
  }
  if (longest) unpark(l, longest);
  return count > 1;
}

// With the lock, or the target could wake, detach and be freed before its bell is rung.
void ebb_interrupt(ebb_thread *target) {
  thread *t = thread_of(target);
  lifetime *l = t->lifetime;
  spin_lock(&l->lock);
  SEQ_STORE(t->is_interrupted, true);
  bell_ring(&t->woken);
  spin_unlock(&l->lock);
}
