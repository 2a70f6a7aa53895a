// Reserves the heap and its side tables as one range, and commits them together as the heap grows.
// Side tables are touched only where they are used, and all of them count towards heap_max.
#include "memory/space.h"

#define HEAP_MAX_LEAST MIB
#define SMALL_PAGES_BYTES (2 * HUGE_PAGE)  // Small programs stay clear of huge pages.
#define BLOCK_BITMAP_BYTES (BLOCK_GRANULES / 8)
#define LARGEST_OS_PAGE (64 * KIB)
// What a block in use costs: itself, three bitmaps, two sets of cards, and its description.
#define BLOCK_COST (BLOCK_BYTES + 3 * BLOCK_BITMAP_BYTES + 2 * BLOCK_CARDS + sizeof(page) + 6)

typedef struct {
  void *address;  // Of the field that points at it.
  size_t block_bytes;
} side_table;

enum { SIDE_TABLES = 10 };
typedef struct {
  side_table tables[SIDE_TABLES];
} side_tables;

// Those that are committed as the heap grows.
static side_tables side_tables_of(space *s) {
  return (side_tables){{{&s->page_of, sizeof *s->page_of},
                        {&s->pages, sizeof *s->pages},
                        {&s->has_keys, sizeof *s->has_keys},
                        {&s->buckets, BLOCK_BUCKETS * sizeof(void *)},
                        {&s->allocated, BLOCK_BITMAP_BYTES},
                        {&s->old, BLOCK_BITMAP_BYTES},
                        {&s->mark, BLOCK_BITMAP_BYTES},
                        {&s->kept, BLOCK_BITMAP_BYTES},
                        {&s->cards, BLOCK_CARDS},
                        {&s->past_cards, BLOCK_CARDS}}};
}

static word table_at(side_table table, size_t block) {
  return *(word *)table.address + block * table.block_bytes;
}

static size_t pool_bytes_for(size_t heap_max) {
  return size_min(size_max(heap_max / 64, 64 * KIB), 64 * MIB);
}

// With `next` at 0 this only measures. The fixed tables come first, and are committed at once.
static word lay_out_tables(space *s, word next, size_t *fixed_bytes) {
  size_t count = s->block_count, block_bits = round_up(count, 64) / 8;
  word start = next;
#define TABLE(field, bytes) ((field) = (void *)next, next += round_up(bytes, 64))
  TABLE(s->flags, count);
  TABLE(s->free, block_bits);
  TABLE(s->resident, block_bits);
  TABLE(s->dirty, block_bits);
  for (int i = 0; i < CHORE_COUNT; i++) TABLE(s->chores[i], block_bits);
  next = round_up(next, sizeof(chunk));
  TABLE(s->pool.first, pool_bytes_for(s->heap_max));
#undef TABLE
  *fixed_bytes = next - start;
  side_tables all = side_tables_of(s);
  for (side_table *table = all.tables; table < all.tables + SIDE_TABLES; table++) {
    *(word *)table->address = next = round_up(next, LARGEST_OS_PAGE);
    next += count * table->block_bytes;
  }
  return s->base = round_up(next, HUGE_PAGE);
}

// Large objects never move, so twice the limit is reserved, to leave room between them.
static bool reserve(space *s, size_t heap_bytes, size_t *fixed_bytes) {
  s->block_count = (uint32_t)size_min(heap_bytes / BLOCK_BYTES, INT32_MAX);
  s->word_count = s->block_count * BLOCK_BYTES / WORD_BYTES;
  s->heap_max = size_min(s->heap_max, heap_bytes);
  s->reserved_bytes = lay_out_tables(s, 0, fixed_bytes) + s->block_count * BLOCK_BYTES + HUGE_PAGE;
  s->reservation = os_reserve(s->reserved_bytes);
  return s->reservation;
}

