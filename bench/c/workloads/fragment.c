// Fragments the heap for a given time while the live data stays the same. Sizes drift between 64
// bytes and 8 KiB. Objects go into four pools of equal size and leave them at random; each pool is
// fed an eighth as often as the one before, so the long-lived end up scattered over old pages.
// The work done depends on the peer's speed, so the checksum counts damaged objects instead.
#include "text.h"

enum { POOLS = 4, RARITY_BITS = 3, POOL_BYTES = 64 << 20 };
enum { SMALLEST = 64, DOUBLINGS = 6, DRIFT_BYTES = 512 << 20 };

typedef struct {
  Text **texts;
  int64_t count, bytes;
} Pool;

static Pool pools[POOLS];

// The least size climbs by doublings and comes down again, a step for each `drift` bytes made.
static size_t drifting_length(uint64_t r, int64_t made, int64_t drift) {
  int64_t step = made / drift % (DOUBLINGS + DOUBLINGS);
  int64_t least = (int64_t)SMALLEST << (DOUBLINGS - llabs(step - DOUBLINGS));
  return (size_t)(least + below(r, least));
}

static void add(Thread *t, Pool *pool, size_t length) {
  Text *text = new_text(t, length);
  memset(text->bytes, (uint8_t)length, length);
  STORE(t, &pool->texts[pool->count], text);
  pool->count++;
  pool->bytes += (int64_t)(sizeof *text + length);
}

// Returns whether the object was damaged.
static bool remove_any(Thread *t, Pool *pool, uint64_t r) {
  Text **slot = &pool->texts[below(r, pool->count--)], *text = *slot;
  bool damaged = text->bytes[text->length - 1] != (uint8_t)text->length;
  pool->bytes -= (int64_t)(sizeof *text + text->length);
  release(text);
  STORE(t, slot, pool->texts[pool->count]);
  STORE(t, &pool->texts[pool->count], NULL);
  return damaged;
}

int64_t fragment(Thread *t, Job *job) {
  int64_t budget = POOL_BYTES * job->scale, slots = budget / SMALLEST + 1, made = 0, damaged = 0;
  uint64_t state = RANDOM_SEED;
  for (int i = 0; i < POOLS; i++) {
    root_add(t, &pools[i].texts);
    pools[i].texts = new_refs(t, (size_t)slots);
  }
  gaps_resume(&job->gaps);
  int64_t end = job->gaps.last + job->argument * INT64_C(1000000000);
  for (int64_t i = 0; job->gaps.last < end; i++) {
    uint64_t r = next_random(&state);
    int rarity = __builtin_ctzll(r | 1 << (RARITY_BITS * (POOLS - 1))) / RARITY_BITS;
    Pool *pool = &pools[made < POOLS * budget ? i % POOLS : rarity];  // At first, fill them all.
    size_t length = drifting_length(r, made, DRIFT_BYTES * job->scale);
    add(t, pool, length);
    made += (int64_t)length;
    while (pool->bytes > budget) damaged += remove_any(t, pool, next_random(&state));
    gaps_step(&job->gaps, i);
  }
  if (damaged) fail("an object was damaged");
  figure("live_mib", (double)(POOLS * (budget + slots * (int64_t)sizeof(Text *))) / (1 << 20));
  figure("made_mib", (double)made / (1 << 20));
  return damaged;
}
