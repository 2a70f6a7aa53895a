// The objects of a space: which one a word refers to, and how to walk them all.
#ifndef EBB_PRECISE_OBJECTS_H
#define EBB_PRECISE_OBJECTS_H

#include "precise/object.h"

// The kinds of cell. Unmoving objects have pages of their own, so as not to keep others in place.
enum { CELLS_PLAIN, CELLS_TRACED, CELLS_UNMOVING };
_Static_assert(CELLS_UNMOVING + 1 == EBB_CELL_KINDS, "a thread has buffers for each");

static inline word without_box(const space *s, word bits) {
  return (bits & s->box_mask) == s->box_bits ? bits & ~s->box_mask : bits;
}

static inline word tagged_object_in(const space *s, word bits) {
  bits = without_box(s, bits);
  return (s->pointer_tags >> (bits & 7) & 1) && space_contains(s, bits) ? bits & ~(word)7 : 0;
}

// Whether an offset from the base is aligned and in range. The rotation turns a tag into a very
// large index.
ALWAYS_INLINE bool is_word_offset(word offset, size_t word_count) {
  return (offset >> 3 | offset << 61) < word_count;
}

// The object that a slot's bits refer to, or 0.
ALWAYS_INLINE word object_in(const space *s, word bits) {
  if (is_word_offset(bits - s->base, space_words(s))) return bits;
  return UNLIKELY(s->is_tagged) ? tagged_object_in(s, bits) : 0;
}

// The object that a trace function's pointer is in, or is just past.
static inline word object_of_interior(const space *s, word pointer) {
  return space_contains(s, pointer - 1) ? cell_around(s, pointer - 1) : 0;
}

static inline bool page_may_move(const space *s, uint32_t p) {
  return s->pages[p].kind != CELLS_UNMOVING && s->pages[p].cell_bytes <= EBB_SMALL_MAX;
}

// ---- objects.c. The first three need the world stopped and every hole closed.

// The object whose cell holds `address`, or 0.
INTERNAL word object_around(const space *s, word address);
typedef void (*object_fn)(void *context, word object);
INTERNAL void page_each_object(const space *s, uint32_t p, object_fn each, void *context);
INTERNAL void space_each_object(const space *s, object_fn each, void *context);
// For marking, from a word that may only look like a pointer. Its page must have one of the flags.
INTERNAL word object_guessed_at(space *s, word address, uint8_t wanted_flags);
// Those that have a bit in `bits`, which is `old` or one of the marks.
INTERNAL void page_each_with(const space *s, uint32_t p, const uint64_t *bits, object_fn each,
                             void *context);

// ---- sparse.c: what points into the pages chosen for evacuation

typedef struct sparse_page {
  spinlock lock;
  uint32_t page;  // NO_PAGE once there is nothing left to do with it.
  uint32_t slot_count, free_bytes;
  bool is_passed_over;
  stack slots;  // What points into the page: see RECORD_*.
} sparse_page;

enum { RECORD_SLOT, RECORD_OBJECT, RECORD_ENTRY, RECORD_KIND = 7 };

INTERNAL bool sparse_add(space *s, uint32_t p);  // In a pause. False if no more may be chosen.
INTERNAL void sparse_drop(space *s, sparse_page *sparse);  // It is freed or listed instead.
INTERNAL size_t visits_expected(word traced_object);       // In pieces.c.
INTERNAL void sparse_record(space *s, word object, word record);
INTERNAL void sparse_pass_over(space *s, word address);  // If it is on a sparse page.

static inline void sparse_record_if_needed(space *s, word object, word record) {
  if (UNLIKELY(flags_at(s, object) & PAGE_SPARSE)) sparse_record(s, object, record);
}

#endif
