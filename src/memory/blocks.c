// Hands out runs of blocks, lowest first and warm before cold, and gives the highest back to the
// OS.
//
// Invariant: the blocks in use never pass the space's limit, and nor do the resident ones where the
// OS can take any back, except within a compaction's pause. A block that is not `dirty` reads as
// zero.
#include "memory/space.h"

#define BATCH_BLOCKS ((uint32_t)(HUGE_PAGE / BLOCK_BYTES))

static void free_set_add(space *s, uint32_t first, uint32_t count) {
  bits_fill(s->free, first, first + count, true);
  POKE(s->warm_blocks, s->warm_blocks + bits_count(s->resident, first, first + count));
  // It may have joined a shorter run that lies before it.
  for (uint32_t i = 0; i < HINTED_RUNS; i++)
    s->lowest_run[i] = (uint32_t)size_min(s->lowest_run[i], size_max(size_less(first, i), 1));
  if (first < s->lowest_warm) s->lowest_warm = first;
}

static void free_set_remove(space *s, uint32_t first, uint32_t count) {
  bits_fill(s->free, first, first + count, false);
  POKE(s->warm_blocks, s->warm_blocks - bits_count(s->resident, first, first + count));
}

// For blocks that are out of the free set.
static void set_resident(space *s, uint32_t first, uint32_t count, bool is_resident) {
  size_t before = bits_count(s->resident, first, first + count);
  bits_fill(s->resident, first, first + count, is_resident);
  POKE(s->resident_blocks, s->resident_blocks - before + (is_resident ? count : 0));
}

static bool extend_to(space *s, size_t top) {
  if (top <= s->top) return true;
  if (!space_commit(s, top)) return false;
  free_set_add(s, s->top, (uint32_t)top - s->top);
  POKE(s->top, (uint32_t)top);
  return true;
}

// For a run that is about to become resident.
static bool commit_run(space *s, size_t first, size_t count) {
  return extend_to(s, first + count) &&
         (!RELEASE_UNCOMMITS || bits_count(s->resident, first, first + count) == count ||
          os_commit(block_start(s, (uint32_t)first), count * BLOCK_BYTES));
}

static bool is_warm(const space *s, uint32_t b) {
  return bit_test(s->free, b) && bit_test(s->resident, b);
}

static uint32_t lowest_warm_block(space *s) {
  size_t i = s->lowest_warm / 64;
  while (!(s->free[i] & s->resident[i])) i++;
  return s->lowest_warm = (uint32_t)(i * 64 + lowest_bit(s->free[i] & s->resident[i]));
}

// How many blocks from `start` on are free, up to `most`. All past the top are.
static size_t free_run_length(const space *s, size_t start, size_t most) {
  size_t end = bits_find(s->free, start, size_min(start + most, s->top), false);
  return end >= s->top ? most : end - start;
}

static size_t lowest_free_run(const space *s, size_t start, size_t count) {
  for (size_t length = 0;; start += length) {
    start = bits_find(s->free, start, s->top, true);
    if ((length = free_run_length(s, start, count)) == count) return start;
  }
}

// Takes the highest run of warm blocks out of the free set. It is whole OS pages, within one huge
// page. 0 if there is none.
static uint32_t withdraw_warm_run(space *s, uint32_t *first) {
  uint32_t unit = (uint32_t)size_max(os_page_bytes() / BLOCK_BYTES, 1);
  for (uint32_t end = s->top; s->warm_blocks && end > s->lowest_warm;) {
    size_t i = (end - 1) / 64;
    uint64_t warm = s->free[i] & s->resident[i] & bits_until(end);
    if (!warm) {
      end = (uint32_t)i * 64;
      continue;
    }
    uint32_t last = (uint32_t)(i * 64 + highest_bit(warm)), low = last;
    while (low % BATCH_BLOCKS && is_warm(s, low - 1)) low--;
    *first = (uint32_t)round_up(low, unit);
    uint32_t count = (uint32_t)size_less((last + 1) / unit * unit, *first);
    if (count) free_set_remove(s, *first, count);
    if (count) return count;
    end = low;
  }
  return 0;
}

