// Copies the nursery's survivors into old pages, or gives up and puts everything back.
//
// Survivors that cannot move become `used` where they are, and conservative roots are found first.
// Until young.c commits, nothing is written but copies, forwarding headers and the slots that
// were visited. So an undo turns each copy into a filler that points back at its original, and
// visits the same slots again. No slot's address is logged, because a trace function may visit a
// temporary.
#include "collect/heap.h"

enum {
  VISITS_PER_CLOCK_READING = 512,
  QUEUE_DEPTH = 16,
  COPY_PERCENT = 44,  // Of the pause goal; the rest is for the undo.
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
  word origin;              // Where the object being traced was.
  size_t survived, stayed;  // Bytes of small objects.
  size_t large_survived;
  size_t remembered_visited;
  copy_limits limits;
  int64_t start, deadline;
  unsigned countdown;
  word uncommon_headers;  // Bits that keep an object out of the lane.
  young_outcome outcome;
} copier;

static NOINLINE void check_limits(copier *c) {
  c->countdown = VISITS_PER_CLOCK_READING;
  if (c->outcome != YOUNG_COPIED) return;
  int64_t now = os_now();
  if (c->survived > c->limits.most ||
      (c->survived > c->limits.cheap && now - c->start > c->limits.worth_ns))
    c->outcome = YOUNG_MOSTLY_LIVE;
  else if (now > c->deadline)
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

static word survive(copier *c, stale_address young) {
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
  if (copy % PAGE_BYTES < 4 * WORD_BYTES) check_limits(c);  // Few objects can be many bytes.
  if (UNLIKELY(header & HEADER_SPECIAL))
    push_or_give_up(c, &c->work, type->trace ? object + NEEDS_UNDO : copy);
  else if (type->slot_mask | type->element_mask)
    push_or_give_up(c, &c->work, copy);
  return copy;
}

static word copy_from_slot(ebb_visitor *v, word *slot, bool records) {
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

// ---- The common case, in a local whose address goes nowhere, so that it stays in registers

typedef struct {
  word base;
  size_t word_count;
  const uint8_t *states;
  word cursor, *work, *originals;  // The copier has these only while a slow path runs.
} copy_lane;

ALWAYS_INLINE void lane_load(copy_lane *l, copier *c) {
  l->cursor = c->to.small.cursor;
  l->work = c->work.top;
  l->originals = c->originals.top;
}

ALWAYS_INLINE void lane_store(const copy_lane *l, copier *c) {
  c->survived += l->cursor - c->to.small.cursor;
  c->to.small.cursor = l->cursor;
  c->work.top = l->work;
  c->originals.top = l->originals;
}

ALWAYS_INLINE copy_lane copy_lane_enter(copier *c) {
  const space *s = c->visitor.space;
  copy_lane l = {.base = s->base, .word_count = s->word_count, .states = s->states};
  lane_load(&l, c);
  return l;
}

#define OUTSIDE_COPY_LANE(l, c, call) (lane_store(l, c), (call), lane_load(l, c))

// copy_from_slot, for a plain pointer to a plain object on a young page.
ALWAYS_INLINE void lane_copy(copy_lane *l, copier *c, word *slot, bool records) {
  word object = *slot, offset = object - l->base;
  if (!object) return;
  size_t index = offset >> 3 | offset << 61;  // As in object_in.
  uint8_t state = LIKELY(index < l->word_count) ? l->states[index / PAGE_WORDS] : PAGE_FREE;
  if (state == PAGE_OLD || (state == PAGE_FREE && !c->visitor.space->is_tagged)) return;
  word header = LIKELY(state == PAGE_YOUNG) ? *header_of(object) : HEADER_SPECIAL;
  if (header_is_forwarded(header)) {
    *slot = header_forwardee(header);
    return;
  }
  if (LIKELY(!(header & c->uncommon_headers))) {
    const ebb_type *type = header_type(header);
    size_t bytes = type_bytes(type, header >> EBB_LENGTH_SHIFT);
    bool has_slots = type->slot_mask | type->element_mask;
    if (LIKELY(l->cursor + bytes <= c->to.small.end && l->originals != c->originals.ceiling &&
               l->work != c->work.ceiling)) {
      word copy = *slot = l->cursor + WORD_BYTES;
      copy_words(l->cursor, object - WORD_BYTES, bytes);
      object_forward((stale_address){object}, copy);
      l->cursor += bytes;
      *l->originals++ = object;
      if (has_slots) *l->work++ = copy;
      return;
    }
  }
  OUTSIDE_COPY_LANE(l, c, copy_from_slot(&c->visitor, slot, records));
}

ALWAYS_INLINE void lane_copy_mask(copy_lane *l, copier *c, word *slots, uint64_t mask) {
  for (; mask; mask &= mask - 1) lane_copy(l, c, slots + lowest_bit(mask), true);
}

static void scan_slice(copier *c, word object, const ebb_type *type, size_t from, size_t to) {
  if (type->element_mask & EBB_MASK_FAR_) {
    scan_elements(&c->visitor, object, type, from, to, copy_slot);
    return;
  }
  copy_lane l = copy_lane_enter(c);
  size_t stride = type->element_size;
  for (word element = object + type->size + from * stride; from < to; from++, element += stride)
    lane_copy_mask(&l, c, (word *)element, type->element_mask);
  lane_store(&l, c);
}

static NOINLINE void scan_long_array(copier *c, word object, const ebb_type *type, size_t length) {
  enum { SLICE = 256 };
  for (size_t from = 0; from < length; from += SLICE) {
    c->countdown -= (unsigned)size_min(length / 4, c->countdown - 1);
    // Undoing a scan costs more than the scan, where undoing a copy costs less than the copy.
    if (from && c->deadline != EBB_FOREVER) c->deadline -= SLICE / 2;
    if (from) check_limits(c);
    if (c->outcome != YOUNG_COPIED) {
      c->stopped_array = object;
      c->stopped_at = from;
      return;
    }
    scan_slice(c, object, type, from, size_min(from + SLICE, length));
  }
}

static NOINLINE void scan_uncommon(copier *c, word object) {
  if (object & NEEDS_UNDO) {
    c->origin = object - NEEDS_UNDO;
    if (!push_or_give_up(c, &c->scanned, c->origin)) return;
    object = object_now_at((stale_address){c->origin});
  }
  word header = *header_of(object);
  const ebb_type *type = header_type(header);
  scan_struct(&c->visitor, object, header, copy_slot);
  if (type->element_mask) scan_long_array(c, object, type, object_length(object, header));
}

// Survivors wait in a short queue while what they point at is fetched.
static NOINLINE void drain_survivors(copier *c) {
  copy_lane l = copy_lane_enter(c);
  word queue[QUEUE_DEPTH];
  size_t head = 0, tail = 0;
  while (c->outcome == YOUNG_COPIED) {
    if (LIKELY(l.work != c->work.floor)) {
      word object = *--l.work, header = object & NEEDS_UNDO ? HEADER_SPECIAL : *header_of(object);
      if (UNLIKELY(header & HEADER_SPECIAL)) {
        OUTSIDE_COPY_LANE(&l, c, (scan_uncommon(c, object), may_go_on(c)));
        continue;
      }
      for (uint64_t mask = header_type(header)->slot_mask; mask; mask &= mask - 1) {
        word child = ((word *)object)[lowest_bit(mask)];
        if (child) __builtin_prefetch(header_of(child), 1);
      }
      queue[tail++ % QUEUE_DEPTH] = object;
      if (tail - head < QUEUE_DEPTH) continue;
    } else if (c->work.chunks && c->work.chunks->next) {
      OUTSIDE_COPY_LANE(&l, c, stack_shrink(&c->visitor.space->pool, &c->work));
      continue;
    } else if (head == tail) {
      break;
    }
    word object = queue[head++ % QUEUE_DEPTH], header = *header_of(object);
    const ebb_type *type = header_type(header);
    lane_copy_mask(&l, c, (word *)object, type->slot_mask);
    if (UNLIKELY(type->element_mask))
      OUTSIDE_COPY_LANE(&l, c, scan_long_array(c, object, type, header >> EBB_LENGTH_SHIFT));
    if (UNLIKELY(--c->countdown == 0)) OUTSIDE_COPY_LANE(&l, c, check_limits(c));
  }
  lane_store(&l, c);
}

static void copy_from_remembered(copier *c, const world *w) {
  enum { SLOT_LOOKAHEAD = 24, OBJECT_LOOKAHEAD = 8, COPY_BYTES_PER_CHECK = 32768 };

  for (chunk *slots = w->remembered.chunks; slots && c->outcome == YOUNG_COPIED;
       slots = slots->next) {
    c->remembered_visited++;
    copy_lane l = copy_lane_enter(c);
    word start = l.cursor;
    for (size_t i = 0; i < slots->count; i++) {
      if (i + SLOT_LOOKAHEAD < slots->count)
        __builtin_prefetch((void *)slots->items[i + SLOT_LOOKAHEAD], 1);
      if (i + OBJECT_LOOKAHEAD < slots->count)
        __builtin_prefetch((void *)(*(word *)slots->items[i + OBJECT_LOOKAHEAD] - WORD_BYTES), 1);
      lane_copy(&l, c, (word *)slots->items[i], false);
      if (l.cursor - start > COPY_BYTES_PER_CHECK) {
        OUTSIDE_COPY_LANE(&l, c, check_limits(c));
        if (c->outcome != YOUNG_COPIED) break;
        start = l.cursor;
      }
    }
    lane_store(&l, c);
    check_limits(c);
    drain_survivors(c);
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
    if (original + 16 < c_->items + c_->count) __builtin_prefetch(header_of(original[16]), 1);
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

// Evacuation needs a copy that succeeds, and a collection that was asked for should move things.
static copy_limits limits_for(const pause_record *p) {
  const ebb_heap *h = p->owner->heap;
  copy_limits limits = nursery_policy_limits(
      &h->nursery, p->young, &h->pacer,
      h->workers_wanted && h->world.stopped_threads + !p->owner->is_collector < h->world.cores);
  bool is_routine = p->cause == CAUSE_ALLOCATION || p->cause == CAUSE_PROGRESS;
  if (is_routine && p->phase_before != PHASE_EVACUATING) return limits;
  size_t most = p->cause == CAUSE_STRESS ? SIZE_MAX : size_max(limits.most, ALWAYS_WORTH_COPYING);
  return (copy_limits){most, most, EBB_FOREVER};
}

young_outcome young_copy(pause_record *p, size_t *survived) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;

  copier c = {.visitor = {.space = s, .slot = copy_slot, .interior = copy_interior},
              .to = PROMOTER_START,
              .uncommon_headers = s->may_move ? HEADER_PINNED | HEADER_SPECIAL : ALL_BITS,
              .limits = limits_for(p),
              .start = p->stopped,
              .deadline = p->cause == CAUSE_STRESS ? EBB_FOREVER : pause_deadline(p, COPY_PERCENT),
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
