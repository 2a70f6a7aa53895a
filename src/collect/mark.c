// The marker, for both kinds of cycle. Any number of running threads may take a step at once.
//
// Invariant: between steps, all of a cycle's gray work is on the world's list, in a thread's
// barrier buffer, on a page that is owed a rescan, or ahead of a cursor over cards or entries. So a
// pause that finds all those empty may end marking, and no other termination protocol is needed.
//
// A young cycle takes every slot for a strong one. In a full cycle an object may be traced as kept
// and later again as strong, never the other way round.
#include "collect/marker.h"

enum {
  PREFETCH_DEPTH = 16,
  ARRAY_SLICE_BYTES = 2048,
  SEGMENT_SLICES = 64,
  WORK_PER_CHECK = 2048,
  ENTRY_BATCH = 128,
};

// ---- One slot

// A young cycle may come upon a dead object, by its card. If that proves live after all, the full
// cycle has yet to trace it.
static NOINLINE void record_slot(marker *m, word holder, word *slot, word object) {
  space *s = m->visitor.space;
  if (m->records &&
      !(m->kind == CYCLE_YOUNG && holder && space_has_marks(s) && cell_is_dead(s, holder)))
    sparse_record(s, object, visitor_record(&m->visitor, slot));
}

// What the loops read for every slot, as a value, so that it stays in registers.
typedef struct {
  word base;
  size_t word_count;
  const uint8_t *flags;
  const uint64_t *marks;  // The bitmap that this kind of cycle sets.
} slot_filter;

ALWAYS_INLINE slot_filter filter_for(const marker *m, cycle_kind kind) {
  const space *s = m->visitor.space;
  return (slot_filter){s->base, s->word_count, s->flags, kind == CYCLE_YOUNG ? s->old : s->mark};
}

// The slot's object, with its page's flags. 0 if there is none, or if the word cannot be trusted.
// acquire: pairs with ebb_store, and so shows the flags of a new object's page.
ALWAYS_INLINE word load_slot(marker *m, slot_filter f, word holder, word *slot, uint8_t *flags) {
  word object = os_load_beside_writer(slot);
  if (!is_word_offset(object - f.base, f.word_count) &&
      (!object || LIKELY(!m->visitor.space->is_tagged) ||
       !(object = tagged_object_in(m->visitor.space, object))))
    return 0;
  *flags = PEEK(f.flags[(object - f.base) / BLOCK_BYTES]);
  if (LIKELY(!(*flags & PAGE_SPARSE))) return object;
  if (holder && may_be_plain_store(holder)) return 0;
  record_slot(m, holder, slot, object);
  return object;
}

// `holder` is the object that the slot was read from beside its writers, or 0.
ALWAYS_INLINE word mark_slot_as(marker *m, slot_filter f, cycle_kind kind, word tag, word holder,
                                word *slot) {
  uint8_t flags = 0;
  word object = load_slot(m, f, holder, slot, &flags);
  const space *s = m->visitor.space;
  if (!object || !(kind == CYCLE_YOUNG ? flags & s->judged_flag : flags) ||
      bit_test(f.marks, (object - f.base) / GRANULE))
    return object;
  if (UNLIKELY(holder && may_be_plain_store(holder))) return 0;
  if (kind == CYCLE_YOUNG)
    shade_young(m->thread, object, flags);
  else if (!((flags & s->young_flags) && !cell_is_old(s, object)))
    shade_full(m->thread, object, flags, tag);
  return object;
}

word mark_slot(ebb_visitor *v, word *slot) {
  marker *m = (marker *)v;
  return mark_slot_as(m, filter_for(m, m->kind), m->kind, m->tag, m->traced, slot);
}

word marker_load(marker *m, word *slot) {
  uint8_t flags = 0;
  word object = load_slot(m, filter_for(m, m->kind), m->traced, slot, &flags);
  return m->traced && may_be_plain_store(m->traced) ? 0 : object;
}

static word mark_interior(ebb_visitor *v, word *slot) {
  word object = object_of_interior(v->space, *slot);
  if (object) mark_slot(v, &object);
  return *slot;
}

