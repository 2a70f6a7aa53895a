// Room for small objects: the holes that the `used` bitmap shows, and the lists of pages that have
// some. A listed page is old and swept, and belongs to whoever unlists it.
#include "heap/space.h"

#define ROOM_WORTH_LISTING (PAGE_BYTES / 32)
#define CHECKED_HOLES_KEPT (16 * MIB)  // Reusing a hole wipes out its poison.

bool hole_advance(const space *s, hole *h, size_t bytes, bool fills) {
  if (!h->start) return false;
  size_t page_end = (word_index(s, h->start) / PAGE_WORDS + 1) * PAGE_WORDS;
  for (size_t to = word_index(s, h->end), from;
       (from = bits_find(s->used, to, page_end, false)) < page_end;) {
    to = bits_find(s->used, from, page_end, true);
    word start = word_address(s, from), end = word_address(s, to);
    if (end - start >= bytes) {
      space_allow(s, start, end);
      *h = (hole){start, start, end};
      return true;
    }
    if (!fills) continue;
    space_allow(s, start, start + WORD_BYTES);
    write_filler(start, end);
  }
  h->cursor = h->end = word_address(s, page_end);
  return false;
}

// Bin N, from 1, has pages whose mean hole is at least HOLE_LEAST << (N - 1).
static unsigned bin_with_holes_of(size_t bytes) {
  return bytes < HOLE_LEAST ? 0 : highest_bit(bytes / HOLE_LEAST) + 1;
}
static unsigned first_bin_that_fits(size_t bytes) { return bin_with_holes_of(bytes - 1) + 1; }

static void list_page(space *s, unsigned bin, uint32_t p) {
  size_t *total = bin ? &s->hole_bytes : &s->waste_bytes;
  s->pages[p].next = s->with_holes[bin];
  s->with_holes[bin] = p;
  POKE(*total, *total + s->pages[p].free_bytes);
}

static uint32_t unlist_page(space *s, unsigned bin, uint32_t *link) {
  uint32_t p = *link;
  size_t *total = bin ? &s->hole_bytes : &s->waste_bytes;
  *link = s->pages[p].next;
  POKE(*total, *total - s->pages[p].free_bytes);
  return p;
}

static bool page_has_hole(const space *s, uint32_t p, size_t bytes) {
  for (size_t to = p * PAGE_WORDS, end = to + PAGE_WORDS, from;
       (from = bits_find(s->used, to, end, false)) < end;) {
    to = bits_find(s->used, from, end, true);
    if ((to - from) * WORD_BYTES >= bytes) return true;
  }
  return false;
}

// Holes vary about their mean, so the next two bins down are worth a look.
static uint32_t take_page_with_hole(space *s, size_t bytes) {
  unsigned fits = first_bin_that_fits(bytes);
  for (unsigned bin = HOLE_BINS; --bin > 0 && bin + 2 >= fits;) {
    uint32_t p = s->with_holes[bin];
    if (p != NO_PAGE && (bin >= fits || page_has_hole(s, p, bytes)))
      return unlist_page(s, bin, &s->with_holes[bin]);
  }
  return NO_PAGE;
}

// A mean says nothing of the largest hole, so a full heap looks at the pages themselves. Those that
// will not do count as waste until the next sweep, and so are looked at only once.
static uint32_t search_for_hole(space *s, size_t bytes) {
  for (unsigned bin = HOLE_BINS; --bin > 0;) {
    while (s->with_holes[bin] != NO_PAGE) {
      uint32_t p = unlist_page(s, bin, &s->with_holes[bin]);
      if (page_has_hole(s, p, bytes)) return p;
      list_page(s, 0, p);
    }
  }
  return NO_PAGE;
}

bool small_page_has_hole(const space *s, size_t bytes) {
  for (unsigned bin = HOLE_BINS; --bin > 0;)
    for (uint32_t p = s->with_holes[bin]; p != NO_PAGE; p = s->pages[p].next)
      if (page_has_hole(s, p, bytes)) return true;
  return false;
}

uint32_t small_page_take(space *s, size_t bytes, bool holes_first) {
  if (s->poisons && s->hole_bytes < CHECKED_HOLES_KEPT) holes_first = false;
  uint32_t p = holes_first ? take_page_with_hole(s, bytes) : NO_PAGE;
  if (p != NO_PAGE) {
    s->holes_given += s->pages[p].free_bytes;
    return p;
  }
  bool holes_matter = s->hole_bytes > s->pages_in_use * PAGE_BYTES / 8;
  if (holes_first) *(holes_matter ? &s->holes_missed : &s->holes_given) += PAGE_BYTES;
  p = pages_take(s, 1);
  return p == NO_PAGE ? search_for_hole(s, bytes) : p;
}

page_room small_page_measure(const space *s, uint32_t p) {
  const uint64_t *used = s->used + p * PAGE_BITMAP_WORDS;
  size_t words = 0, holes = 0;
  uint64_t before = 0;
  for (size_t i = 0; i < PAGE_BITMAP_WORDS; i++) {
    uint64_t free = ~used[i];
    words += count_ones(free);
    holes += count_ones(free & ~(free << 1 | before));
    before = free >> 63;
  }
  return (page_room){(uint32_t)(words * WORD_BYTES), (uint32_t)holes};
}

void small_page_file(space *s, uint32_t p, page_room room) {
  if (room.free_bytes == PAGE_BYTES) {
    pages_free(s, p, 1);
    return;
  }
  POKE(s->states[p], PAGE_OLD);
  if (room.free_bytes < ROOM_WORTH_LISTING) return;
  s->pages[p].free_bytes = room.free_bytes;
  list_page(s, bin_with_holes_of(room.free_bytes / room.hole_count), p);
}

void small_page_forbid_holes(const space *s, uint32_t p) {
  if (LIKELY(!s->is_checked)) return;
  word start = page_start(s, p);
  for (hole h = {start, start, start}; hole_advance(s, &h, WORD_BYTES, false);)
    space_forbid(s, h.start, h.end);
}

void space_forget_room(space *s) {
  for (int i = 0; i < HOLE_BINS; i++) s->with_holes[i] = NO_PAGE;
  for (int i = 0; i < CELL_CLASSES; i++) s->with_cells[i] = NO_PAGE;
  s->hole_bytes = s->waste_bytes = 0;
}

// Small holes first: they are the least likely to be filled.
void space_choose_sparse(space *s, size_t free_bytes, uint32_t most, size_t holes_kept,
                         int64_t deadline) {
  size_t visits = 2 * (size_t)most;
  for (unsigned bin = 0; bin < HOLE_BINS; bin++) {
    for (uint32_t *link = &s->with_holes[bin]; *link != NO_PAGE && s->sparse_count < most &&
                                               visits && (bin == 0 || s->hole_bytes > holes_kept);
         visits--) {
      if (visits % 256 == 1 && s->sparse_count > 256 && os_now() > deadline) return;
      if (s->pages[*link].free_bytes >= free_bytes)
        sparse_add(s, unlist_page(s, bin, link));
      else
        link = &s->pages[*link].next;
    }
  }
}
