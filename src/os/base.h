// What every file needs: the word, linkage, and short names for atomics.
//
// The library is built as one translation unit, in which INTERNAL functions are static. Each file
// also compiles alone, for the linters and for tests of internals.
#ifndef EBB_OS_BASE_H
#define EBB_OS_BASE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

// The system's layer. Linux can run the plain POSIX one too, which is how that is tested.
#if defined(_WIN32)
#define OS_WINDOWS 1
#elif defined(__linux__) && !defined(EBB_PLAIN_POSIX)
#define OS_LINUX 1
#else
#define OS_POSIX 1
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ebb.h"

#ifdef OS_WINDOWS
#define HIDDEN
#define PRINTF_LIKE(text, first) __attribute__((format(__MINGW_PRINTF_FORMAT, text, first)))
#else
#define HIDDEN __attribute__((visibility("hidden")))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#endif
#ifndef INTERNAL
#define INTERNAL HIDDEN
#endif
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
// For a hot path through many small functions: all that it calls is inlined, unless it is NOINLINE.
#define FLATTEN __attribute__((flatten))
// The priority of a constructor that runs before the host's own, or a destructor that runs after.
#define BEFORE_THE_HOST 101
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

// A slot, whatever type the program gave it.
typedef ebb_word_ word;
_Static_assert(sizeof(word) == 8, "ebb needs a 64-bit target");

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

// Relaxed: for statistics, hints, and values that a lock or a pause orders.
#define PEEK(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define POKE(x, v) __atomic_store_n(&(x), (v), __ATOMIC_RELAXED)
#define COUNT(x, n) __atomic_add_fetch(&(x), (n), __ATOMIC_RELAXED)
// The rest name their partner where they are used.
#define LOAD_ACQUIRE(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(x, v) __atomic_store_n(&(x), (v), __ATOMIC_RELEASE)
#define SEQ_LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
// A swap, as on x86-64 anyway. qemu lets a load pass AArch64's store instruction, losing wake-ups.
#define SEQ_STORE(x, v) ((void)__atomic_exchange_n(&(x), (v), __ATOMIC_SEQ_CST))
#define SEQ_ADD(x, n) __atomic_add_fetch(&(x), (n), __ATOMIC_SEQ_CST)
#define SEQ_SWAP(x, v) __atomic_exchange_n(&(x), (v), __ATOMIC_SEQ_CST)
#define SEQ_OR(x, bits) __atomic_fetch_or(&(x), (bits), __ATOMIC_SEQ_CST)
#define SEQ_CLEAR(x, bits) __atomic_fetch_and(&(x), ~(bits), __ATOMIC_SEQ_CST)
#define SEQ_CAS(x, expected, v) \
  __atomic_compare_exchange_n(&(x), &(expected), (v), false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

static inline size_t size_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t size_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t size_less(size_t a, size_t b) { return a > b ? a - b : 0; }
static inline int64_t time_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }
static inline unsigned lowest_bit(uint64_t bits) { return (unsigned)__builtin_ctzll(bits); }
static inline unsigned highest_bit(uint64_t bits) { return 63 - (unsigned)__builtin_clzll(bits); }
static inline size_t count_ones(uint64_t bits) { return (size_t)__builtin_popcountll(bits); }

static inline bool is_all_zero(const void *start, size_t bytes) {
  return !*(const char *)start && memcmp(start, (const char *)start + 1, bytes - 1) == 0;
}

// Spreads a word's bits over the result's.
static inline uint32_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 31)) * UINT64_C(0x9e3779b97f4a7c15);
  return (uint32_t)(((bits ^ (bits >> 29)) * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

#endif