// The word may point anywhere, even into a page that another thread is making. So the page is read
// under the lock, and a new object, whose cell may not yet have one, is left alone.
static void mark_ambiguous(ebb_visitor *v, word address) {
  space *s = v->space;
  uint8_t flags = flags_at(s, address);
  if (flags & PAGE_SPARSE) sparse_pass_over(s, address);
  if (!(flags & (((marker *)v)->kind == CYCLE_YOUNG ? s->judged_flag : PAGE_IN_USE))) return;
  spin_lock(&s->lock);
  word object = cell_around(s, address);
  bool is_object = object && cell_is_allocated(s, object) && !cell_is_new(s, object) &&
                   !cell_died_young(s, object);
  spin_unlock(&s->lock);
  if (is_object) marker_shade((marker *)v, object);
}

void marker_shade(marker *m, word object) {
  bool records = m->records;
  m->records = false;
  mark_slot(&m->visitor, &object);
  m->records = records;
}

static marker marker_new(thread *t, cycle_kind kind) {
  marker m = {{.space = t->space,
               .slot = mark_slot,
               .interior = mark_interior,
               .ambiguous = mark_ambiguous},
              .thread = t,
              .kind = kind,
              .records = true};
  if (kind == CYCLE_FULL) marker_judge_weak_slots(&m);
  return m;
}

static void marker_report(marker *m) {
  ebb_heap *h = m->thread->heap;
  COUNT(h->progress[m->kind].work, m->work);
  COUNT(h->stats.marked_objects, m->objects);
  m->work = m->objects = 0;
}

// ---- One object

ALWAYS_INLINE void mark_mask(marker *m, slot_filter f, cycle_kind kind, word holder, word *slots,
                             uint64_t mask) {
  for (; mask; mask &= mask - 1) mark_slot_as(m, f, kind, 0, holder, slots + lowest_bit(mask));
}

ALWAYS_INLINE void mark_elements_as(marker *m, cycle_kind kind, word object, const ebb_type *type,
                                    size_t from, size_t to) {
  slot_filter f = filter_for(m, kind);
  size_t stride = type->element_size;
  word element = object + type->size + from * stride, end = element + (to - from) * stride;
  if (stride == WORD_BYTES)
    for (; element < end; element += WORD_BYTES)
      mark_slot_as(m, f, kind, 0, object, (word *)element);
  else
    for (; element < end; element += stride)
      mark_mask(m, f, kind, object, (word *)element, type->element_mask);
}

NOINLINE void mark_elements(marker *m, word object, const ebb_type *type, size_t from, size_t to) {
  m->traced = object;
  m->work += to - from;
  if (m->tag || (type->element_mask & EBB_MASK_FAR_))
    scan_elements(&m->visitor, object, type, from, to, mark_slot);
  else if (m->kind == CYCLE_YOUNG)
    mark_elements_as(m, CYCLE_YOUNG, object, type, from, to);
  else
    mark_elements_as(m, CYCLE_FULL, object, type, from, to);
}

static bool push_elements(marker *m, word object, const ebb_type *type, size_t from) {
  word element = object + type->size + from * type->element_size;
  return stack_push(&m->visitor.space->pool, &m->thread->gray[m->kind],
                    element | GRAY_ELEMENTS | m->tag);
}

// A long array's segments go on the stack at the start, for other markers to take, and the rest of
// a segment goes back after each slice. What cannot be pushed is scanned now.
static void trace_long_array(marker *m, word object, const ebb_type *type, size_t from) {
  size_t length = object_length(object, header_load(object));
  size_t slice = ARRAY_SLICE_BYTES / type->element_size + 1, segment = slice * SEGMENT_SLICES;
  size_t end = size_min(length, (from / segment + 1) * segment);
  for (size_t start = size_less(length, 1) / segment * segment; from == 0 && start;
       start -= segment)
    if (!push_elements(m, object, type, start))
      mark_elements(m, object, type, start, size_min(length, start + segment));
  if (from + slice < end && push_elements(m, object, type, from + slice)) end = from + slice;
  mark_elements(m, object, type, from, end);
}

static void trace_marked(marker *m, word object) {
  m->traced = object;
  word header = SEQ_LOAD(*header_of(object));  // seq_cst: see lifetime/ephemerons.c.
  const ebb_type *type = header_type(header);
  if (m->kind == CYCLE_FULL && (header & HEADER_AWAITED))
    ephemerons_wake(m->thread, object, m->tag);
  if (type->trace && !trace_begin(object)) return;
  scan_struct(&m->visitor, object, header, mark_slot);
  if (type->trace) trace_end(object);
  if (type->element_mask) trace_long_array(m, object, type, 0);
}

