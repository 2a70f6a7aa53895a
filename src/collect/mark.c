// The marker. Any number of running threads may take a step at once.
//
// Invariant: between steps, all gray work is on the world's list, in a thread's barrier buffer, on
// a page with CHORE_RESCAN, or ahead of an entry cursor. So a pause that finds all those empty may
// end marking, and no other termination protocol is needed.
//
// An object is claimed when it is traced, not when it is pushed, so that its header can be fetched
// ahead. It may be traced as kept and later again as strong, never the other way round.
#include "collect/heap.h"

enum {
  PREFETCH_DEPTH = 32,
  ARRAY_SLICE_BYTES = 2048,
  SEGMENT_SLICES = 64,
  TRACES_PER_CHECK = 512,
  ELEMENTS_PER_CHECK = 2048,
  ENTRY_BATCH = 128,
};

typedef struct {
  ebb_visitor visitor;
  thread *thread;
  stack *gray;   // The thread's.
  word tag;      // GRAY_KEPT or 0.
  bool records;  // Roots are scanned again when pages are evacuated, so they need no record.
  word traced;   // The object whose slots are being read beside its writers, or 0.
  word listed_holder;
  stack weak_holders;
  discoveries discovered;
  size_t bytes, objects, elements;  // Since the last check.
} marker;

static void marker_record(marker *m, word object, word *slot) {
  if (m->records)
    sparse_record_if_needed(m->visitor.space, object, visitor_record(&m->visitor, slot));
}

static bool is_marked_enough(const marker *m, word object) {
  return m->tag ? !object_is_dead(m->visitor.space, object)
                : object_is_live(m->visitor.space, object);
}

// acquire: pairs with ebb_store, and so shows the state of a new object's page.
static word marker_load(marker *m, word *slot) {
  word object = object_in(m->visitor.space, os_load_beside_writer(slot));
  if (object && m->traced && may_be_plain_store(m->traced)) return 0;
  if (object) marker_record(m, object, slot);
  return object;
}

static word mark_slot(ebb_visitor *v, word *slot) {
  marker *m = (marker *)v;
  word object = marker_load(m, slot);
  if (object && !is_marked_enough(m, object)) gray_push(m->thread, object | m->tag);
  return object;
}

static word mark_interior(ebb_visitor *v, word *slot) {
  word object = object_of_interior(v->space, *slot, visitor_object(v), false);
  if (object && !header_is_filler(header_load(object))) mark_slot(v, &object);
  return *slot;
}

static void mark_ambiguous(ebb_visitor *v, word address) {
  marker *m = (marker *)v;
  if (m->records) sparse_pass_over(v->space, address);
  if (state_at(v->space, address) & PAGE_HAS_OLD)
    gray_push(m->thread, (address & ~(word)GRAY_TAGS) | GRAY_AMBIGUOUS | m->tag);
}

// ---- What is not a strong slot

static void mark_reference(ebb_visitor *v, reference *ref) {
  marker *m = (marker *)v;
  lifetime *l = m->thread->lifetime;
  if (m->tag || reference_is_retained(l, ref)) {
    mark_slot(v, &ref->referent);
    return;
  }
  word referent = marker_load(m, &ref->referent);
  if (referent && !object_is_live(v->space, referent))
    discover(&m->discovered, (word)ref, &ref->discovered);
}

// False if the key is known to be live, so that the pair is two plain slots.
static bool mark_value_after_key(marker *m, word *key_slot, word *value_slot) {
  space *s = m->visitor.space;
  word key = marker_load(m, key_slot);
  if (!key || object_is_live(s, key)) {
    mark_slot(&m->visitor, value_slot);
    return false;
  }
  word value = marker_load(m, value_slot);
  if (value && !is_marked_enough(m, value)) ephemeron_await(m->thread, key, value, m->tag);
  return true;
}

static void mark_ephemeron(ebb_visitor *v, ebb_ephemeron *e) {
  marker *m = (marker *)v;
  if (mark_value_after_key(m, &e->key, &e->value))
    discover(&m->discovered, (word)e, &e->discovered);
}

// With no room to list the holder, what it holds weakly lasts one cycle more.
static void list_weak_holder(marker *m, word *weak_slot) {
  word holder = visitor_object(&m->visitor);
  if (holder == m->listed_holder || stack_push(&m->visitor.space->pool, &m->weak_holders, holder))
    m->listed_holder = holder;
  else
    mark_slot(&m->visitor, weak_slot);
}

