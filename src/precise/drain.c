// The marker's inner loops: from a gray object to its slots, and from a slot to a mark.
//
// Invariant: a word that may have been stored plainly is not taken for an object.
#include "precise/tracer.h"

// A longer array has a loop of its own, which can skip what is empty and stop halfway.
enum { SHORT_ARRAY_SLOTS = 64, LINE_SLOTS = CACHE_LINE / WORD_BYTES };

// ---- One slot

// A young cycle may come upon a dead object, by its card. If that proves live after all, the full
// cycle has yet to trace it.
static NOINLINE void record_slot(tracer *m, word holder, word *slot, word object) {
  space *s = m->visitor.space;
  if (m->is_in_long_object)
    sparse_pass_over(s, object);
  else if (m->records && !(m->step.kind == CYCLE_YOUNG && holder && space_has_marks(s) &&
                           cell_is_dead(s, holder)))
    sparse_record(s, object, visitor_record(&m->visitor, slot));
}

// The slot's object, or 0 if there is none or the word cannot be trusted. `holder` is the object
// that the slot is read from beside its writers, or 0.
// acquire: pairs with ebb_store, and so shows the flags of a new object's page.
ALWAYS_INLINE word load_slot(tracer *m, word holder, word *slot) {
  word object = object_in(m->visitor.space, os_load_beside_writer(slot));
  if (!object || (holder && may_be_plain_store(holder))) return 0;
  if (UNLIKELY(flags_at(m->visitor.space, object) & PAGE_SPARSE))
    record_slot(m, holder, slot, object);
  return object;
}

word tracer_load(tracer *m, word *slot) {
  m->step.work++;
  return load_slot(m, m->traced, slot);
}

word mark_slot(ebb_visitor *v, word *slot) {
  tracer *m = (tracer *)v;
  m->step.work++;
  word object = load_slot(m, m->traced, slot);
  if (object) shade_in(m->view, object, m->tag);
  return object;
}

// ---- The loops

// What they read for every slot. Each is compiled for constant values of `kind` and `is_plain`.
typedef struct {
  tracer *tracer;
  mark_view view;
  size_t word_count;
  bool is_plain;  // Pointers have no tags, and no page is sparse.
} loop;

#define FOR_THIS_CYCLE(function, m, ...)                                                   \
  ((m)->visitor.space->sparse_count || (m)->visitor.space->is_tagged                       \
       ? function(loop_for(m, (m)->step.kind, false), __VA_ARGS__)                         \
   : (m)->step.kind == CYCLE_YOUNG ? function(loop_for(m, CYCLE_YOUNG, true), __VA_ARGS__) \
                                   : function(loop_for(m, CYCLE_FULL, true), __VA_ARGS__))

ALWAYS_INLINE loop loop_for(tracer *m, cycle_kind kind, bool is_plain) {
  return (loop){m, mark_view_of(m->step.thread, kind), space_words(m->visitor.space), is_plain};
}

// Most slots lead to nothing new, so the holder is looked at last.
ALWAYS_INLINE void trace_slot(loop l, word holder, word *slot, word tag) {
  word object = l.is_plain ? os_load_beside_writer(slot) : load_slot(l.tracer, holder, slot);
  if (!is_word_offset(object - l.view.base, l.word_count)) return;
  uint8_t flags = flags_if_unmarked(l.view, object);
  if (flags && LIKELY(!may_be_plain_store(holder))) shade_unmarked(l.view, object, tag, flags);
}

ALWAYS_INLINE void trace_mask(loop l, word holder, word *slots, uint64_t mask, word tag) {
  for (; mask; mask &= mask - 1) trace_slot(l, holder, slots + lowest_bit(mask), tag);
}

ALWAYS_INLINE void trace_words(loop l, word holder, word *slot, size_t count, word tag) {
  for (word *end = slot + count; slot < end; slot++) trace_slot(l, holder, slot, tag);
}

// ---- Long arrays

ALWAYS_INLINE bool line_is_empty(word *slots) {
  word any = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < LINE_SLOTS; i++) any |= os_load_beside_writer(slots + i);
  return !any;
}

ALWAYS_INLINE void trace_elements(loop l, word object, const ebb_type *type, size_t from,
                                  size_t to) {
  size_t stride = type->element_size;
  word tag = l.tracer->tag;
  while (from < to) {
    word *element = (word *)(object + type->size + from * stride);
    size_t count = stride == WORD_BYTES ? size_min(to - from, LINE_SLOTS) : 1;
    if (stride != WORD_BYTES)
      trace_mask(l, object, element, type->element_mask, tag);
    else if (count < LINE_SLOTS || !line_is_empty(element))  // A large array is often mostly empty.
      trace_words(l, object, element, count, tag);
    from += count;
  }
}

NOINLINE void mark_elements(tracer *m, word object, const ebb_type *type, size_t from, size_t to) {
  m->traced = object;
  m->step.work += to - from;
  if (type->element_mask & EBB_MASK_FAR_)
    scan_elements(&m->visitor, object, type, from, to, mark_slot);
  else
    FOR_THIS_CYCLE(trace_elements, m, object, type, from, to);
}

// ---- The gray stack

ALWAYS_INLINE void trace_item(marker *step, word item, const void *context) {
  loop l = *(const loop *)context;
  // seq_cst: see ephemerons.c.
  if (UNLIKELY(SEQ_LOAD(l.view.space->has_awaited_keys))) wake_if_key(l.tracer, item);
  word object = gray_address(item), tag = item & sure_tag(l.view.kind);
  word header =
      UNLIKELY(item & (GRAY_ELEMENTS | GRAY_KEPT)) ? HEADER_SPECIAL : SEQ_LOAD(*header_of(object));
  const ebb_type *type = header_type(header);
  size_t length = header >> EBB_LENGTH_SHIFT;
  if (UNLIKELY((header & HEADER_SPECIAL) ||
               (type->element_mask &&
                (length > SHORT_ARRAY_SLOTS || type->element_size != WORD_BYTES)))) {
    trace_uncommon(l.tracer, item);
    return;
  }
  trace_mask(l, object, (word *)object, type->slot_mask, tag);
  if (!type->element_mask) return;
  step->work += length;
  trace_words(l, object, (word *)(object + type->size), length, tag);
}

static inline size_t hinted_bytes(word item) { return size_hint_bytes(item >> GRAY_SIZE_SHIFT); }

ALWAYS_INLINE void drain_with(loop l, marker *step) {
  marker_drain(step, &l.view.thread->gray[l.view.kind],
               (item_tracer){WORD_BYTES, hinted_bytes, trace_item, &l});
}

void tracer_drain(marker *step) { FOR_THIS_CYCLE(drain_with, tracer_of(step), step); }
