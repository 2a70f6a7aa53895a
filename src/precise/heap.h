// What the precise front end adds to the engine's heap and threads. Each part names its owner.
#ifndef EBB_PRECISE_HEAP_H
#define EBB_PRECISE_HEAP_H

#include "base/list.h"
#include "engine/mark.h"
#include "memory/buffer.h"
#include "precise/scan.h"

// ---- A thread

enum { BUFFER_COUNT = EBB_CELL_KINDS * SIZE_CLASSES };

// buffers.c
typedef struct {
  uint64_t loaded[(BUFFER_COUNT + 63) / 64];  // Which buffers have a page.
  size_t allocated;                           // Not yet added to the world's count.
  size_t unpaced_bytes;                       // Taken since it last looked at the cycles.
  size_t owed_bytes;  // What it has taken other than cells, and not yet counted.
  bool has_new_duties;
  size_t unchecked_duties;  // Made since it last looked at the descriptors.

  size_t unpaid_bytes;                  // For which it owes a slice to a full cycle.
  size_t sample_rate;                   // The profiler's, as it last saw it.
  size_t until_sample;                  // Bytes of holes.
  bool has_sample;                      // The cell that it took last is one.
  uint32_t unmade_page, unmade_blocks;  // A lone cell that it is zeroing while parked.
} thread_buffers;

// barrier.c
typedef struct {
  bool logs_stores;  // Some cycle is marking.
  size_t overwritten_count;
  word overwritten[OVERWRITTEN_MOST];  // Values that are yet to be shaded.
  stack changing;                      // Objects that are CHANGING,
  stack changed;                       // and pieces that need no such flag.
  struct known_directory {             // pieces.c's. Each holds until the next pause.
    word object, directory;
    uint64_t pause_number;
  } known[DIRECTORIES_KNOWN];
} thread_barrier;

// A stack as a conservative scan sees it. Its top, with the registers, is a copy, because those
// frames may be gone by then.
enum { THREAD_VIEW_WORDS = 256, COROUTINE_VIEW_WORDS = 64 };
typedef struct {
  word low, high;  // From the stack pointer to the stack's base.
  void *side_stack;
  size_t copied;
} stack_view;

typedef struct {
  stack_view view;
  word top[THREAD_VIEW_WORDS];
} thread_view;

// What is left of a thread's stacks in a scan that goes a part at a time.
enum { STACK_RANGES = 4 };
typedef struct {
  void **frames[2], **shadow_frames;
  struct word_range {
    word low, high;
    void *side_stack;
  } ranges[STACK_RANGES];
} stack_cursor;

// stacks.c
typedef struct {
  void **shadow_stack;
  word coroutine;       // The running one, or 0.
  void **home_roots;    // The thread's own frames, while a coroutine runs,
  thread_view home;     // and its own stack.
  word low, high;       // Of its OS thread's stack, or 0 if no view is taken.
  thread_view parked;   // The stack that it was on when it parked.
  bool keeps_view;      // The next time that it parks.
  word_list last_pins;  // What its frames held when they were unwound: see unwinding.c.

  bool is_sleeper;                  // These are sleepers.c's.
  uint64_t scan_begun, scan_ended;  // The rounds in which they last were.
  stack_cursor unscanned;
  thread *next_sleeper, **sleeper_link;
} thread_stacks;

// parking.c
typedef struct {
  entry *entry;
  bell woken;
  bool is_interrupted, is_unlisted;
} thread_parking;

// api/threads.c. A carrier's blocking regions, as they were when it began to run a thread.
typedef struct {
  bool is_inside;
  int count;
  const thread *last;
} region_state;

