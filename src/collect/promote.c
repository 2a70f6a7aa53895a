// Room in old pages for the copies that a pause makes. Holes come before empty pages, so that the
// heap grows only when they have run out.
#include "collect/heap.h"

void promote_range(space *s, size_t from, size_t to) {
  bits_set(s->used, from, to);
  if (space_promotes_black(s)) bits_set(s->mark, from, to);
}

static void hole_commit(space *s, hole *h) {
  if (h->start) promote_range(s, word_index(s, h->start), word_index(s, h->cursor));
}

static bool hole_replace(space *s, promoter *to, hole *h, size_t bytes) {
  hole_commit(s, h);
  while (!hole_advance(s, h, bytes, false)) {
    *h = (hole){0};
    uint32_t p = small_page_take(s, bytes, true);
    if (p == NO_PAGE) return false;
    pages_set_state(s, p, 1, PAGE_OLD);
    s->pages[p].next_young = to->pages;
    to->pages = p;
    h->start = h->cursor = h->end = page_start(s, p);
  }
  return true;
}

word promote_slow(space *s, promoter *to, size_t bytes, bool is_aligned) {
  size_t needed = bytes + (is_aligned ? WORD_BYTES : 0);
  hole *h = &to->small;
  if (h->end - h->cursor < needed && needed > MEDIUM_BYTES && h->start) h = &to->medium;
  if (h->end - h->cursor < needed && !hole_replace(s, to, h, needed)) return 0;
  if (is_aligned && h->cursor % 16 == 0) {
    write_filler(h->cursor, h->cursor + WORD_BYTES);
    h->cursor += WORD_BYTES;
  }
  h->cursor += bytes;
  return h->cursor - bytes;
}

static bool hole_is_on(const space *s, const hole *h, uint32_t p) {
  return h->start && page_at(s, h->start) == p;
}

void promoter_finish(space *s, promoter *to) {
  hole_commit(s, &to->small);
  hole_commit(s, &to->medium);
  for (uint32_t p = to->pages, next; p != NO_PAGE; p = next) {
    next = s->pages[p].next_young;
    small_page_forbid_holes(s, p);
    page_room room = small_page_measure(s, p);
    // The rest were gone through to the end, so their holes count as too small.
    if (!hole_is_on(s, &to->small, p) && !hole_is_on(s, &to->medium, p))
      room.hole_count = room.free_bytes;
    small_page_file(s, p, room);
  }
  *to = PROMOTER_START;
}
