// Makes pages out of blocks, and keeps the lists of those that have room.
//
// Invariant: a listed page is swept and has only old cells and free ones. It belongs to whoever
// takes it off the list.
#include "memory/space.h"

// release: whoever sees a flag sees the page's descriptor, and what was done before it was cleared.
void page_set_flags(space *s, uint32_t p, uint8_t flags) {
  for (uint32_t b = p, end = p + s->pages[p].block_count; b < end; b++)
    STORE_RELEASE(s->flags[b], flags);
}

static uint8_t lasting_flags(const page *p) {
  return (uint8_t)(PAGE_IN_USE | (p->kind ? PAGE_TRACED : 0) |
                   size_hint_of(p->cell_bytes) << PAGE_SIZE_SHIFT);
}

uint32_t page_hand_out(space *s, uint32_t p) {
  page_set_flags(s, p, lasting_flags(&s->pages[p]) | (s->has_ages ? s->fresh_flag : 0));
  s->pages[p].forks = s->forks;
  s->pages[p].retried = 0;
  if (!s->has_ages) return p;
  size_demand *demand = &s->demand[s->pages[p].kind][s->pages[p].size_class];
  *demand = demand_after_handout(*demand, ++s->handouts);
  s->pages[p].next = s->fresh_pages;
  return s->fresh_pages = p;
}

static void page_describe(space *s, uint32_t p, page description) {
  description.sweep_parity = s->sweep_parity;
  description.forks = s->forks;
  s->pages[p] = description;
  for (uint32_t b = p; b < p + description.block_count; b++) s->page_of[b] = p;
}

uint32_t page_unlist(space *s, uint32_t *link) {
  uint32_t p = *link;
  const page *listed = &s->pages[p];
  *link = listed->next;
  struct page_lists *lists = &s->listed[listed->kind][listed->size_class];
  lists->free_kib -= (uint32_t)(page_free_bytes(listed) / KIB);
  ASSERT(lists->fuller || lists->emptier || !lists->free_kib);
  POKE(s->listed_bytes, s->listed_bytes - page_free_bytes(listed));
  return p;
}

uint32_t page_reuse(space *s, unsigned kind, unsigned size_class) {
  struct page_lists *lists = &s->listed[kind][size_class];
  uint32_t *list = lists->fuller == NO_PAGE ? &lists->emptier : &lists->fuller;
  return *list == NO_PAGE ? NO_PAGE : page_hand_out(s, page_unlist(s, list));
}

uint32_t page_create(space *s, unsigned kind, unsigned size_class, size_t most_bytes) {
  size_t bytes = class_bytes(size_class), offset = 2 * s->header_bytes;
  size_t gap = offset - cell_prefix(s, bytes);
  // A shorter page in a gap between others is better than a longer one that makes the heap grow.
  // But a compaction is there to be rid of such pages.
  uint32_t least = page_blocks_for(bytes, gap, most_bytes, !s->lent_blocks);
  uint32_t free_blocks = blocks_next_run(s, least, (uint32_t)(most_bytes / BLOCK_BYTES));
  uint32_t count = page_blocks_for(bytes, gap, free_blocks * BLOCK_BYTES, false);
  uint32_t p = blocks_take(s, count);
  if (p == NO_PAGE) {  // The heap is nearly full, so take the least that will do.
    count = page_blocks_for(bytes, gap, 0, true);
    if ((p = blocks_take(s, count)) == NO_PAGE) return NO_PAGE;
  }
  page_describe(s, p,
                (page){.cell_bytes = bytes,
                       .block_count = count,
                       .cell_count = (uint16_t)((count * BLOCK_BYTES - gap) / bytes),
                       .offset = (uint16_t)offset,
                       .kind = (uint8_t)kind,
                       .size_class = (uint8_t)size_class});
  return page_hand_out(s, p);
}

word lone_cell_create(space *s, unsigned kind, uint32_t first, uint32_t count) {
  page_describe(s, first,
                (page){.cell_bytes = count * BLOCK_BYTES,
                       .block_count = count,
                       .cell_count = 1,
                       .offset = (uint16_t)(2 * s->header_bytes),
                       .kind = (uint8_t)kind});
  word cell = page_first_cell(s, page_hand_out(s, first));
  bit_set(s->allocated, granule_at(s, cell));
  return cell;
}