typedef struct {
  thread thread;
  thread_buffers buffers;
  thread_barrier barrier;
  thread_stacks stacks;
  thread_parking parking;
  word_list monitors;     // Pairs: an object that it has locked, and how many times.
  bool leaves_long_work;  // To the workers, in the steps that it is taking.
  bool has_due_entries;   // Off the list of those that are due, which a fork's child must mend.
  uint32_t suspensions;   // Of the heap's, those that it has made.
  uint32_t safepoints;    // For `stress`.
  struct {
    uint64_t deferred_at;  // The number of the pause after which it last left one to the program.
    int64_t retry_ns;      // After a stop that failed.
  } worker;
  struct callback_record *callbacks;
  region_state regions_before;  // Its carrier took it up, which handing it off goes back to.
} mutator;

static inline mutator *mutator_of(const thread *t) { return (mutator *)t; }
static inline thread_buffers *buffers_of(const thread *t) { return &mutator_of(t)->buffers; }
static inline thread_barrier *barrier_of(const thread *t) { return &mutator_of(t)->barrier; }
static inline thread_stacks *stacks_of(const thread *t) { return &mutator_of(t)->stacks; }

// ---- A heap

typedef struct {
  word *first;
  size_t count;
} root_range;

// registered.c
typedef struct {
  spinlock lock;
  root_range *ranges;  // Open addressing, by the first slot.
  size_t range_count, range_capacity;
  word_list callbacks;  // Pairs: a function and its data.
  word_list open;
} root_set;

// sleepers.c
typedef struct {
  spinlock lock;
  thread *first;
  thread *next;  // To be scanned in this round, or NULL.
  uint64_t round;
} sleeper_list;

// change.c
typedef struct {
  chunk_list changing;  // Since the last pause,
  chunk_list changed;   // and between the last snapshot and that.
  chunk_list earlier;   // Since the objects that are on probation were new.
  spinlock adding_pieces;
} change_lists;

enum { CLEARING_DONE, CLEARING_NEEDED, CLEARING_BUSY };

// young.c. The young cycle that is under way, or the last snapshot. It changes only in pauses.
typedef struct {
  uint64_t started, finished;  // So far.
  int64_t start, delayed_before, roots_ns;
  size_t taken, allocated;  // Between the snapshot before and its own.
  uint64_t allocated_before;
  young_harvest harvest;
  uint64_t first_pause;
} young_cycle;

// cards.c
typedef struct {
  spinlock lock;
  size_t cursor, end;
} card_scan;

// evacuate.c
typedef struct {
  bool is_needed;   // Free cells had taken the heap past its goal at the full snapshot.
  bool is_urgent;   // They had taken it so far past that the pause goal gives way.
  uint32_t done;    // Sparse pages dealt with so far.
  uint32_t missed;  // Pauses in a row whose young cycle took too long.
} evacuation;

// loans.c. All but the second change only in pauses.
typedef struct {
  bool lends;
  bool has_lent;     // Since the last snapshot.
  unsigned recalls;  // By this full cycle, once it had nothing else to mark.
  bool has_settled;  // The last full cycle was one that lent.
  past_recall last;
} loan_book;

// due.c. Native memory that objects own. The first three are atomic.
typedef struct {
  int64_t bytes, lowest;
  uint64_t added;
  external_budget budget;
  int64_t from_snapshot;  // What the full one found, less what that cycle's destructors have freed.
} external_memory;

#define DISCOVERED_END ((word)1)

// What one kind of cycle has yet to look at among the entries, and has to come back to after its
// decision.
typedef struct {
  _Alignas(64) word discovered;  // References.
  chunk_list weak_holders;       // Objects whose trace function visits weak slots.
  bool had_weak_holders;         // At the decision.
  bool has_weak_roots;           // A root callback does.
  uint32_t clearing;             // How far that has got, and whether a thread is at it. Atomic.
  entry_cursor root_cursor, final_cursor;
  chunk_list postponed_maps;  // Gray items, which are traced when no others are left.

  // For pairs that had no entry to wait in: see ephemerons.c.
  bool has_unheard, has_given_up;
  uint64_t keys_found, news_heard;
  unsigned rescans;
} judgement;

