// A window of the last million messages: everything survives a while, then dies in order.
#include "workload.h"

enum { SLOTS = 1000000, PUSHES = 10000000, PAYLOAD = 200 };

typedef struct {
  uint8_t *payload;
  int64_t id, stamp, pad;
} Message;
TYPE(Message, payload);

int64_t ring(Thread *t, Job *job) {
  int64_t size = SLOTS * job->scale, pushes = PUSHES * job->scale, sum = 0;
  Message **slots = new_refs(t, (size_t)size);
  uint8_t *payload = NULL;
  ROOTS(t, slots, payload);
  gaps_resume(&job->gaps);
  for (int64_t i = 0, at = 0; i < pushes; i++) {
    payload = memset(new_bytes(t, PAYLOAD), (uint8_t)i, PAYLOAD);
    Message *m = NEW(t, Message), *old = slots[at];
    *m = (Message){payload, i, job->gaps.last, 0};
    STORE(t, &slots[at], m);
    if (++at == size) at = 0;
    if (old && EXPLICIT_FREE) {
      release(old->payload);
      release(old);
    }
    gaps_step(&job->gaps, i);
  }
  for (int64_t i = 0; i < size; i++) sum += slots[i]->id + slots[i]->payload[0];
  return sum;
}
