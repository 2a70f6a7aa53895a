// The heap's memory: one reserved range of pages, and the side tables that describe it.
//
// A page holds small objects, or is part of a span: a run of pages cut into equal cells of one
// large object each. Three bitmaps have a bit per word. An object sets the bits of all its words
// if it is small, and only its header's if it is large.
//
//   used   old objects: those that the last sweep kept, and those promoted since
//   mark   found strongly by this cycle, or promoted during it
//   kept   found from an object that awaits finalization
//
// Invariant: each run of equal `used` bits begins at a header. Runs of ones are objects and fillers
// end to end. Runs of zeros are holes, except below the `top` of a young or mixed page, where they
// are young objects and fillers once their thread has retired its buffer.
//
// `used` changes only in a pause, or when the sweeper has the page to itself.
#ifndef EBB_HEAP_SPACE_H
#define EBB_HEAP_SPACE_H

#include "heap/bits.h"
#include "heap/object.h"
#include "heap/stack.h"

#define PAGE_BYTES ((size_t)1 << (CELL_HEAP ? CELL_PAGE_SHIFT : EBB_PAGE_SHIFT))
#define PAGE_WORDS (PAGE_BYTES / WORD_BYTES)
#define PAGE_BITMAP_WORDS (PAGE_WORDS / 64)
#define BUCKET_BYTES ((size_t)256)  // Address-keyed entries are chained by this much address.
#define PAGE_BUCKETS (PAGE_BYTES / BUCKET_BYTES)
#define NO_PAGE UINT32_MAX
#define POISON UINT64_C(0xdead0ebbdead0eb8)  // What `stress` leaves where an object was.

// One bit each, in the order in which the barrier comes to watch them.
enum page_state {
  PAGE_FREE = 0,
  PAGE_OLD = 1,
  PAGE_VACATED = 2,  // Evacuated in this pause.
  PAGE_YOUNG = EBB_PAGE_YOUNG,
  PAGE_MIXED = 8,    // Old objects, with young ones in the holes.
  PAGE_SPARSE = 16,  // Old and chosen for evacuation, so slots that point here are recorded.
  PAGE_HAS_YOUNG = PAGE_YOUNG | PAGE_MIXED,
  PAGE_HAS_OLD = PAGE_MIXED | PAGE_OLD | PAGE_SPARSE,
};

// Changes only in a pause.
typedef enum {
  PHASE_IDLE,
  PHASE_MARKING,
  PHASE_PROCESSING,
  PHASE_SWEEPING,
  PHASE_EVACUATING
} cycle_phase;

// Work that is owed to a page.
enum page_chore {
  CHORE_RESCAN,     // It has marked objects that may not have been traced.
  CHORE_UNSCANNED,  // It may have slots into sparse pages that are not recorded.
  CHORE_COUNT,
};

typedef struct {
  uint32_t next;        // In a list of pages with room, or in quarantine.
  uint32_t next_young;  // In the nursery.
  uint32_t epoch;       // Behind the space's while the page awaits its sweep.
  uint32_t top;         // Bytes that the nursery has reached.
  uint32_t free_bytes;  // While in a list of pages with room.
  uint32_t sparse;      // Its index among the sparse pages.
  uint32_t first;       // Of the span; NO_PAGE for small objects.
  uint32_t page_count, cell_count;
  uint32_t taken, young, released;  // A bit per cell.
  size_t cell_bytes;
  uint64_t taken_at;  // The space's `evacuations` then.
  bool is_dirty;      // May not read as zero.
  bool has_keys;
  bool is_in_demand;  // A cell of the span has been taken since its last sweep.
  bool is_anchored;   // Holds something that this compaction cannot move.
} page;

typedef struct {
  spinlock lock;
  uint32_t page;
  uint32_t slot_count;
  bool is_passed_over;
  stack slots;  // Entries that point into the page: see RECORD_*.
} sparse_page;

enum { RECORD_SLOT, RECORD_OBJECT, RECORD_ENTRY, RECORD_KIND = 7 };

enum {
  HOLE_BINS = 12,  // By mean hole size; bin 0 has holes too small to be worth filling.
  CELL_CLASSES = 8 * 16,
};

