// Finds addresses for a heap, and maps them as it grows.
//
// A heap is a row of regions: its side tables, its pool of chunks, and its blocks. Each has a fixed
// start, far enough from the next to grow to its full size, and is mapped from there.
//
// Invariant: each region is mapped for the first `committed` blocks. Whatever lies past that may be
// somebody else's, so it is not in the heap, and is never touched, advised or unmapped.
//
// The row lies in one of two kinds of home:
//
//   a place         Free addresses, far from where the system puts other mappings. Its first page
//                   is reserved, which tells other heaps, even of another copy of ebb, to keep out.
//                   Should another mapping land there anyway, the heap can grow no further.
//   a reservation   For when no place can be had. The system chooses where it lies, and all of it
//                   counts against a limit on address space.
#include "memory/space.h"

#define LARGEST_OS_PAGE (64 * KIB)

static size_t heap_count;  // relaxed: it only guides the choice of a home.

// ---- Regions

typedef struct {
  void *field;  // That points at it.
  size_t bits_per_block, most_bytes;
} region;

// The first few tables mean nothing for a free block.
enum { RELEASED_TABLES = 13, REGIONS = RELEASED_TABLES + 7, POOL_REGION = REGIONS - 2 };
typedef struct {
  region at[REGIONS];
} region_row;

static region region_of_bytes(void *field, size_t bytes_per_block) {
  return (region){field, 8 * bytes_per_block, SIZE_MAX};
}
static region region_of_bits(void *field) { return (region){field, 1, SIZE_MAX}; }

static region_row regions_of(space *s) {
  return (region_row){{
      region_of_bytes(&s->page_of, sizeof *s->page_of),
      region_of_bytes(&s->pages, sizeof *s->pages),
      region_of_bytes(&s->has_keys, sizeof *s->has_keys),
      region_of_bytes(&s->buckets, BLOCK_BUCKETS * sizeof(void *)),
      region_of_bytes(&s->allocated, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->old, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->mark, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->kept, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->tracing, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->awaited, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->waiters, BLOCK_BITMAP_BYTES),
      region_of_bytes(&s->cards, BLOCK_CARDS),
      region_of_bytes(&s->past_cards, BLOCK_CARDS),
      [RELEASED_TABLES] = region_of_bytes(&s->flags, sizeof *s->flags),
      region_of_bits(&s->free),
      region_of_bits(&s->resident),
      region_of_bits(&s->dirty),
      {&s->chores, CHORE_COUNT, SIZE_MAX},
      [POOL_REGION] = {&s->pool.first, 8 * POOL_BYTES_PER_BLOCK, s->pool_most},
      region_of_bytes(&s->base, BLOCK_BYTES),
  }};
}

static size_t region_bytes(region r, size_t block_count) {
  return size_min(round_up(block_count * r.bits_per_block, 8) / 8, r.most_bytes);
}

// Returns where the last region ends. With `next` at 0 this only measures.
static word lay_out(space *s, word next) {
  region_row all = regions_of(s);
  all.at[POOL_REGION].most_bytes =
      pool_bytes_most(s->block_count * BLOCK_BYTES);  // For any heap_max.
  for (region *r = all.at; r < all.at + REGIONS; r++) {
    *(word *)r->field = round_up(next, r->field == &s->base ? HUGE_PAGE : LARGEST_OS_PAGE);
    next = *(word *)r->field + round_up(region_bytes(*r, s->block_count), LARGEST_OS_PAGE);
  }
  return next;
}

void space_release_side_tables(space *s, uint32_t first, uint32_t count) {
  region_row all = regions_of(s);
  for (region *r = all.at; r < all.at + RELEASED_TABLES; r++)
    os_discard(*(word *)r->field + region_bytes(*r, first), region_bytes(*r, count));
}

// ---- Growing

typedef struct {
  word start;
  size_t bytes;
} address_span;

