// A monotonic clock, and a log-linear histogram (32 steps per power of two, so about 3% wide) of
// the gaps between successive readings.
#ifndef BENCH_GAPS_H
#define BENCH_GAPS_H

#include <stdint.h>
#include <time.h>

static inline int64_t now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

enum { GAP_BUCKETS = 2048, STEPS_PER_GAP = 16 };

typedef struct {
  int64_t last, max, total, counts[GAP_BUCKETS];
} Gaps;

// The time since the last reading is not a gap.
static inline void gaps_resume(Gaps *g) { g->last = now_ns(); }

static inline void gaps_record(Gaps *g, int64_t gap) {
  int64_t shift = 58 - __builtin_clzll((uint64_t)gap | 32);
  g->counts[shift * 32 + (gap >> shift)]++;
  g->total++;
  if (gap > g->max) g->max = gap;
}

static inline void gaps_tick(Gaps *g) {
  int64_t t = now_ns();
  gaps_record(g, t - g->last);
  g->last = t;
}

static inline void gaps_step(Gaps *g, int64_t step) {
  if ((step & (STEPS_PER_GAP - 1)) == STEPS_PER_GAP - 1) gaps_tick(g);
}

static inline void gaps_add(Gaps *g, const Gaps *other) {
  for (int i = 0; i < GAP_BUCKETS; i++) g->counts[i] += other->counts[i];
  g->total += other->total;
  if (other->max > g->max) g->max = other->max;
}

// The upper edge of the bucket that holds quantile q, in microseconds.
static inline double gaps_quantile(const Gaps *g, double q) {
  int i = 0;
  for (int64_t seen = g->counts[0]; (double)seen < q * (double)g->total;) seen += g->counts[++i];
  int shift = i < 64 ? 0 : i / 32 - 1;
  int64_t edge = (int64_t)(i - shift * 32 + 1) << shift;
  return (double)(edge < g->max ? edge : g->max) / 1e3;
}

#endif
