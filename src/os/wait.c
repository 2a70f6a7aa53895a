// Bells and spinlocks, on the system's way to sleep until a word changes.
#include "os/os.h"

void bell_wake(bell *b, uint32_t armed_state) {
  // Of several who ring at once, one wakes the sleepers.
  if (SEQ_CAS(b->state, armed_state, armed_state + 1)) os_wake_all(&b->state);
}

bool bell_listen(bell *b, uint32_t *armed_state, int64_t deadline) {
  int64_t left = deadline == EBB_FOREVER ? EBB_FOREVER : deadline - os_now();
  if (left <= 0) return false;
  if (!*armed_state) {
    *armed_state = SEQ_OR(b->state, BELL_ARMED) | BELL_ARMED;
    return true;
  }
  os_sleep_on(&b->state, *armed_state, left);
  *armed_state = 0;
  return true;
}

// acquire and release: pair with each other.
void run_once_only(once *o, void (*run)(void)) {
  if (LOAD_ACQUIRE(o->is_done)) return;
  mutex_lock(&o->lock);
  if (!o->is_done) run();
  STORE_RELEASE(o->is_done, true);
  mutex_unlock(&o->lock);
}

void os_back_off(unsigned attempt) {
  if (attempt < 1000)
    os_relax();
  else if (attempt < 1100)
    os_yield();
  else
    os_nap(50 * MICROSECOND);
}

void spin_lock_contended(spinlock *lock) {
  COUNT(lock->waiting, 1);
  // acquire: pairs with spin_unlock.
  for (unsigned i = 0; PEEK(lock->held) || __atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);)
    os_back_off(i++);
  COUNT(lock->waiting, UINT32_MAX);
}
