// The one answer to "is this address in an object?", for conservative roots, interior pointers,
// evacuation, the verifier and snapshots. It walks from the start of a run of `used` bits.
#include "heap/space.h"

// Outside a pause BUSY is a claim, not a forwarding address. A forwarded header has no length and
// points into the heap, where no type lies.
static size_t block_bytes(const space *s, word object) {
  word header = header_load(object);
  if (header_is_forwarded(header) && space_contains(s, header))
    header = header_load(header_forwardee(header));
  size_t length = header >> EBB_LENGTH_SHIFT;
  return header_is_filler(header) ? (length + 1) * WORD_BYTES
                                  : type_bytes(header_type(header), length);
}

static word cell_around(const space *s, uint32_t first, word address, bool finds_young) {
  const page *span = &s->pages[first];
  uint32_t cell = span_cell_at(s, first, address);
  if (cell >= span->cell_count) return 0;
  word object = span_object(s, first, cell);
  return bit_test(s->used, header_index(s, object)) || (finds_young && (span->young >> cell & 1))
             ? object
             : 0;
}

word block_around(const space *s, word address, bool finds_young) {
  if (!space_contains(s, address)) return 0;
  uint32_t p = page_at(s, address);
  uint8_t state = LOAD_ACQUIRE(s->states[p]);
  // Beside the program, a page that is not old may be changing hands.
  if (state == PAGE_FREE || (state == PAGE_YOUNG && !finds_young)) return 0;
  if (!page_is_small(s, p)) return cell_around(s, s->pages[p].first, address, finds_young);
  size_t index = word_index(s, address);
  if (!bit_test(s->used, index) &&
      !(finds_young && (state & PAGE_HAS_YOUNG) && address - page_start(s, p) < s->pages[p].top))
    return 0;
  word start = word_address(s, bits_run_start(s->used, p * PAGE_WORDS, index));
  for (;;) {
    // Neighbours are often alike, and then the next address does not wait for a load.
    word header = header_load(start + WORD_BYTES);
    size_t bytes = block_bytes(s, start + WORD_BYTES);
    do {
      if (start + bytes > address) return start + WORD_BYTES;
      start += bytes;
    } while (header_load(start + WORD_BYTES) == header);
  }
}

word object_around(const space *s, word address, bool finds_young) {
  word object = block_around(s, address, finds_young);
  return object && !header_is_filler(header_load(object)) ? object : 0;
}

word object_of_interior(const space *s, word pointer, word likely, bool finds_young) {
  if (likely && pointer >= likely && !header_is_large(header_load(likely)) &&
      pointer - likely < block_bytes(s, likely))
    return likely;
  return block_around(s, pointer - 1, finds_young);
}

bool slot_is_young(const space *s, word slot) {
  uint32_t p = page_at(s, slot);
  if (page_state(s, p) != PAGE_MIXED) return page_state(s, p) == PAGE_YOUNG;
  if (page_is_small(s, p)) return !bit_test(s->used, word_index(s, slot));
  return !cell_around(s, s->pages[p].first, slot, false);
}

static void run_each_object(const space *s, size_t from, size_t to, object_fn each, void *context) {
  for (word start = word_address(s, from); start < word_address(s, to);) {
    word object = start + WORD_BYTES;
    start += block_bytes(s, object);
    if (!header_is_filler(header_load(object))) each(context, object);
  }
}

static void page_each_of_age(const space *s, uint32_t p, bool old, object_fn each, void *context) {
  if (!page_is_small(s, p)) {
    const page *span = &s->pages[p];
    for (uint32_t cell = 0; span->first == p && cell < span->cell_count; cell++) {
      word object = span_object(s, p, cell);
      if (old ? bit_test(s->used, header_index(s, object)) : span->young >> cell & 1)
        each(context, object);
    }
    return;
  }
  size_t to = p * PAGE_WORDS, end = to + (old ? PAGE_WORDS : s->pages[p].top / WORD_BYTES);
  for (size_t from; (from = bits_find(s->used, to, end, old)) < end;) {
    to = bits_find(s->used, from, end, !old);
    run_each_object(s, from, to, each, context);
  }
}

void page_each_old_object(const space *s, uint32_t p, object_fn each, void *context) {
  if (page_state(s, p) & PAGE_HAS_OLD) page_each_of_age(s, p, true, each, context);
}

void page_each_original(const space *s, uint32_t p, object_fn each, void *context) {
  page_each_of_age(s, p, true, each, context);
}

void page_each_object(const space *s, uint32_t p, object_fn each, void *context) {
  page_each_old_object(s, p, each, context);
  if (page_state(s, p) & PAGE_HAS_YOUNG) page_each_of_age(s, p, false, each, context);
}

void space_each_object(const space *s, object_fn each, void *context) {
  for (uint32_t p = 0; p < s->top; p++) page_each_object(s, p, each, context);
}
