// Hands out pages, lowest first and warm before cold, and gives the highest back to the OS.
//
// Invariant: neither the pages in use nor the resident ones pass the space's limit.
#include "heap/space.h"

#define BATCH_PAGES ((uint32_t)(HUGE_PAGE / PAGE_BYTES))

enum { QUARANTINE_PAGES = 256 };

void pages_set_state(space *s, uint32_t first, uint32_t count, uint8_t state) {
  // release: pairs with block_around, which may meet a page as it is handed out.
  for (uint32_t p = first; p < first + count; p++) STORE_RELEASE(s->states[p], state);
}

static void free_set_add(space *s, uint32_t first, uint32_t count) {
  for (uint32_t p = first; p < first + count; p++) {
    bit_set(s->free, p);
    POKE(s->warm_pages, s->warm_pages + bit_test(s->resident, p));
  }
  if (first < s->lowest_free) s->lowest_free = first;
  if (first < s->lowest_warm) s->lowest_warm = first;
}

static void free_set_remove(space *s, uint32_t first, uint32_t count) {
  for (uint32_t p = first; p < first + count; p++) {
    bit_clear(s->free, p);
    POKE(s->warm_pages, s->warm_pages - bit_test(s->resident, p));
  }
}

static void make_resident(space *s, uint32_t p) {
  if (bit_test(s->resident, p)) return;
  bit_set(s->resident, p);
  POKE(s->resident_pages, s->resident_pages + 1);
  POKE(s->warm_pages, s->warm_pages + bit_test(s->free, p));
}

static bool extend_to(space *s, size_t top) {
  if (top <= s->top) return true;
  if (!space_commit(s, top)) return false;
  free_set_add(s, s->top, (uint32_t)top - s->top);
  POKE(s->top, (uint32_t)top);
  return true;
}

static bool is_warm(const space *s, uint32_t p) {
  return bit_test(s->free, p) && bit_test(s->resident, p);
}

static uint32_t lowest_warm_page(space *s) {
  size_t i = s->lowest_warm / 64;
  while (!(s->free[i] & s->resident[i])) i++;
  return s->lowest_warm = (uint32_t)(i * 64 + lowest_bit(s->free[i] & s->resident[i]));
}

// The run may reach past the top.
static size_t lowest_free_run(const space *s, size_t count) {
  for (size_t start = s->lowest_free;;) {
    start = bits_find(s->free, start, s->top, true);
    size_t end = bits_find(s->free, start, size_min(start + count, s->top), false);
    if (end == s->top || end - start == count) return start;
    start = end;
  }
}

// Takes the highest run of warm pages, within one huge page, out of the free set.
static uint32_t withdraw_warm_run(space *s, uint32_t *first) {
  size_t i = (s->top - 1) / 64;
  while (!(s->free[i] & s->resident[i])) i--;
  uint32_t end = (uint32_t)(i * 64 + highest_bit(s->free[i] & s->resident[i])) + 1;
  for (*first = end - 1; *first % BATCH_PAGES && is_warm(s, *first - 1);) --*first;
  free_set_remove(s, *first, end - *first);
  return end - *first;
}

static bool release_run(space *s, uint32_t first, uint32_t count) {
  space_release_side_tables(s, first, count);
  return os_release(page_start(s, first), count * PAGE_BYTES);
}

static void return_run(space *s, uint32_t first, uint32_t count, bool released) {
  for (uint32_t p = first; released && p < first + count; p++) {
    bit_clear(s->resident, p);
    s->pages[p].is_dirty = false;
  }
  if (released) POKE(s->resident_pages, s->resident_pages - count);
  free_set_add(s, first, count);
}

static void leave_quarantine(space *s) {
  uint32_t p = s->quarantine_head;
  s->quarantine_head = s->pages[p].next;
  s->quarantine_count--;
  free_set_add(s, p, 1);
}

static bool is_within_limit(const space *s, size_t count) {
  return (s->pages_in_use + count) * PAGE_BYTES <= space_limit(s);
}

bool pages_take_at(space *s, uint32_t first, uint32_t count) {
  if (!is_within_limit(s, count) || !extend_to(s, (size_t)first + count)) return false;
  free_set_remove(s, first, count);
  for (uint32_t p = first; p < first + count; p++) {
    make_resident(s, p);
    s->pages[p] = (page){.epoch = s->epoch,
                         .taken_at = s->evacuations,
                         .first = NO_PAGE,
                         .is_dirty = s->pages[p].is_dirty};
  }
  POKE(s->pages_in_use, s->pages_in_use + count);
  for (bool released = true;
       released && s->warm_pages && s->resident_pages * PAGE_BYTES > space_limit(s);) {
    uint32_t run = 0, length = withdraw_warm_run(s, &run);
    released = release_run(s, run, length);
    return_run(s, run, length, released);
  }
  return true;
}

