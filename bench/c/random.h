// The random numbers of every benchmark; the Java and Go versions give the same ones.
#ifndef BENCH_RANDOM_H
#define BENCH_RANDOM_H

#include <stdint.h>

#define RANDOM_SEED UINT64_C(88172645463325252)

static inline uint64_t next_random(uint64_t *state) {
  *state ^= *state << 13;
  *state ^= *state >> 7;
  *state ^= *state << 17;
  return *state;
}

// Maps the high half of a random word to 0..limit-1, without a division.
static inline int64_t below(uint64_t random, int64_t limit) {
  return (int64_t)((random >> 32) * (uint64_t)limit >> 32);
}

#endif