static void mark_weak(ebb_visitor *v, word *slot) {
  word object = marker_load((marker *)v, slot);
  if (object && !object_is_live(v->space, object)) list_weak_holder((marker *)v, slot);
}

static void mark_pair(ebb_visitor *v, word *key, word *value) {
  if (mark_value_after_key((marker *)v, key, value)) list_weak_holder((marker *)v, key);
}

static marker marker_new(thread *t) {
  return (marker){.visitor = {.space = t->space,
                              .slot = mark_slot,
                              .interior = mark_interior,
                              .weak = mark_weak,
                              .pair = mark_pair,
                              .reference = mark_reference,
                              .ephemeron = mark_ephemeron,
                              .ambiguous = mark_ambiguous},
                  .thread = t,
                  .gray = &t->gray,
                  .records = true};
}

static void marker_report(marker *m) {
  COUNT(m->thread->world->marked_bytes, m->bytes);
  COUNT(m->thread->heap->stats.marked_objects, m->objects);
  m->bytes = m->objects = m->elements = 0;
}

static void marker_finish(marker *m) {
  discoveries_publish(m->thread->lifetime, &m->discovered);
  stack_publish(&m->visitor.space->pool, &m->weak_holders, &m->thread->lifetime->weak_holders);
}

// ---- Tracing

// What the common case needs, in a local whose address goes nowhere, so that it stays in registers.
typedef struct {
  word first_object;
  size_t word_count;
  const uint8_t *states;
  uint64_t *mark;
  word *top;  // Of the thread's gray stack, which has it only while a slow path runs.
} lane;

ALWAYS_INLINE lane lane_enter(const marker *m) {
  const space *s = m->visitor.space;
  return (lane){s->base + WORD_BYTES, s->word_count - 1, s->states, s->mark, m->gray->top};
}

#define OUTSIDE_LANE(l, m, call) ((m)->gray->top = (l)->top, (call), (l)->top = (m)->gray->top)

// mark_slot, for a strong slot in a plain object.
ALWAYS_INLINE void lane_mark(lane *l, marker *m, word holder, word *slot) {
  word object = os_load_beside_writer(slot), offset = object - l->first_object;  // See marker_load.
  if (!object) return;
  size_t index = offset >> 3 | offset << 61;  // As in object_in.
  if (LIKELY(index < l->word_count && PEEK(l->states[index / PAGE_WORDS]) == PAGE_OLD)) {
    if (bit_test(l->mark, index) || UNLIKELY(may_be_plain_store(holder))) return;
    if (LIKELY(l->top != m->gray->ceiling)) {
      *l->top++ = object;
      return;
    }
  } else if (index >= l->word_count && !m->visitor.space->is_tagged) {
    return;
  }
  m->traced = holder;
  OUTSIDE_LANE(l, m, mark_slot(&m->visitor, slot));
}

ALWAYS_INLINE void lane_mark_mask(lane *l, marker *m, word holder, word *slots, uint64_t mask) {
  for (; mask; mask &= mask - 1) lane_mark(l, m, holder, slots + lowest_bit(mask));
}

static bool push_elements(marker *m, word object, const ebb_type *type, size_t from) {
  word element = object + type->size + from * type->element_size;
  return stack_push(&m->visitor.space->pool, m->gray, element | GRAY_ELEMENTS | m->tag);
}

// Where to stop scanning a long array for now. Its segments go on the stack at the start, for other
// markers to take, and the rest of a segment goes back after each slice. What cannot be pushed
// is scanned now.
static size_t split_elements(marker *m, word object, const ebb_type *type, size_t from,
                             size_t length) {
  size_t slice = ARRAY_SLICE_BYTES / type->element_size + 1, segment = slice * SEGMENT_SLICES;
  size_t end = size_min(length, (from / segment + 1) * segment);
  for (size_t start = (length - 1) / segment * segment; from == 0 && start; start -= segment) {
    if (push_elements(m, object, type, start)) continue;
    scan_elements(&m->visitor, object, type, start, size_min(length, start + segment), mark_slot);
  }
  return from + slice < end && push_elements(m, object, type, from + slice) ? from + slice : end;
}