typedef struct space {
  // Fixed at creation.
  word base;
  size_t word_count;
  uint32_t page_count;
  size_t state_count;  // A power of two, for the barrier's mask.
  uint8_t *states;
  page *pages;
  uint64_t *used, *mark, *kept;
  struct entry **buckets;
  uint64_t *free, *resident, *chores[CHORE_COUNT];  // A bit per page.
  word reservation;
  size_t reserved_bytes, heap_max;
  size_t capacity;  // What pages and their side tables may take.
  uint8_t pointer_tags;
  uint64_t box_mask, box_bits;
  bool is_tagged, may_move, poisons, is_checked;

  // Changed in pauses.
  cycle_phase phase;
  uint32_t epoch;
  size_t warm_wanted;                              // Pages to have faulted in ahead of need.
  bool has_kept;                                   // Some `kept` bit may be set.
  uint64_t evacuations, evacuations_before_cycle;  // Pauses that have freed sparse pages.
  sparse_page *sparse;
  uint32_t sparse_count, sparse_max;
  uint32_t **ids;  // NULL until the first snapshot: see ids.c.

  _Alignas(64) spinlock lock;  // Guards the rest, and the pages' descriptors.
  uint32_t top;                // Pages from here on have never been used.
  uint32_t committed;          // Nor can those from here on be touched.
  uint32_t lowest_free, lowest_warm;
  size_t pages_in_use, resident_pages, warm_pages;  // Warm pages are free and resident.
  size_t side_bytes;                                // Metadata that comes and goes.
  size_t released_bytes;                            // Of dead cells in spans still in use.
  size_t hole_bytes;                                // In the lists below, but for bin 0.
  size_t waste_bytes;                               // In bin 0.
  uint32_t with_holes[HOLE_BINS], with_cells[CELL_CLASSES];
  size_t holes_given, holes_missed;  // Bytes asked for lately: those for which many holes were no
                                     // use, and the rest.
  uint32_t nursery;
  uint32_t quarantine_head, quarantine_tail, quarantine_count;

  _Alignas(64) chunk_pool pool;
  size_t chore_count[CHORE_COUNT];
} space;

// ---- What an address is

static inline bool space_contains(const space *s, word address) {
  return (address - s->base) / WORD_BYTES < s->word_count;
}
static inline size_t word_index(const space *s, word address) {
  return (address - s->base) / WORD_BYTES;
}
static inline size_t header_index(const space *s, word object) { return word_index(s, object) - 1; }
static inline word word_address(const space *s, size_t index) {
  return s->base + index * WORD_BYTES;
}
static inline uint32_t page_at(const space *s, word a) {
  return (uint32_t)((a - s->base) / PAGE_BYTES);
}
static inline word page_start(const space *s, uint32_t p) { return s->base + p * PAGE_BYTES; }
static inline uint8_t page_state(const space *s, uint32_t p) { return PEEK(s->states[p]); }
static inline uint8_t state_at(const space *s, word address) {
  return page_state(s, page_at(s, address));
}
static inline bool page_is_small(const space *s, uint32_t p) {
  return s->pages[p].first == NO_PAGE;
}

// The page that speaks for an address: its own, or the first of its span.
static inline uint32_t home_page(const space *s, word address) {
  uint32_t p = page_at(s, address);
  return page_is_small(s, p) ? p : s->pages[p].first;
}

static inline word without_box(const space *s, word bits) {
  return (bits & s->box_mask) == s->box_bits ? bits & ~s->box_mask : bits;
}
INTERNAL word tagged_object_in(const space *s, word bits);

// The object that a slot's bits refer to, or 0.
ALWAYS_INLINE word object_in(const space *s, word bits) {
  word offset = bits - s->base;
  // The rotation turns a tag into a very large index.
  if ((offset >> 3 | offset << 61) < s->word_count) return bits;
  return UNLIKELY(s->is_tagged) ? tagged_object_in(s, bits) : 0;
}

static inline bool object_is_young(const space *s, word object) {
  uint8_t state = state_at(s, object);
  return state == PAGE_YOUNG ||
         (state == PAGE_MIXED && !bit_test(s->used, header_index(s, object)));
}

