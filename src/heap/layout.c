// Reserves the heap and its side tables as one range, and commits them together as the heap grows.
// Side tables are touched only where they are used, and all of them count towards heap_max.
#include "heap/space.h"

#define HEAP_MAX_LEAST MIB
#define SMALL_PAGES_BYTES (2 * HUGE_PAGE)  // Small programs stay clear of huge pages.
#define BITMAP_PAGE_BYTES (PAGE_WORDS / 8)
#define BITMAP_SMALL_BYTES (512 * KIB)
#define BUCKET_PAGE_BYTES (PAGE_BUCKETS * sizeof(void *))
// What a page in use costs: itself, `used`, `mark`, its descriptor and its state.
#define PAGE_COST (PAGE_BYTES + 2 * BITMAP_PAGE_BYTES + sizeof(page) + 2)

static size_t pool_bytes_for(size_t heap_max) {
  return size_min(size_max(heap_max / 64, 64 * KIB), 64 * MIB);
}

// With `next` at 0 this only measures.
static word lay_out_tables(space *s, word next, size_t *fixed_bytes) {
  size_t count = s->page_count, page_bits = round_up(count, 64) / 8;
  word start = next;
#define TABLE(field, bytes) ((field) = (void *)next, next += round_up(bytes, 64))
  s->state_count = (size_t)4 << highest_bit(count);
  TABLE(s->states, s->state_count);
  TABLE(s->free, page_bits);
  TABLE(s->resident, page_bits);
  for (int i = 0; i < CHORE_COUNT; i++) TABLE(s->chores[i], page_bits);
  TABLE(s->sparse, s->sparse_max * sizeof(sparse_page));
  next = round_up(next, sizeof(chunk));
  TABLE(s->pool.first, pool_bytes_for(s->heap_max));
  *fixed_bytes = next - start;
  TABLE(s->pages, count * sizeof(page));
  next = round_up(next, PAGE_BYTES);
  TABLE(s->kept, count * BITMAP_PAGE_BYTES);
  TABLE(s->buckets, count * BUCKET_PAGE_BYTES);
  TABLE(s->used, count * BITMAP_PAGE_BYTES);
  next = round_up(next + BITMAP_SMALL_BYTES, HUGE_PAGE) - BITMAP_SMALL_BYTES;
  TABLE(s->mark, count * BITMAP_PAGE_BYTES);
#undef TABLE
  return s->base = round_up(next, HUGE_PAGE);
}

// Large objects never move, so twice the limit is reserved, to leave room between them.
static bool reserve(space *s, size_t heap_bytes, size_t *fixed_bytes) {
  s->page_count = (uint32_t)(heap_bytes / PAGE_BYTES);
  s->word_count = s->page_count * PAGE_WORDS;
  s->heap_max = size_min(s->heap_max, heap_bytes);
  s->sparse_max = (uint32_t)size_min(s->page_count / 2, 4096);
  s->reserved_bytes = lay_out_tables(s, 0, fixed_bytes) + s->page_count * PAGE_BYTES + HUGE_PAGE;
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
  if (!os_commit(tables, fixed_bytes)) {
    os_unreserve(s->reservation, s->reserved_bytes);
    return fail(EBB_ENOMEM, "the system refused %zu bytes for the heap's tables", fixed_bytes);
  }
  pool_init(&s->pool, (word)s->pool.first, pool_bytes_for(s->heap_max));
  s->capacity = s->heap_max - fixed_bytes;
  s->pointer_tags = options->pointer_tags | 1;
  s->box_mask = options->box_mask;
  s->box_bits = options->box_bits;
  s->is_tagged = s->pointer_tags != 1 || s->box_mask;
  s->may_move = options->moving != EBB_OFF;
  s->poisons = options->stress;
  s->is_checked = s->poisons || checker_is_running();
  s->nursery = NO_PAGE;
  space_forget_room(s);

  size_t bytes = s->page_count * PAGE_BYTES, bitmap_bytes = s->page_count * BITMAP_PAGE_BYTES;
  if (s->heap_max >= 16 * SMALL_PAGES_BYTES)
    os_prefer_huge_pages(s->base + SMALL_PAGES_BYTES, bytes - SMALL_PAGES_BYTES);
  if (s->heap_max >= 512 * MIB)
    os_prefer_huge_pages((word)s->mark + BITMAP_SMALL_BYTES, bitmap_bytes - BITMAP_SMALL_BYTES);
  checker_scan_for_leaks(s->base, bytes, true);
  return EBB_OK;
}

