// The sizes of cells, pages and address ranges, and of the steps in which memory is dealt with.
#ifndef EBB_POLICY_SIZES_H
#define EBB_POLICY_SIZES_H

#include "os/base.h"

#define CACHE_LINE ((size_t)64)
// Small, because every size that a thread uses takes at least one.
#define BLOCK_BYTES (4 * KIB)
// A page of small cells grows to this, where taking one costs about 1% of filling it.
#define SMALL_PAGE_BYTES (32 * KIB)
// Above this, rounding up to whole blocks wastes no more than a size class would.
#define CLASS_BYTES_MOST (64 * KIB)
// How much freed memory stays poisoned under `stress` or a memory checker.
#define QUARANTINE_BYTES (16 * MIB)

// Under libgc: how much that GC_free has freed a thread keeps from the others, in one size, and how
// long a list the client gets to allocate from. Both make taking the lock rare.
#define FREED_BYTES_MOST (64 * KIB)
#define CLIENT_LIST_BYTES (8 * KIB)

enum {
  EXACT_CLASSES = EBB_EXACT_MAX / 8,  // Up to here each number of words is a class,
  CLASSES_PER_DOUBLING = 16,          // and after that a cell wastes at most a sixteenth.
  SIZE_CLASSES = EBB_SIZE_CLASSES,
  PAGE_DOUBLINGS = 3,      // From a buffer's first page to its largest.
  PAGE_WASTE_PARTS = 32,   // A page's tail is no larger a part of it than this, if it may be long.
  ROOM_LISTED_PARTS = 16,  // A page with less room costs more to hand out than that is worth.
  OVERDRAFT_PARTS = 16,    // Of heap_max, for entries, which cannot wait, and for a compaction.
  SWEEP_BATCH_PAGES = 32,  // A few microseconds of sweeping for each turn of the lock,
  SWEEP_BATCH_BLOCKS = 4096,  // or of passing over free blocks.
};

static inline unsigned class_of(size_t bytes) {
  if (bytes <= EBB_EXACT_MAX) return (unsigned)((bytes + 7) / 8);
  unsigned doubling = highest_bit(bytes - 1), first = highest_bit(EBB_EXACT_MAX);
  return EXACT_CLASSES + 1 + (doubling - first) * CLASSES_PER_DOUBLING +
         (unsigned)((bytes - 1) >> (doubling - 4) & (CLASSES_PER_DOUBLING - 1));
}

static inline size_t class_bytes(unsigned size_class) {
  if (size_class <= EXACT_CLASSES) return (size_t)size_class * 8;
  unsigned step = size_class - EXACT_CLASSES - 1;
  return (size_t)(CLASSES_PER_DOUBLING + 1 + step % CLASSES_PER_DOUBLING)
         << (step / CLASSES_PER_DOUBLING + highest_bit(EBB_EXACT_MAX) - 4);
}

// Two bits that tell a marker how much of an object to fetch, without a look at it or its page.
static inline unsigned size_hint_of(size_t cell_bytes) {
  return (unsigned)((cell_bytes > 32) + (cell_bytes > 64) + (cell_bytes > 144));
}
static inline size_t size_hint_bytes(size_t hint) {
  static const uint16_t bytes[] = {32, 64, 144, 256};
  return bytes[hint];
}

// The longest page for a buffer whose pages have doubled so many times.
static inline size_t page_bytes_after(size_t cell_bytes, unsigned doublings) {
  return size_max(SMALL_PAGE_BYTES >> PAGE_DOUBLINGS, cell_bytes + BLOCK_BYTES) << doublings;
}

// How many blocks a page should have, within `most_bytes` if it can, when `gap` bytes come before
// its first cell: the most that waste little, or with `is_least` the fewest.
static inline uint32_t page_blocks_for(size_t cell_bytes, size_t gap, size_t most_bytes,
                                       bool is_least) {
  size_t best = round_up(gap + cell_bytes, BLOCK_BYTES);
  if (cell_bytes * PAGE_WASTE_PARTS <= BLOCK_BYTES)  // Any length will do.
    return is_least ? 1
                    : (uint32_t)size_max(size_min(most_bytes, SMALL_PAGE_BYTES) / BLOCK_BYTES, 1);
  for (size_t bytes = best, best_waste = best; bytes <= most_bytes; bytes += BLOCK_BYTES) {
    size_t waste = (bytes - gap) % cell_bytes;
    bool is_tight = waste * PAGE_WASTE_PARTS <= (is_least ? 2 * bytes : bytes);
    if (is_tight || waste * best < best_waste * bytes) {
      best = bytes;
      best_waste = waste;
    }
    if (is_tight && (is_least || bytes >= SMALL_PAGE_BYTES)) break;
  }
  return (uint32_t)(best / BLOCK_BYTES);
}

