// The threads of one heap, the collector's own among them, and what each keeps for the collector.
//
// A running thread may touch the heap, and no pause can begin; so whatever changes only in pauses
// is constant between two of its safepoints. The thread that runs a pause is parked too, and holds
// the world's claim. carrier.h has a thread's states.
#ifndef EBB_MUTATOR_THREAD_H
#define EBB_MUTATOR_THREAD_H

#include "heap/scan.h"
#include "memory/buffer.h"
#include "mutator/carrier.h"
#include "policy/policy.h"

typedef struct {
  word *items;
  size_t count, capacity;
} word_list;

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

struct ebb_coroutine {
  void **roots;
  word stack_high;
  void (*release)(void *data);
  void *data;
  stack_view view;
  word top[];
};

typedef struct {
  const struct thread *thread;
  thread_view stack;
} saved_view;

// A carrier's blocking regions, as they were when it began to run a thread.
typedef struct {
  bool is_inside;
  int count;
  const struct thread *last;
} region_state;

// An attach inside a blocking region, and what the matching detach puts back.
typedef struct callback_record {
  struct callback_record *outer;
  unsigned blocking, attachments;  // The thread's,
  region_state regions;            // and its carrier's.
  size_t view_count;
  saved_view views[];  // Of each thread that the callback set running.
} callback_record;

enum { OVERWRITTEN_MAX = 128, BUFFER_COUNT = EBB_CELL_KINDS * SIZE_CLASSES };

typedef struct thread {
  ebb_thread fast;
  space *space;
  struct world *world;
  struct lifetime *lifetime;
  ebb_heap *heap;

  uint64_t loaded[(BUFFER_COUNT + 63) / 64];  // Which buffers have a page.
  size_t allocated;                           // Not yet added to the world's count.
  size_t unpaced_bytes;                       // Taken since it last looked at the cycles.

  // For the profiler.
  bool is_sampling, has_sample;  // The second is about the cell that it took last.
  size_t sample_rate;            // As it last saw it.
  size_t until_sample;           // Bytes of holes.
  size_t (*draw_gap)(struct thread *t);

  word_list monitors;       // Pairs: an object that it has locked, and how many times.
  stack changing;           // Objects that are CHANGING.
  stack gray[CYCLE_KINDS];  // See GRAY_*.
  bool logs_stores;         // Some cycle is marking.
  size_t overwritten_count;
  word overwritten[OVERWRITTEN_MAX];  // Values that are yet to be shaded.

  uint32_t state;  // A thread_state.
  unsigned busy;   // See BUSY.
  unsigned blocking, attachments;
  unsigned recalls;  // Callbacks that have made it active. Guarded by its carrier's lock.
  callback_record *callbacks;
  region_state regions_before;  // Its carrier took it up, which handing it off goes back to.
  bool is_collector, checks_calls;
  bool was_stopped;     // It was running when the last stop was asked for.
  bool owes_pacing;     // It should take the slow path though no stop is asked.
  uint32_t safepoints;  // For `stress`.
  int os_id;
  carrier *carrier;                // NULL while it is blocked and handed off.
  struct helper *helper;           // If it is one of ebb's own.
  struct thread *next;             // In its world.
  struct thread *sibling, **link;  // In one of its carrier's lists.

  // Its OS thread is ending: see api/exit.c.
  bool frames_are_void;  // Until it next runs, its root frames are not to be read.
  word_list last_pins;   // What they held.

  // Work that it does while parked, which the child of a fork must take over.
  bool has_due_entries;  // Off the list of those that are due.
  uint32_t unmade_page, unmade_blocks;

  struct entry *parked;  // See lifetime/parking.c.
  bell woken;
  bool is_interrupted, is_unlisted;

  void **shadow_stack;
  word coroutine;     // The running one, or 0.
  void **home_roots;  // The thread's own frames, while a coroutine runs,
  thread_view home;   // and its own stack.
  word stack_low, stack_high;
  thread_view stack;  // While parked.
  bool keeps_view;    // The next time that it parks.
} thread;

typedef struct {
  word *first;
  size_t count;
} root_range;

typedef struct world {
  space *space;
  bool is_conservative, checks_calls, always_polls;
  bool is_torn;  // By a fork: see api/fork.c.
  unsigned cores;

  thread *threads;  // Guarded by the claim.
  unsigned program_threads;
  unsigned stopped_threads;                // Those of them that the last stop found running.
  int late_thread;                         // The last to reach the last stop,
  int64_t late_ns;                         // and how long that took.
  void (*still_waiting)(struct world *w);  // For that thread. Set by the layers above.

  _Alignas(64) claim claim;
  uint32_t still_threads;
  bool fork_waits;  // For the claim.
  bell arrivals;    // A thread has stopped running, or one of those two has changed.

  // Since the last snapshot: the room in pages handed out, and other work for a young cycle.
  _Alignas(64) size_t taken_bytes;
  uint64_t allocated_bytes;
  chunk_list changing;  // Since the last pause,
  chunk_list changed;   // and between the last snapshot and that.

  _Alignas(64) chunk_list gray[CYCLE_KINDS];
  uint64_t mark_overflows;

  _Alignas(64) spinlock roots_lock;
  root_range *ranges;  // Open addressing, by the first slot.
  size_t range_count, range_capacity;
  word_list callbacks;  // Pairs: a function and its data.
  word_list open;

  struct world *next;  // In the registry.
} world;

