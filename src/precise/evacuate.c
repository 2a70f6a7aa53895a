// Empties sparse pages, a few in each pause, after a full cycle's sweep. sparse.c knows what
// points into them, and the pause's young cycle has passed over those that a stack may point into.
//
// Invariant: a vacated page is not used again until all are done. So a recorded slot is either in a
// live object, or in a cell that is seen to have moved, whose copy has records of its own.
#include "policy/headroom.h"
#include "precise/move.h"

// Enough of a size's pages stay for the `wanted` bytes that the program will take, and for the
// cells of the others, so that neither needs new blocks. False if no more can be chosen.
static bool choose_from_list(space *s, struct page_lists *lists, size_t wanted, int64_t deadline) {
  for (uint32_t p; (p = lists->emptier) != NO_PAGE; page_unlist(s, &lists->emptier)) {
    wanted += s->pages[p].old_count * s->pages[p].cell_bytes;
    if (wanted + page_free_bytes(&s->pages[p]) > lists->free_kib * KIB) break;
    if ((s->sparse_count + 1) % PAGES_CHOSEN_PER_CHECK == 0 && os_now() > deadline) return false;
    if (!sparse_add(s, p)) return false;
  }
  return true;
}

// `expected` is what the program will allocate soon, in all sizes.
static void choose_from_lists(space *s, size_t expected, int64_t deadline) {
  for (unsigned kind = CELLS_PLAIN; kind <= CELLS_TRACED; kind++) {
    for (unsigned size_class = 0; class_bytes(size_class) <= EBB_SMALL_MAX; size_class++) {
      size_t wanted = demand_share(s->demand[kind][size_class], s->handouts, expected);
      if (!choose_from_list(s, &s->listed[kind][size_class], wanted, deadline)) return;
    }
  }
}

// An urgent evacuation has at least so much time from now. A time that the caller gave still holds.
static int64_t extended(const pause_record *p, int64_t deadline, int64_t urgent_ns) {
  if (!precise_of(p->owner->heap)->evacuation.is_urgent) return deadline;
  int64_t wanted = deadline_after(os_now(), urgent_ns);
  return time_min(wanted > deadline ? wanted : deadline, p->ends_by ? p->ends_by : EBB_FOREVER);
}

int64_t evacuation_young_deadline(const pause_record *p) {
  return extended(p, pause_deadline(p),
                  URGENT_YOUNG_NS << precise_of(p->owner->heap)->evacuation.missed);
}

void evacuation_choose(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  heap_usage now = heap_usage_now(h);
  h->pacer.stubborn = size_min(h->pacer.stubborn - h->pacer.stubborn / STUBBORN_FADING_PARTS,
                               now.footprint - now.occupied);
  bool is_needed = pacer_is_fragmented(&h->pacer, now);
  precise_of(h)->evacuation.is_needed = is_needed;
  bool is_idle = h->full.cause == CAUSE_IDLE;
  // To pack pages that its workers share would only add a second copy.
  bool is_wanted = is_idle ? !(h->world.has_forked && os_has_children())
                           : is_needed && pacer_may_evacuate(&h->pacer, now);
  // A program that has no room is waiting for blocks, and not for the cells that it has.
  size_t expected = is_idle || h->full.cause == CAUSE_FULL_HEAP ? 0 : headroom(&h->pacer);
  precise_of(h)->evacuation.is_urgent = pacer_evacuation_is_urgent(&h->pacer, now);
  // The pause goal has time for a few thousand pages, and a large heap may need more in each cycle.
  int64_t deadline = extended(p, pause_deadline(p), EBB_FOREVER);
  // Growth before it was fragmented is no sign that evacuation is too slow.
  h->pacer.footprint_at_choice = is_needed ? now.footprint : SIZE_MAX;
  if (h->space.may_move && is_wanted) choose_from_lists(&h->space, expected, deadline);
}

typedef struct {
  const ebb_heap *heap;
  bool stays;
} verdict;

// To update a long object would be to trace it in the pause.
static void note_if_long(verdict *v, word object) {
  v->stays |= type_has_tracer(object_type(object)) && object_is_long(v->heap, object);
}