void space_destroy(space *s) {
  ids_destroy(s);
  checker_scan_for_leaks(s->base, s->page_count * PAGE_BYTES, false);
  space_allow(s, s->base, page_start(s, s->top));  // Or the next mapping here inherits the poison.
  os_unreserve(s->reservation, s->reserved_bytes);
}

static bool commit_pages(space *s, size_t n) {
  n = size_min(round_up(n, HUGE_PAGE / PAGE_BYTES), s->page_count);
  word mark_end = (word)s->mark + n * BITMAP_PAGE_BYTES;
  if (!os_commit((word)s->pages, n * sizeof(page)) ||
      !os_commit((word)s->kept, n * BITMAP_PAGE_BYTES) ||
      !os_commit((word)s->buckets, n * BUCKET_PAGE_BYTES) ||
      !os_commit((word)s->used, n * BITMAP_PAGE_BYTES) ||
      !os_commit((word)s->mark, round_up(mark_end, HUGE_PAGE) - (word)s->mark) ||
      !os_commit(s->base, n * PAGE_BYTES))
    return false;
  s->committed = (uint32_t)n;
  return true;
}

// Generously, to save system calls, unless the system has too little left for that.
bool space_commit(space *s, size_t page_count) {
  if (page_count <= s->committed) return true;
  if (page_count > s->page_count) return false;
  return commit_pages(s, size_max(page_count, s->committed + s->committed / 4)) ||
         commit_pages(s, page_count);
}

size_t space_limit(const space *s) {
  size_t bytes = size_less(s->capacity + PEEK(s->released_bytes), PEEK(s->side_bytes));
  return bytes / (PAGE_COST + (s->has_kept ? BITMAP_PAGE_BYTES : 0)) * PAGE_BYTES;
}

// What cannot wait for a collection may pass the limit by a little, and pages then make up for it.
bool space_can_overdraw(const space *s, size_t bytes) {
  size_t pages = size_less(PEEK(s->pages_in_use) * PAGE_COST, PEEK(s->released_bytes));
  return pages + PEEK(s->side_bytes) + bytes <= s->capacity + s->capacity / 16;
}

size_t space_committed_bytes(space *s) {
  return size_less(PEEK(s->resident_pages) * PAGE_COST, PEEK(s->released_bytes)) +
         PEEK(s->side_bytes) + pool_touched_bytes(&s->pool);
}

void space_prefault(const space *s, word start, size_t bytes) {
  size_t first = word_index(s, start) / 64;
  os_prefault(start, bytes);
  os_prefault((word)(s->used + first), bytes / 64);
  os_prefault((word)(s->mark + first), bytes / 64);
}

// A free page's tables are all zero.
void space_release_side_tables(space *s, uint32_t first, uint32_t count) {
  os_release((word)(s->used + first * PAGE_BITMAP_WORDS), count * BITMAP_PAGE_BYTES);
  os_release((word)(s->mark + first * PAGE_BITMAP_WORDS), count * BITMAP_PAGE_BYTES);
  os_release((word)(s->kept + first * PAGE_BITMAP_WORDS), count * BITMAP_PAGE_BYTES);
  os_release((word)(s->buckets + first * PAGE_BUCKETS), count * BUCKET_PAGE_BYTES);
}

void space_forbid(const space *s, word start, word end) {
  if (LIKELY(!s->is_checked)) return;
  if (s->poisons) {
    checker_allow(start, end - start);
    for (word *w = (word *)start; w < (word *)end; w++) *w = POISON;
  }
  checker_forbid(start, end - start);
}

word tagged_object_in(const space *s, word bits) {
  bits = without_box(s, bits);
  return (s->pointer_tags >> (bits & 7) & 1) && space_contains(s, bits) ? bits & ~(word)7 : 0;
}
