// Threads that wait on an object. Each is an entry under that object, so it follows every move.
// A thread joins and is woken under the lock, so no wake-up is lost.
#include "lifetime/lifetime.h"

#define UNLISTED_POLL_NS MILLISECOND

void parking_join(thread *t, word object, wait_reason reason) {
  entry *e = entry_add(t, ENTRY_PARKED, object, (word)t, reason);
  POKE(t->parked, e);
  t->is_unlisted = !e;  // With no memory, it looks again now and then.
}

static void thread_wake(thread *t) {
  SEQ_ADD(t->wakeups, 1);
  os_wake(&t->wakeups);
}

ebb_status parking_sleep(thread *t, int64_t deadline, bool is_interruptible) {
  if (t->is_unlisted)
    thread_sleep(t, &t->wakeups, PEEK(t->wakeups), time_min(UNLISTED_POLL_NS, deadline - os_now()));
  for (;;) {
    uint32_t wakeups = SEQ_LOAD(t->wakeups);  // seq_cst: pairs with thread_wake.
    int64_t left = deadline == EBB_FOREVER ? EBB_FOREVER : deadline - os_now();
    if (!PEEK(t->parked) || left <= 0 || (is_interruptible && SEQ_LOAD(t->is_interrupted))) break;
    thread_sleep(t, &t->wakeups, wakeups, left);
  }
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
  POKE(t->parked, NULL);
  thread_wake(t);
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

void ebb_interrupt(ebb_thread *target) {
  SEQ_STORE(thread_of(target)->is_interrupted, true);
  thread_wake(thread_of(target));
}