static bool release_run(space *s, uint32_t first, uint32_t count) {
  space_release_side_tables(s, first, count);
  return os_release(block_start(s, first), count * BLOCK_BYTES);
}

static void return_run(space *s, uint32_t first, uint32_t count, bool released) {
  if (released) set_resident(s, first, count, false);
  if (released) bits_fill(s->dirty, first, first + count, false);
  free_set_add(s, first, count);
}

static void leave_quarantine(space *s) {
  uint32_t first = s->quarantine_head;
  s->quarantine_head = s->pages[first].next;
  s->quarantined_blocks -= s->pages[first].block_count;
  free_set_add(s, first, s->pages[first].block_count);
}

// Under `stress` or a memory checker a run waits, so that a stale pointer finds poison there.
static void enter_quarantine(space *s, uint32_t first, uint32_t count) {
  *(s->quarantined_blocks ? &s->pages[s->quarantine_tail].next : &s->quarantine_head) = first;
  s->quarantine_tail = first;
  s->pages[first].block_count = count;
  s->quarantined_blocks += count;
  while (s->quarantined_blocks * BLOCK_BYTES > QUARANTINE_BYTES) leave_quarantine(s);
}

size_t blocks_allowed(const space *s) {
  return size_less(space_limit(s) / BLOCK_BYTES + s->lent_blocks, s->blocks_in_use);
}

static void keep_resident_within_limit(space *s) {
  for (bool released = true; released && s->resident_blocks * BLOCK_BYTES > space_limit(s);) {
    uint32_t first = 0, count = withdraw_warm_run(s, &first);
    if (!count && !s->quarantined_blocks) return;
    if (!count) {
      leave_quarantine(s);  // A compaction may have left more there than the limit has room for.
      continue;
    }
    released = release_run(s, first, count);
    return_run(s, first, count, released);
  }
}

void blocks_lend(space *s, size_t count) {
  s->lent_blocks = count;
  keep_resident_within_limit(s);
}

// Each length has its own place to look from, or every search would pass the same short gaps.
static size_t find_run(space *s, uint32_t count) {
  uint32_t *hint = &s->lowest_run[size_min(count, HINTED_RUNS) - 1];
  size_t first = *hint = (uint32_t)lowest_free_run(s, *hint, size_min(count, HINTED_RUNS));
  if (count > HINTED_RUNS) first = lowest_free_run(s, first, count);
  if (first >= s->top || !s->warm_blocks || bit_test(s->resident, first)) return first;
  size_t warm = lowest_warm_block(s);
  return free_run_length(s, warm, count) == count ? warm : first;
}

uint32_t blocks_next_run(space *s, uint32_t least, uint32_t most) {
  size_t length = free_run_length(s, find_run(s, least), size_max(least, most));
  return (uint32_t)size_min(length, blocks_allowed(s));
}

static void take_back_warming_run(space *s) {
  if (s->warming_count) free_set_add(s, s->warming_first, s->warming_count);
  s->warming_count = 0;
}

static uint32_t take_run(space *s, uint32_t count) {
  // A run that is being warmed is resident already. Faulting it in changes none of its bytes.
  if ((s->resident_blocks + count) * BLOCK_BYTES > space_limit(s)) take_back_warming_run(s);
  size_t first = find_run(s, count);
  if (!commit_run(s, first, count)) return NO_PAGE;
  free_set_remove(s, (uint32_t)first, count);
  set_resident(s, (uint32_t)first, count, true);
  POKE(s->blocks_in_use, s->blocks_in_use + count);
  keep_resident_within_limit(s);
  return (uint32_t)first;
}