// These two hold from the start of marking until the sweep begins.
static inline bool object_is_live(const space *s, word object) {
  return object_is_young(s, object) || bit_test(s->mark, header_index(s, object));
}
static inline bool object_is_dead(const space *s, word object) {
  return !object_is_live(s, object) && !bit_test(s->kept, header_index(s, object));
}

// While true, whatever is promoted is marked as well.
static inline bool space_promotes_black(const space *s) {
  return s->phase == PHASE_MARKING || s->phase == PHASE_PROCESSING;
}

// Sets an object's bits beside other threads. False if its header's bit was set already.
ALWAYS_INLINE bool object_claim(const space *s, uint64_t *bits, word object, word header,
                                size_t bytes) {
  size_t from = header_index(s, object), count = header_is_large(header) ? 1 : bytes / WORD_BYTES;
  size_t i = from / 64, last = (from + count - 1) / 64;
  uint64_t tail = bits_until(from + count);
  // seq_cst: see HEADER_AWAITED in lifetime/ephemerons.c.
  if (SEQ_OR(bits[i], bits_from(from) & (i == last ? tail : ALL_BITS)) & bit_of(from)) return false;
  if (i == last) return true;
  while (++i < last) POKE(bits[i], ALL_BITS);
  SEQ_OR(bits[last], tail);
  return true;
}

// ---- layout.c

// Fails with a message. `heap_max` may come out lower than asked.
INTERNAL ebb_status space_create(space *s, const ebb_options *options);
INTERNAL void space_destroy(space *s);
INTERNAL bool space_commit(space *s, size_t page_count);
INTERNAL size_t space_limit(const space *s);  // Bytes of pages that may be in use.
INTERNAL bool space_can_overdraw(const space *s, size_t bytes);
INTERNAL size_t space_committed_bytes(space *s);
INTERNAL void space_prefault(const space *s, word start, size_t bytes);
INTERNAL void space_release_side_tables(space *s, uint32_t first, uint32_t count);
// Under `stress` or a memory checker, these guard memory that holds no object.
INTERNAL void space_forbid(const space *s, word start, word end);
static inline void space_allow(const space *s, word start, word end) {
  if (UNLIKELY(s->is_checked)) checker_allow(start, end - start);
}

// ---- pages.c. The caller holds the lock, or has stopped the world, unless it says otherwise.

INTERNAL uint32_t pages_take(space *s, uint32_t count);  // NO_PAGE if there is no room.
INTERNAL bool pages_take_at(space *s, uint32_t first, uint32_t count);
INTERNAL void pages_set_state(space *s, uint32_t first, uint32_t count, uint8_t state);
INTERNAL void pages_free(space *s, uint32_t first, uint32_t count);
INTERNAL bool pages_have_room(const space *s, size_t bytes);
// These take the lock themselves. Each does one short step, and returns false if none was needed.
INTERNAL bool pages_release_some(space *s, size_t keep_bytes);
INTERNAL bool pages_warm_some(space *s, word *start, size_t *bytes);  // The caller faults them in.
INTERNAL bool pages_are_running_cold(const space *s);
// These need no lock.
INTERNAL void chore_add(space *s, enum page_chore chore, uint32_t p);
INTERNAL uint32_t chore_take(space *s, enum page_chore chore);

// ---- holes.c: pages of small objects

// A hole, and how far it has been filled. Zeroed is none.
typedef struct {
  word start, cursor, end;
} hole;

#define HOLE_LEAST ((size_t)32)
#define MEDIUM_BYTES ((size_t)256)  // An object that is not worth passing holes over for.

