// A buffer is where one thread takes cells of one size and kind. It has a fresh page to itself, and
// bumps through that page's holes, which are its runs of free cells.
//
// Invariant: the cells of the open hole are `allocated`, used or not, so that the bump writes no
// bitmap. Closing the hole takes back what is left of it.
#ifndef EBB_MEMORY_BUFFER_H
#define EBB_MEMORY_BUFFER_H

#include "memory/space.h"
#include "policy/steps.h"

// Its addresses are those at which cells begin, before any header.
typedef ebb_buffer buffer;

static inline size_t buffer_used_bytes(const buffer *b) {
  return b->hole_bytes - (b->limit - b->cursor);
}

// Survivors often lie together, and then counting them is quicker than testing each.
static NOINLINE __attribute__((unused)) word past_full_runs(const space *s, word start, word end,
                                                            size_t bytes) {
  for (word next; (next = start + COUNTED_CELLS * bytes) <= end; start = next)
    if (bits_count(s->allocated, granule_at(s, start + s->header_bytes),
                   granule_at(s, next + s->header_bytes)) < COUNTED_CELLS)
      break;
  return start;
}

// Opens the next hole, once the last is used up. It has at most `most_bytes`, which is a whole
// number of cells. False at the end of the page. Takes no lock.
ALWAYS_INLINE bool buffer_advance(const space *s, buffer *b, size_t bytes, size_t most_bytes) {
  word origin = s->base - s->header_bytes, start = b->limit, end = b->end;
  for (unsigned passed = 1; start < end && bit_test(s->allocated, (start - origin) / GRANULE);
       passed++)
    start = passed % LONG_RUN_CELLS ? start + bytes : past_full_runs(s, start + bytes, end, bytes);
  if (start >= end) {
    *b = (buffer){.growth = b->growth};
    return false;
  }
  size_t from = (start - origin) / GRANULE, last = (end - bytes - origin) / GRANULE;
  size_t taken = bits_find(s->allocated, from + 1, last + 1, true);
  if (taken <= last) {
    end = origin + taken * GRANULE;
    // That cell begins at one of two words, and only one is a whole number of cells away.
    if (bytes % GRANULE && (uint32_t)(end - start) % (uint32_t)bytes) end += WORD_BYTES;
  }
  if (end - start > most_bytes) end = start + most_bytes;
  bits_fill(s->allocated, from, (end - bytes - origin) / GRANULE + 1, true);
  b->cursor = start;
  b->limit = end;
  b->hole_bytes = (uint32_t)(end - start);
  if (UNLIKELY(s->is_checked)) {
    size_t shift = cell_prefix(s, bytes) - s->header_bytes;
    checker_allow(start - shift, end - start);
  }
  return true;
}

// Returns how much of the hole was used. The buffer keeps its page.
static inline size_t buffer_close_hole(const space *s, buffer *b, size_t bytes) {
  size_t used = buffer_used_bytes(b);
  if (b->cursor < b->limit)
    bits_fill(s->allocated, granule_at(s, b->cursor + s->header_bytes),
              granule_at(s, b->limit - bytes + s->header_bytes) + 1, false);
  b->limit = b->cursor;
  b->hole_bytes = 0;
  return used;
}

// ---- supply.c. These take the lock.

typedef enum { PAGE_LISTED, PAGE_NEW } page_source;
// Gives it a fresh page, with no hole open yet. NO_PAGE if there is none of that sort.
INTERNAL uint32_t buffer_load(space *s, buffer *b, unsigned kind, unsigned size_class,
                              page_source source);
// A lone cell is made in two steps, so that it can be zeroed between them.
INTERNAL uint32_t lone_cell_reserve(space *s, size_t bytes);  // Its first block, or NO_PAGE.
INTERNAL word lone_cell_make(space *s, unsigned kind, uint32_t first, size_t bytes);

#endif
