// Whatever depends on whether an object is alive, or on where it lies.
//
// All state that is keyed by an address is an entry in one table. Entries never move and are
// chained by address range, so re-keying one needs no memory and the table is never resized.
//
// Invariant: the entries of a dead object are pruned before its address is reused or any object
// moves, and a young cycle touches only entries that mention a young object.
#ifndef EBB_LIFETIME_LIFETIME_H
#define EBB_LIFETIME_LIFETIME_H

#include "mutator/thread.h"

typedef enum {
  //                    key       owner           data
  ENTRY_FREE,
  ENTRY_HANDLE,       //        -               root
  ENTRY_WEAK_HANDLE,  // weak
  ENTRY_PIN,          // root   is it for good  count
  ENTRY_HASH,         // weak   -               hash
  ENTRY_SAMPLE,       // weak   its site's count of live samples
  ENTRY_SIDE,         // weak   table           the host's
  ENTRY_DESTRUCTOR,   // weak
  ENTRY_TYPE,         // weak   -               type; with no key, it lasts
  ENTRY_FINALIZER,    // final  function        root
  ENTRY_CLEANER,      // weak   -               root: the cleaner
  ENTRY_PARKED,       // weak   thread          reason
  ENTRY_AWAITED,      // weak   -               gray entry for an ephemeron's value
  // These are on a list, not under a key.
  ENTRY_DUE_FINALIZER,  // root   function        root
  ENTRY_DUE_CLEANER,    //        -               root: the cleaner
  ENTRY_DUE_RELEASE,    //        function        the host's
  ENTRY_DEAD_TYPE,      //        -               type
} entry_kind;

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
  struct lifetime *lifetime;
  struct entry_block *next, *next_open;
  entry *free;
  uint32_t in_use, ever_used;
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

// A pass over all entries, a few at a time. Entries made meanwhile may be missed.
typedef struct {
  entry_block *block;
  uint32_t index;
} entry_cursor;

typedef struct {
  entry *first, *last;
  size_t count;
} entry_list;

struct ebb_queue {
  word head;
  size_t waiters;
};

struct ebb_cleaner {
  word data;
  void (*run)(ebb_thread *, void *data);
  entry *registration;
};

struct ebb_side_table {
  void (*release)(void *data);
  struct lifetime *lifetime;
  struct ebb_side_table *next;
};

#define DISCOVERED_END ((word)1)

typedef struct lifetime {
  space *space;
  int64_t (*soft_clock_source)(void);
  int64_t soft_ms_per_mib;
  int64_t soft_clock, soft_interval;  // These three change only in pauses.
  bool clears_soft;

  _Alignas(64) word discovered;  // References and ephemerons that this cycle must judge.
  chunk_list weak_holders;       // Likewise, objects whose trace function visits weak slots.

  _Alignas(64) spinlock lock;  // Guards the rest, the entries, and every queue.
  entry_block *blocks, *open_blocks;
  entry_block *young_blocks[2];
  bool fresh_set;  // Of those two.
  size_t entry_count, finalizer_count;
  uint64_t sequence, sequence_at_decision;
  entry_cursor root_cursor, final_cursor, prune_cursor;
  entry_cursor young_cursor;  // For the young cycle's roots.
  unsigned passes;            // Other cursors, whose blocks must not be freed.
  entry_list becoming_due;    // Found by this cycle, and not to run until its clearing is done.
  entry_list due, dead_types;
  bool due_is_sorted;
  size_t overdue;  // Of `due`, how many were there before the last cycle added its own.
  ebb_side_table *side_tables;
  bell has_due;
} lifetime;

// ---- entries.c. The caller holds the lock or has stopped the world, unless it says otherwise.

INTERNAL void lifetime_init(lifetime *l, space *s, const ebb_options *options);
// With an `object` of 0 it has no key. NULL if there is no memory.
INTERNAL entry *entry_add(thread *t, entry_kind kind, word object, word owner, word data);
INTERNAL entry *entry_find(const lifetime *l, entry_kind kind, word object, word owner);
INTERNAL void entry_remove(thread *t, entry *e);  // Shades its roots.
INTERNAL void entry_free(lifetime *l, entry *e);
INTERNAL void entry_unkey(entry *e);
INTERNAL void entry_rekey(lifetime *l, entry *e, word object);
INTERNAL void entry_visit_roots(entry *e, ebb_visitor *v);
INTERNAL void entry_record_roots(space *s, entry *e);
INTERNAL entry *entry_cursor_next(entry_cursor *cursor);
INTERNAL void entry_list_add(entry_list *list, entry *e);
INTERNAL entry *entry_list_take(entry_list *list);
typedef void (*entry_fn)(void *context, entry *e);
INTERNAL void entries_each(lifetime *l, entry_fn each, void *context);
INTERNAL void entries_each_polling(thread *t, entry_fn each, void *context);  // Safepoint; locks.
INTERNAL void entries_take_snapshot(lifetime *l);
INTERNAL entry *entry_cursor_next_judged(const lifetime *l, entry_cursor *cursor);
// Calls `each`, if given, on one block's entries of the young cycle, and forgets that they are.
INTERNAL bool entries_retire_judged(lifetime *l, entry_fn each, void *context);
INTERNAL void entries_rekey_page(lifetime *l, uint32_t p);  // Those whose keys are forwarded.
INTERNAL void entries_trim(thread *t);  // Safepoint; takes the lock. Only when no cycle needs them.