static inline thread *thread_of(ebb_thread *t) { return (thread *)t; }

static inline bool thread_is_running(const thread *t) {
  return SEQ_LOAD(t->state) == THREAD_RUNNING;
}

static inline bool thread_has_frames(const thread *t) {
  return t->fast.roots || t->home_roots || t->shadow_stack;
}

// The verifier uses a stack's view to find frames that have been left behind.
static inline bool world_views_stacks(const world *w) {
  return w->is_conservative || w->checks_calls;
}

// For loops of collector work, which must not keep a stop waiting.
static inline bool thread_should_yield(const thread *t) {
  return PEEK(t->state) == THREAD_RUNNING && PEEK(t->world->claim.purpose) >= CLAIM_MOVE;
}

// To the end of the block, the thread is changing the collector's state with no lock held. The
// child of a fork that could not stop the thread reads this. It costs no fence, because the child
// sees a thread's stores in the order in which they were made.
#define BUSY(t) \
  thread *busy_ __attribute__((cleanup(thread_busy_end), unused)) = thread_busy_begin(t)

ALWAYS_INLINE thread *thread_busy_begin(thread *t) {
  POKE(t->busy, t->busy + 1);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return t;
}

ALWAYS_INLINE void thread_busy_end(thread *const *t) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  POKE((*t)->busy, (*t)->busy - 1);
}

// ---- carrier.c

INTERNAL void thread_poll(thread *t);
INTERNAL void thread_arm(thread *t);  // Opens the inline paths again, unless a stop is asked.

// ---- stop.c. The caller is not running, and but for the last call holds the claim.

INTERNAL void world_ask_to_stop(world *w, claim_purpose purpose);
// False if it had to give way, or ran out of patience. Either way the caller lowers the claim.
INTERNAL bool world_stop(world *w, claim_purpose purpose, int64_t patience);
INTERNAL void world_await_turn(world *w, claim_purpose purpose, int64_t patience);  // After that.

#define BRIEF_SPIN_NS (30 * MICROSECOND)
// With one core, or a quota of one, spinning takes its time from whoever is awaited.
static inline bool world_has_core_to_spin_on(const world *w) {
  return w->cores > 1 && PEEK(w->stopped_threads) <= w->cores;
}

// ---- members.c

INTERNAL void world_init(world *w, space *s, const ebb_options *options);
INTERNAL void world_destroy(world *w);
INTERNAL bool world_join(thread *t);  // Safepoint. From then on `t` runs on the calling OS thread.
INTERNAL void world_drop(thread *t);  // With the claim. Frees `t`, which no carrier lists.
// The caller is parked and `t` is blocked. `to` is the caller's carrier, or NULL for none.
INTERNAL void thread_move_to(thread *t, carrier *to, const char *call);
INTERNAL void thread_hand_in(thread *t);  // Publishes its stacks.
INTERNAL void thread_forget_callbacks(thread *t);

// ---- registry.c

typedef struct {
  claim claim;
  spinlock lock;  // Either is enough to read the list.
  world *first;
  unsigned forks;  // Threads between the handlers of a fork.
  int forker;      // The OS thread whose fork has stopped every world, until that ends or lapses.
} registry;
INTERNAL registry *registry_get(void);
INTERNAL void registry_change(world *w, bool adds);
INTERNAL world *registry_find(word address, const world *except);  // Whose range holds it, or NULL.

// ---- forking.c

INTERNAL void fork_begin(void);
INTERNAL void fork_end(void);  // In the parent.
INTERNAL bool fork_is_under_way(void);

// What has been seen of a thread that a fork waits for, or of the forking one. Zeroed is nothing.
typedef struct {
  int os_id;
  unsigned looks;
  int64_t start;
} fork_watch;
// A thread that a fork holds up calls this every so often.
#define FORK_WATCH_NS (5 * MILLISECOND)
INTERNAL void fork_lapse_if_stuck(fork_watch *watch);

// ---- buffers.c. None is a safepoint.

// A cell from the page that the thread has, or 0.
INTERNAL word buffer_take(thread *t, unsigned kind, unsigned size_class);
INTERNAL bool buffer_refill(thread *t, unsigned kind, unsigned size_class);  // After that fails.
INTERNAL void buffers_note_lone_cell(thread *t, size_t object_bytes, size_t page_bytes);
INTERNAL void buffers_report(thread *t);  // Adds what it has allocated to the world's count.
INTERNAL size_t buffers_unreported(thread *t);
// The thread is the caller, or is stopped. After the first, every `allocated` cell has an object.
INTERNAL void buffers_close_holes(thread *t);
INTERNAL void buffers_retire(thread *t);  // Gives up its pages too.

// ---- barrier.c