// The addresses that a region gains between two counts of blocks.
static address_span span_between(region r, size_t from, size_t to) {
  size_t before = round_up(region_bytes(r, from), os_reservation_unit());
  return (address_span){*(word *)r.field + before,
                        round_up(region_bytes(r, to), os_reservation_unit()) - before};
}

static void unmap_span(const space *s, address_span span) {
  if (s->has_place && span.bytes) os_unreserve(span.start, span.bytes);
}

static bool map_span(const space *s, address_span span) {
  if (!span.bytes) return true;
  if (s->has_place && !os_reserve_at(span.start, span.bytes)) return false;
  if (os_commit(span.start, span.bytes)) return true;
  unmap_span(s, span);
  return false;
}

// All of them or none, so that a request which is refused leaves its addresses to malloc.
static bool map_regions(space *s, size_t from, size_t to) {
  region_row all = regions_of(s);
  size_t done = 0;
  while (done < REGIONS && map_span(s, span_between(all.at[done], from, to))) done++;
  if (done == REGIONS) return true;
  while (done--) unmap_span(s, span_between(all.at[done], from, to));
  return false;
}

// heap_max allows for the limits that there were at first. Under one that is set later, or that
// malloc has nearly reached, the heap must still stop short, or its garbage would starve malloc.
static bool leaves_room_for_malloc(space *s, size_t from, size_t to) {
  region_row all = regions_of(s);
  size_t bytes = bytes_left_to_malloc(to * BLOCK_BYTES);
  for (region *r = all.at; r < all.at + REGIONS; r++) bytes += span_between(*r, from, to).bytes;
  return bytes <= os_data_left() && (!s->has_place || bytes <= os_address_space_left());
}

static void advise_blocks(const space *s, size_t from, size_t to) {
  from = size_max(from, SMALL_PAGES_BYTES / BLOCK_BYTES);
  if (from < to && s->heap_max >= HUGE_PAGES_HEAP_LEAST)
    os_advise_huge_pages(block_start(s, (uint32_t)from), (to - from) * BLOCK_BYTES,
                         s->wants_huge_pages);
}

// The kernel fills in the rest of a huge page around whatever is left in it, so the advice has to
// be withdrawn from a heap that has given memory back.
void space_use_huge_pages(space *s, bool wants_them) {
  spin_lock(&s->lock);
  if (s->wants_huge_pages != wants_them) {
    POKE(s->wants_huge_pages, wants_them);
    advise_blocks(s, 0, s->committed);
  }
  spin_unlock(&s->lock);
}

static bool grow_to(space *s, size_t count) {
  size_t before = s->committed;
  count = size_min(round_up(count, HUGE_PAGE / BLOCK_BYTES), s->block_count);
  if (!leaves_room_for_malloc(s, before, count) || !map_regions(s, before, count)) return false;
  advise_blocks(s, before, count);
  pool_grow_to(&s->pool, size_min(count * POOL_BYTES_PER_BLOCK, s->pool_most));
  checker_scan_for_leaks(s->base, count * BLOCK_BYTES, true);
  if (before) checker_scan_for_leaks(s->base, before * BLOCK_BYTES, false);
  s->committed = (uint32_t)count;
  POKE(s->word_count, count * BLOCK_BYTES / WORD_BYTES);
  return true;
}

// Generously, to save system calls, unless the system has too little left for that.
bool space_commit(space *s, size_t block_count) {
  if (block_count <= s->committed) return true;
  if (block_count > s->block_count) return false;
  size_t generous = s->committed + growth_step(s->committed * BLOCK_BYTES) / BLOCK_BYTES;
  return (generous > block_count && grow_to(s, generous)) || grow_to(s, block_count);
}

bool space_enlarge_pool(space *s, size_t most_bytes) {
  if (most_bytes <= s->pool_most) return true;
  region pool = regions_of(s).at[POOL_REGION];
  size_t mapped = span_between(pool, 0, s->committed).bytes;
  pool.most_bytes = most_bytes;
  address_span whole = span_between(pool, 0, s->committed);
  if (!map_span(s, (address_span){whole.start + mapped, whole.bytes - mapped})) return false;
  s->pool_most = most_bytes;
  pool_grow_to(&s->pool, region_bytes(pool, s->committed));
  return true;
}

