// Turns what a cycle found into free cells. A sweep reads only bitmaps, never an object.
//
// Invariant: a page that awaits its sweep is on no list and in no buffer, so it belongs to the
// sweeper that claims it. Marks are all clear when a full sweep ends.
#include "memory/space.h"

void space_take_snapshot(space *s, bool is_full) {
  ASSERT(s->young_phase == YOUNG_IDLE && s->judged_pages == NO_PAGE);
  s->judged_pages = s->fresh_pages;
  s->fresh_pages = NO_PAGE;
  s->judged_flag = is_full ? 0 : s->fresh_flag;
  s->fresh_flag ^= PAGE_YOUNG;
  s->young_flags = s->fresh_flag | s->judged_flag;
  s->young_phase = is_full ? YOUNG_TENURING : YOUNG_MARKING;
  uint8_t *clean = s->past_cards;
  s->past_cards = s->cards;
  s->cards = clean;
}

static void forbid_free_cells(const space *s, uint32_t p) {
  size_t bytes = s->pages[p].cell_bytes, prefix = cell_prefix(s, bytes);
  word hole = page_first_cell(s, p);
  FOR_EACH_CELL(cell, s, p) {
    if (!cell_is_allocated(s, cell)) continue;
    space_forbid(s, hole - prefix, cell - prefix);
    hole = cell + bytes;
  }
  space_forbid(s, hole - prefix, page_cells_end(s, p) - prefix);
}

void page_count_old(space *s, uint32_t p) {
  size_t count = 0;
  for (size_t i = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p); i < end; i++) {
    uint64_t old = PEEK(s->old[i]);
    POKE(s->allocated[i], old);
    count += count_ones(old);
  }
  s->pages[p].old_count = (uint16_t)count;
  if (UNLIKELY(s->is_checked)) forbid_free_cells(s, p);
}

// The page stays off the lists until the full sweep, which counts its cells.
static void page_tenure(space *s, uint32_t p) {
  for (size_t i = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p); i < end; i++)
    POKE(s->old[i], s->allocated[i]);
  page_set_flags(s, p, page_flags(s, p) & (uint8_t)~PAGE_YOUNG);
}

// A full cycle that is running keeps its own `kept` bits, and must not take these cells for dead.
// Returns their bytes.
static size_t page_promote_kept(space *s, uint32_t p) {
  size_t count = 0;
  for (size_t i = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p); i < end; i++) {
    uint64_t kept = PEEK(s->kept[i]), old = PEEK(s->old[i]);
    if (!kept) continue;
    uint64_t done = space_marks_survivors(s) ? SEQ_OR(s->mark[i], kept & ~old) | ~old : ALL_BITS;
    count += count_ones(kept & ~old);
    STORE_RELEASE(s->old[i], old | kept);  // Pairs with cell_is_old.
    SEQ_CLEAR(s->kept[i], done);
  }
  return count * s->pages[p].cell_bytes;
}

bool sweep_young_some(space *s, young_harvest *harvest) {
  uint32_t claimed[SWEEP_BATCH_PAGES];
  size_t count = 0, survived = 0, freed_by_retry = 0;
  spin_lock_politely(&s->lock);
  for (; count < SWEEP_BATCH_PAGES && s->judged_pages != NO_PAGE; count++) {
    claimed[count] = s->judged_pages;
    s->judged_pages = s->pages[claimed[count]].next;
  }
  spin_unlock(&s->lock);
  if (s->young_phase == YOUNG_TENURING || !count) {
    for (size_t i = 0; i < count; i++) page_tenure(s, claimed[i]);
    return count;
  }
  for (size_t i = 0; i < count; i++) {
    const page *swept = &s->pages[claimed[i]];
    size_t before = swept->old_count;
    size_t kept = UNLIKELY(s->has_young_kept) ? page_promote_kept(s, claimed[i]) : 0;
    if (kept) COUNT(harvest->kept, kept);
    page_count_old(s, claimed[i]);
    survived += (swept->old_count - before) * swept->cell_bytes;
    freed_by_retry += size_less(before + swept->retried, swept->old_count) * swept->cell_bytes;
    if (s->is_on_probation && swept->old_count) chore_add(s, CHORE_PROBATION, claimed[i]);
    if (s->is_recalling && swept->old_count) chore_add(s, CHORE_RECALLED, claimed[i]);
  }
  COUNT(harvest->survived, survived);
  if (freed_by_retry) COUNT(harvest->freed_by_retry, freed_by_retry);
  spin_lock_politely(&s->lock);
  for (size_t i = 0; i < count; i++) page_file(s, claimed[i], s->sweep_is_short);
  spin_unlock(&s->lock);
  return true;
}

// Nothing has been listed since their sweep, so they come first.
static void unlist_pages_on_probation(space *s, uint32_t *list) {
  while (*list != NO_PAGE && chore_is_owed(s, CHORE_PROBATION, *list)) page_unlist(s, list);
}