// See lifetime.h.
typedef struct lifetime {
  space *space;
  entry_table *entries;
  int64_t (*soft_clock_source)(void);
  int64_t soft_ms_per_mib;
  int64_t soft_clock, soft_interval;  // These three change only in pauses.
  bool clears_soft;
  bool may_have_given_kept;  // To the program, since a decision: see clearing.c. Atomic.
  bool is_in_one_pause;      // The program does not run until the cycle is over.
  judgement cycles[CYCLE_KINDS];

  // The entries' lock guards the rest, and every queue.
  _Alignas(64) uint64_t sequence_at_decision;
  entry_cursor prune_cursor;
  entry_list becoming_due;  // Found by this cycle, and not to run until its clearing is done.
  entry_list due, dead_objects[CYCLE_KINDS], dead_types[CYCLE_KINDS];
  bool is_in_destructor;  // They run one at a time.
  bool due_is_sorted;
  size_t duties;        // That are not yet due.
  size_t fresh_duties;  // Made since the last snapshot.
  ebb_side_table *side_tables;
  struct handle_block *handle_blocks;
  ebb_handle *free_handles;
  bell has_due;
} lifetime;

// backlog.c, and runtime/finalizer_thread.c
typedef struct {
  helper helper;
  bool is_busy;
  uint64_t run;   // So far.
  int64_t began;  // The one that it is running.
  uint64_t run_at_snapshot, run_at_full_snapshot;
  bool has_caught_up;          // At some time since the full snapshot.
  bool was_behind;             // It had not between the last two, though it was not stuck.
  size_t last_kept, last_due;  // By the last cycle that kept any: bytes, and all that was then due.
  size_t due_bytes;            // About how much the due ones held at the full snapshot.
  size_t overdue;              // What was due already at the last snapshot.
  signal_mask host_signals;    // Those blocked by the last of the program's threads to collect.
} finalizer_thread;

typedef struct {
  ebb_heap heap;
  bool is_conservative, checks_calls;
  void (*verify)(ebb_heap *heap, const char *when);  // Optional. In a pause; dies on a fault.
  bool is_drained;  // inspect/breakpoint.c has held a cycle at EBB_MARK_DRAINED.
  young_cycle young;
  evacuation evacuation;
  loan_book loans;
  past_cycle past[CYCLE_KINDS];  // These two change in pauses.
  size_t entry_bytes_counted;    // As old, by the pacer.
  bool is_time_for_full;
  uint32_t suspensions;             // Atomic.
  size_t descriptors_needed;        // These three are descriptors.c's, and atomic.
  size_t descriptors_end;           // They were counted below this,
  uint64_t descriptors_counted_at;  // when so many full cycles had finished.

  unsigned brimming_stalls;  // In a row. These six are room.c's.
  size_t resort_excess;      // Last resorts beyond other full cycles, lately,
  uint64_t last_resort_at;   // when so many full cycles had finished.
  bool is_packed;    // The last full cycle was a last resort that left no room but larger cells.
  thread *resorter;  // Whose turn it is at the last resort. Atomic.
  bell resort_ended;
  idle_history idle;  // These three are the first worker's.
  uint64_t cycles_seen;
  uint64_t cycles_tidied;
  _Alignas(64) card_scan cards;
  _Alignas(64) change_lists changes;
  _Alignas(64) sleeper_list sleepers;
  _Alignas(64) root_set roots;
  word long_objects[LONG_OBJECTS_KNOWN];  // See long_objects.c.
  bool has_long_objects;                  // Or has had. Atomic.
  external_memory external;
  lifetime lifetime;
  finalizer_thread finalizer;
} precise_heap;

static inline precise_heap *precise_of(const ebb_heap *h) { return (precise_heap *)h; }
static inline lifetime *lifetime_of(const ebb_heap *h) { return &precise_of(h)->lifetime; }
static inline judgement *judgement_of(const ebb_heap *h, cycle_kind kind) {
  return &lifetime_of(h)->cycles[kind];
}

#endif
