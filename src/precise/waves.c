// The marker's inner loops. They sift a wave's slots for objects that are not marked, and then
// shade those together. Whether a slot is null or its object marked is hard to guess, so where they
// can they do without branches.
//
// Invariant: `found` holds only objects, and is empty between steps.
#include "precise/tracer.h"

// A struct has at most this many slots in its mask, and an array is sifted so many at a time.
enum { RUN_SLOTS = 64 };
_Static_assert(FOUND_MOST >= 4 * RUN_SLOTS, "there is room for a struct and a run, twice over");

typedef enum { SIFT_PLAIN, SIFT_TAGGED, SIFT_WITH_BRANCHES } sift_way;

// What the loops read for every slot, as a value, so that it stays in registers.
typedef struct {
  word base;
  size_t word_count;
  const uint64_t *marks;
  sift_way way;
} sieve;

ALWAYS_INLINE sieve sieve_for(const tracer *m, sift_way way) {
  const space *s = m->visitor.space;
  return (sieve){s->base, space_words(s), marks_of(s, m->step.kind), way};
}

// Slots into sparse pages have to be recorded.
static sift_way best_way(const space *s) {
  return s->sparse_count ? SIFT_WITH_BRANCHES : s->is_tagged ? SIFT_TAGGED : SIFT_PLAIN;
}

void tracer_shade_found(tracer *m) {
  word *first = mutator_of(m->step.thread)->found;
  shade_all(m->step.thread, m->step.kind, first, (size_t)(m->found - first));
  m->found = first;
}

// Up to here there is room for a struct and a run.
ALWAYS_INLINE word *found_limit(const tracer *m) {
  return mutator_of(m->step.thread)->found + FOUND_MOST - 2 * RUN_SLOTS;
}

ALWAYS_INLINE word *make_room(tracer *m, word *found) {
  if (LIKELY(found <= found_limit(m))) return found;
  m->found = found;
  tracer_shade_found(m);
  return m->found;
}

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

// What a trace function has found, it has not yet sifted.
void tracer_sift_found(tracer *m) {
  const space *s = m->visitor.space;
  const uint64_t *marks = marks_of(s, m->step.kind);
  word *first = mutator_of(m->step.thread)->found, *left = first, *end = m->found;
  for (const word *item = first; item < end; item++) {
    *left = *item;
    left += !bit_test(marks, granule_at(s, gray_address(*left)));
  }
  m->found = left;
}

void tracer_find(tracer *m, word item) {
  if (UNLIKELY(m->found >= found_limit(m))) {
    tracer_sift_found(m);
    tracer_shade_found(m);
  }
  *m->found++ = item;
}

// The mark is looked at later, so that a trace function's visits overlap their cache misses.
word mark_slot(ebb_visitor *v, word *slot) {
  tracer *m = (tracer *)v;
  m->step.work++;
  word object = load_slot(m, m->traced, slot);
  if (!object) return 0;
  const space *s = v->space;
  word may_belong =
      (flags_at(s, object) & (m->step.kind == CYCLE_FULL ? UINT8_MAX : s->judged_flag)) != 0;
  __builtin_prefetch(&marks_of(s, m->step.kind)[granule_at(s, object) / 64 & -may_belong]);
  tracer_find(m, object | m->tag);
  m->found -= !may_belong;
  return object;
}

// Returns the new end of `found`. The caller finds out afterwards whether it can trust the word.
ALWAYS_INLINE word *sift(tracer *m, sieve f, word holder, word *slot, word tag, word *found) {
  if (f.way == SIFT_WITH_BRANCHES) {
    word object = load_slot(m, holder, slot);
    if (object && !bit_test(f.marks, (object - f.base) / GRANULE)) *found++ = object | tag;
    return found;
  }
  const space *s = m->visitor.space;
  word bits = os_load_beside_writer(slot), is_pointer = 1;
  if (f.way == SIFT_TAGGED) {
    bits = without_box(s, bits);
    is_pointer = (word)s->pointer_tags >> (bits & 7);
    bits &= ~(word)7;
  }
  word is_object = is_pointer & is_word_offset(bits - f.base, f.word_count);
  size_t granule = ((bits - f.base) & -is_object) / GRANULE;
  *found = bits | tag;
  return found + (is_object & ~PEEK(f.marks[granule / 64]) >> granule % 64);
}

// ---- Arrays

enum { LINE_SLOTS = CACHE_LINE / WORD_BYTES };

ALWAYS_INLINE bool line_is_empty(word *slots) {
  word any = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < LINE_SLOTS; i++) any |= os_load_beside_writer(slots + i);
  return !any;
}

ALWAYS_INLINE word *sift_words(tracer *m, sieve f, word holder, word *slot, size_t count, word tag,
                               word *found) {
  word *end = slot + count;
  bool may_be_empty = count >= RUN_SLOTS / 4;
  // A large array is often mostly empty.
  while (may_be_empty && end - slot >= LINE_SLOTS && line_is_empty(slot)) slot += LINE_SLOTS;
  for (; slot < end; slot++) found = sift(m, f, holder, slot, tag, found);
  return found;
}

ALWAYS_INLINE word *sift_mask(tracer *m, sieve f, word holder, word *slots, uint64_t mask, word tag,
                              word *found) {
  for (; mask; mask &= mask - 1) found = sift(m, f, holder, slots + lowest_bit(mask), tag, found);
  return found;
}