static void fetch_page_tables(const space *s, uint32_t p) {
  __builtin_prefetch(&s->pages[p], 1);
  __builtin_prefetch(&s->flags[p], 1);
  for (size_t i = 0; i < SMALL_PAGE_BYTES / GRANULE / 64; i += CACHE_LINE / WORD_BYTES) {
    __builtin_prefetch(&s->mark[p * BLOCK_BITMAP_WORDS + i], 1);
    __builtin_prefetch(&s->old[p * BLOCK_BITMAP_WORDS + i], 1);
  }
}

static void page_end_probation(space *s, uint32_t p, bool retries) {
  size_t first = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p), count = 0;
  for (size_t i = first; retries && i < end; i++) {
    count += count_ones(s->mark[i]);
    s->old[i] &= ~s->mark[i];
  }
  memset(s->mark + first, 0, (end - first) * sizeof *s->mark);
  s->pages[p].old_count = (uint16_t)(s->pages[p].old_count - count);
  if (retries && !(page_flags(s, p) & PAGE_YOUNG)) page_hand_out(s, p);
  s->pages[p].retried = (uint16_t)count;
}

void space_end_probation(space *s, bool retries) {
  ASSERT(s->is_on_probation && s->phase == PHASE_IDLE && s->young_phase == YOUNG_IDLE);
  s->is_on_probation = false;
  for (unsigned kind = 0; retries && kind < EBB_CELL_KINDS; kind++) {
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
      unlist_pages_on_probation(s, &s->listed[kind][size_class].fuller);
      unlist_pages_on_probation(s, &s->listed[kind][size_class].emptier);
    }
  }
  // A pause waits for this, so the pages' cache misses had better overlap.
  uint32_t batch[SWEEP_BATCH_PAGES];
  for (size_t count = SWEEP_BATCH_PAGES; count == SWEEP_BATCH_PAGES;) {
    for (count = 0;
         count < SWEEP_BATCH_PAGES && (batch[count] = chore_take(s, CHORE_PROBATION)) != NO_PAGE;)
      count++;
    for (size_t i = 0; i < count; i++) fetch_page_tables(s, batch[i]);
    for (size_t i = 0; i < count; i++) page_end_probation(s, batch[i], retries);
  }
}

// ---- After a full cycle

void sweep_begin(space *s, bool is_short) {
  ASSERT(s->young_phase == YOUNG_IDLE);
  s->sweep_parity = !s->sweep_parity;
  s->sweep_is_short = is_short;
  space_forget_lists(s);
  s->sweep_cursor = s->top;
  s->swept_live_bytes = s->swept_kept_bytes = 0;
}

// Its young cells, if it has any, are left to the next young cycle.
static void page_sweep(space *s, uint32_t p) {
  bool has_young = page_flags(s, p) & PAGE_YOUNG;
  size_t count = 0, kept = 0;
  for (size_t i = p * BLOCK_BITMAP_WORDS, end = page_bitmap_end(s, p); i < end; i++) {
    uint64_t live = s->mark[i];
    POKE(s->mark[i], 0);
    if (UNLIKELY(s->has_kept) && s->kept[i]) {  // An untouched table costs no memory.
      kept += count_ones(s->kept[i] & ~live);
      live |= s->kept[i];
      POKE(s->kept[i], 0);
    }
    POKE(s->allocated[i], live | (has_young ? s->allocated[i] & ~s->old[i] : 0));
    POKE(s->old[i], live);
    count += count_ones(live);
  }
  if (kept) COUNT(s->swept_kept_bytes, kept * s->pages[p].cell_bytes);
  s->pages[p].old_count = (uint16_t)count;
  if (UNLIKELY(s->is_checked)) forbid_free_cells(s, p);
}

bool sweep_some(space *s, swept_fn swept, void *context) {
  uint32_t claimed[SWEEP_BATCH_PAGES];
  size_t count = 0;
  spin_lock_politely(&s->lock);
  bool has_pages = s->sweep_cursor;
  // From the top down, so that each list begins with its lowest page.
  for (size_t i = 0; count < SWEEP_BATCH_PAGES && i < SWEEP_BATCH_BLOCKS && s->sweep_cursor; i++) {
    if (!page_flags(s, --s->sweep_cursor)) continue;
    uint32_t p = s->sweep_cursor = s->page_of[s->sweep_cursor];
    if (s->pages[p].sweep_parity == s->sweep_parity) continue;
    s->pages[p].sweep_parity = s->sweep_parity;
    claimed[count++] = p;
  }
  spin_unlock(&s->lock);
  if (!count) return has_pages;
  for (size_t i = 0; i < count; i++) page_sweep(s, claimed[i]);
  spin_lock_politely(&s->lock);
  for (const uint32_t *p = claimed; p < claimed + count; p++) {
    s->swept_live_bytes += s->pages[*p].old_count * s->pages[*p].cell_bytes;
    if (UNLIKELY(s->ids)) ids_sweep_page(s, *p);
    if (swept(context, *p) && !(page_flags(s, *p) & PAGE_YOUNG))
      page_file(s, *p, s->sweep_is_short);
  }
  spin_unlock(&s->lock);
  return true;
}