uint32_t pages_take(space *s, uint32_t count) {
  if (!is_within_limit(s, count)) return NO_PAGE;
  while (s->quarantine_count && !is_within_limit(s, count + s->quarantine_count))
    leave_quarantine(s);
  for (;;) {
    s->lowest_free = (uint32_t)bits_find(s->free, s->lowest_free, s->top, true);
    uint32_t first =
        count == 1 && s->warm_pages ? lowest_warm_page(s) : (uint32_t)lowest_free_run(s, count);
    if (pages_take_at(s, first, count)) return first;
    if (!s->quarantine_count) return NO_PAGE;
    while (s->quarantine_count) leave_quarantine(s);
  }
}

bool pages_have_room(const space *s, size_t bytes) {
  size_t count = round_up(bytes, PAGE_BYTES) / PAGE_BYTES;
  return is_within_limit(s, count) && lowest_free_run(s, count) + count <= s->committed;
}

// Under `stress` or a memory checker a page waits, so that a stale pointer finds poison there.
static void enter_quarantine(space *s, uint32_t p) {
  *(s->quarantine_count ? &s->pages[s->quarantine_tail].next : &s->quarantine_head) = p;
  s->quarantine_tail = p;
  if (++s->quarantine_count > QUARANTINE_PAGES) leave_quarantine(s);
}

void pages_free(space *s, uint32_t first, uint32_t count) {
  pages_set_state(s, first, count, PAGE_FREE);
  POKE(s->pages_in_use, s->pages_in_use - count);
  for (uint32_t p = first; p < first + count; p++) {
    if (s->pages[p].has_keys) COUNT(s->side_bytes, -(PAGE_BUCKETS * sizeof(void *)));
    s->pages[p].is_dirty = true;
    if (s->is_checked) enter_quarantine(s, p);
  }
  if (!s->is_checked) free_set_add(s, first, count);
}

bool pages_release_some(space *s, size_t keep_bytes) {
  uint32_t first = 0, count = 0;
  spin_lock_politely(&s->lock);
  if (s->warm_pages && s->resident_pages * PAGE_BYTES > keep_bytes)
    count = withdraw_warm_run(s, &first);
  spin_unlock(&s->lock);
  if (!count) return false;
  bool released = release_run(s, first, count);
  spin_lock(&s->lock);
  return_run(s, first, count, released);
  spin_unlock(&s->lock);
  return released;
}

bool pages_are_running_cold(const space *s) {
  size_t resident = PEEK(s->resident_pages);
  return PEEK(s->warm_pages) < s->warm_wanted && resident >= 2 * (size_t)BATCH_PAGES &&
         (resident + BATCH_PAGES) * PAGE_BYTES <= space_limit(s);
}

bool pages_warm_some(space *s, word *start, size_t *bytes) {
  spin_lock_politely(&s->lock);
  uint32_t first = s->lowest_free, end = 0;
  if (pages_are_running_cold(s)) {
    while ((first = (uint32_t)bits_find(s->free, first, s->top, true)) < s->top &&
           is_warm(s, first))
      first++;
    end = (uint32_t)size_min(round_up(first + 1, BATCH_PAGES), s->page_count);
    if (first >= end || !extend_to(s, end)) end = 0;
  }
  uint32_t p = first;
  for (; p < end && bit_test(s->free, p); p++) make_resident(s, p);
  if (end && first < s->lowest_warm) s->lowest_warm = first;
  spin_unlock(&s->lock);
  *start = page_start(s, first);
  *bytes = (p - first) * PAGE_BYTES;
  return p > first;
}

// seq_cst, in both: whoever takes the chore sees the marks that were set before it was added.
void chore_add(space *s, enum page_chore chore, uint32_t p) {
  if (!(SEQ_OR(s->chores[chore][p / 64], bit_of(p)) & bit_of(p))) COUNT(s->chore_count[chore], 1);
}

uint32_t chore_take(space *s, enum page_chore chore) {
  for (size_t i = 0; PEEK(s->chore_count[chore]) && i * 64 < PEEK(s->top); i++) {
    for (uint64_t owed = 0; (owed = PEEK(s->chores[chore][i]));) {
      uint64_t bit = bit_of(lowest_bit(owed));
      if (!(SEQ_CLEAR(s->chores[chore][i], bit) & bit)) continue;
      COUNT(s->chore_count[chore], SIZE_MAX);
      return (uint32_t)(i * 64 + lowest_bit(owed));
    }
  }
  return NO_PAGE;
}
