// Large objects. Up to a mebibyte they share spans, in sixteen sizes per doubling; a span is just
// long enough to waste at most a thirty-second. Beyond that each has whole pages to itself.
//
// A cell's bit in `taken` says that it holds an object, and in `young` that the object is young.
#include "heap/space.h"

#define PREFAULT_MOST (256 * MIB)

static size_t cell_bytes_for(size_t object_bytes) {
  size_t bytes = object_bytes + WORD_BYTES;
  return round_up(bytes,
                  bytes > SHARED_CELL_MAX ? PAGE_BYTES : (size_t)1 << (highest_bit(bytes - 1) - 4));
}

static unsigned cell_class(size_t cell_bytes) {
  unsigned doubling = highest_bit(cell_bytes - 1);
  return (doubling - 12) * 16 + (unsigned)((cell_bytes - 1) >> (doubling - 4) & 15);
}

static uint32_t shared_span_pages(size_t cell_bytes) {
  uint32_t pages = 1;
  while (pages * PAGE_BYTES % cell_bytes > pages * PAGE_BYTES / 32) pages++;
  return pages;
}

static uint32_t all_cells(const page *span) { return (uint32_t)bits_until(span->cell_count); }

static void span_format(space *s, uint32_t first, uint32_t page_count, size_t cell_bytes) {
  page *span = &s->pages[first];
  for (uint32_t p = first; p < first + page_count; p++) s->pages[p].first = first;
  span->epoch = s->epoch;
  span->page_count = page_count;
  span->cell_bytes = cell_bytes;
  span->cell_count = (uint32_t)size_min(page_count * PAGE_BYTES / cell_bytes, 32);
}

static void span_list(space *s, uint32_t first) {
  uint32_t *list = &s->with_cells[cell_class(s->pages[first].cell_bytes)];
  s->pages[first].next = *list;
  *list = first;
}

// Takes the lowest run of neighbours out of `cells`, as offsets into the span.
static bool next_cell_run(const page *span, uint64_t *cells, size_t *from, size_t *to) {
  if (!*cells) return false;
  uint64_t carried = *cells + bit_of(lowest_bit(*cells));
  *from = lowest_bit(*cells) * span->cell_bytes;
  *to = lowest_bit(carried) * span->cell_bytes;
  *cells &= carried;
  return true;
}

// Only whole OS pages go back.
static size_t released_bytes_in(const page *span) {
  size_t unit = os_page_bytes(), bytes = 0, from = 0, to = 0;
  for (uint64_t cells = span->released; next_cell_run(span, &cells, &from, &to);)
    bytes += size_less(to / unit * unit, round_up(from, unit));
  return bytes;
}

static void set_released_cells(space *s, page *span, uint32_t cells) {
  if (span->released == cells) return;
  size_t before = released_bytes_in(span);
  span->released = cells;
  COUNT(s->released_bytes, released_bytes_in(span) - before);
}

static word make_cell_young(space *s, uint32_t first, uint32_t cell) {
  page *span = &s->pages[first];
  if (!span->young) {
    // Stores into a young page skip the barrier, which is where `stress` checks them.
    pages_set_state(s, first, span->page_count,
                    span->taken || s->poisons ? PAGE_MIXED : PAGE_YOUNG);
    span->next_young = s->nursery;
    s->nursery = first;
  }
  span->is_in_demand = true;
  span->taken |= 1U << cell;
  span->young |= 1U << cell;
  return span_object(s, first, cell);
}

// A released cell brings back the OS pages at its two ends as well.
static bool can_use_listed_span(const space *s, uint32_t first) {
  return first != NO_PAGE &&
         (!s->pages[first].released ||
          s->pages_in_use * PAGE_BYTES + s->pages[first].cell_bytes + 2 * os_page_bytes() <=
              space_limit(s));
}

