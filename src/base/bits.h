// Bitmaps. Ranges are half open. A word has one writer at a time, unless all write it atomically;
// any thread may read it meanwhile.
#ifndef EBB_BASE_BITS_H
#define EBB_BASE_BITS_H

#include "os/base.h"

#define ALL_BITS (~UINT64_C(0))

static inline uint64_t bit_of(size_t index) { return UINT64_C(1) << (index % 64); }
static inline bool bit_test(const uint64_t *bits, size_t i) {
  return PEEK(bits[i / 64]) >> (i % 64) & 1;
}
static inline void bit_set(uint64_t *bits, size_t i) {
  POKE(bits[i / 64], bits[i / 64] | bit_of(i));
}
static inline void bit_clear(uint64_t *bits, size_t i) {
  POKE(bits[i / 64], bits[i / 64] & ~bit_of(i));
}

// False if another thread set it first.
ALWAYS_INLINE bool bit_claim(uint64_t *bits, size_t i) {
  uint64_t bit = bit_of(i);
  return !(SEQ_OR(bits[i / 64], bit) & bit);
}

// The bits of a range that lie in its first word, and in its last.
static inline uint64_t bits_from(size_t from) { return ALL_BITS << (from % 64); }
static inline uint64_t bits_until(size_t to) { return ALL_BITS >> (-to % 64); }

// The range must not be empty.
ALWAYS_INLINE void bits_fill(uint64_t *bits, size_t from, size_t to, bool value) {
  uint64_t mask = bits_from(from);
  size_t i = from / 64;
  for (; i < (to - 1) / 64; i++, mask = ALL_BITS)
    POKE(bits[i], value ? bits[i] | mask : bits[i] & ~mask);
  mask &= bits_until(to);
  POKE(bits[i], value ? bits[i] | mask : bits[i] & ~mask);
}

// The first index in the range whose bit is `value`, or `to`.
static inline size_t bits_find(const uint64_t *bits, size_t from, size_t to, bool value) {
  uint64_t flip = value ? 0 : ALL_BITS, mask = bits_from(from);
  for (size_t i = from / 64; i * 64 < to; i++, mask = ALL_BITS) {
    uint64_t found = (PEEK(bits[i]) ^ flip) & mask;
    if (found) return size_min(i * 64 + lowest_bit(found), to);
  }
  return to;
}

static inline size_t bits_count(const uint64_t *bits, size_t from, size_t to) {
  size_t count = 0;
  for (size_t i = from / 64; i * 64 < to; i++)
    count += count_ones(PEEK(bits[i]) & (i == from / 64 ? bits_from(from) : ALL_BITS) &
                        (i == (to - 1) / 64 ? bits_until(to) : ALL_BITS));
  return count;
}

#endif
