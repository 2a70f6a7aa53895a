// The heap's memory: one range of addresses, and the side tables that describe it. Nothing in this
// folder knows what is in an object.
//
// The range is cut into blocks. A page is a run of blocks that holds cells of one size and kind, or
// one lone cell. A cell is named by the address of its object, and has a bit there in six bitmaps:
//
//   allocated   it holds an object, or lies in a hole that some thread is filling
//   old         its object has survived a cycle
//   mark        this full cycle has found it strongly, or it grew old meanwhile; between full
//               cycles, it is on probation
//   kept        a running cycle has found it only from an object that awaits finalization
//   tracing     some thread is running its trace function, or is about to change it
//   awaited     a value may be waiting for its mark; this may be left over from an earlier object
//
// Invariant: only a page with a young flag has cells that are allocated and not old, and it is not
// handed out again until a cycle has dealt with them. So the flag says which snapshot they follow.
// docs/design.md has a diagram of a page's states.
#ifndef EBB_MEMORY_SPACE_H
#define EBB_MEMORY_SPACE_H

#include "base/assert.h"
#include "base/bits.h"
#include "base/stack.h"
#include "policy/sizes.h"

#define WORD_BYTES ((size_t)8)
#define GRANULE ((size_t)16)  // No cell is smaller, so a bitmap needs one bit for this much.
#define BLOCK_GRANULES (BLOCK_BYTES / GRANULE)
#define BLOCK_BITMAP_WORDS (BLOCK_GRANULES / 64)
#define BLOCK_BITMAP_BYTES (BLOCK_GRANULES / 8)
#define CARD_BYTES ((size_t)1 << EBB_CARD_SHIFT)
#define BLOCK_CARDS (BLOCK_BYTES / CARD_BYTES)
#define BUCKET_BYTES ((size_t)256)  // Address-keyed entries are chained by this much address.
#define BLOCK_BUCKETS (BLOCK_BYTES / BUCKET_BYTES)
#define POISON UINT64_C(0xdead0ebbdead0eb8)  // What `stress` leaves where an object was.

// A page is named by its first block. Block 0 is never used, so that a register which holds the
// heap's first address keeps nothing alive.
enum { NO_PAGE = 0 };

// A page's flags, which each of its blocks has a copy of. A free block has none.
enum {
  PAGE_IN_USE = 1,
  PAGE_TRACED = 2,  // Its objects may hold references.
  PAGE_YOUNG_EVEN = 4,
  PAGE_YOUNG_ODD = 8,  // These two change roles at each snapshot.
  PAGE_YOUNG = PAGE_YOUNG_EVEN | PAGE_YOUNG_ODD,
  PAGE_SPARSE = 16,     // Chosen for evacuation, so slots that point here are recorded.
  PAGE_VACATED = 32,    // Its cells may hold forwarding headers.
  PAGE_SIZE_SHIFT = 6,  // The top two bits say roughly how long its cells are: see size_hint_of.
};

// Cells of kind 0 hold no references. The front end says what the others are.
enum { CELL_KINDS = 32 };

enum { HINTED_RUNS = 24 };

// Of a full cycle, and of a young one. Both change only in a pause.
typedef enum {
  PHASE_IDLE,
  PHASE_MARKING,
  PHASE_PROCESSING,
  PHASE_SWEEPING,
  PHASE_EVACUATING,
  PHASE_NONE,  // No cycle is ever in it.
} cycle_phase;
typedef enum {
  YOUNG_IDLE,
  YOUNG_MARKING,
  YOUNG_SWEEPING,
  YOUNG_TENURING,  // A full snapshot has made everything old, and the `old` bits are catching up.
} young_phase;

// Work that is owed to a page. One for a full cycle follows its twin for a young one.
enum page_chore {
  CHORE_RESCAN_YOUNG,  // It has marked objects that the cycle may not have traced.
  CHORE_RESCAN_FULL,
  CHORE_KEYS_YOUNG,  // It has keys that ephemerons have waited for.
  CHORE_KEYS_FULL,
  CHORE_UNLISTED_YOUNG,  // It has holders of weak slots or pairs that there was no room to list.
  CHORE_UNLISTED_FULL,
  CHORE_RECALLED,   // It has objects that may hold a loan: see precise/loans.c.
  CHORE_CHANGING,   // It has objects that are taking plain stores.
  CHORE_CHANGED,    // It has objects that took some since the last snapshot.
  CHORE_PROBATION,  // The last young cycle swept it, and left its survivors on probation.
  CHORE_COUNT,
};

