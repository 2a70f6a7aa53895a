// Makes a space, and keeps account of its memory.
//
// Invariant: side tables are touched only where they are used, and all of them count towards
// heap_max.
#include "memory/space.h"

// What a block in use costs: itself, three bitmaps, two sets of cards, and its description.
#define BLOCK_COST (BLOCK_BYTES + 3 * BLOCK_BITMAP_BYTES + 2 * BLOCK_CARDS + sizeof(page) + 6)

// Each block's flags and single bits, which are never given back.
static size_t lasting_table_bytes(size_t block_count) {
  return round_up(block_count * (8 + 3 + CHORE_COUNT) / 8, BLOCK_BYTES);
}

static ebb_status heap_max_is_too_small(size_t bytes) {
  return fail(EBB_EINVAL, "heap_max is %zu bytes, and must be at least 1MiB", bytes);
}

ebb_status space_create(space *s, const ebb_options *options) {
  if (options->heap_max && options->heap_max < HEAP_MAX_LEAST)
    return heap_max_is_too_small(options->heap_max);
  s->heap_max = heap_max_within(options->heap_max, os_memory_limit(), os_address_space_left());
  s->wants_huge_pages = true;
  if (s->heap_max < HEAP_MAX_LEAST || !space_map(s, options->heap_max != 0))
    return fail(EBB_ENOMEM, "the system refused to map the heap's first blocks and tables");
  s->capacity = s->heap_max - pool_bytes_most(s->heap_max);
  s->header_bytes = WORD_BYTES;
  s->has_ages = true;
  s->fresh_flag = s->young_flags = PAGE_YOUNG_EVEN;
  s->top = s->lowest_warm = NO_PAGE + 1;
  for (int i = 0; i < HINTED_RUNS; i++) s->lowest_run[i] = s->top;
  s->pointer_tags = options->pointer_tags | 1;
  s->box_mask = options->box_mask;
  s->box_bits = options->box_bits;
  s->is_tagged = s->pointer_tags != 1 || s->box_mask;
  s->may_move = options->moving != EBB_OFF;
  s->poisons = options->stress;
  s->is_checked = s->poisons || checker_is_running();
  return EBB_OK;
}

ebb_status space_set_heap_max(space *s, size_t bytes) {
  if (bytes < HEAP_MAX_LEAST) return heap_max_is_too_small(bytes);
  bytes = heap_max_within(bytes, os_memory_limit(), SIZE_MAX);
  if (bytes > s->block_count * BLOCK_BYTES)
    return fail(EBB_ENOMEM, "heap_max cannot be %zu bytes: this heap has addresses for %zu", bytes,
                s->block_count * BLOCK_BYTES);
  spin_lock(&s->lock);
  bool has_pool = space_enlarge_pool(s, pool_bytes_most(bytes));
  if (has_pool) {
    s->limit_may_fall |= bytes < s->heap_max;
    POKE(s->heap_max, bytes);
    POKE(s->capacity, bytes - pool_bytes_most(bytes));
    s->is_full = false;
    blocks_lend(s, 0);
  }
  spin_unlock(&s->lock);
  return has_pool ? EBB_OK
                  : fail(EBB_ENOMEM, "the system refused to map the tables for that heap_max");
}

void space_destroy(space *s) {
  space_allow(s, s->base, block_start(s, s->top));  // Or the next mapping here inherits the poison.
  space_unmap(s);
}

size_t space_limit(const space *s) {
  size_t bytes = size_less(
      s->capacity, PEEK(s->side_bytes) + space_counted_external(s) +
                       lasting_table_bytes(size_max(PEEK(s->top), s->heap_max / BLOCK_BYTES)));
  size_t rare_bitmaps = (size_t)(s->has_kept || s->has_young_kept) + PEEK(s->uses_tracing) +
                        PEEK(s->uses_awaited) + PEEK(s->uses_waiters);
  return bytes / (BLOCK_COST + rare_bitmaps * BLOCK_BITMAP_BYTES) * BLOCK_BYTES;
}

// What cannot wait for a collection may pass the limit, and pages then make up for it. Unless the
// heap was last found full, all its blocks may be garbage.
bool space_can_overdraw(const space *s, size_t bytes) {
  size_t blocks = s->is_full || !s->has_ages ? PEEK(s->blocks_in_use) : 0;
  return blocks * BLOCK_COST + PEEK(s->side_bytes) + bytes <=
         s->capacity + s->capacity / OVERDRAFT_PARTS;
}

size_t space_committed_bytes(space *s) {
  return PEEK(s->resident_blocks) * BLOCK_COST + PEEK(s->side_bytes) + pool_touched_bytes(&s->pool);
}

// No mapping can change during a call. The heap grows by dozens of such changes under its lock, and
// each of those would wait for one more call.
void space_prefault_cells(const space *s, word start, size_t bytes) {
  for (size_t done = 0; done < bytes; done += HUGE_PAGE) {
    for (unsigned attempt = 0; PEEK(s->lock.held); attempt++) os_back_off(attempt);
    os_prefault(start + done, size_min(HUGE_PAGE, bytes - done));
  }
}

void space_prefault(const space *s, word start, size_t bytes) {
  size_t first = granule_at(s, start) / 64, bitmap_bytes = bytes / BLOCK_BYTES * BLOCK_BITMAP_BYTES;
  space_prefault_cells(s, start, bytes);
  os_prefault((word)(s->allocated + first), bitmap_bytes);
  os_prefault((word)(s->old + first), bitmap_bytes);
  os_prefault((word)(s->pages + block_at(s, start)), bytes / BLOCK_BYTES * sizeof(page));
}

void space_forbid(const space *s, word start, word end) {
  if (LIKELY(!s->is_checked) || start == end) return;
  if (s->poisons) {
    checker_allow(start, end - start);
    for (word *w = (word *)start; w < (word *)end; w++) *w = POISON;
  }
  checker_forbid(start, end - start);
}
