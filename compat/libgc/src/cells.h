// The engine's cells, as libgc uses them: with no header, no ages, and sizes in whole granules.
//
// A cell is `allocated` if the last collection kept it, or if a buffer has had it since.
#ifndef EBB_LIBGC_CELLS_H
#define EBB_LIBGC_CELLS_H

#include "engine/mark.h"
#include "memory/buffer.h"

#define EXACT_BYTES ((size_t)512)  // Up to here each number of granules is a class.

// The first four numbers are part of the ABI.
enum {
  KIND_ATOMIC,
  KIND_NORMAL,
  KIND_UNCOLLECTABLE,
  KIND_ATOMIC_UNCOLLECTABLE,
  KIND_TYPED,
  KIND_TYPED_ARRAY,
  KINDS_MOST = CELL_KINDS,
};

typedef int (*disclaim_fn)(void *object);
typedef void (*describe_fn)(void *object, char *text);

typedef struct {
  word descriptor;
  bool adds_size;  // To the descriptor.
  bool is_zeroed;
  bool marks_from_all;  // What its dead cells reach lasts until they have been disclaimed.
  disclaim_fn disclaim;
  describe_fn describe;
} cell_kind;
extern INTERNAL cell_kind kinds[KINDS_MOST];

// How to scan a cell. The low two bits say what the rest is; the encoding is part of the ABI.
enum {
  DESCRIPTOR_LENGTH,
  DESCRIPTOR_BITMAP,
  DESCRIPTOR_PROC,
  DESCRIPTOR_IN_OBJECT,
  DESCRIPTOR_TAG = 3
};

static inline bool kind_is_uncollectable(unsigned kind) {
  return kind == KIND_UNCOLLECTABLE || kind == KIND_ATOMIC_UNCOLLECTABLE;
}
static inline bool kind_is_typed(unsigned kind) {
  return kind == KIND_TYPED || kind == KIND_TYPED_ARRAY;
}
// Its pages are gone through in each collection, whatever points at them.
static inline bool kind_is_special(unsigned kind) {
  return kind > KIND_NORMAL && !kind_is_typed(kind);
}
// Scanning it may run the client's code, or read memory whose changes nobody tracks.
static inline bool kind_needs_stop(unsigned kind) {
  return kind > KIND_TYPED_ARRAY && (kinds[kind].descriptor & DESCRIPTOR_TAG) >= DESCRIPTOR_PROC;
}

// The marker's short cut for a block of small cells that are scanned whole or not at all. Any other
// block has an `end` of 0.
typedef struct {
  _Alignas(8) uint32_t reciprocal;  // Of the cell's size, times 2^32.
  uint16_t end;                     // Of the page's last cell, if that is in this block.
  uint8_t words;
  uint8_t place;  // Twice its index in its page, plus 1 if the cells are scanned.
} block_shape;

// Where one thread takes cells of one size and kind.
typedef struct {
  buffer holes;  // The open one is zeroed if the kind is.
  word freed;    // Cells from GC_free, linked by their first words.
  uint32_t freed_bytes;
  uint32_t shared_bytes;  // That the thread has taken from the shared supply instead.
} supply;

typedef struct {
  space *space;
  block_shape *shapes;
  uint64_t *special;      // A bit at the first block of each page of such a kind. Atomic.
  size_t sparse_bytes;    // In lone cells that are not zeroed, and so may stay untouched. Atomic.
  scanned_bytes scanned;  // By the last collection.
  size_t taken_bytes;     // Since its sweep began,
  size_t judged_bytes;    // and all that was live or taken before that.
  size_t reclaimed_bytes, reclaimed_before;  // By the last sweep, and by the others.
  size_t freed_before;                       // By GC_free, before the last collection.
  bool is_scattered;  // Much of the room between survivors went unused, from one sweep to the next.
} cell_heap;
extern INTERNAL cell_heap cells;

static inline unsigned granule_class_of(size_t bytes) {
  return class_of(round_up(size_max(bytes, 1), GRANULE));
}

// The address must be on a page in use.
static inline const page *page_around(word address) {
  return &cells.space->pages[page_at(cells.space, address)];
}

static inline word page_descriptor(const page *p) {
  const cell_kind *kind = &kinds[p->kind];
  return kind->descriptor + (kind->adds_size ? p->cell_bytes : 0);
}

static inline bool cell_is_used(word cell) { return cell_is_allocated(cells.space, cell); }
static inline bool cell_is_marked(word cell) {
  return bit_test(cells.space->mark, granule_at(cells.space, cell));
}
static inline void cell_mark(word cell) {
  bit_claim(cells.space->mark, granule_at(cells.space, cell));
}

static inline void cell_unmark(word cell) {
  SEQ_CLEAR(cells.space->mark[granule_at(cells.space, cell) / 64],
            bit_of(granule_at(cells.space, cell)));
}

#define FOR_EACH_SPECIAL_PAGE(p)                \
  for (uint32_t p = 0, top_ = cells.space->top; \
       (p = (uint32_t)bits_find(cells.special, p + 1, top_, true)) < top_;)

// The cell around it, used or not, or 0. Needs no lock.
static inline word cell_at(word address) {
  const space *s = cells.space;
  if (!s || !space_contains(s, address) || !flags_at(s, address)) return 0;
  uint32_t first = page_at(s, address);
  const page *p = &s->pages[first];
  if (!p->size_class) return block_start(s, first);
  uint32_t offset = (uint32_t)(address - block_start(s, first)), bytes = (uint32_t)p->cell_bytes;
  return offset < p->cell_count * bytes ? address - offset % bytes : 0;
}

// Once marking has ended. Nothing outside the heap dies. Most addresses are those of cells.
static inline bool address_is_dead(word address) {
  if (!space_contains(cells.space, address) || cell_is_marked(address)) return false;
  word cell = cell_at(address);
  return !cell || !cell_is_marked(cell);
}

// The rest need the lock.
INTERNAL void cells_prepare(space *s);
INTERNAL void page_note_created(uint32_t first);
INTERNAL void page_note_freed(uint32_t first);
// A page that is nearly full is worth filling only if memory `is_short`.
INTERNAL void cells_begin_sweep(bool is_short);
INTERNAL bool cells_sweep_some(bool poisons);  // Needs no lock. False when none is left to take.
INTERNAL void cells_end_sweep(void);

#endif