ALWAYS_INLINE void sift_elements(tracer *m, sift_way way, word object, const ebb_type *type,
                                 size_t from, size_t to) {
  sieve f = sieve_for(m, way);
  size_t stride = type->element_size;
  word tag = m->tag, *found = m->found;
  while (from < to) {
    word *before = make_room(m, found), *element = (word *)(object + type->size + from * stride);
    size_t count = stride == WORD_BYTES ? size_min(to - from, RUN_SLOTS) : 1;
    found = stride == WORD_BYTES
                ? sift_words(m, f, object, element, count, tag, before)
                : sift_mask(m, f, object, element, type->element_mask, tag, before);
    if (UNLIKELY(may_be_plain_store(object))) found = before;
    from += count;
  }
  m->found = found;
}

NOINLINE void mark_elements(tracer *m, word object, const ebb_type *type, size_t from, size_t to) {
  m->traced = object;
  m->step.work += to - from;
  if (type->element_mask & EBB_MASK_FAR_) {
    scan_elements(&m->visitor, object, type, from, to, mark_slot);
    return;
  }
  switch (best_way(m->visitor.space)) {
    case SIFT_PLAIN: sift_elements(m, SIFT_PLAIN, object, type, from, to); break;
    case SIFT_TAGGED: sift_elements(m, SIFT_TAGGED, object, type, from, to); break;
    default: sift_elements(m, SIFT_WITH_BRANCHES, object, type, from, to);
  }
}

// ---- A wave

ALWAYS_INLINE word *sift_item(tracer *m, sieve f, word item, word *found) {
  word object = gray_address(item), tag = item & GRAY_SURE;
  word header =
      UNLIKELY(item & (GRAY_ELEMENTS | GRAY_KEPT)) ? HEADER_SPECIAL : SEQ_LOAD(*header_of(object));
  const ebb_type *type = header_type(header);
  size_t length = header >> EBB_LENGTH_SHIFT;
  if (UNLIKELY((header & HEADER_SPECIAL) ||
               (type->element_mask && (length > RUN_SLOTS || type->element_size != WORD_BYTES)))) {
    m->found = found;
    trace_uncommon(m, item);
    return m->found;
  }
  word *before = make_room(m, found);
  found = sift_mask(m, f, object, (word *)object, type->slot_mask, tag, before);
  if (type->element_mask) {
    m->step.work += length;
    found = sift_words(m, f, object, (word *)(object + type->size), length, tag, found);
  }
  return UNLIKELY(may_be_plain_store(object)) ? before : found;
}

ALWAYS_INLINE void sift_wave(tracer *m, sift_way way, const word *items, size_t count) {
  sieve f = sieve_for(m, way);
  word *found = m->found;
  for (size_t i = 0; i < count; i++) found = sift_item(m, f, items[i], found);
  m->found = found;
}

// A list would take a turn at the marks for every link. So while little is found, it is traced at
// once, and marked afterwards. `seen` has a bit for each, so that none is traced twice.
static void follow_links(tracer *m) {
  const space *s = m->visitor.space;
  sieve f = sieve_for(m, SIFT_WITH_BRANCHES);
  word *first = mutator_of(m->step.thread)->found, *item = first, *found = m->found;
  for (uint64_t seen = 0;
       item < found && found - item <= NARROW_WAVE_ITEMS && found - first < RUN_SLOTS; item++) {
    word object = gray_address(*item);
    uint8_t flags = flags_at(s, object);
    if (!(flags & PAGE_TRACED) || (seen & bit_of(object / GRANULE)) ||
        !belongs_to(s, m->step.kind, object, flags))
      continue;
    seen |= bit_of(object / GRANULE);
    word header = SEQ_LOAD(*header_of(object));
    const ebb_type *type = header_type(header);
    if ((header & HEADER_SPECIAL) || (*item & GRAY_KEPT) || type->element_mask) continue;
    found = sift_mask(m, f, object, (word *)object, type->slot_mask, *item & GRAY_SURE, found);
    *item |= GRAY_TRACED;
    m->step.objects++;
    m->step.work += OBJECT_WORK;
  }
  m->found = found;
}

ALWAYS_INLINE void trace_wave(marker *step, const word *items, size_t count) {
  tracer *m = tracer_of(step);
  // seq_cst: see ephemerons.c.
  if (UNLIKELY(SEQ_LOAD(m->visitor.space->has_awaited_keys))) wake_keys_among(m, items, count);
  switch (count <= NARROW_WAVE_ITEMS ? SIFT_WITH_BRANCHES : best_way(m->visitor.space)) {
    case SIFT_PLAIN: sift_wave(m, SIFT_PLAIN, items, count); break;
    case SIFT_TAGGED: sift_wave(m, SIFT_TAGGED, items, count); break;
    default: sift_wave(m, SIFT_WITH_BRANCHES, items, count);
  }
  if (count <= NARROW_WAVE_ITEMS) follow_links(m);
  tracer_shade_found(m);
}

static inline size_t hinted_bytes(word item) { return size_hint_bytes(item >> GRAY_SIZE_SHIFT); }

void tracer_drain(marker *step) {
  tracer_shade_found(tracer_of(step));
  marker_drain(step, (wave_tracer){WORD_BYTES, hinted_bytes, trace_wave});
}
