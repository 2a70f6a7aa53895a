// Eight threads in a row. Each takes batches of messages from the one before, keeps them a while,
// and sends new ones on, so every object dies on another thread than the one that made it.
// Waiting on a queue is not a gap; waiting for a core is.
#include <semaphore.h>

#include "workload.h"

enum { STAGES = 8, QUEUE = 16, BATCHES = 10000, BATCH = 256, KEPT = 128, BODY = 48 };

typedef struct Parcel {
  struct Parcel *next;
  uint8_t *body;
  int64_t value;
} Parcel;
TYPE(Parcel, next, body);

// Queue i leads into stage i, and has one writer and one reader.
typedef struct {
  Parcel **slots;
  sem_t filled[STAGES], vacant[STAGES];
  int64_t batches, kept;
  bool frees;
} Line;

static void take_turn(Thread *t, sem_t *turn) {
  if (sem_trywait(turn) == 0) return;
  blocking_enter(t);
  while (sem_wait(turn) != 0) continue;  // Boehm's signals interrupt it.
  blocking_leave(t);
}

static Parcel **slot_of(Line *line, int64_t stage, int64_t i) {
  return &line->slots[stage * QUEUE + i % QUEUE];
}

static Parcel *receive(Thread *t, Line *line, int stage, int64_t i) {
  take_turn(t, &line->filled[stage]);
  Parcel *batch = *slot_of(line, stage, i);
  STORE(t, slot_of(line, stage, i), NULL);
  sem_post(&line->vacant[stage]);
  return batch;
}

static void send_on(Thread *t, Line *line, int stage, int64_t i, Parcel *batch) {
  ROOTS(t, batch);
  take_turn(t, &line->vacant[stage]);
  STORE(t, slot_of(line, stage, i), batch);
  sem_post(&line->filled[stage]);
}

// A new batch, made from `from` if there is one.
static Parcel *derive(Thread *t, Gaps *gaps, Parcel *from, int64_t seed) {
  Parcel *batch = NULL;
  uint8_t *body = NULL;
  ROOTS(t, from, batch, body);
  for (int i = 0; i < BATCH; i++) {
    int64_t value = from ? from->value + from->body[BODY - 1] + 1 : seed + i;
    if (from) from = from->next;
    body = memset(new_bytes(t, BODY), (uint8_t)value, BODY);
    Parcel *parcel = NEW(t, Parcel);
    *parcel = (Parcel){batch, body, value};
    batch = parcel;
    gaps_step(gaps, i);
  }
  return batch;
}

static void drop(Parcel *batch) {
  while (EXPLICIT_FREE && batch) {
    Parcel *next = batch->next;
    release(batch->body);
    release(batch);
    batch = next;
  }
}

static int64_t run_stage(Thread *t, Worker *worker) {
  Line *line = worker->shared;
  int stage = worker->index;
  int64_t sum = 0;
  Parcel **latest = new_refs(t, (size_t)line->kept);
  ROOTS(t, latest);
  for (int64_t i = 0; i < line->batches; i++) {
    Parcel *batch = stage ? receive(t, line, stage, i) : NULL;
    Parcel **oldest = &latest[i % line->kept];
    gaps_resume(&worker->gaps);
    if (*oldest) sum += (*oldest)->value;
    drop(*oldest);
    STORE(t, oldest, batch);
    if (stage + 1 < STAGES) send_on(t, line, stage + 1, i, derive(t, &worker->gaps, batch, i));
  }
  if (line->frees) {
    for (int64_t i = 0; i < line->kept; i++) drop(latest[i]);
    release(latest);
  }
  return sum;
}

int64_t pipeline(Thread *t, Job *job) {
  Line line = {.batches = steps_of(job, BATCHES), .kept = KEPT * job->scale};
  line.frees = frees_at_end(job);
  root_add(t, &line.slots);
  line.slots = new_refs(t, (size_t)STAGES * QUEUE);
  for (int i = 0; i < STAGES; i++) {
    sem_init(&line.filled[i], 0, 0);
    sem_init(&line.vacant[i], 0, QUEUE);
  }
  int64_t sum = run_workers(t, job, STAGES, run_stage, &line);
  release(line.slots);
  root_remove(t, &line.slots);
  return sum;
}
