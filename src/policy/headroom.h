// What the two pacers share. Headroom is what the heap may hold beyond its live data.
#ifndef EBB_POLICY_HEADROOM_H
#define EBB_POLICY_HEADROOM_H

#include "policy/policy.h"

#define HEADROOM_FOR_ANY_HEAP (16 * MIB)
#define NURSERY_LEAST (4 * MIB)    // Below this, a cycle's fixed costs show.
enum { LIMIT_RESERVE_PARTS = 6 };  // Of the room under heap_max, kept for a cycle that runs late.

static inline size_t scaled_by(size_t bytes, double factor) {
  double result = (double)bytes * factor;
  return result < (double)(SIZE_MAX / 1024) ? (size_t)result : SIZE_MAX / 1024;
}

static inline size_t headroom(const pacer *p) { return size_less(p->goal, p->live); }

static inline size_t headroom_under_limit(const pacer *p) {
  size_t room = size_less(p->limit, p->live);
  return room - room / LIMIT_RESERVE_PARTS;
}

#endif
