// Makes spans from the core's pages, and files them by how much room the sweep found.
#include "cells.h"

// The later pages of a lone cell have no bits, and the sweep passes over this state.
enum { PAGE_CELL_TAIL = 128 };

cell_heap cells;

void cells_prepare(space *s) {
  cells.spans = calloc(s->page_count, sizeof *cells.spans);
  cells.shapes = calloc(s->page_count, sizeof *cells.shapes);
  // The heap's first address is in many a register, and must retain nothing.
  if (!cells.spans || !cells.shapes || pages_take(s, 1) != 0)
    die("no memory for the heap's tables");
  cells.space = s;
}

word cell_at(word address) {
  const space *s = cells.space;
  if (!s || !space_contains(s, address) || state_at(s, address) == PAGE_FREE) return 0;
  const cell_span *span = span_at(address);
  word start = page_start(s, span->first);
  size_t index = (address - start) / span->cell_bytes;
  return index < span->cell_count ? start + index * span->cell_bytes : 0;
}

const cell_span *span_from(uint32_t p) {
  while (p < PEEK(cells.space->top) && page_state(cells.space, p) == PAGE_FREE) p++;
  return p < PEEK(cells.space->top) ? &cells.spans[p] : NULL;
}

bool address_is_dead(word address) {
  if (!space_contains(cells.space, address)) return false;
  word cell = cell_at(address);
  return !cell || !cell_is_marked(cell);
}

// The shortest span that wastes at most an eighth.
size_t span_bytes_for(size_t cell_bytes) {
  size_t bytes = round_up(cell_bytes, PAGE_BYTES);
  while (bytes % cell_bytes > bytes / 8) bytes += PAGE_BYTES;
  return bytes;
}

static page_shape shape_of(const cell_span *span) {
  size_t bytes = span->cell_bytes, words = bytes / WORD_BYTES;
  word descriptor = span_descriptor(span);
  if (words > UINT8_MAX || kind_is_uncollectable(span->kind) || (descriptor && descriptor != bytes))
    return (page_shape){0};
  return (page_shape){.reciprocal = (uint32_t)(UINT32_MAX / bytes + 1),
                      .end = (uint16_t)(span->cell_count * bytes),
                      .words = (uint8_t)words,
                      .scanned_words = (uint8_t)(descriptor / WORD_BYTES)};
}

static size_t span_room(const cell_span *span) {
  return (span->cell_count - span->live_count) * span->cell_bytes;
}

static void span_open(buffer *b, const cell_span *span, bool is_clean) {
  b->next = page_start(cells.space, span->first);
  b->end = b->next + span->cell_count * span->cell_bytes;
  b->is_clean = is_clean;
  cells.taken_bytes += span_room(span);
}

bool span_reuse(buffer *b, unsigned kind, unsigned size_class) {
  uint32_t *list = &cells.with_room[kind][size_class];
  if (!*list) return false;
  const cell_span *span = &cells.spans[*list];
  span_open(b, span, false);
  POKE(cells.space->hole_bytes, cells.space->hole_bytes - span_room(span));
  *list = span->next;
  return true;
}

bool span_create(buffer *b, unsigned kind, size_t cell_bytes) {
  space *s = cells.space;
  size_t bytes = span_bytes_for(cell_bytes);
  if (bytes > space_limit(s)) return false;
  uint32_t count = (uint32_t)(bytes / PAGE_BYTES);
  spin_lock(&s->lock);
  uint32_t first = pages_take(s, count);
  spin_unlock(&s->lock);
  if (first == NO_PAGE) return false;
  cell_span *span = &cells.spans[first];
  *span = (cell_span){.cell_bytes = cell_bytes,
                      .page_count = count,
                      .cell_count = (uint32_t)(bytes / cell_bytes),
                      .kind = (uint8_t)kind};
  bool is_clean = true;
  for (uint32_t p = first; p < first + count; p++) {
    cells.spans[p].first = first;
    is_clean &= !s->pages[p].is_dirty;
  }
  cells.shapes[first] = shape_of(span);
  cells.uncollectable_spans += kind_is_uncollectable(kind);
  pages_set_state(s, first, 1, PAGE_OLD);
  pages_set_state(s, first + 1, count - 1, cell_bytes > CLASS_BYTES ? PAGE_CELL_TAIL : PAGE_OLD);
  span_open(b, span, is_clean);
  return true;
}

void span_free(cell_span *span) {
  space *s = cells.space;
  cells.shapes[span->first] = (page_shape){0};
  cells.uncollectable_spans -= kind_is_uncollectable(span->kind);
  spin_lock(&s->lock);
  pages_free(s, span->first, span->page_count);
  spin_unlock(&s->lock);
}

// One thread sweeps, from the lowest page up.
void cells_swept(uint32_t p, size_t marks) {
  cell_span *span = &cells.spans[cells.spans[p].first];
  span->live_count = (uint32_t)marks + (p == span->first ? 0 : span->live_count);
}

static void span_poison(const cell_span *span) {
  FOR_EACH_CELL(cell, span) {
    if (cell_is_used(cell)) continue;
    for (word *w = (word *)cell; w < (word *)(cell + span->cell_bytes); w++) *w = POISON;
  }
}

// From the top down, so that each list begins with its lowest span.
void spans_file(bool is_short, bool poisons) {
  size_t before = cells.live_bytes + cells.taken_bytes;
  memset(cells.with_room, 0, sizeof cells.with_room);
  cells.live_bytes = cells.scanned_bytes = cells.taken_bytes = 0;
  for (uint32_t p = PEEK(cells.space->top); p-- > 0;) {
    if (page_state(cells.space, p) == PAGE_FREE) continue;
    p = cells.spans[p].first;
    cell_span *span = &cells.spans[p];
    uint32_t room = span->cell_count - span->live_count;
    cells.live_bytes += span->live_count * span->cell_bytes;
    if (span_descriptor(span)) cells.scanned_bytes += span->live_count * span->cell_bytes;
    if (poisons) span_poison(span);
    if (!span->live_count) {
      span_free(span);
    } else if (room && (is_short || room >= span->cell_count / 8)) {
      uint32_t *list = &cells.with_room[span->kind][class_of(span->cell_bytes)];
      span->next = *list;
      *list = p;
      POKE(cells.space->hole_bytes, cells.space->hole_bytes + span_room(span));
    }
  }
  cells.reclaimed_before += cells.reclaimed_bytes;
  cells.reclaimed_bytes = size_less(before, cells.live_bytes);
}
