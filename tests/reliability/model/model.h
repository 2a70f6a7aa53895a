// Threads use the whole interface at random, and a plain model says what each of them must see.
//
// The heap is shared out into territories. Each is a graph of cells with an exact model, and
// belongs for a turn to whichever thread holds its monitor; so threads run in parallel, and each
// cell is used by many. The model knows a cell by its id. A weak handle, the cell's watch, says
// where the collector has it and whether it has died.
//
// Lost objects show when a cell is met: it must have its id, be where its watch says, and have had
// no notice of death. Garbage wrongly kept shows when a territory settles.
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include <stdatomic.h>

#include "support/support.h"

enum { EDGES = 4, RECORDS = 128, HANDS = 4, ROOTS_PER_SORT = 2, TERRITORIES = 3, MAILBOXES = 8 };
#define BOX UINT64_C(0xfffc000000000000)
enum { TAG = 3 };

typedef uint64_t cell_id;  // 0 is none. Never used twice.

typedef enum {
  KIND_PLAIN,
  KIND_ALIGNED,
  KIND_UNMOVING,
  KIND_ARRAY,   // Its edges are among its elements, and it may be medium, large or huge.
  KIND_OWNED,   // Of a type made at run time, which has an owner and distant fields.
  KIND_TRACED,  // Its edges are interior pointers. It has a weak slot and a pair.
  KIND_NATIVE,  // The same, but its edges are elements in malloc memory, which a destructor frees.
  KIND_SPLIT,   // Its edges are among many traced elements. The last has a short weak slot and a
                // pair.
  KIND_REFERENCE,  // Soft, weak or phantom, with fields of its own.
  KIND_EPHEMERON,  // Holds one.
  KIND_COROUTINE,  // Holds one, and its edges are that coroutine's roots.
  KIND_COUNT,
} cell_kind;

typedef struct record {
  cell_id id;
  cell_kind kind;
  size_t length, first;  // Its elements, and which is its first edge.
  cell_id edges[EDGES], owner;
  uintptr_t tags[EDGES];
  cell_id weak;        // A referent, or what a weak slot holds.
  cell_id key, value;  // An ephemeron or a pair.
  cell_id mapped;      // Its value in the territory's weak map.
  ebb_strength strength;
  bool is_queued, was_delivered;
  ebb_handle *watch;
  uintptr_t fixed_address;  // Disguised, once it may no longer move.
  uint32_t hash;
  uint64_t object_id;
  bool has_hash, has_side_entry, awaits_finalizer;
  bool has_lapsed;  // It has been unreachable, so references to it may have been cleared.
  bool is_reached;  // By the last search.

  // Callbacks write these, on any thread.
  atomic_int notices_owed;
  atomic_bool is_mourned, is_finalized;
  ebb_handle *risen;  // Made by its finalizer.
} record;

typedef enum {
  ROOT_IN_OBJECT,
  ROOT_IN_OPEN_OBJECT,
  ROOT_IN_RANGE,
  ROOT_BY_CALLBACK,
  ROOT_BY_HANDLE,
  ROOT_BY_PIN,
  ROOT_SORTS
} root_sort;
enum { ROOTS = ROOT_SORTS * ROOTS_PER_SORT };

typedef struct territory {
  struct {
    void **keep;  // Its monitor guards the territory.
    void **open;
    ebb_queue *queue;
    ebb_weak_map *map;
    node ***ballast;
    void *slots[ROOTS_PER_SORT];
  } range;  // Registered as one.
  void *places[ROOTS];
  cell_id roots[ROOTS];
  record records[RECORDS];
  cell_id last_id;
} territory;

// One run's settings, and all that its threads share.
typedef struct trial {
  uint64_t seed;
  char options[160];
  bool is_conservative, is_tight, is_tagged, is_disturbed, may_fork;
  size_t shelves;  // Of ballast, in each territory.
  ebb_heap *heap;
  ebb_side_table *side_table;
  void **mailboxes;  // Its monitor lets one thread at a time run finalizers.
  territory territories[TERRITORIES];
} trial;

// A thread, during its turn in a territory.
typedef struct actor {
  ebb_thread *t;
  trial *trial;
  territory *land;
  uint64_t random;
  const uint8_t *script;  // A fuzzer's choices, which come before the random ones.
  size_t script_left;
  bool holds_collections;  // Only one thread may.
  bool is_forked;
  void **hands;  // Root slots.
  cell_id held[HANDS];
} actor;

static inline size_t roll(actor *a, size_t bound) {
  size_t choice = 0, range = 1;
  for (; range < bound && a->script_left; range *= 256, a->script_left--)
    choice = choice * 256 + *a->script++;
  return range < bound ? random_below(&a->random, bound) : choice % bound;
}

// What happened in all runs so far, so that a test can require that it did.
typedef struct tally {
  atomic_size_t steps, deaths, clearings, deliveries, resurrections, refusals, settlings, forks;
} tally;
extern tally model_tally;

// ---- cells.c: the objects

// What every cell begins with, or has after its ebb_ref.
typedef struct cell {
  cell_id id;
  void *extra;
  void *slots[EDGES];
  void *weak, *key, *value;  // Only a trace function visits these.
  record *record;
  void *elements[];
} cell;

cell *body_of(const record *r, void *object);
bool is_traced(const record *r);
void cell_will_change(actor *a, size_t hand, size_t element);
// Puts a new cell in the hand, and may use the others. False if there was no room.
bool cell_create(actor *a, size_t hand);
void cell_clone(actor *a, size_t hand, size_t original);
void *edge_read(actor *a, size_t hand, size_t edge);
void edge_write(actor *a, size_t hand, size_t edge, size_t target);
void edges_copy(actor *a, size_t to, size_t from);
void give_notice(void *dead_record);
// Markers may read the slot meanwhile, so a plain store is made as one word.
static inline void store_plainly(void **slot, void *value) {
  __atomic_store_n(slot, value, __ATOMIC_RELAXED);
}

// ---- records.c: the model, and the checks against it

record *record_of(actor *a, cell_id id);  // NULL for none, or one long dead.
record *held_record(actor *a, size_t hand);
record *record_claim(actor *a);  // NULL if all are in use.
void *meet(actor *a, void *object, cell_id id);
void hold(actor *a, size_t hand, void *object, cell_id id);
void note_lapses(actor *a);  // Before anything is read weakly.
void require_dead(actor *a, cell_id id);
void read_weak_edges(actor *a, size_t hand, size_t into);
void read_mapped(actor *a, size_t hand, size_t into);
bool adopt_risen(actor *a, record *r, size_t hand);
bool receive_reference(actor *a, size_t hand);
void settle(actor *a);

// ---- steps.c and ballast.c: what a thread does

void *root_read(actor *a, size_t root);
void root_write(actor *a, size_t root, size_t hand);
void take_step(actor *a);
void run_finalizers(actor *a);
void drop_litter(actor *a, size_t most_bytes);
void ballast_create(actor *a);
void ballast_churn(actor *a);
void ballast_check(actor *a);
void swap_parcel(actor *a);
void exhaust_heap(actor *a);

// ---- disturb.c: delays and failures at the collector's hand-over points

extern _Atomic uint64_t disturbance_seed;
extern atomic_int failures_held;  // None is injected while this is above zero.

// ---- trial.c

enum { COMBINATIONS = 48 };  // Consecutive seeds go through them all.
// Aborts at a fault, after printing the seed. Adds the heap's counts to `total`.
void run_trial(uint64_t seed, size_t turns, ebb_stats *total);
void run_script(const uint8_t *bytes, size_t size);  // On one thread, for a fuzzer.

#endif
