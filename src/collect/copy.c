// Copies the nursery's survivors into old pages, or gives up and puts everything back.
//
// Survivors that cannot move become `used` where they are, and conservative roots are found first.
// Until young.c commits, nothing is written but copies, forwarding headers and the slots that
// were visited. So an undo turns each copy into a filler that points back at its original, and
// visits the same slots again. No slot's address is logged, because a trace function may visit a
// temporary.
#include "collect/heap.h"

enum {
  VISITS_PER_CLOCK_READING = 256,
  COPY_PERCENT = 55,  // Of the pause goal; the rest is for the undo.
  NEEDS_UNDO = 1,     // On the work stack: an original, whose scan may write outside any copy.
};
#define ALWAYS_WORTH_COPYING MIB

typedef struct {
  ebb_visitor visitor;
  promoter to;
  stack work;
  stack originals;     // Of all copies.
  stack scanned;       // Objects to scan again in an undo: those in place, and those with a trace
                       // function.
  word stopped_array;  // The array in which the copy gave up,
  size_t stopped_at;   // and how many of its elements had been scanned.
  bool in_roots;
  word origin;                              // Where the object being traced was.
  size_t survived, stayed, survivor_limit;  // Bytes of small objects.
  size_t large_survived;
  size_t remembered_visited;
  int64_t deadline;
  unsigned countdown;
  young_outcome outcome;
} copier;

static NOINLINE void check_limits(copier *c) {
  c->countdown = VISITS_PER_CLOCK_READING;
  if (c->outcome != YOUNG_COPIED) return;
  if (c->survived > c->survivor_limit)
    c->outcome = YOUNG_MOSTLY_LIVE;
  else if (c->deadline != EBB_FOREVER && os_now() > c->deadline)
    c->outcome = YOUNG_OUT_OF_TIME;
}

ALWAYS_INLINE bool may_go_on(copier *c) {
  if (UNLIKELY(--c->countdown == 0)) check_limits(c);
  return LIKELY(c->outcome == YOUNG_COPIED);
}

ALWAYS_INLINE bool push_or_give_up(copier *c, stack *list, word item) {
  if (LIKELY(stack_push(&c->visitor.space->pool, list, item))) return true;
  c->outcome = YOUNG_NO_ROOM;
  return false;
}

static NOINLINE word survive_in_place(copier *c, word object, word header) {
  space *s = c->visitor.space;
  size_t bytes = object_bytes(object, header), index = header_index(s, object);
  promote_range(s, index, index + (header_is_large(header) ? 1 : bytes / WORD_BYTES));
  POKE(s->states[page_at(s, object)], PAGE_MIXED);
  *(header_is_large(header) ? &c->large_survived : &c->survived) += bytes;
  c->stayed += header_is_large(header) ? 0 : bytes;
  push_or_give_up(c, &c->work, object + NEEDS_UNDO);
  return object;
}

ALWAYS_INLINE word survive(copier *c, stale_address young) {
  space *s = c->visitor.space;
  word object = young.bits, header = *header_of(object);
  if (header_is_forwarded(header)) return header_forwardee(header);
  if (UNLIKELY((header & HEADER_PINNED) || !s->may_move))
    return survive_in_place(c, object, header);
  const ebb_type *type = header_type(header);
  size_t bytes = type_bytes(type, header >> EBB_LENGTH_SHIFT);
  if (!push_or_give_up(c, &c->originals, object)) return object;
  word copy = promote_copy(s, &c->to, object, header, bytes);
  if (UNLIKELY(!copy)) {
    c->outcome = YOUNG_NO_ROOM;
    return object;
  }
  object_forward(young, copy);
  c->survived += bytes;
  if (UNLIKELY(header & HEADER_SPECIAL))
    push_or_give_up(c, &c->work, type->trace ? object + NEEDS_UNDO : copy);
  else if (type->slot_mask | type->element_mask)
    push_or_give_up(c, &c->work, copy);
  return copy;
}

ALWAYS_INLINE word copy_from_slot(ebb_visitor *v, word *slot, bool records) {
  space *s = v->space;
  word object = object_in(s, *slot);
  if (!object) return 0;
  if (object_is_young(s, object)) {
    stale_address young = {object};
    object = survive((copier *)v, young);
    slot_follow(slot, young, object);
  } else if (records) {
    sparse_record_if_needed(s, object, visitor_record(v, slot));
  }
  return object;
}

ALWAYS_INLINE word copy_field(ebb_visitor *v, word *slot) { return copy_from_slot(v, slot, true); }