typedef struct {
  size_t cell_bytes;
  uint32_t next;  // In the one list that it is on.
  uint32_t block_count;
  uint16_t cell_count;
  uint16_t old_count;  // At its last sweep.
  uint16_t offset;     // Of its first object.
  // Its index among the sparse pages, if it is one. If it is judged, how many of its cells the
  // young cycle has taken off probation.
  union {
    uint16_t sparse, retried;
  };
  uint8_t kind;
  uint8_t size_class;  // 0 for a lone cell.
  bool sweep_parity;   // Differs from the space's while it awaits a full sweep.
  uint8_t forks;       // Differs from the space's if it may be shared with the process's parent.
} page;

typedef struct space {
  // Fixed at creation.
  word base;
  size_t word_count;     // Except this, which grows: see space_words.
  uint32_t block_count;  // The most that it may come to have.
  size_t header_bytes;   // What a cell has before its object.
  bool has_ages;         // False if every cycle is a full one.
  uint8_t *flags;        // These three have an element for each block.
  uint32_t *page_of;
  page *pages;
  uint64_t *allocated, *old, *mark, *kept, *tracing, *awaited;
  struct entry **buckets;
  bool *has_keys;  // Whether a block's buckets are counted in `side_bytes`.
  word *waiters;   // A chain for each word of a bitmap: see precise/ephemerons.c.
  uint64_t *free, *resident, *dirty;  // A bit per block,
  uint64_t (*chores)[CHORE_COUNT];    // and one for each chore.
  bool has_place;  // Then the reservation is only that place's first page: see mapping.c.
  word reservation;
  size_t reserved_bytes, heap_max;
  size_t pool_most;  // It never falls.
  size_t capacity;   // What blocks and their side tables may take.
  uint8_t pointer_tags;
  uint64_t box_mask, box_bits;
  bool is_tagged, may_move, poisons, is_checked;

  // Changed in pauses.
  cycle_phase phase;
  young_phase young_phase;
  uint8_t fresh_flag;   // Of pages handed out since the last snapshot.
  uint8_t judged_flag;  // Of those whose young objects this young cycle decides on, or 0.
  uint8_t young_flags;  // Both.
  uint8_t *cards;       // A store dirties one of these,
  uint8_t *past_cards;  // and a cycle cleans the ones from before its snapshot.
  bool is_full;         // Of live data, as the last full cycle found.
  bool sweep_parity, sweep_is_short;
  bool is_on_probation;  // What survives the last snapshot's young cycle: see precise/probation.c.
  bool is_recalling;     // The young cycle shows the full one all that has been written.
  bool has_kept, has_young_kept;  // The full cycle, or the young one, may set `kept` bits.
  size_t warm_wanted;             // Blocks to have faulted in ahead of need.
  struct sparse_page *sparse;
  uint32_t sparse_count, sparse_capacity;
  uint32_t **ids;                                 // NULL until the first heap snapshot: see ids.c.
  bool uses_tracing, uses_awaited, uses_waiters;  // They have been touched. Set beside the program.
  bool has_awaited_keys;  // Set beside the program: see precise/ephemerons.c.

  _Alignas(64) spinlock lock;  // Guards the rest, and the descriptor of a page that nobody has.
  uint32_t top;                // Blocks from here on have never been used.
  uint32_t committed;          // Nor are those from here on mapped.
  uint32_t lowest_warm;
  uint32_t lowest_run[HINTED_RUNS];  // No free run of more than this many blocks begins lower.
  size_t blocks_in_use, resident_blocks, warm_blocks;  // Warm blocks are free and resident.
  bool limit_may_fall;            // Below what is in use: by external bytes, or a lower heap_max.
  const int64_t *external_bytes;  // If heap_max counts them. Atomic.
  size_t side_bytes;              // Metadata that comes and goes.
  size_t lent_blocks;             // Past the limit, for a compaction to move cells into.
  size_t listed_bytes;            // In the free cells of listed pages.
  size_t sparse_free_bytes;       // In those of pages chosen for evacuation, as they were then.
  size_t shared_free_bytes;       // In those of pages that are left alone for being shared.
  uint8_t forks;                  // That led to this process.
  bool wants_huge_pages;
  uint32_t warming_first, warming_count;
  uint32_t fresh_pages;
  uint32_t judged_pages;    // Or tenured: those that have yet to be dealt with.
  uint32_t sweep_cursor;    // A full sweep has yet to look at the blocks below this,
  size_t swept_live_bytes;  // and has found this much live above,
  size_t swept_kept_bytes;  // of which this much is only kept.
  uint32_t quarantine_head, quarantine_tail, quarantined_blocks;

  _Alignas(64) chunk_pool pool;
  size_t chore_count[CHORE_COUNT], chore_cursor[CHORE_COUNT];
  // Swept pages that have free cells. The fuller are filled first, and the emptier may be
  // evacuated.
  struct page_lists {
    uint32_t fuller, emptier;
    uint32_t free_kib;  // In both.
  } listed[CELL_KINDS][SIZE_CLASSES];
  uint32_t handouts;                                 // Of pages, so far.
  size_demand demand[EBB_CELL_KINDS][SIZE_CLASSES];  // Only a space with ages keeps these.
} space;

