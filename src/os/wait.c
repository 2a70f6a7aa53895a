// Bells and spinlocks, on Linux's futex. Raw system calls are no cancellation points.
#include "os/os.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PRIVATE_FUTEX_WAIT = 128, PRIVATE_FUTEX_WAKE = 129 };  // musl has no <linux/futex.h>.

void bell_wake(bell *b, uint32_t armed_state) {
  // Of several who ring at once, one wakes the sleepers.
  if (SEQ_CAS(b->state, armed_state, armed_state + 1))
    syscall(SYS_futex, &b->state, PRIVATE_FUTEX_WAKE, INT_MAX);
}

bool bell_listen(bell *b, uint32_t *armed_state, int64_t deadline) {
  int64_t left = deadline == EBB_FOREVER ? EBB_FOREVER : deadline - os_now();
  if (left <= 0) return false;
  if (!*armed_state) {
    *armed_state = SEQ_OR(b->state, BELL_ARMED) | BELL_ARMED;
    return true;
  }
  int saved = errno;  // ebb_blocking_leave follows the system call whose errno the program wants.
  struct timespec span = {left / SECOND, left % SECOND};
  syscall(SYS_futex, &b->state, PRIVATE_FUTEX_WAIT, *armed_state,
          deadline == EBB_FOREVER ? NULL : &span);
  errno = saved;
  *armed_state = 0;
  return true;
}

void os_yield(void) { sched_yield(); }

void os_back_off(unsigned attempt) {
  if (attempt < 1000) {
    os_relax();
  } else if (attempt < 1100) {
    os_yield();
  } else {
    int saved = errno;
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 50 * MICROSECOND}, NULL);
    errno = saved;
  }
}

void spin_lock_contended(spinlock *lock) {
  COUNT(lock->waiting, 1);
  // acquire: pairs with spin_unlock.
  for (unsigned i = 0; PEEK(lock->held) || __atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);)
    os_back_off(i++);
  COUNT(lock->waiting, UINT32_MAX);
}

// A wait that cannot last has the kernel read the word.
bool os_is_readable(const uint32_t *address) {
  return syscall(SYS_futex, address, PRIVATE_FUTEX_WAIT, UINT32_MAX, &(struct timespec){0}) == 0 ||
         errno != EFAULT;
}