static void note_if_fixed(void *v, word object) {
  if (header_load(object) & HEADER_PINNED) ((verdict *)v)->stays = true;
  note_if_long(v, object);
}

static bool has_moved(const space *s, word address) {
  return (flags_at(s, address) & PAGE_VACATED) && !cell_is_old(s, cell_around(s, address));
}

static void update_recorded(ebb_visitor *v, word record) {
  word address = record & ~(word)RECORD_KIND;
  if ((record & RECORD_KIND) == RECORD_ENTRY)
    entry_visit_roots((entry *)address, v);
  else if (has_moved(v->space, address))
    return;
  else if ((record & RECORD_KIND) == RECORD_OBJECT)
    scan_special(v, address, object_type(address));
  else
    v->slot(v, (word *)address);
}

static void update_copy(void *context, word cell) {
  word copy = object_now_at((stale_address){cell});
  if (copy != cell) scan_object(context, copy);
}

static bool evacuate_page(mover *m, sparse_page *sparse) {
  space *s = m->visitor.space;
  verdict v = {m->thread->heap, false};
  if (sparse->is_passed_over) return false;
  page_each_object(s, sparse->page, note_if_fixed, &v);
  FOR_EACH_ITEM(record, stack_chunks(&sparse->slots)) {
    if ((*record & RECORD_KIND) == RECORD_OBJECT && !has_moved(s, *record - RECORD_OBJECT))
      note_if_long(&v, *record - RECORD_OBJECT);
  }
  if (v.stays) return false;
  move_page(m, sparse->page);
  m->records = true;
  page_each_object(s, sparse->page, update_copy, m);
  m->records = false;
  FOR_EACH_ITEM(record, stack_chunks(&sparse->slots)) {
    if (record + 8 < c_->items + c_->count) __builtin_prefetch((void *)record[8], 1);
    update_recorded(&m->visitor, *record);
  }
  return true;
}

bool evacuate_some(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  mover m = mover_new(p);
  // However long the young cycle took, most of an urgent pause is to go on moving.
  int64_t deadline =
      extended(p, packing_deadline(p), 2 * (os_now() - p->stopped - p->verifying_ns));
  evacuation *evacuating = &precise_of(h)->evacuation;
  uint32_t first = evacuating->done;
  while (evacuating->done < s->sparse_count && (evacuating->done == first || os_now() < deadline)) {
    sparse_page *sparse = &s->sparse[evacuating->done++];
    if (sparse->page == NO_PAGE) continue;
    if (evacuate_page(&m, sparse)) {
      p->evacuated_pages++;
    } else {
      COUNT(h->stats.failed_evacuations, 1);
      h->pacer.stubborn += sparse->free_bytes;
      page_file(s, sparse->page, true);
      sparse_drop(s, sparse);
    }
    stack_clear(&s->pool, &sparse->slots);
  }
  if (p->evacuated_pages) heap_visit_roots(h, &m.visitor);
  for (uint32_t i = first; i < evacuating->done; i++)
    if (s->sparse[i].page != NO_PAGE) page_count_old(s, s->sparse[i].page);
  mover_finish(&m);
  COUNT(h->stats.evacuated_pages, p->evacuated_pages);
  return evacuating->done == s->sparse_count;
}

void evacuation_finish(ebb_heap *h) {
  space *s = &h->space;
  evacuation *evacuating = &precise_of(h)->evacuation;
  bool has_given_up = evacuating->missed >= FAILED_EVACUATIONS_MOST;
  for (uint32_t i = 0; i < s->sparse_count; i++) {
    stack_clear(&s->pool, &s->sparse[i].slots);
    if (s->sparse[i].page == NO_PAGE) continue;
    // Not even the longest pause had time for it, and the next cycle's would do no better.
    if (has_given_up && evacuating->is_urgent && i >= evacuating->done)
      h->pacer.stubborn += s->sparse[i].free_bytes;
    page_file(s, s->sparse[i].page, true);
  }
  if (s->sparse_count) pacer_finish_evacuation(&h->pacer, has_given_up);
  *evacuating = (evacuation){0};
  s->sparse_count = 0;
  s->sparse_free_bytes = 0;
}
