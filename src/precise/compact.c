// Compaction, in the pause that has just held a whole full cycle. The emptiest pages of each size
// move into the free cells of the others, which needs no spare room. Pages whose tails are wasted
// move too, into blocks that are lent past the limit if need be. Then every slot is updated. A page
// that keeps something gives up the blocks that it no longer needs, or leaves that to room.c.
//
// Invariant: marks are clear before and after. Meanwhile they say what a stack may point into.
#include "precise/move.h"

static void anchor_ambiguous(ebb_visitor *v, word address) {
  word object = object_around(v->space, address);
  if (object) bit_set(v->space->mark, granule_at(v->space, object));
}

static void visit_if_coroutine(void *visitor, word object) {
  if (object_type(object) == coroutine_type())
    coroutine_visit_ambiguous(visitor, (ebb_coroutine *)object);
}

static void anchor_all(ebb_heap *h) {
  space *s = &h->space;
  ebb_visitor v = {.space = s, .ambiguous = anchor_ambiguous};
  heap_visit_ambiguous(h, &v);
  FOR_EACH_PAGE(p, s) {
    if (s->pages[p].kind == CELLS_UNMOVING) page_each_object(s, p, visit_if_coroutine, &v);
  }
}

static void add_source(space *s, uint32_t p, uint32_t *sources) {
  s->pages[p].next = *sources;
  *sources = p;
}

// A longer page of its size would waste less.
static bool ends_badly(const page *p) {
  size_t bytes = p->block_count * BLOCK_BYTES,
         most = page_bytes_after(p->cell_bytes, PAGE_DOUBLINGS);
  return tail_is_wasteful(bytes - p->cell_count * p->cell_bytes, bytes) &&
         p->block_count < page_blocks_for(p->cell_bytes, WORD_BYTES, most, false);
}

// Returns how many free cells the list has.
static size_t join_lists(space *s, struct page_lists *lists) {
  uint32_t *end = &lists->fuller;
  size_t free_cells = 0;
  while (*end != NO_PAGE) end = &s->pages[*end].next;
  *end = lists->emptier;
  lists->emptier = NO_PAGE;
  for (uint32_t p = lists->fuller; p != NO_PAGE; p = s->pages[p].next)
    free_cells += s->pages[p].cell_count - s->pages[p].old_count;
  return free_cells;
}

// As many as the `free_cells` of the others can take.
static void choose_emptiest(space *s, uint32_t *list, size_t free_cells, uint32_t *sources) {
  for (size_t eighths = 1; eighths <= 8; eighths++) {
    for (uint32_t *link = list; *link != NO_PAGE;) {
      page *listed = &s->pages[*link];
      if (listed->old_count * (size_t)8 > listed->cell_count * eighths ||
          listed->cell_count > free_cells) {
        link = &listed->next;
        continue;
      }
      free_cells -= listed->cell_count;
      add_source(s, page_unlist(s, link), sources);
    }
  }
}

static bool can_be_emptied(const space *s, uint32_t p) {
  FOR_EACH_CELL(cell, s, p) {
    if (cell_is_old(s, cell) && cell_must_stay(s, cell)) return false;
  }
  return true;
}

// For each size, a list of the pages that may be emptied even if they are full, and then of those
// that were.
typedef struct {
  uint32_t sources[CELLS_TRACED + 1][SIZE_CLASSES];
  bool takes_all;
} compaction_plan;

static void sort_pages(space *s, compaction_plan *plan) {
  space_forget_lists(s);
  FOR_EACH_PAGE(p, s) {
    const page *each = &s->pages[p];
    if (!page_may_move(s, p)) continue;
    if (plan->takes_all || (ends_badly(each) && can_be_emptied(s, p)))
      add_source(s, p, &plan->sources[each->kind][each->size_class]);
    else
      page_file(s, p, true);
  }
}