// ---- What an address is

// How many words from the base on are mapped, and so are the heap's.
// relaxed: whoever was handed an object sees a count that covers it. A copy taken since the last
// pause that collected leaves out only new objects, which need neither tracing nor a barrier.
static inline size_t space_words(const space *s) { return PEEK(s->word_count); }
static inline bool space_contains(const space *s, word address) {
  return (address - s->base) / WORD_BYTES < space_words(s);
}
static inline size_t granule_at(const space *s, word address) {
  return (address - s->base) / GRANULE;
}
static inline uint32_t block_at(const space *s, word address) {
  return (uint32_t)((address - s->base) / BLOCK_BYTES);
}
static inline word block_start(const space *s, uint32_t b) { return s->base + b * BLOCK_BYTES; }
static inline uint32_t blocks_for(size_t bytes) {
  return (uint32_t)size_min(round_up(bytes, BLOCK_BYTES) / BLOCK_BYTES, UINT32_MAX);
}
static inline uint8_t page_flags(const space *s, uint32_t p) { return PEEK(s->flags[p]); }
static inline uint8_t flags_at(const space *s, word address) {
  return page_flags(s, block_at(s, address));
}
static inline uint32_t page_at(const space *s, word address) {
  return s->page_of[block_at(s, address)];
}

static inline word page_first_cell(const space *s, uint32_t p) {
  return block_start(s, p) + s->pages[p].offset;
}
static inline word page_cells_end(const space *s, uint32_t p) {
  return page_first_cell(s, p) + s->pages[p].cell_count * s->pages[p].cell_bytes;
}
static inline size_t page_free_bytes(const page *p) {
  return (size_t)(p->cell_count - p->old_count) * p->cell_bytes;
}
// A large cell's object has a second word before it, for its length.
static inline size_t cell_prefix(const space *s, size_t cell_bytes) {
  return cell_bytes > EBB_SMALL_MAX ? 2 * s->header_bytes : s->header_bytes;
}

// In words. A lone cell has one bit, however long its page is.
static inline size_t page_bitmap_end(const space *s, uint32_t p) {
  return p * BLOCK_BITMAP_WORDS +
         (s->pages[p].size_class ? s->pages[p].block_count * BLOCK_BITMAP_WORDS : 1);
}

#define FOR_EACH_CELL(cell, s, p)                                           \
  for (word cell = page_first_cell(s, p), step_ = (s)->pages[p].cell_bytes, \
            end_ = page_cells_end(s, p);                                    \
       cell < end_; cell += step_)

// The cell that holds an address of the heap, free or not, or 0. Its page must hold still.
static inline word cell_around(const space *s, word address) {
  if (!flags_at(s, address)) return 0;
  uint32_t p = page_at(s, address);
  word first = page_first_cell(s, p);
  size_t bytes = s->pages[p].cell_bytes, index = (address + s->header_bytes - first) / bytes;
  return index < s->pages[p].cell_count ? first + index * bytes : 0;
}

// ---- What is known of a cell

static inline bool cell_is_allocated(const space *s, word cell) {
  return bit_test(s->allocated, granule_at(s, cell));
}

// acquire: a cell that grows old during a full cycle has been marked first.
static inline bool cell_is_old(const space *s, word cell) {
  size_t granule = granule_at(s, cell);
  return LOAD_ACQUIRE(s->old[granule / 64]) & bit_of(granule);
}

// acquire: a page loses its young flag after its dead cells' entries are gone.
static inline bool cell_has_age(const space *s, word cell, uint8_t young_flags) {
  return (LOAD_ACQUIRE(s->flags[block_at(s, cell)]) & young_flags) && !cell_is_old(s, cell);
}
static inline bool cell_is_young(const space *s, word cell) {
  return cell_has_age(s, cell, s->young_flags);
}
// Allocated since the last snapshot, so that no running cycle reads it.
static inline bool cell_is_new(const space *s, word cell) {
  return cell_has_age(s, cell, s->fresh_flag);
}

