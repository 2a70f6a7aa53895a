// Empties sparse pages, a few in each pause, after the sweep. heap/sparse.c knows what points into
// them. The pause's young collection has copied, so no slot is young and conservative roots have
// had their pages passed over.
//

#include "collect/heap.h"

#define EVACUATION_SLICE_MOST MILLISECOND
enum { EVACUATION_PERCENT = 50 };  // Of the pause goal.

void evacuation_choose(ebb_heap *h, bool is_eager, int64_t deadline) {
  space *s = &h->space;
  if (!s->may_move) return;
  if (h->is_held) {
    for (int bin = 0; bin < HOLE_BINS; bin++) s->with_holes[bin] = NO_PAGE;
    s->hole_bytes = s->waste_bytes = 0;
    for (uint32_t p = 0; p < s->top && s->sparse_count < s->sparse_max; p++)
      if (page_state(s, p) == PAGE_OLD && page_is_small(s, p)) sparse_add(s, p);
    return;
  }
  // Holes that this cycle will fill need no help, and nor does a heap that is under its goal.
  size_t footprint = heap_footprint(h),
         in_demand = is_eager ? 0 : (size_t)((1 - h->hole_miss_share) * (double)h->pacer.runway);
  size_t spare = size_less(s->hole_bytes, in_demand);
  if (spare + s->waste_bytes < size_max(footprint / 16, MIB)) return;
  bool is_wasteful = spare + s->waste_bytes > size_max(footprint / 2, 4 * MIB);
  if (!is_eager && !is_wasteful &&
      footprint + h->nursery_limit + (size_t)(h->hole_miss_share * (double)h->pacer.runway) <
          h->pacer.goal)
    return;
  uint32_t most = (uint32_t)size_min(s->sparse_max, is_eager ? SIZE_MAX : s->pages_in_use / 4 + 1);
  space_choose_sparse(s, PAGE_BYTES / 4 * 3, most, in_demand, deadline);
  space_choose_sparse(s, PAGE_BYTES / 3, most, in_demand, deadline);
}

// ---- Pages promoted in place hide their slots, so they are scanned beside the program first.

static word record_slot(ebb_visitor *v, word *slot) {
  // A half-written word does no harm: the slot is read again before anything is done with it.
  word object = object_in(v->space, os_load_beside_writer(slot));
  if (object) sparse_record_if_needed(v->space, object, visitor_record(v, slot));
  return object;
}

static word record_interior(ebb_visitor *v, word *slot) {
  sparse_record_if_needed(v->space, *slot - 1, visitor_record(v, slot));
  return *slot;
}

static void pass_over_ambiguous(ebb_visitor *v, word address) {
  sparse_pass_over(v->space, address);
}

typedef struct {
  ebb_visitor visitor;
  word start, end;  // Of the page.
} page_scan;

static size_t elements_before(word address, word object, const ebb_type *type, size_t length) {
  return size_min(length, (size_less(address, object + type->size) + type->element_size - 1) /
                              type->element_size);
}

// Of a large object, only the part that begins on this page.
static void record_object(void *context, word object) {
  page_scan *scan = context;
  word header = header_load(object);
  const ebb_type *type = header_type(header);
  bool starts_here = object >= scan->start && object < scan->end;
  if (starts_here && type->trace) scan_object_beside_program(&scan->visitor, object);
  if (starts_here && !type->trace) scan_struct(&scan->visitor, object, header, record_slot);
  if (!type->element_mask) return;
  size_t length = object_length(object, header);
  scan_elements(&scan->visitor, object, type, elements_before(scan->start, object, type, length),
                elements_before(scan->end, object, type, length), record_slot);
}

bool evacuation_scan_some(ebb_heap *h) {
  space *s = &h->space;
  uint32_t p = chore_take(s, CHORE_UNSCANNED);
  if (p == NO_PAGE) return false;
  page_scan scan = {{.space = s,
                     .slot = record_slot,
                     .interior = record_interior,
                     .ambiguous = pass_over_ambiguous},
                    page_start(s, p),
                    page_start(s, p + 1)};
  // acquire: as in block_around. A page that was freed meanwhile may be changing hands.
  if (LOAD_ACQUIRE(s->states[p]) & PAGE_HAS_OLD)
    page_each_old_object(s, home_page(s, scan.start), record_object, &scan);
  return true;
}

// ---- Evacuation

typedef struct {
  ebb_visitor visitor;
  promoter to;
  bool records, can_move;
  size_t moved_bytes;
} evacuator;

static word update_slot(ebb_visitor *v, word *slot) {
  word object = object_in(v->space, *slot);
  if (object && state_at(v->space, object) == PAGE_VACATED) {
    stale_address stale = {object};
    object = object_now_at(stale);
    slot_follow(slot, stale, object);
  } else if (object && ((evacuator *)v)->records) {
    sparse_record_if_needed(v->space, object, visitor_record(v, slot));
  }
  return object;
}

static word update_interior(ebb_visitor *v, word *slot) {
  if (!(state_at(v->space, *slot - 1) & (PAGE_VACATED | PAGE_SPARSE))) return *slot;
  stale_address base = {object_around(v->space, *slot - 1, false)};
  word now = base.bits;
  update_slot(v, &now);
  slot_follow(slot, base, now);
  return *slot;
}

