// A binary heap of timers, each doubling of delay as common as the next. So every lifetime occurs,
// and each step makes many stores into one old array.
#include "text.h"

enum { TIMERS = 300000, FIRINGS = 4000000, DOUBLINGS = 24 };

typedef struct {
  Text *message;
  int64_t due;
} Timer;
TYPE(Timer, message);

static Timer *new_timer(Thread *t, uint64_t *state, int64_t now) {
  int64_t least = (int64_t)1 << below(next_random(state), DOUBLINGS);
  Text *message = new_text(t, (size_t)(16 + below(next_random(state), 128)));
  ROOTS(t, message);
  memset(message->bytes, (uint8_t)now, message->length);
  Timer *timer = NEW(t, Timer);
  *timer = (Timer){message, now + least + below(next_random(state), least)};
  return timer;
}

static void sift_up(Thread *t, Timer **queue, int64_t at, Timer *timer) {
  for (; at && queue[(at - 1) / 2]->due > timer->due; at = (at - 1) / 2)
    STORE(t, &queue[at], queue[(at - 1) / 2]);
  STORE(t, &queue[at], timer);
}

// Takes the first out, and returns the leaf that this leaves empty.
static int64_t pop(Thread *t, Timer **queue, int64_t size) {
  int64_t at = 0;
  for (int64_t child; (child = 2 * at + 1) < size; at = child) {
    if (child + 1 < size && queue[child + 1]->due < queue[child]->due) child++;
    STORE(t, &queue[at], queue[child]);
  }
  return at;
}

int64_t timers(Thread *t, Job *job) {
  int64_t sum = 0, size = TIMERS * job->scale;
  uint64_t state = RANDOM_SEED;
  Timer **queue = new_refs(t, (size_t)size);
  ROOTS(t, queue);
  for (int64_t i = 0; i < size; i++) {
    Timer *timer = new_timer(t, &state, 0);
    sift_up(t, queue, i, timer);
  }
  gaps_resume(&job->gaps);
  for (int64_t i = 0; i < steps_of(job, FIRINGS); i++) {
    Timer *timer = new_timer(t, &state, queue[0]->due), *fired = queue[0];
    sum += fired->due + fired->message->bytes[0];
    sift_up(t, queue, pop(t, queue, size), timer);
    release(fired->message);
    release(fired);
    gaps_step(&job->gaps, i);
  }
  return sum;
}
