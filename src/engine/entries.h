// The one table of state that is keyed by an address in the heap. The front end says what each kind
// of entry means.
//
// Entries are chained by address range, so re-keying one needs no memory and the table is never
// resized. Only entries_pack moves one.
#ifndef EBB_ENGINE_ENTRIES_H
#define EBB_ENGINE_ENTRIES_H

#include "engine/thread.h"

enum { ENTRY_FREE, ENTRY_KINDS_MOST = 24 };

typedef struct entry {
  word object;
  struct entry *next;
  struct entry **link;  // What points here, while it is under a key.
  word owner, data;
  uint64_t kind : 8, sequence : 56;
} entry;

#define ENTRY_BLOCK_BYTES ((size_t)32 * KIB)
enum { BLOCK_ENTRIES = 676, BLOCK_ENTRY_WORDS = (BLOCK_ENTRIES + 63) / 64 };

// Aligned to its size, so that an entry leads to its block.
typedef struct entry_block {
  struct entry_table *table;
  struct entry_block *next, *next_open;
  entry *free;
  uint32_t in_use, ever_used;
  bool is_open;  // It is on that list, though it may have been filled since.
  // Which entries mention a young object. One set is for those made since the last snapshot, and
  // the other for the young cycle that is running.
  struct young_entries {
    struct entry_block *next;
    bool is_listed;
    uint64_t bits[BLOCK_ENTRY_WORDS];
  } young[2];
  entry entries[BLOCK_ENTRIES];
} entry_block;
_Static_assert(sizeof(entry_block) <= ENTRY_BLOCK_BYTES - 32, "a block leaves malloc its header");

typedef struct entry_table {
  space *space;
  _Alignas(64) spinlock lock;  // Guards the rest, and the entries.
  entry_block *blocks, *open_blocks;
  entry_block *young_blocks[2];
  bool fresh_set;  // Of those two.
  size_t count, capacity;
  size_t of_kind[ENTRY_KINDS_MOST];
  uint64_t sequence;
  unsigned passes;  // Of entries_each_polling, whose blocks must not be freed.
} entry_table;

// A pass over entries, a few at a time. Those made meanwhile may be missed.
typedef struct {
  entry_block *block;
  uint32_t index;
} entry_cursor;

// Of entries that have no key.
typedef struct {
  entry *first, *last;
  size_t count;
} entry_list;

#define ANY_OWNER UINTPTR_MAX
static inline entry_block *entry_block_of(const entry *e) {
  return (entry_block *)((word)e & -ENTRY_BLOCK_BYTES);
}
static inline entry **entry_bucket(const space *s, word object) {
  return &s->buckets[(object - s->base) / BUCKET_BYTES];
}

// ---- The caller has the lock or has stopped the world, unless it says otherwise.

// With an `object` of 0 it has no key. NULL if there is no memory.
INTERNAL entry *entry_new(entry_table *table, unsigned kind, word object, word owner, word data);
INTERNAL bool entries_reserve(entry_table *table, bool ignores_limit);  // Room for the next one.
INTERNAL entry *entry_find(const entry_table *table, unsigned kind, word object, word owner);
INTERNAL void entry_free(entry *e);
INTERNAL void entry_unkey(entry *e);
INTERNAL void entry_rekey(entry *e, word object);
// Takes it from under its key, and puts it on the list.
INTERNAL void entry_become(entry *e, unsigned kind, entry_list *list);
INTERNAL void entry_list_add(entry_list *list, entry *e);
INTERNAL entry *entry_list_take(entry_list *list);

INTERNAL entry *entry_cursor_next(entry_cursor *cursor);
typedef void (*entry_fn)(void *context, entry *e);
INTERNAL void entries_each(entry_table *table, entry_fn each, void *context);
INTERNAL void entries_each_polling(thread *t, entry_fn each, void *context);  // Safepoint; locks.
INTERNAL void entries_trim(thread *t);  // Safepoint; takes the lock. Does nothing in a full cycle.
// In a pause between cycles. Moves entries out of blocks that are at most half full, for
// entries_trim to free. `moves` says whether one may, and if so makes what points at it point at
// `to`.
INTERNAL void entries_pack(entry_table *table, bool (*moves)(const entry *e, entry *to),
                           int64_t deadline);
INTERNAL void entries_destroy(entry_table *table);

// So that a young cycle touches only the entries that mention a young object.
INTERNAL void entry_make_young(entry *e);
INTERNAL void entries_take_snapshot(entry_table *table);
static inline entry_cursor entries_judged(const entry_table *table) {
  return (entry_cursor){table->young_blocks[!table->fresh_set], 0};
}
INTERNAL entry *entry_cursor_next_judged(const entry_table *table, entry_cursor *cursor);
// Calls `each`, if given, on one block's entries of the young cycle, and forgets that they are.
INTERNAL bool entries_retire_judged(entry_table *table, entry_fn each, void *context);

#endif