static void check_movable(void *context, word object) {
  if (header_load(object) & HEADER_PINNED) ((evacuator *)context)->can_move = false;
}

static void copy_out(void *context, word object) {
  evacuator *e = context;
  word header = header_load(object);
  size_t bytes = object_bytes(object, header);
  word copy = e->can_move ? promote_copy(e->visitor.space, &e->to, object, header, bytes) : 0;
  if (copy) object_forward((stale_address){object}, copy);
  e->can_move = copy;
  e->moved_bytes += bytes;
}

static void copy_back(void *unused, word object) {
  (void)unused;
  word copy = object_now_at((stale_address){object}), header = *header_of(copy);
  if (copy == object) return;
  *header_of(object) = header;
  write_filler(copy - WORD_BYTES, copy - WORD_BYTES + object_bytes(copy, header));
}

static void update_copy(void *visitor, word object) {
  scan_object(visitor, object_now_at((stale_address){object}));
}

static void update_recorded(ebb_visitor *v, word record) {
  word address = record & ~(word)RECORD_KIND;
  if ((record & RECORD_KIND) == RECORD_ENTRY)
    entry_visit_roots((entry *)address, v);
  else if ((record & RECORD_KIND) == RECORD_OBJECT && !header_is_filler(header_load(address)))
    scan_special(v, address, object_type(address));
  else if ((record & RECORD_KIND) == RECORD_SLOT)
    update_slot(v, (word *)address);
}

static bool evacuate_page(evacuator *e, lifetime *l, sparse_page *sparse) {
  space *s = l->space;
  uint32_t p = sparse->page;
  size_t moved_before = e->moved_bytes;
  e->can_move = !sparse->is_passed_over;
  page_each_old_object(s, p, check_movable, e);
  if (e->can_move) page_each_old_object(s, p, copy_out, e);
  if (!e->can_move) {
    page_each_old_object(s, p, copy_back, NULL);
    e->moved_bytes = moved_before;
    return false;
  }
  POKE(s->states[p], PAGE_VACATED);
  entries_rekey_page(l, p);
  if (UNLIKELY(s->ids)) ids_follow_page(s, p);
  e->records = true;
  page_each_original(s, p, update_copy, e);
  e->records = false;
  FOR_EACH_ITEM(record, stack_chunks(&sparse->slots)) {
    if (record + 8 < c_->items + c_->count) __builtin_prefetch((void *)(record[8] << 16 >> 16), 1);
    word current = sparse_record_read(s, *record);
    if (current) update_recorded(&e->visitor, current);
  }
  return true;
}

static void give_up_page(space *s, uint32_t p) { small_page_file(s, p, small_page_measure(s, p)); }

static void free_vacated_page(space *s, uint32_t p) {
  memset(s->used + p * PAGE_BITMAP_WORDS, 0, PAGE_WORDS / 8);
  space_forbid(s, page_start(s, p), page_start(s, p + 1));
  pages_free(s, p, 1);
}

bool evacuate_some(pause_record *p) {
  ebb_heap *h = p->owner->heap;
  space *s = &h->space;
  evacuator e = {{.space = s, .slot = update_slot, .interior = update_interior},
                 .to = PROMOTER_START};
  int64_t deadline =
      time_min(pause_deadline(p, EVACUATION_PERCENT), p->start + EVACUATION_SLICE_MOST);
  uint32_t first = h->cycle.evacuated;
  while (h->cycle.evacuated < s->sparse_count &&
         (h->cycle.evacuated == first || os_now() < deadline)) {
    sparse_page *sparse = &s->sparse[h->cycle.evacuated++];
    if (sparse->page != NO_PAGE && !h->cycle.gives_up && evacuate_page(&e, &h->lifetime, sparse)) {
      p->evacuated_pages++;
    } else if (sparse->page != NO_PAGE) {
      COUNT(h->stats.failed_evacuations, !h->cycle.gives_up);
      give_up_page(s, sparse->page);
      sparse->page = NO_PAGE;
    }
    stack_clear(&s->pool, &sparse->slots);
  }
  promoter_finish(s, &e.to);
  if (p->evacuated_pages) world_visit_roots(&h->world, &e.visitor);
  for (uint32_t i = first; i < h->cycle.evacuated; i++)
    if (s->sparse[i].page != NO_PAGE) free_vacated_page(s, s->sparse[i].page);
  s->evacuations++;
  COUNT(h->stats.evacuated_pages, p->evacuated_pages);
  COUNT(h->stats.moved_bytes, e.moved_bytes);
  return h->cycle.evacuated == s->sparse_count;
}

void evacuation_finish(ebb_heap *h) {
  space *s = &h->space;
  for (uint32_t i = h->cycle.evacuated; i < s->sparse_count; i++) {
    stack_clear(&s->pool, &s->sparse[i].slots);
    if (s->sparse[i].page != NO_PAGE) give_up_page(s, s->sparse[i].page);
  }
  s->sparse_count = 0;
  s->evacuations_before_cycle = s->evacuations;
  while (chore_take(s, CHORE_UNSCANNED) != NO_PAGE) {
  }
}