// An object is marked when it is found. What then waits on a gray stack is its address, plus:
enum {
  GRAY_ELEMENTS = 1,  // it is the address of an element, from which to go on scanning
  GRAY_KEPT = 2,      // it was reached only from an object that awaits finalization
  GRAY_CARD = 4,      // it merely lies on a dirty card, so its trace function is not to be called
  GRAY_TAGS = 7,
};
INTERNAL void gray_overflow(thread *t, cycle_kind kind, word item);
ALWAYS_INLINE void gray_push(thread *t, cycle_kind kind, word item) {
  if (UNLIKELY(!stack_push(&t->space->pool, &t->gray[kind], item))) gray_overflow(t, kind, item);
}

// In these, `flags` are those of the object's page.
ALWAYS_INLINE bool needs_young_mark(const space *s, word object, uint8_t flags) {
  return (flags & s->judged_flag) && !bit_test(s->old, granule_at(s, object));
}

ALWAYS_INLINE bool needs_full_mark(const space *s, word object, uint8_t flags) {
  return flags && !bit_test(s->mark, granule_at(s, object)) &&
         !((flags & s->young_flags) && !cell_is_old(s, object));
}

// A full cycle that is running will not trace it, and must not take it for dead.
ALWAYS_INLINE void shade_young(thread *t, word object, uint8_t flags) {
  space *s = t->space;
  if (UNLIKELY(space_has_marks(s))) bit_claim(s->mark, granule_at(s, object));
  if (bit_claim(s->old, granule_at(s, object)) && (flags & PAGE_TRACED))
    gray_push(t, CYCLE_YOUNG, object);
}

// One without references is not even read, unless it may be a key: see lifetime/ephemerons.c.
ALWAYS_INLINE void shade_full(thread *t, word object, uint8_t flags, word tag) {
  space *s = t->space;
  if (bit_claim(tag ? s->kept : s->mark, granule_at(s, object)) &&
      ((flags & PAGE_TRACED) || UNLIKELY(SEQ_LOAD(s->has_awaited_keys))))
    gray_push(t, CYCLE_FULL, object | tag);
}

INTERNAL void shade(thread *t, word bits);  // Keeps the object for whichever cycle is marking.
INTERNAL void shade_overwritten(thread *t);
INTERNAL void barrier_configure(thread *t);  // After a snapshot, or the end of marking.
INTERNAL void barrier_update(thread *t, word *slot, word value);  // ebb_store, for a heap slot.
INTERNAL void remember_change(thread *t, word object);

// ---- checks.c

INTERNAL void world_check_whole(const world *w);
INTERNAL void check_caller(const thread *t, const char *call);
// Under `verify` or `stress`, dies if `t` may not be used here, or `bits` is a stale reference.
INTERNAL void check_call_slow(thread *t, word bits, const char *call);
INTERNAL void check_not_foreign(const thread *t, word bits, const char *call);
static inline void check_call(thread *t, const void *object, const char *call) {
  if (LIKELY(!t->checks_calls)) return;
  check_call_slow(t, (word)object, call);
  check_not_foreign(t, (word)object, call);
}
INTERNAL bool address_is_stale(const space *s, word address);
INTERNAL void check_store(thread *t, word *slot, word value);
INTERNAL void refuse_target(thread *t, const void *target, const char *call);

// The object that a call is about, or 0 after failing with EBB_EINVAL or EBB_EIDENTITY.
static inline word target_of(thread *t, const void *target, bool needs_identity, const char *call) {
  if (UNLIKELY(t->checks_calls)) check_call_slow(t, (word)target, call);
  word object = object_in(t->space, (word)target);
  if (LIKELY(object && flags_at(t->space, object) &&
             !(needs_identity && (object_type(object)->flags & EBB_TYPE_VALUE_))))
    return object;
  refuse_target(t, target, call);
  return 0;
}

// ---- roots.c

INTERNAL bool word_list_reserve(word_list *list, size_t more);
INTERNAL void frames_visit(ebb_visitor *v, void **frame);
INTERNAL void thread_visit_frames(thread *t, ebb_visitor *v);
INTERNAL void thread_visit_roots(thread *t, ebb_visitor *v);
INTERNAL void world_visit_registered(world *w, ebb_visitor *v);
INTERNAL void world_visit_roots(world *w, ebb_visitor *v);  // Both, in a pause.

// ---- stacks.c

INTERNAL void view_capture(stack_view *view, word *top, size_t capacity, word high);
INTERNAL void world_visit_ambiguous(world *w, ebb_visitor *v);
INTERNAL const ebb_type *coroutine_type(void);
INTERNAL void coroutine_visit_ambiguous(ebb_visitor *v, ebb_coroutine *coroutine);

// Of the stack that the caller is on. Cancellation returns to the thread's own with no switch.
static inline word thread_stack_base(const thread *t) {
  word here = (word)__builtin_frame_address(0);
  word high = t->coroutine ? ((ebb_coroutine *)t->coroutine)->stack_high : t->stack_high;
  bool is_on_own = here >= t->stack_low && here < t->stack_high;
  return is_on_own && (high < here || high > t->stack_high) ? t->stack_high : high;
}

#endif
