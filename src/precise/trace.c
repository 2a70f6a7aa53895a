// How the engine's marker traces precise objects that drain.c has no loop for, and where its gray
// work comes from.
//
// An object may be traced as kept and later again as strong, never the other way round.
#include "precise/tracer.h"

// For an object that is in no slot.
static void tracer_shade(tracer *m, word object) {
  bool records = m->records;
  m->records = false;
  mark_slot(&m->visitor, &object);
  m->records = records;
}

static word mark_interior(ebb_visitor *v, word *slot) {
  word object = object_of_interior(v->space, *slot);
  if (object) mark_slot(v, &object);
  return *slot;
}

static void mark_ambiguous(ebb_visitor *v, word address) {
  space *s = v->space;
  bool is_young = ((tracer *)v)->step.kind == CYCLE_YOUNG;
  word object = object_guessed_at(s, address, is_young ? s->judged_flag : PAGE_IN_USE);
  if (object) tracer_shade((tracer *)v, object);
}

static tracer tracer_new(thread *t, cycle_kind kind) {
  uint8_t wanted = kind == CYCLE_YOUNG ? t->space->judged_flag | PAGE_SPARSE : PAGE_IN_USE;
  tracer m = {{.filter = filter_for_pages(t->space, wanted),
               .space = t->space,
               .slot = mark_slot,
               .interior = mark_interior,
               .ambiguous = mark_ambiguous},
              {.thread = t, .kind = kind},
              mark_view_of(t, kind),
              .records = true};
  tracer_judge_weak_slots(&m);
  return m;
}

// ---- One object

static bool push_elements(tracer *m, word object, const ebb_type *type, size_t from) {
  word element = object + type->size + from * type->element_size;
  return stack_push(&m->visitor.space->pool, &m->step.thread->gray[m->step.kind],
                    element | GRAY_ELEMENTS | m->tag);
}

// A long array's segments go on the stack at the start, for other markers to take, and the rest of
// a segment goes back after each slice. What cannot be pushed is scanned now.
static void trace_long_array(tracer *m, word object, const ebb_type *type, size_t from) {
  size_t length = object_length(object, header_load(object));
  if (length * type->element_size <= ARRAY_SLICE_BYTES) {  // Saves the divisions.
    // It would end before the processor saw that it is read in order.
    for (size_t at = 0; at < length * type->element_size; at += CACHE_LINE)
      __builtin_prefetch((const char *)object + type->size + at);
    mark_elements(m, object, type, 0, length);
    return;
  }
  size_t slice = ARRAY_SLICE_BYTES / type->element_size + 1, segment = slice * SEGMENT_SLICES;
  size_t end = size_min(length, (from / segment + 1) * segment);
  for (size_t start = size_less(length, 1) / segment * segment; from == 0 && start;
       start -= segment)
    if (!push_elements(m, object, type, start))
      mark_elements(m, object, type, start, size_min(length, start + segment));
  if (from + slice < end && push_elements(m, object, type, from + slice)) end = from + slice;
  mark_elements(m, object, type, from, end);
}

// A young cycle comes upon dead objects too, so one that the full cycle has not yet found is left
// to that.
bool recall_begin(tracer *young, word object, tracer *full) {
  const space *s = young->visitor.space;
  if (!s->is_recalling || young->step.kind != CYCLE_YOUNG || cell_is_dead(s, object)) return false;
  *full = tracer_new(young->step.thread, CYCLE_FULL);
  full->tag = cell_is_live(s, object) ? 0 : GRAY_KEPT;
  full->is_writer = true;  // It is not traced again, unless it changes again.
  full->is_in_long_object = young->is_in_long_object;
  return true;
}

static NOINLINE void recall_by_trace_function(tracer *young, word object) {
  tracer full;
  if (!recall_begin(young, object, &full)) return;
  scan_special(&full.visitor, object, object_type(object));
  tracer_finish(&full);
}

// The caller has its `tracing` bit. A rescan is for what the first scan had no room for.
static void call_trace_function(tracer *m, word object, bool is_rescan) {
  ebb_heap *h = m->step.thread->heap;
  long_job job = scan_job(m->step.kind);
  if (!is_rescan && long_object_has_had(h, object, job)) return;
  bool was_long = object_is_long(h, object);
  size_t before = m->step.work;
  if (was_long) long_work_begin(&h->world);
  m->is_in_long_object = was_long;
  scan_special(&m->visitor, object, object_type(object));
  if (UNLIKELY(h->space.is_recalling)) recall_by_trace_function(m, object);
  m->is_in_long_object = false;
  m->step.work += m->visitor.filter.passed;
  m->visitor.filter.passed = 0;
  if (was_long) long_work_end(&h->world);
  size_t work = m->step.work - before;
  if (work >= LONG_WORK_SLOTS)
    long_object_note(h, object, is_rescan || (m->tag & GRAY_KEPT) ? JOB_NONE : job);
  else if (was_long)
    long_object_forget(h, object);
  if (work < m->step.suspect_work) return;
  m->step.suspect = type_name(object_type(object));
  m->step.suspect_work = work;
}