// ---- Finding a home

static void set_range(space *s, size_t bytes) {
  s->block_count = (uint32_t)size_min(bytes / BLOCK_BYTES, INT32_MAX);
  s->heap_max = size_min(s->heap_max, bytes);
  s->pool_most = pool_bytes_most(s->heap_max);
}

// Maps the first blocks, or gives the home up.
static bool move_in(space *s, word start) {
  lay_out(s, start);
  pool_init(&s->pool, (word)s->pool.first);
  if (space_commit(s, 1)) return true;
  os_unreserve(s->reservation, s->reserved_bytes);
  return false;
}

// The places are the same for every heap of the process, and each is large enough for any.
static word claim_place(size_t other_heaps) {
  size_t all = os_address_space_bytes(), bytes = place_bytes(os_physical_bytes());
  size_t count = place_count(all, bytes);
  word first = round_up(first_place(all, os_process_seed()), HUGE_PAGE);
  for (size_t i = other_heaps; other_heaps < count && i < other_heaps + count; i++) {
    word place = first + i % count * bytes;
    if (os_reserve_at(place, LARGEST_OS_PAGE)) return place;
  }
  return 0;
}

static bool settle_in_place(space *s, size_t other_heaps) {
  size_t highest = heap_max_within(SIZE_MAX, os_memory_limit(), os_address_space_left());
  set_range(s, range_in_place(highest, os_physical_bytes()));
  s->has_place = true;
  s->reserved_bytes = LARGEST_OS_PAGE;
  s->reservation = claim_place(other_heaps);
  return s->reservation && move_in(s, s->reservation + s->reserved_bytes);
}

// Takes as much of `bytes` as the system will give.
static bool reserve(space *s, size_t bytes) {
  for (s->reservation = 0; !s->reservation && bytes >= HEAP_MAX_LEAST; bytes /= 2) {
    set_range(s, bytes);
    s->reserved_bytes = lay_out(s, 0) + HUGE_PAGE;
    s->reservation = os_reserve(s->reserved_bytes);
  }
  return s->reservation;
}

// A process may have only so many mappings, and tables that are committed whole make just one. Huge
// pages there would take far more memory than the tables use. Windows has no such limit, and
// charges for all that is committed.
static void join_tables(const space *s) {
  os_advise_huge_pages(s->reservation, s->base - s->reservation, false);
  os_commit(s->reservation, s->base - s->reservation);
}

static bool settle_in_reservation(space *s, size_t other_heaps, bool has_own_limit) {
  size_t share = reservation_share(os_address_space_bytes(), os_address_space_left(), other_heaps);
  share = size_max(share, has_own_limit ? s->heap_max : HEAP_MAX_LEAST);
  s->has_place = false;
  if (!reserve(s, size_min(RANGE_PER_HEAP_MAX * s->heap_max, share)) ||
      !move_in(s, round_up(s->reservation, HUGE_PAGE)))
    return false;
  if (other_heaps >= SEPARATE_TABLES_HEAPS_MOST && !RELEASE_UNCOMMITS) join_tables(s);
  return true;
}

bool space_map(space *s, bool has_own_limit) {
  size_t other_heaps = COUNT(heap_count, 1) - 1;
  if (settle_in_place(s, other_heaps) || settle_in_reservation(s, other_heaps, has_own_limit))
    return true;
  COUNT(heap_count, SIZE_MAX);
  return false;
}

void space_unmap(space *s) {
  checker_scan_for_leaks(s->base, s->committed * BLOCK_BYTES, false);
  region_row all = regions_of(s);
  for (region *r = all.at; r < all.at + REGIONS; r++)
    unmap_span(s, span_between(*r, 0, s->committed));
  os_unreserve(s->reservation, s->reserved_bytes);  // Last, since it frees a place for others.
  COUNT(heap_count, SIZE_MAX);
}
