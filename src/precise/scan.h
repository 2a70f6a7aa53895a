// Finds an object's slots. Every pass over the heap is a visitor, and this is their one loop.
#ifndef EBB_PRECISE_SCAN_H
#define EBB_PRECISE_SCAN_H

#include "precise/objects.h"

// Returns the address at which the slot's object can be read, or 0 if it holds none.
typedef word (*slot_fn)(ebb_visitor *v, word *slot);

struct ebb_visitor {
  ebb_visit_filter filter;
  space *space;
  slot_fn slot;
  slot_fn interior;  // Returns the interior address.
  // Optional. Without them roots, weak slots, referents and ephemerons are plain slots.
  slot_fn root;  // For a slot that may be listed more than once.
  // These three are true if they clear the slot. Without the second, the first serves.
  bool (*weak)(ebb_visitor *v, word *slot);
  bool (*short_weak)(ebb_visitor *v, word *slot);
  bool (*pair)(ebb_visitor *v, word *key, word *value);
  void (*reference)(ebb_visitor *v, reference *ref);
  void (*ephemeron)(ebb_visitor *v, ebb_ephemeron *e);
  void (*ambiguous)(ebb_visitor *v, word address);  // Within the heap's range.
  // While set, slots may be temporaries or malloc memory, and this record stands for them all.
  word holder;
};

_Static_assert(BLOCK_BYTES == 1 << EBB_BLOCK_SHIFT, "the filter has a flag for each block");

static inline ebb_visit_filter filter_for_pages(const space *s, uint8_t wanted) {
  return (ebb_visit_filter){s->flags,     s->base, space_words(s) * WORD_BYTES,
                            ~s->box_mask, 0,       wanted};
}

// What to record for a slot that points into a sparse page.
static inline word visitor_record(const ebb_visitor *v, word *slot) {
  return v->holder ? v->holder : (word)slot;
}

// The object being traced, if any.
static inline word visitor_object(const ebb_visitor *v) {
  return (v->holder & RECORD_KIND) == RECORD_OBJECT ? v->holder - RECORD_OBJECT : 0;
}

// Points a slot at a moved object, keeping its tag, its box or its offset inside.
static inline void slot_follow(word *slot, stale_address from, word to) { *slot += to - from.bits; }

ALWAYS_INLINE void scan_mask(ebb_visitor *v, word *slots, uint64_t mask, slot_fn visit) {
  for (; mask; mask &= mask - 1) visit(v, slots + lowest_bit(mask));
}

// acquire: pairs with the split, after which it has its entry.
static inline bool object_is_split(word object) {
  return LOAD_ACQUIRE(*header_of(object)) & HEADER_SPLIT;
}
// In pieces.c. Takes the entries' lock.
INTERNAL word directory_of(const space *s, word split_object);

// Only its trace function knows where elements outside the heap end.
static inline size_t elements_end(word object) {
  word header = header_load(object);
  return header_type(header)->element_size ? object_length(object, header) : SIZE_MAX;
}

// For a visitor that has nothing to do with one of these.
INTERNAL word leave_slot(ebb_visitor *v, word *slot);
INTERNAL word leave_interior(ebb_visitor *v, word *slot);
INTERNAL bool skip_weak(ebb_visitor *v, word *slot);

INTERNAL void scan_fields(ebb_visitor *v, const ebb_type *type, word start, slot_fn visit);
// The type's trace functions. Going by pieces leaves a split object's elements to those.
INTERNAL void call_tracers(ebb_visitor *v, word object, bool goes_by_pieces);
INTERNAL void scan_special(ebb_visitor *v, word object, const ebb_type *type);

ALWAYS_INLINE void scan_elements(ebb_visitor *v, word object, const ebb_type *type, size_t from,
                                 size_t to, slot_fn visit) {
  size_t stride = type->element_size;
  uint64_t mask = type->element_mask;
  word element = object + type->size + from * stride, end = object + type->size + to * stride;
  if (stride == WORD_BYTES)
    for (; element < end; element += WORD_BYTES) visit(v, (word *)element);
  else if (mask & EBB_MASK_FAR_)
    for (; element < end; element += stride) scan_fields(v, type, element, v->slot);
  else
    for (; element < end; element += stride) scan_mask(v, (word *)element, mask, visit);
}

// All but the elements. `visit` is v->slot or a twin of it, named so that it can be inlined.
ALWAYS_INLINE void scan_struct(ebb_visitor *v, word object, word header, slot_fn visit) {
  if (UNLIKELY(header & HEADER_SPECIAL))
    scan_special(v, object, header_type(header));
  else
    scan_mask(v, (word *)object, header_type(header)->slot_mask, visit);
}

INTERNAL void scan_object(ebb_visitor *v, word object);

// An object with a trace function has one tracer at a time, and none while it is CHANGING: the
// writer has traced it already, and the next young cycle will again. False if it is.
INTERNAL bool trace_begin(space *s, word object);
static inline void trace_end(const space *s, word object) {
  SEQ_CLEAR(s->tracing[granule_at(s, object) / 64], bit_of(granule_at(s, object)));
}

// Whether a word that was read from `holder` may have been written plainly: see change.c.
// The read was os_load_beside_writer, which pairs with the writer's os_order_stores.
static inline bool may_be_plain_store(word holder) { return header_load(holder) & HEADER_CHANGING; }

#endif