// An ephemeron that has to wait for its key costs several times as much as one that finds it
// marked. So a weak map's table comes after all else that is gray, if there is room to note that.
static bool postpone(tracer *m, word places) {
  chunk_pool *pool = &m->visitor.space->pool;
  stack item = {0};
  if (!stack_push(pool, &item, places | GRAY_ELEMENTS | m->tag)) return false;
  stack_publish_packed(pool, &item,
                       &judgement_of(m->step.thread->heap, m->step.kind)->postponed_maps);
  return true;
}

static void trace_marked(tracer *m, word object, bool is_rescan) {
  m->traced = object;
  word header = header_load(object);
  const ebb_type *type = header_type(header);
  if (type_is_map_places(type) && !is_rescan && postpone(m, object)) return;
  if (!type_has_tracer(type)) {
    scan_struct(&m->visitor, object, header, mark_slot);
    if (type->element_mask) trace_long_array(m, object, type, 0);
  } else if (trace_begin(m->visitor.space, object)) {
    call_trace_function(m, object, is_rescan);
    trace_end(m->visitor.space, object);
  }
}

static void trace_again(tracer *m, word object) {
  if (SEQ_LOAD(m->visitor.space->has_awaited_keys))
    ephemerons_wake(m->step.thread, m->step.kind, object, m->tag & GRAY_KEPT);
  trace_marked(m, object, true);
}

NOINLINE void wake_if_key(tracer *m, word item) {
  thread *t = m->step.thread;
  if (!(item & GRAY_ELEMENTS) &&
      ephemerons_wake(t, m->step.kind, gray_address(item), item & GRAY_KEPT))
    SEQ_ADD(judgement_of(t->heap, m->step.kind)->keys_found, 1);
}

// A trace function may take long, so none is begun when a look at the clock is due.
static bool put_back(tracer *m, word item) {
  marker *step = &m->step;
  word object = gray_address(item);
  bool must_leave =
      object_is_long(step->thread->heap, object) && step_is_hurried(step->thread, step->deadline);
  if (!(must_leave || step->work > 2 * WORK_PER_CHECK) ||
      !stack_push(&m->visitor.space->pool, &step->thread->gray[step->kind], item))
    return false;
  if (must_leave) marker_give_up(step);
  return true;
}

FLATTEN NOINLINE void trace_uncommon(tracer *m, word item) {
  word address = gray_address(item);
  m->tag = item & (GRAY_KEPT | GRAY_SURE);
  if (item & GRAY_ELEMENTS) {
    word object = cell_around(m->visitor.space, address);
    if (!object)
      die("the marker was given an element at %p, which is in no array", (void *)address);
    const ebb_type *type = object_type(object);
    trace_long_array(m, object, type, (address - object - type->size) / type->element_size);
  } else if (!type_has_tracer(object_type(address)) || !((item & GRAY_CARD) || put_back(m, item))) {
    trace_marked(m, address, false);
  }
  m->tag = 0;
}

// ---- Where gray work comes from

static void rescan_object(void *context, word object) {
  tracer *m = context;
  if (!cell_is_condemned(m->visitor.space, object)) trace_again(m, object);
}

static void each_marked_on(tracer *m, uint32_t p, object_fn each) {
  const space *s = m->visitor.space;
  page_each_with(s, p, marks_of(s, m->step.kind), each, m);
  m->tag = GRAY_KEPT;
  if (has_kept_in(s, m->step.kind)) page_each_with(s, p, s->kept, each, m);
  m->tag = 0;
}

static void rescan_page(marker *step, uint32_t p) {
  each_marked_on(tracer_of(step), p, rescan_object);
}

static void recall_object(void *m, word object) {
  if (!type_has_tracer(object_type(object))) trace_marked(m, object, true);
}

static void shade_entry_roots(tracer *m, entry *e) {
  m->tag = sure_tag(m->step.kind);
  entry_visit_roots(e, &m->visitor);
  m->tag = 0;
}

static void shade_finalizable(tracer *m, entry *e) {
  m->tag = GRAY_KEPT;
  if (e->kind == ENTRY_FINALIZER) tracer_shade(m, e->object);
  m->tag = 0;
}

static bool scan_entries(tracer *m, entry_cursor *cursor, void (*each)(tracer *m, entry *e)) {
  entry_table *table = m->step.thread->entries;
  int count = 0;
  m->traced = 0;
  spin_lock_politely(&table->lock);
  for (entry *e; count < ENTRIES_PER_STEP &&
                 (e = m->step.kind == CYCLE_YOUNG ? entry_cursor_next_judged(table, cursor)
                                                  : entry_cursor_next(cursor));
       count++)
    each(m, e);
  spin_unlock(&table->lock);
  return count;
}