static inline bool tail_is_wasteful(size_t tail_bytes, size_t page_bytes) {
  return tail_bytes * PAGE_WASTE_PARTS > page_bytes;
}

// Moving a cell costs several times what filling one does.
static inline bool page_is_worth_emptying(size_t live_cells, size_t cells) {
  return 8 * live_cells <= 5 * cells;
}

// How often a size's pages are wanted, counted in pages of any size that are handed out.
typedef struct {
  uint32_t last, usual_gap;
} size_demand;

static inline size_demand demand_after_handout(size_demand d, uint32_t now) {
  return (size_demand){now, (uint32_t)(((uint64_t)d.usual_gap * 3 + (now - d.last) + 3) / 4)};
}
static inline bool demand_has_ended(size_demand d, uint32_t now) {
  return (now - d.last) / 8 > d.usual_gap;
}

// That size's part of so much allocation.
static inline size_t demand_share(size_demand d, uint32_t now, size_t bytes) {
  return bytes / size_max(size_max(d.usual_gap, now - d.last), 1);
}

static inline bool room_is_worth_listing(size_t room, size_t page_bytes) {
  return room * ROOM_LISTED_PARTS >= page_bytes;
}

static inline bool entries_are_worth_packing(size_t count, size_t capacity, bool is_short) {
  return capacity > count * (is_short ? 1 : 4) + 4096;
}

// ---- Address space: see memory/mapping.c

#define HEAP_MAX_LEAST MIB                // A smaller heap would be mostly tables.
#define SMALL_PAGES_BYTES (4 * MIB)       // Small programs stay clear of huge pages,
#define HUGE_PAGES_HEAP_LEAST (64 * MIB)  // and so do heaps of which one would be a large part.
// The pool grows with the heap. This gives a chunk to each page of small cells, twice over.
#define POOL_BYTES_PER_BLOCK (BLOCK_BYTES / 4)

enum {
  RANGE_PER_HEAP_MAX = 2,  // Large objects never move, so they need room between them.
  ROOMY_RANGE_PER_HEAP_MAX = 16,
  // A heap in a place has some 20 mappings, so these take a sixth of what Linux allows by default.
  PLACES_MOST = 512,
  // One in a reservation has twice as many, unless its tables are joined.
  SEPARATE_TABLES_HEAPS_MOST = PLACES_MOST / 2,
};

// The rest of the process needs some of each limit. Of address space it gets less than the fifth
// that is left here, since side tables take addresses even where they take no memory.
static inline size_t heap_max_within(size_t asked, size_t memory, size_t address_space_left) {
  return size_min(asked ? size_min(asked, memory / 8 * 7) : memory / 4 * 3,
                  address_space_left / 5 * 4);
}

// Lists seldom need more, and each has a way on when the pool is empty. At its largest it has two
// chunks for each page that one cycle can evacuate.
static inline size_t pool_bytes_most(size_t heap_max) {
  return size_min(size_max(heap_max / 64, 64 * KIB), 512 * MIB);
}

// Each step takes dozens of system calls, but what it maps too soon is lost to malloc.
static inline size_t growth_step(size_t mapped_bytes) {
  return size_min(mapped_bytes / 4, 16 * MIB);
}

// Enough to verify the heap, and for a program to deal with running out of memory.
static inline size_t bytes_left_to_malloc(size_t mapped_bytes) { return mapped_bytes / 16; }

// Enough for the range and tables of the largest heap_max that this much memory allows.
static inline size_t place_bytes(size_t physical_bytes) {
  return round_up(RANGE_PER_HEAP_MAX * physical_bytes, 1024 * MIB);
}

// There addresses cost nothing until they are used. So heap_max may be raised, and large objects
// have room: taking the lowest gap needs about one heap_max for each doubling of size, at the very
// worst.
static inline size_t range_in_place(size_t highest_heap_max, size_t physical_bytes) {
  size_t most = RANGE_PER_HEAP_MAX * heap_max_within(SIZE_MAX, physical_bytes, SIZE_MAX);
  return size_min(ROOMY_RANGE_PER_HEAP_MAX * highest_heap_max, most);
}

// The places lie between three sixteenths and a half of the address space. Programs, libraries and
// malloc are above or below that, and so is ASan's shadow. The seed keeps them hard to guess.
static inline size_t first_place(size_t address_space, uint32_t seed) {
  return address_space / 16 * 3 + seed * MIB % (address_space / 16);
}
static inline size_t place_count(size_t address_space, size_t place_bytes) {
  return size_min(address_space / 4 / place_bytes, PLACES_MOST);
}

// The Nth heap may reserve an Nth of what the first may. So ten thousand take under a third of the
// address space, and one takes at most half of what a limit leaves.
static inline size_t reservation_share(size_t address_space, size_t left, size_t other_heaps) {
  return size_min(address_space / 32, left / 2) / (other_heaps + 1);
}

#endif
