// Whatever depends on whether an object is alive, or on where it lies.
//
// Invariant: the entries of a dead object are pruned before its address is reused or any object
// moves, and a young cycle touches only entries that mention a young object.
#ifndef EBB_PRECISE_LIFETIME_H
#define EBB_PRECISE_LIFETIME_H

#include "precise/mutator.h"

typedef enum {
  //                    key       owner           data
  ENTRY_HANDLE = ENTRY_FREE + 1,  // -     the handle      root
  ENTRY_WEAK_HANDLE,              // weak  the handle      tag
  ENTRY_PIN,                      // root   is it for good  count
  ENTRY_HASH,                     // weak   -               hash
  ENTRY_ID,                       // weak   -               id
  ENTRY_PIECES,                   // weak   -               directory, which the key's tracer visits
  ENTRY_SAMPLE,                   // weak   its site's count of live samples
  ENTRY_SIDE,                     // weak   table           the host's
  ENTRY_DESTRUCTOR,               // weak
  ENTRY_TYPE,                     // weak   its bytes       type; with no key, it lasts
  ENTRY_FINALIZER,                // final  function        root
  ENTRY_CLEANER,                  // weak   -               root: the cleaner
  ENTRY_PARKED,                   // weak   thread          reason
  ENTRY_AWAITED,                  // weak   cycle_kind      gray item for a pair's value
  // These are on a list, not under a key.
  ENTRY_DUE_FINALIZER,  // root   function        root
  ENTRY_DUE_CLEANER,    //        -               root: the cleaner
  ENTRY_DUE_RELEASE,    //        function        the host's
  ENTRY_DEAD_OBJECT,    // Its destructor has yet to run.
  ENTRY_DEAD_TYPE,      //        its bytes       type
} entry_kind;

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

// ---- lifetime.c. The caller has the entries' lock or has stopped the world.

INTERNAL void lifetime_init(ebb_heap *h);
// With an `object` of 0 it has no key. NULL if there is no memory.
INTERNAL entry *entry_add(thread *t, entry_kind kind, word object, word owner, word data);
INTERNAL void entry_remove(thread *t, entry *e);          // Shades its roots.
INTERNAL void external_add(ebb_heap *h, int64_t change);  // This needs no lock.
INTERNAL void entry_visit_roots(entry *e, ebb_visitor *v);
INTERNAL bool entry_moves(const entry *e, entry *to);  // For entries_pack.
INTERNAL void entry_record_roots(space *s, entry *e);
INTERNAL void entries_rekey_page(const space *s, uint32_t p);  // Those whose keys are forwarded.

static inline bool entry_holds_object(const entry *e) {
  return e->kind == ENTRY_PIN || e->kind == ENTRY_DUE_FINALIZER;
}
static inline bool entry_holds_data(const entry *e) {
  return (1U << ENTRY_HANDLE | 1U << ENTRY_FINALIZER | 1U << ENTRY_CLEANER |
          1U << ENTRY_DUE_FINALIZER | 1U << ENTRY_DUE_CLEANER) >>
             e->kind &
         1;
}

static inline bool entry_is_duty(const entry *e) {
  return (1U << ENTRY_SIDE | 1U << ENTRY_DESTRUCTOR | 1U << ENTRY_FINALIZER |
          1U << ENTRY_CLEANER) >>
                 e->kind &
             1 &&
         (e->kind != ENTRY_SIDE || ((const ebb_side_table *)e->owner)->release);
}

// However small the heap is, some thread has to be there to collect if the program goes idle.
static inline void watch_over_duties(thread *t) {
  workers_note_activity(t);
  if (UNLIKELY(!PEEK(t->heap->workers.were_started))) workers_start(t->heap);
}

// ---- prune.c: what becomes of entries when their objects die

// The key is dead or, for a finalizer, no longer live. What must run goes on `due`.
INTERNAL void entry_expire(lifetime *l, entry *e, entry_list *due);
// These two take the lock, and are false when there is none left.
INTERNAL bool entries_prune_some(lifetime *l);
INTERNAL bool entries_prune_young_some(lifetime *l);
INTERNAL void due_publish(lifetime *l, entry_list *due);
INTERNAL void due_rebuild(lifetime *l);  // From the table, after a fork has lost part of the list.
// Runs one, without the lock. False if there is none, or another thread is running one.
INTERNAL bool destructors_run_one(lifetime *l, cycle_kind kind);
// Until then the cycle may free no cell. acquire: pairs with entry_list_take.
static inline bool destructors_have_run(const lifetime *l, cycle_kind kind) {
  return !LOAD_ACQUIRE(l->dead_objects[kind].count);
}
// Once no instance is left to sweep.
INTERNAL bool dead_types_free_some(ebb_heap *h, cycle_kind kind);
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
INTERNAL void discover(discoveries *found, reference *ref);
INTERNAL void discoveries_publish(judgement *cycle, const discoveries *found);
INTERNAL bool references_process_some(thread *t, cycle_kind kind);  // False when none is left.
// What the program may see of a slot of phantom strength. With `keeps`, it may keep the result.
INTERNAL word weak_read(thread *t, const word *slot, bool keeps);

