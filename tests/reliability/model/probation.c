// The pacer would seldom ask for probation in heaps as small as the model's, so here it nearly
// always does, for any young cycle.
#include "precise/collect.h"
#include "reliability/wrap.h"

WRAP(void, young_start, (pause_record * p, pause_cause cause)) {
  ebb_heap *h = p->owner->heap;
  bool insists = scramble(h->pause_number + (word)h) % 8;
  h->pacer.probation.pays |= insists;
  REAL(young_start)(p, insists ? CAUSE_ALLOCATION : cause);
}