static NOINLINE void trace_elements(marker *m, word object, size_t from) {
  m->traced = object;
  word header = header_load(object);
  const ebb_type *type = header_type(header);
  size_t to = object_length(object, header), stride = type->element_size;
  if (header_is_large(header) && to) to = split_elements(m, object, type, from, to);
  m->elements += to - from;
  if (m->tag || (type->element_mask & EBB_MASK_FAR_)) {
    scan_elements(&m->visitor, object, type, from, to, mark_slot);
    return;
  }
  lane l = lane_enter(m);
  word element = object + type->size + from * stride, end = element + (to - from) * stride;
  if (stride == WORD_BYTES)
    for (; element < end; element += WORD_BYTES) lane_mark(&l, m, object, (word *)element);
  else
    for (; element < end; element += stride)
      lane_mark_mask(&l, m, object, (word *)element, type->element_mask);
  m->gray->top = l.top;
}

static void trace_claimed(marker *m, word object) {
  m->traced = object;
  word header = SEQ_LOAD(*header_of(object));
  if (header & HEADER_AWAITED) ephemerons_wake(m->thread, object, m->tag);
  if (header_type(header)->trace) {
    scan_object_beside_program(&m->visitor, object);
    return;
  }
  scan_struct(&m->visitor, object, header, mark_slot);
  if (header_type(header)->element_mask) trace_elements(m, object, 0);
}

static NOINLINE void trace_uncommon(marker *m, word item) {
  space *s = m->visitor.space;
  word address = item & ~(word)GRAY_TAGS;
  word object =
      item & (GRAY_ELEMENTS | GRAY_AMBIGUOUS) ? object_around(s, address, false) : address;
  m->tag = item & GRAY_KEPT;
  if (item & GRAY_ELEMENTS) {
    const ebb_type *type = object_type(object);
    trace_elements(m, object, (address - object - type->size) / type->element_size);
  } else if (object && !is_marked_enough(m, object)) {
    word header = header_load(object);
    size_t bytes = object_bytes(object, header);
    if (object_claim(s, m->tag ? s->kept : s->mark, object, header, bytes)) {
      if (m->tag || !s->has_kept || !bit_test(s->kept, header_index(s, object))) m->bytes += bytes;
      m->objects++;
      trace_claimed(m, object);
    }
  }
  m->tag = 0;
}

// Two markers may both trace a plain object here, which is harmless, and cheaper than a claim.
ALWAYS_INLINE void lane_trace(lane *l, marker *m, word item) {
  size_t index = (item - l->first_object) / WORD_BYTES;
  word header = UNLIKELY(item & GRAY_TAGS) ? HEADER_SPECIAL : header_load(item);
  const ebb_type *type = header_type(header);
  size_t words =
      header & HEADER_SPECIAL
          ? 0
          : (type->size + (header >> EBB_LENGTH_SHIFT) * type->element_size + 15) / WORD_BYTES;
  if (UNLIKELY(words - 2 >= 62)) {
    OUTSIDE_LANE(l, m, trace_uncommon(m, item));
    return;
  }
  uint64_t *marks = &l->mark[index / 64], bits = bit_of(words) - 1;
  if (PEEK(*marks) >> (index % 64) & 1) return;
  SEQ_OR(marks[0], bits << (index % 64));  // seq_cst: as in object_claim.
  if (index % 64 + words > 64) SEQ_OR(marks[1], bits >> (-index % 64));
  m->bytes += words * WORD_BYTES;
  m->objects++;
  if (UNLIKELY(SEQ_LOAD(*header_of(item)) & HEADER_AWAITED))
    OUTSIDE_LANE(l, m, ephemerons_wake(m->thread, item, 0));
  lane_mark_mask(l, m, item, (word *)item, type->slot_mask);
  if (UNLIKELY(type->element_mask)) OUTSIDE_LANE(l, m, trace_elements(m, item, 0));
}

static bool should_stop_marking(marker *m, int64_t deadline) {
  thread *t = m->thread;
  marker_report(m);
  if (PEEK(t->heap->is_hungry) && !PEEK(t->world->gray.chunks)) {
    stack_share_half(&t->space->pool, &t->gray, &t->world->gray);
    POKE(t->heap->is_hungry, false);
  }
  return thread_should_yield(t) || (deadline != EBB_FOREVER && os_now() > deadline);
}