static NOINLINE void trace_uncommon(marker *m, word item) {
  word address = item & ~(word)GRAY_TAGS;
  m->tag = item & GRAY_KEPT;
  if (item & GRAY_ELEMENTS) {
    word object = cell_around(m->visitor.space, address);
    if (!object)
      die("the marker was given an element at %p, which is in no array", (void *)address);
    const ebb_type *type = object_type(object);
    trace_long_array(m, object, type, (address - object - type->size) / type->element_size);
  } else if (!(item & GRAY_CARD) || !object_type(address)->trace) {
    trace_marked(m, address);
  }
  m->tag = 0;
}

ALWAYS_INLINE void trace_item(marker *m, slot_filter f, cycle_kind kind, word item) {
  word object = item & ~(word)GRAY_CARD;
  word header = UNLIKELY(object & GRAY_TAGS) ? HEADER_SPECIAL : SEQ_LOAD(*header_of(object));
  if (UNLIKELY((header & (HEADER_SPECIAL | HEADER_AWAITED)) || header_is_large(header))) {
    trace_uncommon(m, item);
    return;
  }
  const ebb_type *type = header_type(header);
  mark_mask(m, f, kind, object, (word *)object, type->slot_mask);
  if (type->element_mask) mark_elements(m, object, type, 0, header >> EBB_LENGTH_SHIFT);
}

// ---- The gray stack

static bool should_stop_marking(marker *m, int64_t deadline) {
  thread *t = m->thread;
  cycle_progress *progress = &t->heap->progress[m->kind];
  marker_report(m);
  if (PEEK(progress->is_hungry) && !PEEK(t->world->gray[m->kind].chunks)) {
    stack_share_half(&t->space->pool, &t->gray[m->kind], &t->world->gray[m->kind]);
    POKE(progress->is_hungry, false);
  }
  return thread_should_yield(t) || (deadline != EBB_FOREVER && os_now() > deadline);
}

// Objects wait in a queue while their memory is fetched. False if it stopped early.
ALWAYS_INLINE bool drain_as(marker *m, cycle_kind kind, int64_t deadline) {
  slot_filter f = filter_for(m, kind);
  stack *gray = &m->thread->gray[kind];
  word queue[PREFETCH_DEPTH];
  size_t head = 0, tail = 0;
  for (;;) {
    for (word item;
         tail - head < PREFETCH_DEPTH && stack_pop(&m->visitor.space->pool, gray, &item);) {
      __builtin_prefetch(header_of(item));
      __builtin_prefetch((word *)item + 2);
      queue[tail++ % PREFETCH_DEPTH] = item;
    }
    if (head == tail) break;
    trace_item(m, f, kind, queue[head++ % PREFETCH_DEPTH]);
    if (LIKELY(m->work + head * OBJECT_WORK < WORK_PER_CHECK)) continue;
    while (head < tail) gray_push(m->thread, kind, queue[--tail % PREFETCH_DEPTH]);
    m->objects += head;
    m->work += head * OBJECT_WORK;
    head = tail = 0;
    if (should_stop_marking(m, deadline)) return false;
  }
  m->objects += head;
  m->work += head * OBJECT_WORK;
  return true;
}

static NOINLINE bool drain_young(marker *m, int64_t deadline) {
  return drain_as(m, CYCLE_YOUNG, deadline);
}

static NOINLINE bool drain_full(marker *m, int64_t deadline) {
  while (CELL_HEAP && (m->objects = cells_trace_some(m->thread)))
    if (should_stop_marking(m, deadline)) return false;
  return CELL_HEAP || drain_as(m, CYCLE_FULL, deadline);
}

// ---- Where gray work comes from

static void rescan_object(void *context, word object) {
  marker *m = context;
  if (!cell_is_condemned(m->visitor.space, object)) trace_marked(m, object);
}

static bool rescan_a_page(marker *m) {
  space *s = m->visitor.space;
  uint32_t p = chore_take(s, m->kind == CYCLE_YOUNG ? CHORE_RESCAN_YOUNG : CHORE_RESCAN_FULL);
  if (p == NO_PAGE) return false;
  if (CELL_HEAP) {
    cells_rescan(m->thread, p);
    return true;
  }
  page_each_with(s, p, m->kind == CYCLE_YOUNG ? s->old : s->mark, rescan_object, m);
  m->tag = GRAY_KEPT;
  if (m->kind == CYCLE_FULL && s->has_kept) page_each_with(s, p, s->kept, rescan_object, m);
  m->tag = 0;
  return true;
}

