// What the marker and the statistics need to know of each page, beyond what the engine keeps.
#include "cells.h"

cell_heap cells;

void cells_prepare(space *s) {
  s->header_bytes = 0;
  s->has_ages = false;
  cells.shapes = calloc(s->block_count, sizeof *cells.shapes);
  cells.special = calloc(s->block_count / 64 + 1, sizeof *cells.special);
  if (!cells.shapes || !cells.special) die("no memory for the heap's tables");
  cells.space = s;
}

static bool has_shape(const page *p) {
  word descriptor = page_descriptor(p);
  return p->cell_bytes / WORD_BYTES <= UINT8_MAX && !kind_is_special(p->kind) &&
         (!descriptor || descriptor == p->cell_bytes);
}

static bool may_be_sparse(const page *p) { return !p->size_class && !kinds[p->kind].is_zeroed; }

void page_note_created(uint32_t first) {
  const page *p = &cells.space->pages[first];
  if (kind_is_special(p->kind)) bit_claim(cells.special, first);
  if (may_be_sparse(p)) COUNT(cells.sparse_bytes, p->cell_bytes);
  for (uint32_t i = 0; has_shape(p) && i < p->block_count; i++) {
    block_shape shape = {
        .reciprocal = (uint32_t)(UINT32_MAX / p->cell_bytes + 1),
        .end = (uint16_t)size_min(size_less(p->cell_count * p->cell_bytes, i * BLOCK_BYTES),
                                  BLOCK_BYTES),
        .words = (uint8_t)(p->cell_bytes / WORD_BYTES),
        .place = (uint8_t)(2 * i + (page_descriptor(p) != 0))};
    __atomic_store(&cells.shapes[first + i], &shape, __ATOMIC_RELEASE);  // Markers may be reading.
  }
}

void page_note_freed(uint32_t first) {
  const page *p = &cells.space->pages[first];
  if (kind_is_special(p->kind)) SEQ_CLEAR(cells.special[first / 64], bit_of(first));
  if (may_be_sparse(p)) COUNT(cells.sparse_bytes, -p->cell_bytes);
  if (has_shape(p)) memset(cells.shapes + first, 0, p->block_count * sizeof *cells.shapes);
}

static void page_poison(uint32_t first) {
  FOR_EACH_CELL(cell, cells.space, first) {
    if (cell_is_used(cell)) continue;
    for (word *w = (word *)cell; w < (word *)(cell + step_); w++) *w = POISON;
  }
}

static bool note_swept_page(void *poisons, uint32_t first) {
  const page *p = &cells.space->pages[first];
  if (page_descriptor(p)) cells.scanned.cells += p->old_count * p->cell_bytes;
  if (*(bool *)poisons) page_poison(first);
  if (!p->old_count) page_note_freed(first);
  return true;
}

// Of the free cells that are left when a collection comes.
static bool room_is_stranded(const space *s) {
  return s->listed_bytes > space_footprint(s) / 8 + 4 * MIB;
}

void cells_begin_sweep(bool is_short) {
  cells.judged_bytes = cells.space->swept_live_bytes + cells.taken_bytes;
  cells.scanned.cells = cells.taken_bytes = 0;
  spin_lock(&cells.space->lock);
  cells.is_scattered = room_is_stranded(cells.space);
  sweep_begin(cells.space, is_short);
  spin_unlock(&cells.space->lock);
}

bool cells_sweep_some(bool poisons) { return sweep_some(cells.space, note_swept_page, &poisons); }

void cells_end_sweep(void) {
  cells.reclaimed_before += cells.reclaimed_bytes;
  cells.reclaimed_bytes = size_less(cells.judged_bytes, cells.space->swept_live_bytes);
}
