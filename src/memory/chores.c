// Work that is owed to pages: a bit for each, so that it can always be recorded.
#include "memory/space.h"

// seq_cst, in both: whoever takes the chore sees the marks that were set before it was added.
void chore_add(space *s, enum page_chore chore, uint32_t p) {
  if (bit_claim(s->chores[chore], p)) COUNT(s->chore_count[chore], 1);
}

uint32_t chore_take(space *s, enum page_chore chore) {
  for (size_t i = 0; PEEK(s->chore_count[chore]) && i * 64 < PEEK(s->top); i++) {
    for (uint64_t owed = 0; (owed = PEEK(s->chores[chore][i]));) {
      uint64_t bit = bit_of(lowest_bit(owed));
      if (!(SEQ_CLEAR(s->chores[chore][i], bit) & bit)) continue;
      COUNT(s->chore_count[chore], SIZE_MAX);
      return (uint32_t)(i * 64 + lowest_bit(owed));
    }
  }
  return NO_PAGE;
}