uint32_t blocks_take(space *s, uint32_t count) {
  size_t allowed = blocks_allowed(s);
  if (count > allowed) return NO_PAGE;
  while (s->quarantined_blocks && count + s->quarantined_blocks > allowed) leave_quarantine(s);
  uint32_t first = take_run(s, count);
  if (first != NO_PAGE || !(s->quarantined_blocks || s->warming_count)) return first;
  take_back_warming_run(s);  // The system has refused more addresses.
  while (s->quarantined_blocks) leave_quarantine(s);
  return take_run(s, count);
}

// Only by trying can it tell whether the system will refuse them.
bool blocks_have_room(space *s, size_t bytes) {
  uint32_t count = blocks_for(bytes), first = blocks_take(s, count);
  if (first == NO_PAGE) return false;
  POKE(s->blocks_in_use, s->blocks_in_use - count);
  free_set_add(s, first, count);
  return true;
}

void blocks_free(space *s, uint32_t first, uint32_t count) {
  for (uint32_t b = first; b < first + count; b++) {
    STORE_RELEASE(s->flags[b], 0);  // As page_set_flags.
    if (LIKELY(!s->has_keys[b])) continue;
    s->has_keys[b] = false;
    COUNT(s->side_bytes, -(BLOCK_BUCKETS * sizeof(void *)));
  }
  POKE(s->blocks_in_use, s->blocks_in_use - count);
  bits_fill(s->dirty, first, first + count, true);
  if (s->is_checked)
    enter_quarantine(s, first, count);
  else
    free_set_add(s, first, count);
}

void blocks_zero(const space *s, uint32_t first, uint32_t count) {
  space_allow(s, block_start(s, first), block_start(s, first + count));
  for (size_t end = first + count, to = first, from;
       (from = bits_find(s->dirty, to, end, true)) < end;) {
    to = bits_find(s->dirty, from, end, false);
    memset((void *)block_start(s, (uint32_t)from), 0, (to - from) * BLOCK_BYTES);
  }
}

bool blocks_release_some(space *s, size_t keep_bytes) {
  uint32_t first = 0, count = 0;
  // Free cells that a parent shares are no part of the footprint that keep_bytes came from.
  if (PEEK(s->resident_blocks) * BLOCK_BYTES <= keep_bytes + PEEK(s->shared_free_bytes))
    return false;
  spin_lock_politely(&s->lock);
  count = withdraw_warm_run(s, &first);
  spin_unlock(&s->lock);
  if (!count) return false;
  bool released = release_run(s, first, count);
  spin_lock(&s->lock);
  return_run(s, first, count, released);
  spin_unlock(&s->lock);
  return released;
}

bool blocks_are_running_cold(const space *s) {
  size_t resident = PEEK(s->resident_blocks);
  return PEEK(s->warm_blocks) < PEEK(s->warm_wanted) && resident >= 2 * (size_t)BATCH_BLOCKS &&
         (resident + BATCH_BLOCKS) * BLOCK_BYTES <= space_limit(s);
}

bool blocks_warm_some(space *s, word *start, size_t *bytes) {
  spin_lock_politely(&s->lock);
  uint32_t first = 0, count = 0;
  if (blocks_are_running_cold(s)) {
    first = (uint32_t)bits_find(s->resident, s->lowest_run[0], s->top, false);
    size_t end = size_min(round_up(first + 1, BATCH_BLOCKS), s->block_count);
    if (first < end && extend_to(s, end)) count = (uint32_t)free_run_length(s, first, end - first);
    if (count && !commit_run(s, first, count)) count = 0;
  }
  if (count) free_set_remove(s, first, count);
  if (count) set_resident(s, first, count, true);
  s->warming_first = first;
  s->warming_count = count;
  spin_unlock(&s->lock);
  *start = block_start(s, first);
  *bytes = count * BLOCK_BYTES;
  return count;
}

void blocks_end_warming(space *s) {
  spin_lock(&s->lock);
  take_back_warming_run(s);
  spin_unlock(&s->lock);
}