word cell_take(space *s, size_t bytes) {
  size_t cell_bytes = cell_bytes_for(bytes);
  uint32_t *list = &s->with_cells[cell_class(cell_bytes)];
  if (!can_use_listed_span(s, *list)) {
    uint32_t count = shared_span_pages(cell_bytes), first = pages_take(s, count);
    if (first == NO_PAGE) {  // The heap is nearly full, so take the least that will do.
      count = (uint32_t)(round_up(cell_bytes, PAGE_BYTES) / PAGE_BYTES);
      if ((first = pages_take(s, count)) == NO_PAGE) return 0;
    }
    span_format(s, first, count, cell_bytes);
    span_list(s, first);
  }
  page *span = &s->pages[*list];
  uint32_t cell = lowest_bit(~span->taken);
  word object = make_cell_young(s, *list, cell);
  set_released_cells(s, span, span->released & ~(1U << cell));
  if (span->taken == all_cells(span)) *list = span->next;
  space_allow(s, object - CELL_PREFIX, object + bytes - WORD_BYTES);
  return object;
}

bool cell_has_room(const space *s, size_t bytes) {
  size_t cell_bytes = cell_bytes_for(bytes);
  return (cell_bytes <= SHARED_CELL_MAX &&
          can_use_listed_span(s, s->with_cells[cell_class(cell_bytes)])) ||
         pages_have_room(s, cell_bytes);
}

uint32_t lone_span_pages(size_t bytes) { return (uint32_t)(cell_bytes_for(bytes) / PAGE_BYTES); }

uint32_t lone_span_take(space *s, size_t bytes) {
  return bytes > space_limit(s) ? NO_PAGE : pages_take(s, lone_span_pages(bytes));
}

void lone_span_zero(space *s, uint32_t span, size_t bytes) {
  uint32_t end = span + lone_span_pages(bytes);
  space_allow(s, page_start(s, span), page_start(s, end));
  bool is_cold = !s->pages[end - 1].is_dirty;
  for (uint32_t p = span; p < end; p++)
    if (s->pages[p].is_dirty) memset((void *)page_start(s, p), 0, PAGE_BYTES);
  // Or the program would stall at each first touch. Beyond this, it may well mean to touch little.
  if (is_cold && bytes <= PREFAULT_MOST) os_prefault(page_start(s, span), bytes);
}

word lone_span_make_young(space *s, uint32_t span, size_t bytes) {
  span_format(s, span, lone_span_pages(bytes), cell_bytes_for(bytes));
  return make_cell_young(s, span, 0);
}

// Leaving the list takes a search, but a span that has just had young cells is near its head.
static void span_unlist(space *s, uint32_t first) {
  uint32_t *link = &s->with_cells[cell_class(s->pages[first].cell_bytes)];
  while (*link != first) link = &s->pages[*link].next;
  *link = s->pages[first].next;
}

void span_settle(space *s, uint32_t first, bool listed) {
  page *span = &s->pages[first];
  listed = listed && span->taken != all_cells(span);
  for (uint32_t cells = span->taken; cells; cells &= cells - 1) {
    word object = span_object(s, first, lowest_bit(cells));
    if (bit_test(s->used, header_index(s, object))) continue;
    span->taken &= ~(1U << lowest_bit(cells));
    space_forbid(s, object - CELL_PREFIX, object - CELL_PREFIX + span->cell_bytes);
  }
  span->young = 0;
  if (!span->taken) {
    if (listed) span_unlist(s, first);
    set_released_cells(s, span, 0);
    pages_free(s, first, span->page_count);
    return;
  }
  if (page_state(s, first) != PAGE_OLD) pages_set_state(s, first, span->page_count, PAGE_OLD);
  if (!listed && span->taken != all_cells(span)) span_list(s, first);
}

void span_release_free_cells(space *s, uint32_t first) {
  page *span = &s->pages[first];
  uint32_t free_cells = all_cells(span) & ~span->taken;
  if (free_cells == span->released) return;
  size_t from = 0, to = 0;
  for (uint64_t cells = free_cells; next_cell_run(span, &cells, &from, &to);)
    if (!os_release(page_start(s, first) + from, to - from)) return;
  set_released_cells(s, span, free_cells);
}