// These three give a young cycle's view. The first two hold until its sweep begins.
static inline bool cell_is_unreached(const space *s, word cell) {
  return cell_has_age(s, cell, s->judged_flag);
}
// acquire: the sweep makes a kept cell old before it clears that bit.
static inline bool cell_is_lost_young(const space *s, word cell) {
  size_t granule = granule_at(s, cell);
  return !(s->has_young_kept && (LOAD_ACQUIRE(s->kept[granule / 64]) & bit_of(granule))) &&
         cell_is_unreached(s, cell);
}
static inline bool cell_died_young(const space *s, word cell) {
  return s->young_phase == YOUNG_SWEEPING && cell_is_lost_young(s, cell);
}

// These two give a full cycle's view, and hold from its snapshot until its sweep begins.
static inline bool cell_is_live(const space *s, word cell) {
  return cell_is_young(s, cell) || bit_test(s->mark, granule_at(s, cell));
}
static inline bool cell_is_dead(const space *s, word cell) {
  return !cell_is_live(s, cell) && !(s->has_kept && bit_test(s->kept, granule_at(s, cell)));
}

static inline bool space_has_marks(const space *s) {
  return s->phase == PHASE_MARKING || s->phase == PHASE_PROCESSING;
}

// Whether a young cycle sets `mark` as well as `old`.
static inline bool space_marks_survivors(const space *s) {
  return space_has_marks(s) || s->is_on_probation;
}

// Found dead by either cycle, and not yet swept. What it points to may be gone.
ALWAYS_INLINE bool cell_is_condemned(const space *s, word cell) {
  bool marks_are_final =
      s->phase == PHASE_PROCESSING ||
      (s->phase == PHASE_SWEEPING && s->pages[page_at(s, cell)].sweep_parity != s->sweep_parity);
  return cell_died_young(s, cell) || (marks_are_final && cell_is_dead(s, cell));
}

// ---- mapping.c

// May lower `heap_max` to fit, though less readily if the program chose it.
INTERNAL bool space_map(space *s, bool has_own_limit);
INTERNAL void space_unmap(space *s);
INTERNAL bool space_enlarge_pool(space *s, size_t most_bytes);  // Needs the lock.
INTERNAL bool space_commit(space *s, size_t block_count);       // Needs the lock.
INTERNAL void space_release_side_tables(space *s, uint32_t first, uint32_t count);
INTERNAL void space_use_huge_pages(space *s, bool wants_them);  // Takes the lock.

// ---- layout.c

// Fails with a message. `heap_max` may come out lower than asked.
INTERNAL ebb_status space_create(space *s, const ebb_options *options);
INTERNAL void space_destroy(space *s);
INTERNAL size_t space_limit(const space *s);  // Bytes of blocks that may be in use.
INTERNAL ebb_status space_set_heap_max(space *s, size_t bytes);
INTERNAL bool space_can_overdraw(const space *s, size_t bytes);
INTERNAL size_t space_committed_bytes(space *s);
INTERNAL void space_prefault_cells(const space *s, word start, size_t bytes);
INTERNAL void space_prefault(const space *s, word start, size_t bytes);  // With their tables.
// Under `stress` or a memory checker, these guard memory that holds no object.
INTERNAL void space_forbid(const space *s, word start, word end);
static inline void space_allow(const space *s, word start, word end) {
  if (UNLIKELY(s->is_checked)) checker_allow(start, end - start);
}

static inline size_t space_counted_external(const space *s) {
  int64_t bytes = s->external_bytes ? PEEK(*s->external_bytes) : 0;
  return bytes > 0 ? (size_t)bytes : 0;
}
static inline size_t space_footprint(const space *s) {
  return PEEK(s->blocks_in_use) * BLOCK_BYTES;
}
static inline size_t space_free_cell_bytes(const space *s) {
  return PEEK(s->listed_bytes) + PEEK(s->sparse_free_bytes);
}
static inline size_t space_occupied(const space *s) {
  return size_less(space_footprint(s), space_free_cell_bytes(s));
}

static inline bool page_is_listed_for(const space *s, unsigned kind, unsigned size_class) {
  return s->listed[kind][size_class].fuller || s->listed[kind][size_class].emptier;
}

// ---- blocks.c. The first six need the lock; the others take it.