#define ANY_OWNER UINTPTR_MAX
static inline entry_block *entry_block_of(const entry *e) {
  return (entry_block *)((word)e & -ENTRY_BLOCK_BYTES);
}
static inline entry **entry_bucket(const space *s, word object) {
  return &s->buckets[(object - s->base) / BUCKET_BYTES];
}
static inline bool entry_holds_object(const entry *e) {
  return e->kind == ENTRY_PIN || e->kind == ENTRY_DUE_FINALIZER;
}
static inline bool entry_holds_data(const entry *e) {
  return (1U << ENTRY_HANDLE | 1U << ENTRY_FINALIZER | 1U << ENTRY_CLEANER |
          1U << ENTRY_DUE_FINALIZER | 1U << ENTRY_DUE_CLEANER) >>
             e->kind &
         1;
}

// ---- prune.c: what becomes of entries when their objects die

// The key is dead or, for a finalizer, no longer live. What must run goes on `due`.
INTERNAL void entry_expire(lifetime *l, entry *e, entry_list *due);
// These two take the lock, and are false when there is none left.
INTERNAL bool entries_prune_some(lifetime *l);
INTERNAL bool entries_prune_young_some(lifetime *l);
INTERNAL void due_publish(lifetime *l, entry_list *due);
INTERNAL void due_rebuild(lifetime *l);  // From the table, after a fork has lost part of the list.
INTERNAL void dead_types_free(lifetime *l);  // Once no instance is left to sweep.
INTERNAL void lifetime_destroy(lifetime *l);

// ---- references.c

static inline ebb_strength reference_strength(const reference *ref) {
  return (ebb_strength)(PEEK(ref->stamp) % 4);
}
INTERNAL void reference_stamp(const lifetime *l, reference *ref, ebb_strength strength);
INTERNAL bool reference_is_retained(const lifetime *l, const reference *ref);
INTERNAL void soft_clock_advance(lifetime *l, size_t free_bytes);
typedef struct {
  word first, *last_link;
} discoveries;
INTERNAL void discover(discoveries *found, word object, word *link);
INTERNAL void discoveries_publish(lifetime *l, const discoveries *found);
INTERNAL bool references_process_some(thread *t);  // False when there is none left.
// What the program may see of a slot of phantom strength. With `keeps`, the result stays alive.
INTERNAL word weak_read(thread *t, const word *slot, bool keeps);

// ---- ephemerons.c. `tag` is GRAY_KEPT or 0: how the ephemeron, or the key, was reached.

// Makes the value gray as and when the key is marked.
INTERNAL void ephemeron_await(thread *t, word key, word value, word tag);
INTERNAL void ephemerons_wake(thread *t, word key, word tag);
INTERNAL void ephemeron_clear_if_dead(const space *s, word *key, word *value);
INTERNAL void weak_slots_clear(space *s, word object);  // The caller may trace it.
INTERNAL bool weak_holders_process_some(lifetime *l);

// ---- parking.c: threads that wait on an object

typedef enum { WAITS_TO_ENTER, WAITS_FOR_NOTIFY, WAITS_FOR_DELIVERY } wait_reason;
INTERNAL void parking_join(thread *t, word object, wait_reason reason);  // With the lock.
// Safepoint, without the lock. The object must be rooted. May return EBB_OK unwoken.
INTERNAL ebb_status parking_sleep(thread *t, int64_t deadline, bool is_interruptible);
// With the lock. Wakes the longest waiter, or all. True if any is left.
INTERNAL bool parking_wake(lifetime *l, word object, wait_reason reason, bool all);

// ---- monitors.c

INTERNAL void monitors_release_all(thread *t);

// ---- leaving.c. Both free `t`.

INTERNAL void thread_leave(thread *t);  // Safepoint. However deeply it is attached or blocked.
INTERNAL void thread_drop(thread *t);   // One that no carrier lists, with the claim.

// ---- identity.c

INTERNAL bool pin_add(thread *t, word object);              // False if there is no memory,
INTERNAL bool pin_remove(thread *t, word object);           // or no pin.
INTERNAL void object_fix_in_place(thread *t, word object);  // For good. With the lock.
INTERNAL uint32_t identity_hash(thread *t, word object);
INTERNAL bool identity_hash_if_any(thread *t, word object, uint32_t *hash);

#endif