void page_free(space *s, uint32_t p) { blocks_free(s, p, s->pages[p].block_count); }

void page_file(space *s, uint32_t p, bool is_short) {
  page *filed = &s->pages[p];
  if (!filed->old_count) {
    page_free(s, p);
    return;
  }
  if (page_flags(s, p) != lasting_flags(filed)) page_set_flags(s, p, lasting_flags(filed));
  size_t room = page_free_bytes(filed);
  if (!room || !(is_short || room_is_worth_listing(room, filed->block_count * BLOCK_BYTES))) return;
  if (filed->forks != s->forks && !is_short) {
    POKE(s->shared_free_bytes, s->shared_free_bytes + room);
    return;
  }
  struct page_lists *lists = &s->listed[filed->kind][filed->size_class];
  uint32_t *list = page_is_worth_emptying(filed->old_count, filed->cell_count) ? &lists->emptier
                                                                               : &lists->fuller;
  filed->next = *list;
  *list = p;
  lists->free_kib += (uint32_t)(room / KIB);
  POKE(s->listed_bytes, s->listed_bytes + room);
}

// Makes a page of the blocks from `first` to `end`, with the cells of `whole` that lie within them.
static void keep_part(space *s, page whole, word first_cell, uint32_t first, uint32_t end) {
  size_t bytes = whole.cell_bytes;
  word origin = first_cell - cell_prefix(s, bytes);
  size_t from = (size_less(block_start(s, first), origin) + bytes - 1) / bytes;
  size_t to = size_min((block_start(s, end) - origin) / bytes, whole.cell_count);
  whole.block_count = end - first;
  whole.cell_count = (uint16_t)(to - from);
  whole.offset = (uint16_t)(first_cell + from * bytes - block_start(s, first));
  whole.old_count = (uint16_t)bits_count(s->old, first * BLOCK_GRANULES, end * BLOCK_GRANULES);
  page_describe(s, first, whole);
  page_file(s, first, true);
}

// What cannot move then costs the blocks that it lies in, and not its whole page.
void page_split(space *s, uint32_t p) {
  page whole = s->pages[p];
  word first_cell = page_first_cell(s, p);
  uint32_t first = p, end = p;  // Of the part that is being gathered.
  for (size_t i = 0; i < whole.cell_count; i++) {
    word cell = first_cell + i * whole.cell_bytes, start = cell - cell_prefix(s, whole.cell_bytes);
    if (!cell_is_old(s, cell)) continue;
    if (block_at(s, start) > end) {
      if (first < end) keep_part(s, whole, first_cell, first, end);
      first = block_at(s, start);
      blocks_free(s, end, first - end);
    }
    end = block_at(s, start + whole.cell_bytes - 1) + 1;
  }
  if (first < end) keep_part(s, whole, first_cell, first, end);
  if (end < p + whole.block_count) blocks_free(s, end, p + whole.block_count - end);
}

void space_forget_lists(space *s) {
  for (unsigned kind = 0; kind < CELL_KINDS; kind++)
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
      if (page_is_listed_for(s, kind, size_class))
        s->listed[kind][size_class] = (struct page_lists){0};
  POKE(s->listed_bytes, 0);
  POKE(s->shared_free_bytes, 0);
}

// To write to a page that the parent has too is to copy it, so its free cells cost nothing until
// then.
void space_note_fork(space *s) {
  size_t free_bytes = s->listed_bytes + s->shared_free_bytes;
  s->forks++;
  space_forget_lists(s);
  s->shared_free_bytes = free_bytes;
}

uint32_t page_from(const space *s, uint32_t block) {
  while (block < PEEK(s->top)) {
    if (!page_flags(s, block))
      block++;
    else if (s->page_of[block] == block)
      return block;
    else
      block = s->page_of[block] + s->pages[s->page_of[block]].block_count;
  }
  return NO_PAGE;
}