// ---- loans.c: what becomes of an object that a weak read finds during marking

INTERNAL void lend_or_shade(thread *t, word bits);  // For a weak slot,
INTERNAL void give_out(thread *t, word bits);       // and a reference, weak handle or ephemeron.

// ---- ephemerons.c. `tag` is GRAY_KEPT or 0: how the ephemeron, or the key, was reached.

// These two make the value gray as and when the key is marked. The second is false if it had no
// memory to wait in, and has then left that to a rescan of `holder`'s page, if there is a holder.
INTERNAL void ephemeron_await(thread *t, cycle_kind kind, ebb_ephemeron *e, word key, word tag);
INTERNAL bool pair_await(thread *t, cycle_kind kind, word holder, word key, word gray_value);
// For any object that has been marked. True if some still wait for it, or may do so unheard.
INTERNAL bool ephemerons_wake(thread *t, cycle_kind kind, word key, word tag);
INTERNAL bool unheard_pairs_have_news(const ebb_heap *h, cycle_kind kind);
INTERNAL bool unheard_pairs_rescan(ebb_heap *h, cycle_kind kind);   // False if there was no news.
INTERNAL bool ephemerons_process_some(thread *t, cycle_kind kind);  // False when none is left.

// ---- clearing.c: after a cycle's decision

INTERNAL bool pair_clear_if_dead(const space *s, word *key, word *value);
INTERNAL bool is_lost_to_short_slots(const ebb_heap *h, word object);
INTERNAL void weak_slots_clear(ebb_heap *h, word object);    // The caller may trace it.
INTERNAL void clearing_begin(ebb_heap *h, cycle_kind kind);  // In that pause.
// One thread does so at a time. If it is hurried, it may leave the next holder to another.
typedef enum { CLEARED_SOME, CLEARED_NONE, CLEARED_BY_ANOTHER, CLEARED_ALL } clearing_result;
INTERNAL clearing_result clearing_do_some(thread *t, cycle_kind kind, bool is_hurried);
INTERNAL bool clearing_is_done(const ebb_heap *h, cycle_kind kind);
INTERNAL void note_if_kept(ebb_heap *h, word object);  // The program may be about to have it.
// Whether a short slot that holds it is sure to be cleared. If that is in doubt, this does all the
// clearing that is left.
INTERNAL bool short_slot_is_doomed(thread *t, word object);
INTERNAL bool clearing_is_left(const ebb_heap *h, cycle_kind kind);  // In a pause.

// ---- long_objects.c. The middle three need the object's `tracing` bit, and the last a pause.

typedef enum { JOB_NONE = 0, JOB_YOUNG_SCAN = 1, JOB_FULL_SCAN = 2, JOB_CLEARING = 4 } long_job;
static inline long_job scan_job(cycle_kind kind) {
  return kind == CYCLE_YOUNG ? JOB_YOUNG_SCAN : JOB_FULL_SCAN;
}

INTERNAL bool object_is_long(const ebb_heap *h, word object);  // It has a trace function.
INTERNAL bool long_object_has_had(const ebb_heap *h, word object, long_job job);
INTERNAL void long_object_note(ebb_heap *h, word object, long_job job);
INTERNAL void long_object_forget(ebb_heap *h, word object);
INTERNAL void long_objects_need(ebb_heap *h, long_job job);

// ---- parking.c: threads that wait on an object

typedef enum { WAITS_TO_ENTER, WAITS_FOR_NOTIFY, WAITS_FOR_DELIVERY } wait_reason;
INTERNAL void parking_join(thread *t, word object, wait_reason reason);  // With the lock.
// Safepoint, without the lock. The object must be rooted. May return EBB_OK unwoken.
INTERNAL ebb_status parking_sleep(thread *t, int64_t deadline, bool is_interruptible);
// With the lock. Wakes the longest waiter, or all. True if any is left.
INTERNAL bool parking_wake(const space *s, word object, wait_reason reason, bool all);

// ---- handles.c and identity.c

#define NO_MEMORY(call) fail(EBB_ENOMEM, "%s: no memory for an entry", call)

INTERNAL void handles_destroy(lifetime *l);

INTERNAL bool pin_add(thread *t, word object);              // False if there is no memory,
INTERNAL bool pin_remove(thread *t, word object);           // or no pin.
INTERNAL void object_fix_in_place(thread *t, word object);  // For good. With the lock.
INTERNAL uint32_t identity_hash(thread *t, word object);
INTERNAL bool identity_hash_if_any(thread *t, word object, uint32_t *hash);
// The same, for a caller that has the lock.
INTERNAL bool identity_hash_find(thread *t, word object, uint32_t *hash);

#endif