// A young key with a finalizer survives, so that finalization is left to full cycles.
static void shade_entry_roots(marker *m, entry *e) {
  entry_visit_roots(e, &m->visitor);
  if (m->kind == CYCLE_YOUNG && e->kind == ENTRY_FINALIZER) marker_shade(m, e->object);
}

static void shade_finalizable(marker *m, entry *e) {
  m->tag = GRAY_KEPT;
  if (e->kind == ENTRY_FINALIZER) marker_shade(m, e->object);
  m->tag = 0;
}

static bool scan_entries(marker *m, entry_cursor *cursor, void (*each)(marker *m, entry *e)) {
  lifetime *l = m->thread->lifetime;
  int count = 0;
  m->traced = 0;
  spin_lock_politely(&l->lock);
  for (entry *e;
       count < ENTRY_BATCH && (e = m->kind == CYCLE_YOUNG ? entry_cursor_next_judged(l, cursor)
                                                          : entry_cursor_next(cursor));
       count++)
    each(m, e);
  spin_unlock(&l->lock);
  return count;
}

// Cards come first, before this cycle has made more objects on them old. Objects with finalizers
// come last, so that few are traced twice.
static bool find_gray_work(marker *m) {
  thread *t = m->thread;
  lifetime *l = t->lifetime;
  bool is_young = m->kind == CYCLE_YOUNG;
  return (is_young && cards_scan_some(m)) ||
         stack_refill(&t->space->pool, &t->gray[m->kind], &t->world->gray[m->kind]) ||
         scan_entries(m, is_young ? &l->young_cursor : &l->root_cursor, shade_entry_roots) ||
         rescan_a_page(m) ||
         (!is_young && PEEK(t->heap->progress[CYCLE_FULL].steppers) <= 1 &&
          scan_entries(m, &l->final_cursor, shade_finalizable));
}

bool mark_step(thread *t, cycle_kind kind, int64_t deadline) {
  chunk_pool *pool = &t->space->pool;
  marker m = marker_new(t, kind);
  int64_t start = os_now();
  bool worked = false;
  shade_overwritten(t);
  stack_publish(pool, &t->gray[kind], &t->world->gray[kind]);
  t->gray[kind].takes_reserve = true;
  while (find_gray_work(&m)) {
    worked = true;
    if (!(kind == CYCLE_YOUNG ? drain_young : drain_full)(&m, deadline) ||
        should_stop_marking(&m, deadline))
      break;
  }
  stack_publish(pool, &t->gray[kind], &t->world->gray[kind]);
  t->gray[kind].takes_reserve = false;
  marker_publish_weak_slots(&m);
  if (worked)
    COUNT(t->heap->progress[kind].work_ns, os_now() - start);
  else
    POKE(t->heap->progress[kind].is_hungry, true);
  return worked;
}

bool mark_has_work(ebb_heap *h, cycle_kind kind) {
  const lifetime *l = &h->lifetime;
  if (h->world.gray[kind].chunks) return true;
  return kind == CYCLE_YOUNG ? h->space.chore_count[CHORE_RESCAN_YOUNG] || l->young_cursor.block ||
                                   cards_are_left(h)
                             : h->space.chore_count[CHORE_RESCAN_FULL] || l->root_cursor.block ||
                                   l->final_cursor.block;
}

void mark_roots(thread *t, cycle_kind kind) {
  marker m = marker_new(t, kind);
  m.records = false;
  m.visitor.weak = NULL;
  m.visitor.pair = NULL;
  world_visit_roots(t->world, &m.visitor);
  world_visit_ambiguous(t->world, &m.visitor);
  stack_publish(&t->space->pool, &t->gray[kind], &t->world->gray[kind]);
}

void mark_one(thread *t, word object) {
  marker m = marker_new(t, CYCLE_FULL);
  trace_marked(&m, object);
  marker_publish_weak_slots(&m);
}

void mark_children(thread *t, cycle_kind kind, word object) {
  marker m = marker_new(t, kind);
  m.records = kind == CYCLE_FULL;
  scan_object(&m.visitor, object);
  marker_publish_weak_slots(&m);
}