// Keeps as many as there is room to copy, if that would free a block. Returns their live cells.
static size_t keep_worthwhile(space *s, uint32_t *sources) {
  size_t room = blocks_allowed(s) * BLOCK_BYTES, bytes = 0, live = 0, cells = 0;
  uint32_t *end = sources;
  for (; *end != NO_PAGE && bytes + 2 * SMALL_PAGE_BYTES <= room; end = &s->pages[*end].next) {
    const page *source = &s->pages[*end];
    bytes += source->block_count * BLOCK_BYTES;
    live += source->old_count * source->cell_bytes;
    cells += source->old_count;
  }
  if (bytes - live <= BLOCK_BYTES) end = sources;
  for (uint32_t p; (p = *end) != NO_PAGE; page_file(s, p, true)) *end = s->pages[p].next;
  return *sources == NO_PAGE ? 0 : cells;
}

static void move_size(mover *m, struct page_lists *lists, uint32_t *sources, bool takes_all) {
  space *s = m->visitor.space;
  size_t cells = takes_all ? 0 : keep_worthwhile(s, sources);
  choose_emptiest(s, &lists->fuller, size_less(join_lists(s, lists), cells), sources);
  for (uint32_t p = *sources; p != NO_PAGE; p = s->pages[p].next) move_page(m, p);
  mover_file_pages(m, true);
}

// Largest first, since those have the worst tails.
#define FOR_EACH_MOVING_SIZE(kind, size_class)                    \
  for (unsigned kind = CELLS_PLAIN; kind <= CELLS_TRACED; kind++) \
    for (unsigned size_class = SIZE_CLASSES; size_class--;)

static void update_object(void *visitor, word object) { scan_object(visitor, object); }
static void update_entry(void *visitor, entry *e) { entry_visit_roots(e, visitor); }

static void move_and_update(pause_record *pause) {
  ebb_heap *h = pause->owner->heap;
  space *s = &h->space;
  mover m = mover_new(pause);
  anchor_all(h);
  compaction_plan plan = {.takes_all = pause->cause == CAUSE_STRESS || s->poisons ||
                                       pacer_may_move_all(&h->pacer, heap_usage_now(h))};
  blocks_lend(s, s->capacity / OVERDRAFT_PARTS / BLOCK_BYTES);
  sort_pages(s, &plan);
  FOR_EACH_MOVING_SIZE(kind, size_class) {
    move_size(&m, &s->listed[kind][size_class], &plan.sources[kind][size_class], plan.takes_all);
  }
  if (m.moved_bytes) {
    heap_visit_roots(h, &m.visitor);
    entries_each(&h->entries, update_entry, &m.visitor);
    FOR_EACH_PAGE(p, s) {
      if (page_flags(s, p) & PAGE_TRACED) page_each_with(s, p, s->old, update_object, &m.visitor);
    }
  }
  FOR_EACH_MOVING_SIZE(kind, size_class) {
    for (uint32_t p = plan.sources[kind][size_class]; p != NO_PAGE; p = s->pages[p].next)
      page_count_old(s, p);
  }
  mover_finish(&m);
  if (precise_of(h)->is_conservative) memset(s->mark, 0, s->top * BLOCK_BITMAP_BYTES);
  pause->compacted = true;
  COUNT(h->stats.compactions, 1);
}

static bool has_large_cells_in_demand(const space *s, const page *p) {
  return p->cell_bytes > EBB_SMALL_MAX &&
         !demand_has_ended(s->demand[p->kind][p->size_class], s->handouts);
}

void compact(pause_record *p) {
  space *s = p->owner->space;
  if (s->may_move) move_and_update(p);
  space_forget_lists(s);
  FOR_EACH_PAGE(each, s) {
    if (p->cause == CAUSE_FULL_HEAP && has_large_cells_in_demand(s, &s->pages[each]))
      page_file(s, each, true);  // See split_for_room.
    else if (s->pages[each].size_class)
      page_split(s, each);
  }
  blocks_lend(s, 0);
  // Delivering references has dirtied some, and their pages may be gone. Nothing is young.
  for (uint8_t *card = s->cards, *end = card + s->top * BLOCK_CARDS;
       (card = memchr(card, 1, (size_t)(end - card)));)
    *card = 0;
}
