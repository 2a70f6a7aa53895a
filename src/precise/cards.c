// The cards that were dirty at a snapshot. A young cycle scans the old objects on them, and a full
// one has no use for them.
//
// Invariant: they are all clean by the next snapshot, which gives them back to the barrier. A dirty
// card is in an object that was reachable when it was written, so its page holds still meanwhile.
#include "precise/tracer.h"

void cards_begin(ebb_heap *h) {
  precise_of(h)->cards = (card_scan){.end = round_up(h->space.top * BLOCK_CARDS, RUN_CARDS)};
}

bool cards_are_left(const ebb_heap *h) {
  const card_scan *scan = &precise_of(h)->cards;
  return PEEK(scan->cursor) < scan->end;
}

// Claims the next run with a dirty card, and the clean ones before it. False if none is left.
static bool claim_run(ebb_heap *h, size_t *from, size_t *to) {
  card_scan *scan = &precise_of(h)->cards;
  spin_lock(&scan->lock);
  const uint8_t *cards = h->space.past_cards;
  size_t start = scan->cursor, end = size_min(start + SKIPPED_CARDS_MOST, scan->end);
  const uint8_t *dirty = start < end ? memchr(cards + start, 1, end - start) : NULL;
  *from = dirty ? (size_t)(dirty - cards) : end;
  *to = dirty ? round_up(*from + 1, RUN_CARDS) : end;
  POKE(scan->cursor, *to);
  spin_unlock(&scan->lock);
  return start < end;
}

static size_t elements_before(word address, word object, const ebb_type *type, size_t length) {
  size_t bytes = size_less(address, object + type->size);
  return size_min(length, (bytes + type->element_size - 1) / type->element_size);
}

// An element may begin on the card before.
static void scan_part(tracer *m, word object, word start, word end) {
  word header = header_load(object);
  const ebb_type *type = header_type(header);
  if (type_has_tracer(type)) return;
  m->traced = object;
  if (start < object + type->size) scan_struct(&m->visitor, object, header, mark_slot);
  if (!type->element_mask) return;
  size_t length = object_length(object, header);
  mark_elements(m, object, type,
                elements_before(start - type->element_size + 1, object, type, length),
                elements_before(end, object, type, length));
}

// The dirty cards from `start` to `end` lie on one page.
static void scan_cells(tracer *m, uint32_t p, word start, word end) {
  space *s = m->visitor.space;
  size_t bytes = s->pages[p].cell_bytes;
  word cell = page_first_cell(s, p), last = size_min(end, page_cells_end(s, p));
  bool has_old = false;
  for (cell += size_less(start, cell) / bytes * bytes; cell < last; cell += bytes) {
    if (!bit_test(s->old, granule_at(s, cell))) continue;
    has_old = true;
    if (bytes <= WHOLE_CELL_BYTES) {
      gray_push(m->step.thread, CYCLE_YOUNG, cell | GRAY_CARD | gray_size_hint(page_flags(s, p)));
      continue;
    }
    scan_part(m, cell, start, end);
    tracer full;
    if (!recall_begin(m, cell, &full)) continue;
    scan_part(&full, cell, start, end);
    tracer_finish(&full);
  }
  if (has_old && s->is_recalling && bytes <= WHOLE_CELL_BYTES) chore_add(s, CHORE_RECALLED, p);
  for (word card = start; has_old && s->is_on_probation && card < end; card += CARD_BYTES)
    POKE(s->cards[(card - s->base) / CARD_BYTES], 1);
}

static bool may_hold_old(const space *s, uint32_t p, word start, word end) {
  size_t bytes = s->pages[p].cell_bytes, to = granule_at(s, end);
  return bytes > WHOLE_CELL_BYTES || bits_find(s->old, granule_at(s, start - bytes), to, true) < to;
}

bool cards_scan_some(tracer *m) {
  const space *s = m->visitor.space;
  uint8_t *cards = s->past_cards;
  size_t from = 0, to = 0;
  if (!cards_are_left(m->step.thread->heap) || !claim_run(m->step.thread->heap, &from, &to))
    return false;
  for (size_t card = from; card < to;) {
    if (!cards[card++]) continue;
    word start = s->base + (card - 1) * CARD_BYTES;
    ASSERT(flags_at(s, start));
    uint32_t p = page_at(s, start);
    size_t page_end = size_min(to, (p + s->pages[p].block_count) * BLOCK_CARDS);
    while (card < page_end && cards[card]) card++;
    word end = s->base + card * CARD_BYTES;
    if ((page_flags(s, p) & PAGE_TRACED) && may_hold_old(s, p, start, end))
      scan_cells(m, p, start, end);
  }
  memset(cards + from, 0, to - from);
  return true;
}

bool cards_clean_some(ebb_heap *h) {
  size_t from = 0, to = 0;
  if (!cards_are_left(h) || !claim_run(h, &from, &to)) return false;
  memset(h->space.past_cards + from, 0, to - from);
  return true;
}
