// Cells: objects with no header. A span is a run of the core's pages, cut into cells of one size
// and kind. A cell too large for any size class has a span to itself.
//
// In the core's bitmaps a cell has the bit of its first word. `used` is set for the cells that the
// last collection kept and for those handed to a buffer since, so the rest are the holes.
#ifndef EBB_LIBGC_CELLS_H
#define EBB_LIBGC_CELLS_H

#include "collect/heap.h"

#define GRANULE ((size_t)16)
#define EXACT_BYTES ((size_t)512)  // Up to here each number of granules is a class,
#define CLASS_BYTES (64 * KIB)     // and up to here each doubling has eight.
enum { EXACT_CLASSES = EXACT_BYTES / GRANULE, SIZE_CLASSES = 1 + EXACT_CLASSES + 7 * 8 };

// The first four numbers are part of the ABI.
enum {
  KIND_ATOMIC,
  KIND_NORMAL,
  KIND_UNCOLLECTABLE,
  KIND_ATOMIC_UNCOLLECTABLE,
  KIND_TYPED,
  KIND_TYPED_ARRAY,
  KINDS_MOST = 32,
};

typedef struct {
  word descriptor;
  bool adds_size;  // To the descriptor.
  bool is_zeroed;
} cell_kind;
extern INTERNAL cell_kind kinds[KINDS_MOST];

static inline bool kind_is_uncollectable(unsigned kind) {
  return kind == KIND_UNCOLLECTABLE || kind == KIND_ATOMIC_UNCOLLECTABLE;
}

// One per page; all but `first` are those of the span's first page.
typedef struct {
  size_t cell_bytes;
  uint32_t first, page_count, cell_count, live_count, next;
  uint8_t kind;
} cell_span;

// The marker's short cut for a page of small cells that are scanned whole or not at all. Any other
// page has an `end` of 0.
typedef struct {
  uint32_t reciprocal;  // Of the cell's size, times 2^32.
  uint16_t end;         // Of the last cell.
  uint8_t words, scanned_words;
} page_shape;

// Where one thread takes cells of one size and kind.
typedef struct {
  word cursor, limit;  // The hole in use, which is zeroed if the kind is.
  word next, end;      // What is left of the span.
  word freed;          // Cells from GC_free, linked by their first words.
  uint32_t freed_bytes;
  bool is_clean;  // The span reads as zero.
} buffer;

typedef struct {
  space *space;
  cell_span *spans;
  page_shape *shapes;
  size_t live_bytes, scanned_bytes;          // At the last sweep.
  size_t taken_bytes;                        // Since.
  size_t reclaimed_bytes, reclaimed_before;  // By the last sweep, and by the others.
  size_t freed_before;                       // By GC_free, before the last collection.
  size_t uncollectable_spans;
  uint32_t with_room[KINDS_MOST][SIZE_CLASSES];  // Page 0 is never used, and ends these lists.
} cell_heap;
extern INTERNAL cell_heap cells;

static inline unsigned class_of(size_t bytes) {
  if (bytes <= EXACT_BYTES) return (unsigned)size_max((bytes + GRANULE - 1) / GRANULE, 1);
  unsigned doubling = highest_bit(bytes - 1);
  return EXACT_CLASSES + 1 + (doubling - 9) * 8 + (unsigned)((bytes - 1) >> (doubling - 3) & 7);
}

static inline size_t class_bytes(unsigned size_class) {
  if (size_class <= EXACT_CLASSES) return size_class * GRANULE;
  unsigned step = size_class - EXACT_CLASSES - 1;
  return (size_t)(9 + step % 8) << (step / 8 + 6);
}

// The address must be on a page in use.
static inline cell_span *span_at(word address) {
  return &cells.spans[cells.spans[page_at(cells.space, address)].first];
}

static inline word span_descriptor(const cell_span *span) {
  const cell_kind *kind = &kinds[span->kind];
  return kind->descriptor + (kind->adds_size ? span->cell_bytes : 0);
}

static inline bool cell_is_used(word cell) {
  return bit_test(cells.space->used, word_index(cells.space, cell));
}
static inline bool cell_is_marked(word cell) {
  return bit_test(cells.space->mark, word_index(cells.space, cell));
}
static inline void cell_mark(word cell) {
  size_t index = word_index(cells.space, cell);
  SEQ_OR(cells.space->mark[index / 64], bit_of(index));
}

#define FOR_EACH_CELL(cell, span)                                  \
  for (word cell = page_start(cells.space, (span)->first),         \
            end_ = cell + (span)->cell_count * (span)->cell_bytes; \
       cell < end_; cell += (span)->cell_bytes)

INTERNAL const cell_span *span_from(uint32_t p);  // The first that begins there or later, or NULL.
#define FOR_EACH_SPAN(span) \
  for (const cell_span *span = span_from(0); span; span = span_from(span->first + span->page_count))

INTERNAL word cell_at(word address);  // The cell around it, used or not, or 0. Needs no lock.
// For an address in the heap, once marking has ended. Nothing outside the heap dies.
INTERNAL bool address_is_dead(word address);

// The rest need the lock.
INTERNAL void cells_prepare(space *s);
INTERNAL size_t span_bytes_for(size_t cell_bytes);
INTERNAL bool span_reuse(buffer *b, unsigned kind, unsigned size_class);
INTERNAL bool span_create(buffer *b, unsigned kind, size_t cell_bytes);
INTERNAL void span_free(cell_span *span);
// After the core's sweep. A span that is nearly full is worth filling only if memory `is_short`.
INTERNAL void spans_file(bool is_short, bool poisons);

#endif
