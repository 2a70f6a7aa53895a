// What evacuation and compaction share: see move.h.
#include "precise/move.h"

static word update_slot(ebb_visitor *v, word *slot) {
  word object = object_in(v->space, *slot);
  if (!object) return 0;
  if (flags_at(v->space, object) & PAGE_VACATED) {
    stale_address stale = {object};
    object = object_now_at(stale);
    if (object != stale.bits) slot_follow(slot, stale, object);
  } else if (((mover *)v)->records) {
    sparse_record_if_needed(v->space, object, visitor_record(v, slot));
  }
  return object;
}

static word update_interior(ebb_visitor *v, word *slot) {
  stale_address base = {object_of_interior(v->space, *slot)};
  word now = base.bits;
  if (update_slot(v, &now) != base.bits) slot_follow(slot, base, now);
  return *slot;
}

mover mover_new(pause_record *p) {
  space *s = p->owner->space;
  ASSERT(heap_is_paused(p->owner->heap) && s->young_phase == YOUNG_IDLE &&
         s->fresh_pages == NO_PAGE);
  return (mover){{.space = s, .slot = update_slot, .interior = update_interior},
                 .thread = p->owner};
}

static word take_cell_like(mover *m, const page *source) {
  space *s = m->visitor.space;
  buffer *b = &m->thread->fast.buffers[source->kind][source->size_class];
  while (b->cursor == b->limit && !buffer_advance(s, b, source->cell_bytes, SIZE_MAX)) {
    b->growth = PAGE_DOUBLINGS;
    if (buffer_load(s, b, source->kind, source->size_class, PAGE_LISTED) == NO_PAGE &&
        buffer_load(s, b, source->kind, source->size_class, PAGE_NEW) == NO_PAGE)
      return 0;
  }
  b->cursor += source->cell_bytes;
  return b->cursor - source->cell_bytes + WORD_BYTES;
}

void move_page(mover *m, uint32_t p) {
  space *s = m->visitor.space;
  page *source = &s->pages[p];
  page_set_flags(s, p, (page_flags(s, p) & (uint8_t)~PAGE_SPARSE) | PAGE_VACATED);
  FOR_EACH_CELL(cell, s, p) {
    size_t granule = granule_at(s, cell);
    if (!bit_test(s->old, granule) || cell_must_stay(s, cell)) continue;
    word copy = take_cell_like(m, source);
    if (!copy) break;
    size_t bytes = object_bytes(cell, header_load(cell));
    memcpy(header_of(copy), header_of(cell), bytes);
    object_forward((stale_address){cell}, copy);
    bit_set(s->old, granule_at(s, copy));
    bit_clear(s->old, granule);
    source->old_count--;
    m->moved_bytes += bytes;
    if (UNLIKELY(s->ids)) id_move(s, cell, copy);
  }
  entries_rekey_page(s, p);
}

void mover_file_pages(mover *m, bool trims) {
  space *s = m->visitor.space;
  for (uint32_t p; (p = s->fresh_pages) != NO_PAGE;) {
    const page *filled = &s->pages[p];
    buffer *b = &m->thread->fast.buffers[filled->kind][filled->size_class];
    *b = (buffer){0};
    s->fresh_pages = filled->next;
    page_count_old(s, p);
    if (trims)
      page_split(s, p);
    else
      page_file(s, p, true);
  }
}

void mover_finish(mover *m) {
  mover_file_pages(m, false);
  COUNT(m->thread->heap->stats.moved_bytes, m->moved_bytes);
}
