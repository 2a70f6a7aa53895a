// Threads, the clock, and waiting.
#include "os/os.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PRIVATE_FUTEX_WAIT = 128, PRIVATE_FUTEX_WAKE = 129 };  // musl has no <linux/futex.h>.

int64_t os_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

void os_wait(uint32_t *address, uint32_t value, int64_t timeout) {
  if (timeout <= 0) return;
  int saved = errno;  // ebb_blocking_leave follows the system call whose errno the program wants.
  struct timespec span = {timeout / SECOND, timeout % SECOND};
  syscall(SYS_futex, address, PRIVATE_FUTEX_WAIT, value, timeout == EBB_FOREVER ? NULL : &span);
  errno = saved;
}

void os_wake(uint32_t *address) { syscall(SYS_futex, address, PRIVATE_FUTEX_WAKE, INT_MAX); }
void os_yield(void) { sched_yield(); }
int os_thread_id(void) { return (int)syscall(SYS_gettid); }

bool os_spawn(pthread_t *id, const char *name, size_t stack_bytes, void *(*run)(void *),
              void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(id, &attributes, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  if (started) pthread_setname_np(*id, name);
  return started;
}

bool os_stack_bounds(word *low, word *high) {
  pthread_attr_t attributes;
  void *start = NULL;
  size_t bytes = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
  pthread_attr_getstack(&attributes, &start, &bytes);
  pthread_attr_destroy(&attributes);
  *low = (word)start;
  *high = (word)start + bytes;
  return true;
}

void os_back_off(unsigned attempt) {
  uint32_t never_woken = 0;
  if (attempt < 1000)
    os_relax();
  else if (attempt < 1100)
    os_yield();
  else
    os_wait(&never_woken, 0, 50 * MICROSECOND);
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