// A trace function cannot be stopped, but its visits can be made to do nothing.
static word copy_slot(ebb_visitor *v, word *slot) {
  copier *c = (copier *)v;
  if (may_go_on(c)) return copy_from_slot(v, slot, !c->in_roots);
  word object = object_in(v->space, *slot);
  return object && object_is_young(v->space, object) ? object_now_at((stale_address){object})
                                                     : object;
}

static word copy_interior(ebb_visitor *v, word *slot) {
  copier *c = (copier *)v;
  space *s = v->space;
  if (!(state_at(s, *slot - 1) & (PAGE_HAS_YOUNG | PAGE_SPARSE))) return *slot;
  stale_address base = {object_of_interior(s, *slot, c->origin, true)};
  if (!base.bits || header_is_filler(header_load(base.bits))) return *slot;
  word now = base.bits, readable = copy_slot(v, &now);
  word interior = *slot + (readable - base.bits);
  slot_follow(slot, base, now);
  return interior;
}

static void pin_ambiguous(ebb_visitor *v, word address) {
  space *s = v->space;
  sparse_pass_over(s, address);
  if (!(state_at(s, address) & PAGE_HAS_YOUNG) || bit_test(s->used, word_index(s, address))) return;
  word object = may_go_on((copier *)v) ? object_around(s, address, true) : 0;
  if (object && object_is_young(s, object))
    survive_in_place((copier *)v, object, header_load(object));
}

static NOINLINE void scan_long_array(copier *c, word object, const ebb_type *type, size_t length) {
  enum { SLICE = 256 };
  for (size_t from = 0; from < length; from += SLICE) {
    if (from) check_limits(c);
    if (c->outcome != YOUNG_COPIED) {
      c->stopped_array = object;
      c->stopped_at = from;
      return;
    }
    scan_elements(&c->visitor, object, type, from, size_min(from + SLICE, length), copy_field);
  }
}

ALWAYS_INLINE void scan_survivor(copier *c, word object) {
  word header = *header_of(object);
  const ebb_type *type = header_type(header);
  scan_struct(&c->visitor, object, header, copy_field);
  if (type->element_mask) scan_long_array(c, object, type, object_length(object, header));
}

static NOINLINE void drain_survivors(copier *c) {
  chunk_pool *pool = &c->visitor.space->pool;
  for (word object; may_go_on(c) && stack_pop(pool, &c->work, &object);) {
    if (UNLIKELY(object & NEEDS_UNDO)) {
      c->origin = object - NEEDS_UNDO;
      if (!push_or_give_up(c, &c->scanned, c->origin)) return;
      object = object_now_at((stale_address){c->origin});
    }
    scan_survivor(c, object);
  }
}

// Where each remembered slot leads to new survivors, the first few show how the rest will go.
static void forecast(copier *c, const world *w, size_t survived_before, size_t chunks_done) {
  size_t left = size_less(w->remembered_chunks, chunks_done);
  if (chunks_done == 4 && (c->survived - survived_before) / 2 * left > c->survivor_limit / 2 * 3 &&
      c->survivor_limit < SIZE_MAX)
    c->outcome = YOUNG_MOSTLY_LIVE;
}

static void copy_from_remembered(copier *c, const world *w) {
  enum { SLOT_LOOKAHEAD = 16, OBJECT_LOOKAHEAD = 6 };
  size_t chunks_done = 0, survived_before = 0;
  for (chunk *slots = w->remembered.chunks; slots && c->outcome == YOUNG_COPIED;
       slots = slots->next) {
    c->remembered_visited++;
    for (size_t i = 0; i < slots->count && may_go_on(c); i++) {
      if (i + SLOT_LOOKAHEAD < slots->count)
        __builtin_prefetch((void *)slots->items[i + SLOT_LOOKAHEAD], 1);
      if (i + OBJECT_LOOKAHEAD < slots->count)
        __builtin_prefetch((void *)(*(word *)slots->items[i + OBJECT_LOOKAHEAD] - WORD_BYTES), 1);
      copy_from_slot(&c->visitor, (word *)slots->items[i], false);
    }
    drain_survivors(c);
    if (++chunks_done == 2) survived_before = c->survived;
    if (c->outcome == YOUNG_COPIED) forecast(c, w, survived_before, chunks_done);
  }
}

