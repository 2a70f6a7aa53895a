// Moving cells to other pages of their size, in a pause in which nothing is young.
//
// Invariant: a cell that has moved is no longer `old`, and holds a forwarding header until every
// slot has been updated. Its page is PAGE_VACATED meanwhile. So to visit a slot twice does no harm,
// and a move that finds no room leaves nothing to undo.
#ifndef EBB_PRECISE_MOVE_H
#define EBB_PRECISE_MOVE_H

#include "precise/collect.h"

typedef struct {
  ebb_visitor visitor;  // Updates slots.
  thread *thread;       // Whose buffers hold the copies.
  bool records;         // Slots that point into sparse pages.
  size_t moved_bytes;
} mover;

INTERNAL mover mover_new(pause_record *p);
static inline bool cell_must_stay(const space *s, word cell) {
  return bit_test(s->mark, granule_at(s, cell)) || (header_load(cell) & HEADER_PINNED);
}
// All the others, as far as there is room. Their entries follow.
INTERNAL void move_page(mover *m, uint32_t p);
// Those that it has filled so far. With `trims`, their empty blocks are freed.
INTERNAL void mover_file_pages(mover *m, bool trims);
INTERNAL void mover_finish(mover *m);  // Files the rest.

#endif