// Objects wait in a queue while their memory is fetched. False if it stopped early.
static NOINLINE bool drain_gray(marker *m, int64_t deadline) {
  while (CELL_HEAP && cells_trace_some(m->thread))
    if (should_stop_marking(m, deadline)) return false;
  lane l = lane_enter(m);
  word queue[PREFETCH_DEPTH];
  size_t head = 0, tail = 0;
  bool stops = false;
  while (!stops) {
    if (LIKELY(l.top != m->gray->floor)) {
      word item = *--l.top;
      __builtin_prefetch(header_of(item));
      __builtin_prefetch((word *)item + 2);
      queue[tail++ % PREFETCH_DEPTH] = item;
      if (UNLIKELY(tail - head < PREFETCH_DEPTH)) continue;
    } else if (m->gray->chunks && m->gray->chunks->next) {
      OUTSIDE_LANE(&l, m, stack_shrink(&m->visitor.space->pool, m->gray));
      continue;
    } else if (head == tail) {
      break;
    }
    lane_trace(&l, m, queue[head++ % PREFETCH_DEPTH]);
    if (UNLIKELY(head % TRACES_PER_CHECK == 0 || m->elements > ELEMENTS_PER_CHECK))
      OUTSIDE_LANE(&l, m, stops = should_stop_marking(m, deadline));
  }
  m->gray->top = l.top;
  while (head < tail) gray_push(m->thread, queue[--tail % PREFETCH_DEPTH]);
  return !stops;
}

// ---- Where gray work comes from

static void rescan_object(void *context, word object) {
  marker *m = context;
  const space *s = m->visitor.space;
  if (object_is_dead(s, object)) return;
  m->tag = object_is_live(s, object) ? 0 : GRAY_KEPT;
  trace_claimed(m, object);
  m->tag = 0;
}

static void shade_entry_roots(marker *m, entry *e) {
  m->traced = 0;
  entry_visit_roots(e, &m->visitor);
}

static void shade_finalizable(marker *m, entry *e) {
  if (e->kind == ENTRY_FINALIZER && object_is_dead(m->visitor.space, e->object))
    gray_push(m->thread, e->object | GRAY_KEPT);
}

static bool scan_entries(marker *m, entry_cursor *cursor, void (*each)(marker *m, entry *e)) {
  lifetime *l = m->thread->lifetime;
  int count = 0;
  spin_lock_politely(&l->lock);
  for (entry *e; count < ENTRY_BATCH && (e = entry_cursor_next(cursor)); count++) each(m, e);
  spin_unlock(&l->lock);
  return count;
}

// Objects with finalizers come last, so that few are traced twice.
static bool find_gray_work(marker *m) {
  thread *t = m->thread;
  if (stack_refill(&t->space->pool, &t->gray, &t->world->gray)) return true;
  if (scan_entries(m, &t->lifetime->root_cursor, shade_entry_roots)) return true;
  uint32_t p = chore_take(t->space, CHORE_RESCAN);
  if (CELL_HEAP && p != NO_PAGE) cells_rescan(t, p);
  if (!CELL_HEAP && p != NO_PAGE) page_each_old_object(t->space, p, rescan_object, m);
  return p != NO_PAGE || (PEEK(t->heap->steppers) <= 1 &&
                          scan_entries(m, &t->lifetime->final_cursor, shade_finalizable));
}

bool mark_step(thread *t, int64_t deadline) {
  chunk_pool *pool = &t->space->pool;
  marker m = marker_new(t);
  bool worked = false;
  stack_publish(pool, &t->gray, &t->world->gray);
  t->gray.takes_reserve = true;
  while (find_gray_work(&m)) {
    worked = true;
    if (!drain_gray(&m, deadline) || should_stop_marking(&m, deadline)) break;
  }
  stack_publish(pool, &t->gray, &t->world->gray);
  t->gray.takes_reserve = false;
  marker_finish(&m);
  if (!worked) POKE(t->heap->is_hungry, true);
  return worked;
}

bool mark_has_work(ebb_heap *h) {
  return h->world.gray.chunks || h->space.chore_count[CHORE_RESCAN] ||
         h->lifetime.root_cursor.block || h->lifetime.final_cursor.block;
}

void mark_roots(thread *t) {
  lifetime *l = t->lifetime;
  marker m = marker_new(t);
  m.records = false;
  m.visitor.weak = NULL;
  m.visitor.pair = NULL;
  world_visit_roots(t->world, &m.visitor);
  world_visit_ambiguous(t->world, &m.visitor);
  stack_publish(&t->space->pool, &t->gray, &t->world->gray);
  l->root_cursor = (entry_cursor){l->entry_count ? l->blocks : NULL, 0};
  l->final_cursor = (entry_cursor){l->finalizer_count ? l->blocks : NULL, 0};
  t->space->has_kept = l->finalizer_count;
}

void mark_one(thread *t, word object) {
  marker m = marker_new(t);
  trace_uncommon(&m, object);
  marker_report(&m);
  marker_finish(&m);
}

void mark_children(thread *t, word object) {
  marker m = marker_new(t);
  scan_object(&m.visitor, object);
  marker_finish(&m);
}
