// Runs a function on several threads, each attached to the caller's heap.
#include "workload.h"

typedef struct {
  pthread_t id;
  Heap *heap;
  int64_t (*work)(Thread *, Worker *);
  int64_t sum;
  Worker worker;
} Launch;

static void *run_attached(void *data) {
  Launch *launch = data;
  Thread *t = attach(launch->heap);
  gaps_resume(&launch->worker.gaps);
  launch->sum = launch->work(t, &launch->worker);
  detach(t);
  return NULL;
}

int64_t run_workers(Thread *t, Job *job, int count, int64_t (*work)(Thread *, Worker *),
                    void *shared) {
  Launch *launches = must(calloc((size_t)count, sizeof *launches));
  Heap *heap = heap_of(t);
  int64_t sum = 0;
  blocking_enter(t);
  for (int i = 0; i < count; i++) {
    launches[i] = (Launch){.heap = heap, .work = work, .worker = {.index = i, .shared = shared}};
    if (pthread_create(&launches[i].id, NULL, run_attached, &launches[i]))
      fail("cannot start a thread");
  }
  for (int i = 0; i < count; i++) {
    pthread_join(launches[i].id, NULL);
    gaps_add(&job->gaps, &launches[i].worker.gaps);
    sum += launches[i].sum;
  }
  blocking_leave(t);
  free(launches);
  gaps_resume(&job->gaps);
  return sum;
}
