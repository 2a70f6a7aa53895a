// Taking and leaving a lock that nobody else wants: an ebb monitor, and a pthread mutex.
#include <unistd.h>

#include "feature.h"

enum { PAIRS_PER_OBJECT = 20 };

static void *sleep_for_ever(void *data) {
  for (;;) pause();
  return data;
}

// glibc skips the atomic instructions for as long as a process has one thread.
static int64_t start_with_a_second_thread(void) {
  pthread_t id;
  if (pthread_create(&id, NULL, sleep_for_ever, NULL)) fail("cannot start a thread");
  return now_ns();
}

static int64_t finish(int64_t start, int64_t entered) {
  figure("pair_ns", (double)(now_ns() - start) / (double)entered);
  return entered / PAIRS_PER_OBJECT;
}

static int64_t monitor(Thread *t, int64_t count) {
  Target *entered = NEW(t, Target);
  EBB_ROOTS(t, entered);
  int64_t start = start_with_a_second_thread();
  for (int64_t i = 0; i < count * PAIRS_PER_OBJECT; i++) {
    check(ebb_monitor_enter(t, entered));
    entered->value++;
    check(ebb_monitor_exit(t, entered));
  }
  return finish(start, entered->value);
}

static int64_t mutex(Thread *t, int64_t count) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int64_t entered;
  (void)t;
  int64_t start = start_with_a_second_thread();
  for (int64_t i = 0; i < count * PAIRS_PER_OBJECT; i++) {
    pthread_mutex_lock(&lock);
    entered++;
    pthread_mutex_unlock(&lock);
  }
  return finish(start, entered);
}

const Feature lock_features[] = {{"monitor", monitor}, {"mutex", mutex}, {NULL, NULL}};
