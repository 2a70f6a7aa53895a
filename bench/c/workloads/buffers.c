// Strings from 8 bytes to megabytes, each doubling of size half as common, so that every size takes
// an equal share of the bytes. A step joins a new piece to the start of a stored string.
#include "text.h"

enum { SLOTS = 250000, JOINS = 3000000, SMALLEST = 8, DOUBLINGS = 18 };

static size_t random_length(uint64_t r) {
  int64_t least = (int64_t)SMALLEST << __builtin_ctzll(r | 1 << DOUBLINGS);
  return (size_t)(least + below(r, least));
}

int64_t buffers(Thread *t, Job *job) {
  int64_t joins = steps_of(job, JOINS), size = SLOTS * job->scale, sum = 0;
  uint64_t state = RANDOM_SEED;
  Text **slots = new_refs(t, (size_t)size), *piece = NULL, *old = NULL;
  ROOTS(t, slots, piece, old);
  for (int64_t i = 0; i < joins; i++) {
    int64_t at = below(next_random(&state), size);
    size_t length = random_length(next_random(&state));
    piece = new_text(t, length);
    memset(piece->bytes, (uint8_t)i, length);
    old = slots[at] ? slots[at] : piece;
    size_t taken = old->length < length ? old->length : length;
    Text *joined = new_text(t, length + taken);
    memcpy(joined->bytes, piece->bytes, length);
    memcpy(joined->bytes + length, old->bytes, taken);
    sum += (int64_t)taken + joined->bytes[length + taken - 1];
    release(slots[at]);
    release(piece);
    STORE(t, &slots[at], joined);
    gaps_step(&job->gaps, i);
  }
  if (frees_at_end(job)) {
    for (int64_t i = 0; i < size; i++) release(slots[i]);
    release(slots);
  }
  return sum;
}
