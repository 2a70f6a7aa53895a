// The sweep turns a page's marks into its `used` bits. It reads no object.
//
// Invariant: while sweeping, only swept and fresh pages are allocated from, so a page whose epoch
// is behind belongs to the sweeper that claims it. Marks are all clear when the sweep ends.
#include "collect/heap.h"

enum { SWEEP_BATCH = 32 };

void sweep_begin(ebb_heap *h) {
  space *s = &h->space;
  s->epoch++;
  space_forget_room(s);
  h->cycle.is_short_of_memory = h->cycle.cause == CAUSE_IDLE || heap_footprint(h) > h->pacer.goal;
  h->cycle.sweep_cursor = 0;
  h->cycle.sweep_end = s->top;
}

static page_room sweep_small_page(space *s, uint32_t p) {
  size_t first = p * PAGE_BITMAP_WORDS, bytes = PAGE_BITMAP_WORDS * sizeof(uint64_t);
  memcpy(s->used + first, s->mark + first, bytes);
  memset(s->mark + first, 0, bytes);
  for (size_t i = first; s->has_kept && i < first + PAGE_BITMAP_WORDS; i++) {
    if (!s->kept[i]) continue;  // An untouched table costs no memory.
    s->used[i] |= s->kept[i];
    s->kept[i] = 0;
  }
  if (UNLIKELY(s->ids)) ids_sweep_page(s, p);
  small_page_forbid_holes(s, p);
  return small_page_measure(s, p);
}

// Large objects never move, so a sparse span that nobody draws on gives back its free cells
// instead.
static void sweep_span(space *s, uint32_t p, bool is_short_of_memory) {
  page *span = &s->pages[p];
  for (uint32_t cells = span->taken; cells; cells &= cells - 1) {
    word object = span_object(s, p, lowest_bit(cells));
    size_t index = header_index(s, object);
    if (object_is_dead(s, object)) bit_clear(s->used, index);
    if (UNLIKELY(s->ids) && !bit_test(s->used, index)) id_move(s, object, 0);
    bit_clear(s->mark, index);
    if (bit_test(s->kept, index)) bit_clear(s->kept, index);
  }
  span_settle(s, p, false);
  bool is_sparse = span->taken && count_ones(span->taken) <= span->cell_count / 2;
  if (is_sparse && is_short_of_memory && !span->is_in_demand && !s->poisons)
    span_release_free_cells(s, p);
  span->is_in_demand = false;
}

static void file_swept_page(space *s, uint32_t p, page_room room) {
  if (CELL_HEAP) {
    cells_swept(p, (PAGE_BYTES - room.free_bytes) / WORD_BYTES);
    return;
  }
  if (page_state(s, p) == PAGE_SPARSE) {
    if (room.free_bytes < PAGE_BYTES) return;
    s->sparse[s->pages[p].sparse].page = NO_PAGE;  // Nothing is left to evacuate.
  }
  small_page_file(s, p, room);
}

bool sweep_some(ebb_heap *h) {
  space *s = &h->space;
  uint32_t claimed[SWEEP_BATCH];
  page_room rooms[SWEEP_BATCH];
  size_t count = 0;
  spin_lock_politely(&s->lock);
  uint32_t start = h->cycle.sweep_cursor,
           end = (uint32_t)size_min(start + SWEEP_BATCH, h->cycle.sweep_end);
  h->cycle.sweep_cursor = end;
  for (uint32_t p = start; p < end; p++) {
    if (!(page_state(s, p) & PAGE_HAS_OLD) || s->pages[p].epoch == s->epoch) continue;
    s->pages[p].epoch = s->epoch;
    if (page_is_small(s, p))
      claimed[count++] = p;
    else if (s->pages[p].first == p)
      sweep_span(s, p, h->cycle.is_short_of_memory);
  }
  spin_unlock(&s->lock);
  if (!count) return start < end;
  for (size_t i = 0; i < count; i++) rooms[i] = sweep_small_page(s, claimed[i]);
  spin_lock_politely(&s->lock);
  for (size_t i = 0; i < count; i++) file_swept_page(s, claimed[i], rooms[i]);
  spin_unlock(&s->lock);
  return true;
}