static bool find_on_stacks(marker *step) {
  bool found = sleepers_scan_some(step->thread, STACK_WORDS_PER_STEP);
  step->work += found ? STACK_WORDS_PER_STEP : 0;
  return found;
}

// Cards come first, before this cycle has made more objects on them old.
static bool find_on_cards(marker *step) {
  return cards_scan_some(tracer_of(step)) || find_on_stacks(step);
}

// As a rescan does, it waits while a young cycle clears weak slots.
static bool find_recalled(marker *step) {
  space *s = step->thread->space;
  uint32_t p = s->young_phase == YOUNG_SWEEPING ? NO_PAGE : chore_take(s, CHORE_RECALLED);
  if (p == NO_PAGE) return find_on_stacks(step);
  if (page_flags(s, p) & PAGE_TRACED) each_marked_on(tracer_of(step), p, recall_object);
  return true;
}

static bool find_unheard_pairs(tracer *m) {
  ebb_heap *h = m->step.thread->heap;
  if (!unheard_pairs_rescan(h, m->step.kind)) return false;
  m->traced = 0;
  m->records = false;
  if (lifetime_of(h)->is_in_one_pause) heap_visit_callbacks(h, &m->visitor);
  m->records = true;
  return true;
}

// Objects with finalizers come late, so that few are traced twice.
static bool find_in_entries(marker *step) {
  ebb_heap *h = step->thread->heap;
  tracer *m = tracer_of(step);
  judgement *cycle = judgement_of(h, step->kind);
  return scan_entries(m, &cycle->root_cursor, shade_entry_roots) ||
         (SEQ_LOAD(h->progress[step->kind].steppers) <= 1 && !mark_has_gray(h, step->kind) &&
          (stack_refill(&h->space.pool, &step->thread->gray[step->kind], &cycle->postponed_maps) ||
           scan_entries(m, &cycle->final_cursor, shade_finalizable) || find_unheard_pairs(m)));
}

bool trace_step(thread *t, cycle_kind kind, int64_t deadline) {
  static const scanner scanners[] = {
      [CYCLE_YOUNG] = {tracer_drain, rescan_page, find_on_cards, find_in_entries},
      [CYCLE_FULL] = {tracer_drain, rescan_page, find_recalled, find_in_entries}};
  tracer m = tracer_new(t, kind);
  m.step.deadline = deadline;
  shade_overwritten(t);
  bool worked = mark_step(&m.step, &scanners[kind]);
  tracer_finish(&m);
  return worked;
}

bool mark_has_work(ebb_heap *h, cycle_kind kind) {
  const judgement *cycle = judgement_of(h, kind);
  return mark_has_gray(h, kind) || sleepers_are_left(h) || cycle->root_cursor.block ||
         cycle->final_cursor.block || cycle->postponed_maps.chunks ||
         unheard_pairs_have_news(h, kind) ||
         (kind == CYCLE_YOUNG ? cards_are_left(h) : h->space.chore_count[CHORE_RECALLED] > 0);
}

static void mark_awake_roots(thread *t, cycle_kind kind) {
  tracer m = tracer_new(t, kind);
  m.records = false;
  m.tag = sure_tag(kind);
  FOR_EACH_AWAKE(other, t->world) {
    if (thread_is_sleeper(other)) continue;
    thread_visit_owned(other, &m.visitor);
    stack_cursor whole = stack_cursor_for(other);
    stack_visit_some(&whole, &m.visitor, SIZE_MAX);
  }
  heap_visit_registered(t->heap, &m.visitor);
  tracer_finish(&m);
}

void mark_roots(thread *t, cycle_kind kind) {
  sleepers_take_snapshot(t->heap);
  mark_awake_roots(t, kind);
  if (t->space->is_recalling) mark_awake_roots(t, CYCLE_FULL);
  sleepers_scan_some(t, SLEEPER_WORDS_IN_PAUSE);
  gray_publish(t, kind);
}

void mark_one(thread *t, word object) {
  tracer m = tracer_new(t, CYCLE_FULL);
  trace_again(&m, object);
  tracer_finish(&m);
}

void mark_children(thread *t, cycle_kind kind, word object) {
  tracer m = tracer_new(t, kind);
  m.records = kind == CYCLE_FULL;
  m.is_writer = true;
  // A full chunk goes where the markers will find it.
  if (t->gray[kind].ceiling - t->gray[kind].top < PIECE_ELEMENTS) gray_publish(t, kind);
  if (type_has_tracer(object_type(object)))
    call_trace_function(&m, object, PEEK(judgement_of(t->heap, kind)->has_unheard));
  else
    scan_object(&m.visitor, object);
  tracer_finish(&m);
}
