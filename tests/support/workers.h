// More threads on a test's heap. They check with `require`, and are ordered by semaphores.
#ifndef SUPPORT_WORKERS_H
#define SUPPORT_WORKERS_H

#include <pthread.h>
#include <semaphore.h>

#include "support/harness.h"

#ifdef __APPLE__
#include "support/apple.h"
#endif

typedef void worker_body(ebb_thread *t, void *data);
typedef struct worker worker;

// Runs `body` on a new thread, attached to the heap of `t`.
worker *start_worker(ebb_thread *t, worker_body *body, void *data);
// These three wait inside a blocking region.
void join_worker(ebb_thread *t, worker *started);
void run_workers(ebb_thread *t, size_t count, worker_body *body, void *data);
void await(ebb_thread *t, sem_t *semaphore);

// Threads that are attached to nothing at first. Joining enters no blocking region, so a test hangs
// if it was wrongly left running.
pthread_t start_bare_thread(void *(*body)(void *), void *argument);
void *join_bare_thread(pthread_t id);
void compact_on_another_thread(ebb_heap *heap);

// A semaphore for each direction between a test and its worker.
typedef struct baton {
  sem_t to_test, to_worker;
} baton;
void init_baton(baton *pair);

#endif
