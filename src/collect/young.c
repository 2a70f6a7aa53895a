// A young collection ends in one of two ways, and after either nothing is young.
//
// If the survivors were copied, the entries of the dead are pruned, the rest re-keyed, and the
// nursery's pages freed. Otherwise the nursery is promoted in place, garbage and all, which takes a
// few bit operations per page and reads no object.
#include "collect/heap.h"

// Evacuation needs a copy that surely succeeds, and must free pages faster than they are filled.
#define NURSERY_WHILE_EVACUATING (160 * KIB)

typedef struct {
  lifetime *lifetime;
  entry_list due;
} young_pruning;

static bool key_is_young(const space *s, const entry *e) {
  return e->link && object_is_young(s, e->object);
}

static void prune_if_dead(void *context, entry *e) {
  young_pruning *pruning = context;
  if (key_is_young(pruning->lifetime->space, e) && !header_is_forwarded(header_load(e->object)))
    entry_expire(pruning->lifetime, e, &pruning->due);
}

static void rekey_survivor(void *context, entry *e) {
  lifetime *l = context;
  if (key_is_young(l->space, e)) entry_rekey(l, e, object_now_at((stale_address){e->object}));
}

static void free_nursery_page(space *s, uint32_t p) {
  if (!page_is_small(s, p)) {
    span_settle(s, p, true);
  } else if (page_state(s, p) == PAGE_YOUNG) {
    space_forbid(s, page_start(s, p), page_start(s, p + 1));
    pages_free(s, p, 1);
  } else {
    small_page_forbid_holes(s, p);
    small_page_file(s, p, small_page_measure(s, p));
  }
}

static void promote_span(space *s, uint32_t p) {
  const page *span = &s->pages[p];
  for (uint32_t cells = span->young; cells; cells &= cells - 1) {
    size_t index = header_index(s, span_object(s, p, lowest_bit(cells)));
    promote_range(s, index, index + 1);
  }
  span_settle(s, p, true);
  for (uint32_t i = 0; s->sparse_count && i < span->page_count; i++)
    chore_add(s, CHORE_UNSCANNED, p + i);
}

static void promote_page(space *s, uint32_t p) {
  size_t first = p * PAGE_WORDS, top = first + s->pages[p].top / WORD_BYTES;
  // Only what was young turns black: an old neighbour may not have been traced yet.
  if (space_promotes_black(s))
    for (size_t i = first / 64; i * 64 < top; i++)
      s->mark[i] |= ~s->used[i] & (i == top / 64 ? bits_until(top) : ALL_BITS);
  bits_set(s->used, first, top);
  if (s->sparse_count && top > first) chore_add(s, CHORE_UNSCANNED, p);
  if (top == first + PAGE_WORDS) {
    POKE(s->states[p], PAGE_OLD);
    return;
  }
  small_page_forbid_holes(s, p);
  small_page_file(s, p, small_page_measure(s, p));
}

static void promote_nursery_page(space *s, uint32_t p) {
  (page_is_small(s, p) ? promote_page : promote_span)(s, p);
}

static void empty_nursery(space *s, void (*settle)(space *s, uint32_t p)) {
  for (uint32_t p = s->nursery, next; p != NO_PAGE; p = next) {
    next = s->pages[p].next_young;
    settle(s, p);
  }
  s->nursery = NO_PAGE;
}

static void commit_copy(ebb_heap *h) {
  young_pruning pruning = {&h->lifetime, {0}};
  entries_each_young(&h->lifetime, prune_if_dead, &pruning);
  entries_each_young(&h->lifetime, rekey_survivor, &h->lifetime);
  due_publish(&h->lifetime, &pruning.due);
  empty_nursery(&h->space, free_nursery_page);
}

static void forget_remembered(world *w) {
  pool_give_all(&w->space->pool, w->remembered.chunks);
  w->remembered.chunks = NULL;
  w->remembered_chunks = w->nursery_bytes = 0;
  w->remembered_overflowed = false;
}

void young_collect(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  world *w = &h->world;
  if (h->check) h->check(h, "before a collection");
  young_report *report = &p->young;
  *report = (young_report){.outcome = YOUNG_NOT_TRIED,
                           .allocated = w->nursery_bytes,
                           .program_ns = p->start - h->last_young_end};
  bool is_empty = h->space.nursery == NO_PAGE && !w->changed.chunks && !w->changed_overflowed &&
                  !w->is_conservative;
  if (is_empty)
    report->outcome = YOUNG_COPIED;
  else if (w->remembers && !w->remembered_overflowed)
    report->outcome = young_copy(p, &report->survived);

  bool copied = report->outcome == YOUNG_COPIED;
  changes_forget(h, !copied);
  if (copied)
    commit_copy(h);
  else
    empty_nursery(&h->space, promote_nursery_page);
  entries_make_old(&h->lifetime);

  size_t promoted =
      report->survived + (copied ? 0 : (size_t)(w->allocated_bytes - h->allocated_at_young));
  h->allocated_at_young = w->allocated_bytes;
  h->promoted += promoted;
  if (report->allocated > h->nursery_limit / 4)
    h->survival = copied ? (double)report->survived / (double)report->allocated : 1;
  COUNT(h->stats.young_collections, 1);
  COUNT(h->stats.promotions_in_place, !copied);
  COUNT(h->stats.undone_collections, !copied && report->outcome != YOUNG_NOT_TRIED);
  COUNT(h->stats.remembered_overflows, w->remembered_overflowed);
  report->pause_ns = os_now() - p->stopped;
  if (w->remembered_overflowed) report->outcome = YOUNG_NO_ROOM;
  if (!is_empty)
    nursery_policy_update(&h->nursery, *report,
                          size_less(space_limit(&h->space), heap_occupied(h)));
  forget_remembered(w);
  p->collected_young = true;
}

void young_prepare_next(ebb_heap *h) {
  world *w = &h->world;
  bool is_evacuating = h->space.phase == PHASE_EVACUATING,
       copies = nursery_policy_copies(&h->nursery);
  h->nursery_limit = nursery_policy_size(&h->nursery);
  if (is_evacuating && !h->is_held)
    h->nursery_limit = size_min(h->nursery_limit, NURSERY_WHILE_EVACUATING);
  w->remembers = copies || is_evacuating || h->is_held || w->always_polls;
  if (!w->remembers) h->survival = 1;
  space *s = &h->space;
  if (s->holes_given + s->holes_missed > MIB) {
    double missed = (double)s->holes_missed / (double)(s->holes_given + s->holes_missed);
    // Slow to fall: just after a sweep even a few large holes take everything.
    h->hole_miss_share += (missed - h->hole_miss_share) / (missed > h->hole_miss_share ? 2 : 256);
    s->holes_given = s->holes_missed = 0;
    if (h->hole_miss_share > 0.5) heap_note_useless_bytes(h, s->hole_bytes / 2);
  }
  pacer_set_nursery(&h->pacer, h->nursery_limit);
  // Enough that neither the program nor the next copy waits for a page fault.
  size_t copies_need = w->remembers ? (size_t)(h->survival * (double)h->nursery_limit) : 0;
  size_t steady = size_min(size_max(heap_footprint(h) / 64, HUGE_PAGE), 3 * HUGE_PAGE);
  h->space.warm_wanted =
      (steady + size_min(size_less(copies_need, h->space.hole_bytes), 4 * HUGE_PAGE)) / PAGE_BYTES;
  for (thread *t = w->threads; t; t = t->next) barrier_configure(t);
}
