// macOS has no unnamed semaphores and no barriers. These stand in, as far as the tests use them.
#ifndef SUPPORT_APPLE_H
#define SUPPORT_APPLE_H

#include <pthread.h>
#include <semaphore.h>

typedef struct counter {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  unsigned count, parties;
} counter;

static inline int counter_init(counter *c, unsigned count, unsigned parties) {
  c->count = count;
  c->parties = parties;
  return pthread_mutex_init(&c->mutex, NULL) | pthread_cond_init(&c->changed, NULL);
}

static inline void counter_unlock(void *c) { pthread_mutex_unlock(&((counter *)c)->mutex); }

static inline int counter_post(counter *c) {
  pthread_mutex_lock(&c->mutex);
  c->count++;
  pthread_cond_broadcast(&c->changed);
  return pthread_mutex_unlock(&c->mutex);
}

static inline int counter_take(counter *c) {
  pthread_mutex_lock(&c->mutex);
  pthread_cleanup_push(counter_unlock, c);
  while (!c->count) pthread_cond_wait(&c->changed, &c->mutex);
  c->count--;
  pthread_cleanup_pop(1);
  return 0;
}

static inline int counter_meet(counter *c) {
  pthread_mutex_lock(&c->mutex);
  unsigned all = (c->count++ / c->parties + 1) * c->parties;
  pthread_cond_broadcast(&c->changed);
  while (c->count < all) pthread_cond_wait(&c->changed, &c->mutex);
  return pthread_mutex_unlock(&c->mutex);
}

#define sem_t counter
#define sem_init(c, is_shared, count) counter_init(c, count, 0)
#define sem_post counter_post
#define sem_wait counter_take
#define pthread_barrier_t counter
#define pthread_barrier_init(c, attributes, parties) counter_init(c, 0, parties)
#define pthread_barrier_wait counter_meet

#endif