INTERNAL uint32_t blocks_take(space *s, uint32_t count);  // A run. NO_PAGE if there is no room.
// How long the next run of `least` blocks or more could be, up to `most`.
INTERNAL uint32_t blocks_next_run(space *s, uint32_t least, uint32_t most);
INTERNAL void blocks_free(space *s, uint32_t first, uint32_t count);
INTERNAL void blocks_lend(space *s, size_t count);       // In a pause. 0 ends the loan.
INTERNAL size_t blocks_allowed(const space *s);          // More, under the limit.
INTERNAL bool blocks_have_room(space *s, size_t bytes);  // It leaves that run warm.
// Each does one short step, and returns false if none was needed.
INTERNAL bool blocks_release_some(space *s, size_t keep_bytes);
// The caller faults them in. Short of the limit nobody else gets them until it has, or both would
// clear the same page.
INTERNAL bool blocks_warm_some(space *s, word *start, size_t *bytes);
INTERNAL void blocks_end_warming(space *s);
INTERNAL bool blocks_are_running_cold(const space *s);
INTERNAL void blocks_zero(const space *s, uint32_t first, uint32_t count);  // Just taken. No lock.

// ---- chores.c. These need no lock.

INTERNAL void chore_add(space *s, enum page_chore chore, uint32_t p);
INTERNAL uint32_t chore_take(space *s, enum page_chore chore);
INTERNAL void chores_copy(space *s, enum page_chore to, enum page_chore from);
static inline bool chore_is_owed(const space *s, enum page_chore chore, uint32_t p) {
  return PEEK(s->chores[p / 64][chore]) & bit_of(p);
}

// ---- pages.c. The caller holds the lock or has stopped the world.

INTERNAL void page_set_flags(space *s, uint32_t p, uint8_t flags);  // Or has the page to itself.
// A fresh page with free cells: a listed one, or a new one of at most `most_bytes`. Or NO_PAGE.
INTERNAL uint32_t page_reuse(space *s, unsigned kind, unsigned size_class);
INTERNAL uint32_t page_create(space *s, unsigned kind, unsigned size_class, size_t most_bytes);
// Makes blocks that were taken into a fresh page of one allocated cell, and returns that.
INTERNAL word lone_cell_create(space *s, unsigned kind, uint32_t first, uint32_t count);
INTERNAL uint32_t page_hand_out(space *s, uint32_t p);  // Makes it fresh. It is on no list.
INTERNAL void page_free(space *s, uint32_t p);
// For a swept page: frees it if it is empty, and lists it if it has room. With `is_short`, any room
// is worth having.
INTERNAL void page_file(space *s, uint32_t p, bool is_short);
INTERNAL void page_split(space *s, uint32_t p);  // The same, and frees its empty blocks too.
INTERNAL uint32_t page_unlist(space *s, uint32_t *link);
INTERNAL void space_forget_lists(space *s);
INTERNAL void space_note_fork(space *s);  // In the child.
// The first there or later, or NO_PAGE.
INTERNAL uint32_t page_from(const space *s, uint32_t block);

#define FOR_EACH_PAGE(p, s)                                                                     \
  for (uint32_t p = page_from(s, 0), after_ = 0; p && (after_ = p + (s)->pages[p].block_count); \
       p = page_from(s, after_))

// ---- ids.c: the numbers that heap snapshots give to old objects. The last two need `ids`.

INTERNAL uint32_t *id_slot(space *s, word object);  // In a pause. NULL if malloc fails.
INTERNAL void ids_destroy(space *s);
INTERNAL void id_move(space *s, word from, word to);  // In a pause.
INTERNAL void ids_sweep_page(space *s, uint32_t p);   // After its `old` bits are new.

// ---- sweep.c

INTERNAL void space_take_snapshot(space *s, bool is_full);  // In a pause, with no buffer in use.
// Before that. With `retries`, what is on probation becomes new again. Otherwise it is old for
// good.
INTERNAL void space_end_probation(space *s, bool retries);
INTERNAL void page_count_old(space *s, uint32_t p);  // Frees its young cells. No lock.
// In bytes, and atomic.
typedef struct {
  size_t survived;
  size_t kept;            // Of those.
  size_t freed_by_retry;  // At least.
} young_harvest;
// Each takes the lock and does one short step. False when no page is left to take.
INTERNAL bool sweep_young_some(space *s, young_harvest *harvest);  // Or tenures them.
// In a pause, with no buffer in use. See page_file.
INTERNAL void sweep_begin(space *s, bool is_short);
// `swept` is told of each page, with the lock, and returns whether to file it.
typedef bool (*swept_fn)(void *context, uint32_t p);
INTERNAL bool sweep_some(space *s, swept_fn swept, void *context);

#endif