// Finds the next hole of at least `bytes` after h->end, on the same page. With `fills`, what it
// passes over becomes fillers.
INTERNAL bool hole_advance(const space *s, hole *h, size_t bytes, bool fills);
// An old page with a hole of `bytes`, or an empty one; `holes_first` says which is tried first.
INTERNAL uint32_t small_page_take(space *s, size_t bytes, bool holes_first);
INTERNAL bool small_page_has_hole(const space *s, size_t bytes);
typedef struct {
  uint32_t free_bytes, hole_count;
} page_room;
INTERNAL page_room small_page_measure(const space *s, uint32_t p);  // Needs no lock.
// Frees an old page if it is empty, and lists it if it has room.
INTERNAL void small_page_file(space *s, uint32_t p, page_room room);
INTERNAL void small_page_forbid_holes(const space *s, uint32_t p);
INTERNAL void space_forget_room(space *s);
// Unlists up to `most` pages with at least `free_bytes` free, and makes them sparse.
INTERNAL void space_choose_sparse(space *s, size_t free_bytes, uint32_t most, size_t holes_kept,
                                  int64_t deadline);

// ---- spans.c: large objects. A cell is a length, a header and the object.

#define CELL_PREFIX ((size_t)16)
#define SHARED_CELL_MAX MIB  // A larger object has a span of its own.

static inline word span_object(const space *s, uint32_t span, uint32_t cell) {
  return page_start(s, span) + cell * s->pages[span].cell_bytes + CELL_PREFIX;
}
static inline uint32_t span_cell_at(const space *s, uint32_t span, word address) {
  return (uint32_t)((address - page_start(s, span)) / s->pages[span].cell_bytes);
}

// `bytes` counts the header. The result is young at once, or 0.
INTERNAL word cell_take(space *s, size_t bytes);
INTERNAL bool cell_has_room(const space *s, size_t bytes);
// A span of one cell is taken, then zeroed with no lock and beside collections, then made young.
INTERNAL uint32_t lone_span_pages(size_t bytes);
INTERNAL uint32_t lone_span_take(space *s, size_t bytes);
INTERNAL void lone_span_zero(space *s, uint32_t span, size_t bytes);
INTERNAL word lone_span_make_young(space *s, uint32_t span, size_t bytes);
// Frees the cells that are not `used`, and makes the rest old. `listed` says if it is in a list.
INTERNAL void span_settle(space *s, uint32_t span, bool listed);
INTERNAL void span_release_free_cells(space *s, uint32_t span);

// ---- lookup.c: from addresses to objects

// The object or filler whose memory holds `address`, or 0. Young ones are found only in a pause.
INTERNAL word block_around(const space *s, word address, bool finds_young);
INTERNAL word object_around(const space *s, word address, bool finds_young);
// The block that a trace function's pointer is in, or is just past. `likely` is tried first.
INTERNAL word object_of_interior(const space *s, word pointer, word likely, bool finds_young);
INTERNAL bool slot_is_young(const space *s, word slot);

typedef void (*object_fn)(void *context, word object);
// `p` is a page of small objects or the first of a span; others have no objects.
INTERNAL void page_each_old_object(const space *s, uint32_t p, object_fn each, void *context);
INTERNAL void page_each_original(const space *s, uint32_t p, object_fn each,
                                 void *context);  // Vacated.
INTERNAL void page_each_object(const space *s, uint32_t p, object_fn each,
                               void *context);                                   // In a pause.
INTERNAL void space_each_object(const space *s, object_fn each, void *context);  // In a pause.

// ---- ids.c: the numbers that snapshots give to old objects. The last three need `ids`.

INTERNAL uint32_t *id_slot(space *s, word object);  // In a pause. NULL if malloc fails.
INTERNAL void ids_destroy(space *s);
INTERNAL void id_move(space *s, word from, word to);  // In a pause, unless `to` is 0: it has died.
INTERNAL void ids_follow_page(space *s, uint32_t p);  // After its objects are forwarded.
INTERNAL void ids_sweep_page(space *s, uint32_t p);   // After its `used` bits are new.

// ---- sparse.c: what points into the pages chosen for evacuation

INTERNAL void sparse_add(space *s, uint32_t p);
INTERNAL void sparse_record(space *s, word object, word record);
// A record as it was made, or 0 if its slot's page has since been evacuated.
INTERNAL word sparse_record_read(const space *s, word stamped);
INTERNAL void sparse_pass_over(space *s, word address);  // If it is on a sparse page.

static inline void sparse_record_if_needed(space *s, word object, word record) {
  if (UNLIKELY(state_at(s, object) == PAGE_SPARSE)) sparse_record(s, object, record);
}

#endif