// A young key with a finalizer survives, so that finalization is left to full collections.
static void visit_young_entry(void *visitor, entry *e) {
  ebb_visitor *v = visitor;
  entry_visit_roots(e, v);
  if (e->kind != ENTRY_FINALIZER) return;
  word key = e->object;
  v->holder = (word)e + RECORD_ENTRY;
  v->slot(v, &key);
  v->holder = 0;
}

static void copy_survivors(copier *c, ebb_heap *h) {
  ebb_visitor *v = &c->visitor;
  world *w = &h->world;
  v->ambiguous = pin_ambiguous;
  world_visit_ambiguous(w, v);
  if (w->is_conservative) {
    FOR_EACH_ITEM(object, w->changed.chunks)
    if (object_type(*object) == coroutine_type())
      coroutine_visit_ambiguous(v, (ebb_coroutine *)*object);
  }
  v->ambiguous = NULL;
  c->in_roots = true;
  world_visit_roots(w, v);
  c->in_roots = false;
  entries_each_young(&h->lifetime, visit_young_entry, v);
  drain_survivors(c);
  FOR_EACH_ITEM(object, w->changed.chunks) {
    if (!may_go_on(c)) return;
    if (object_is_young(v->space, *object))
      survive_in_place(c, *object, header_load(*object));  // A coroutine.
    else
      push_or_give_up(c, &c->work, *object + NEEDS_UNDO);
    drain_survivors(c);
  }
  copy_from_remembered(c, w);
}

// ---- Undo

// A filler of one word is padding, not a copy.
static word original_of(word block) {
  word header = header_load(block);
  return header && header_is_filler(header) ? *(word *)block : block;
}

static word undo_slot(ebb_visitor *v, word *slot) {
  stale_address copy = {object_in(v->space, *slot)};
  if (!copy.bits || state_at(v->space, copy.bits) != PAGE_OLD) return copy.bits;
  word original = original_of(copy.bits);
  slot_follow(slot, copy, original);
  return original;
}

static word undo_interior(ebb_visitor *v, word *slot) {
  stale_address copy = {object_of_interior(v->space, *slot, visitor_object(v), false)};
  if (copy.bits) slot_follow(slot, copy, original_of(copy.bits));
  return *slot;
}

static void undo_copies(copier *c, ebb_heap *h) {
  FOR_EACH_ITEM(original, stack_chunks(&c->originals)) {
    word copy = object_now_at((stale_address){*original}), header = *header_of(copy);
    if (copy == *original) continue;  // There was no room for it.
    *header_of(*original) = header;
    write_filler(copy - WORD_BYTES, copy - WORD_BYTES + object_bytes(copy, header));
    *(word *)copy = *original;
  }
  ebb_visitor v = {.space = &h->space, .slot = undo_slot, .interior = undo_interior};
  world_visit_roots(&h->world, &v);
  entries_each_young(&h->lifetime, visit_young_entry, &v);
  FOR_EACH_ITEM(object, stack_chunks(&c->scanned)) {
    if (*object != c->stopped_array) {
      scan_object(&v, *object);
    } else {
      scan_struct(&v, *object, header_load(*object), undo_slot);
      scan_elements(&v, *object, object_type(*object), 0, c->stopped_at, undo_slot);
    }
  }
  chunk *slots = h->world.remembered.chunks;
  for (size_t n = c->remembered_visited; n--; slots = slots->next)
    for (size_t i = 0; i < slots->count; i++) undo_slot(&v, (word *)slots->items[i]);
}

young_outcome young_copy(pause_record *p, size_t *survived) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  bool must_try = p->cause == CAUSE_STRESS;
  copier c = {
      .visitor = {.space = s, .slot = copy_slot, .interior = copy_interior},
      .to = PROMOTER_START,
      .survivor_limit = must_try ? SIZE_MAX
                                 : size_max(ALWAYS_WORTH_COPYING,
                                            size_max(h->world.nursery_bytes, h->nursery.size) / 2),
      .deadline = must_try ? EBB_FOREVER : pause_deadline(p, COPY_PERCENT),
      .countdown = VISITS_PER_CLOCK_READING};
  copy_survivors(&c, h);
  promoter_finish(s, &c.to);
  if (c.outcome != YOUNG_COPIED) undo_copies(&c, h);
  stack_clear(&s->pool, &c.work);
  stack_clear(&s->pool, &c.originals);
  stack_clear(&s->pool, &c.scanned);
  if (c.outcome == YOUNG_COPIED) COUNT(h->stats.moved_bytes, c.survived - c.stayed);
  *survived = c.survived + c.large_survived;
  return c.outcome;
}