ebb_status space_create(space *s, const ebb_options *options) {
  if (options->heap_max && options->heap_max < HEAP_MAX_LEAST)
    return fail(EBB_EINVAL, "heap_max is %zu bytes, and must be at least 1MiB", options->heap_max);
  size_t memory = os_memory_limit(), fixed_bytes = 0;
  s->heap_max = options->heap_max ? size_min(options->heap_max, memory / 8 * 7) : memory / 4 * 3;
  // Half of what RLIMIT_AS leaves is for malloc, unless heap_max asks for more.
  size_t left = os_address_space_left();
  size_t allowed = size_min(size_max(left / 16 * 7, options->heap_max), left / 4 * 3);
  size_t heap_bytes = size_min(2 * s->heap_max, allowed);
  for (; heap_bytes >= HEAP_MAX_LEAST && !reserve(s, heap_bytes, &fixed_bytes); heap_bytes /= 2) {
  }
  if (!s->reservation) return fail(EBB_ENOMEM, "mmap could not reserve address space for the heap");
  word tables = round_up(s->reservation, HUGE_PAGE);
  lay_out_tables(s, tables, &fixed_bytes);
  if (!os_commit(tables, fixed_bytes) || !space_commit(s, 1)) {
    os_unreserve(s->reservation, s->reserved_bytes);
    return fail(EBB_ENOMEM, "the system refused %zu bytes for the heap's tables", fixed_bytes);
  }
  pool_init(&s->pool, (word)s->pool.first, pool_bytes_for(s->heap_max));
  s->capacity = s->heap_max - fixed_bytes;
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
  space_use_huge_pages(s, true);
  checker_scan_for_leaks(s->base, s->block_count * BLOCK_BYTES, true);
  return EBB_OK;
}

void space_destroy(space *s) {
  checker_scan_for_leaks(s->base, s->block_count * BLOCK_BYTES, false);
  space_allow(s, s->base, block_start(s, s->top));  // Or the next mapping here inherits the poison.
  os_unreserve(s->reservation, s->reserved_bytes);
}

// The kernel fills in the rest of a huge page around whatever is left in it, so the advice has to
// be withdrawn from a heap that has given memory back.
void space_use_huge_pages(space *s, bool wants_them) {
  if (s->heap_max < 16 * SMALL_PAGES_BYTES ||
      SEQ_SWAP(s->wants_huge_pages, wants_them) == wants_them)
    return;
  os_advise_huge_pages(s->base + SMALL_PAGES_BYTES,
                       s->block_count * BLOCK_BYTES - SMALL_PAGES_BYTES, wants_them);
}

static bool commit_blocks(space *s, size_t count) {
  count = size_min(round_up(count, HUGE_PAGE / BLOCK_BYTES), s->block_count);
  side_tables all = side_tables_of(s);
  for (side_table *table = all.tables; table < all.tables + SIDE_TABLES; table++)
    if (!os_commit(table_at(*table, 0), count * table->block_bytes)) return false;
  if (!os_commit(s->base, count * BLOCK_BYTES)) return false;
  s->committed = (uint32_t)count;
  return true;
}

// Generously, to save system calls, unless the system has too little left for that.
bool space_commit(space *s, size_t block_count) {
  if (block_count <= s->committed) return true;
  if (block_count > s->block_count) return false;
  return commit_blocks(s, size_max(block_count, s->committed + s->committed / 4)) ||
         commit_blocks(s, block_count);
}

size_t space_limit(const space *s) {
  size_t bytes = size_less(s->capacity, PEEK(s->side_bytes));
  return (s->has_kept ? bytes / (BLOCK_COST + BLOCK_BITMAP_BYTES) : bytes / BLOCK_COST) *
         BLOCK_BYTES;
}

// What cannot wait for a collection may pass the limit by a little, and pages then make up for it.
bool space_can_overdraw(const space *s, size_t bytes) {
  return PEEK(s->blocks_in_use) * BLOCK_COST + PEEK(s->side_bytes) + bytes <=
         s->capacity + s->capacity / 16;
}

size_t space_committed_bytes(space *s) {
  return PEEK(s->resident_blocks) * BLOCK_COST + PEEK(s->side_bytes) + pool_touched_bytes(&s->pool);
}

void space_prefault(const space *s, word start, size_t bytes) {
  size_t first = granule_at(s, start) / 64, bitmap_bytes = bytes / BLOCK_BYTES * BLOCK_BITMAP_BYTES;
  os_prefault(start, bytes);
  os_prefault((word)(s->allocated + first), bitmap_bytes);
  os_prefault((word)(s->old + first), bitmap_bytes);
  os_prefault((word)(s->pages + block_at(s, start)), bytes / BLOCK_BYTES * sizeof(page));
}

// A free block needs nothing that its tables hold.
void space_release_side_tables(space *s, uint32_t first, uint32_t count) {
  side_tables all = side_tables_of(s);
  for (side_table *table = all.tables; table < all.tables + SIDE_TABLES; table++)
    os_release(table_at(*table, first), count * table->block_bytes);
}

void space_forbid(const space *s, word start, word end) {
  if (LIKELY(!s->is_checked) || start == end) return;
  if (s->poisons) {
    checker_allow(start, end - start);
    for (word *w = (word *)start; w < (word *)end; w++) *w = POISON;
  }
  checker_forbid(start, end - start);
}
