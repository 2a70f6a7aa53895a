// Bitmaps. Ranges are half open. Only bit_test may race with a writer.
#ifndef EBB_HEAP_BITS_H
#define EBB_HEAP_BITS_H

#include "os/base.h"

#define ALL_BITS (~UINT64_C(0))

static inline uint64_t bit_of(size_t index) { return UINT64_C(1) << (index % 64); }
static inline bool bit_test(const uint64_t *bits, size_t i) {
  return PEEK(bits[i / 64]) >> (i % 64) & 1;
}
static inline void bit_set(uint64_t *bits, size_t i) { bits[i / 64] |= bit_of(i); }
static inline void bit_clear(uint64_t *bits, size_t i) { bits[i / 64] &= ~bit_of(i); }

// The bits of a range that lie in its first word, and in its last.
static inline uint64_t bits_from(size_t from) { return ALL_BITS << (from % 64); }
static inline uint64_t bits_until(size_t to) { return ALL_BITS >> (-to % 64); }

static inline void bits_set(uint64_t *bits, size_t from, size_t to) {
  if (from == to) return;
  uint64_t mask = bits_from(from);
  size_t i = from / 64;
  for (; i < (to - 1) / 64; i++, mask = ALL_BITS) bits[i] |= mask;
  bits[i] |= mask & bits_until(to);
}

// The first index in the range whose bit is `value`, or `to`.
static inline size_t bits_find(const uint64_t *bits, size_t from, size_t to, bool value) {
  uint64_t flip = value ? 0 : ALL_BITS, mask = bits_from(from);
  for (size_t i = from / 64; i * 64 < to; i++, mask = ALL_BITS) {
    uint64_t found = (bits[i] ^ flip) & mask;
    if (found) return size_min(i * 64 + lowest_bit(found), to);
  }
  return to;
}

// Where the run of equal bits around `index` begins; `floor` is a multiple of 64.
static inline size_t bits_run_start(const uint64_t *bits, size_t floor, size_t index) {
  uint64_t flip = bit_test(bits, index) ? ALL_BITS : 0, mask = bits_until(index + 1);
  for (size_t i = index / 64 + 1; i-- > floor / 64; mask = ALL_BITS) {
    uint64_t other = (bits[i] ^ flip) & mask;
    if (other) return i * 64 + highest_bit(other) + 1;
  }
  return floor;
}

#endif
