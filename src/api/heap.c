// Creating and destroying heaps, and what a program may ask of a whole one.
#include "inspect/inspect.h"
#include "record/recorder.h"
#include "runtime/runtime.h"

// ---- What the engine is told

static bool prepare_thread(thread *t) {
  t->checks_calls = precise_of(t->heap)->checks_calls;
  t->fast.base = t->space->base;
  return thread_find_stack(t, &stacks_of(t)->low, &stacks_of(t)->high);
}

static void resume_thread(thread *t) {
  sleeper_settle(t);
  move_notice_off_frames(t->carrier);
}

static void drop_thread(thread *t) {
  sleeper_settle(t);  // Another thread may have copied one of its variables.

  monitors_release_all(t);
  thread_release_last_pins(t);
  buffers_retire(t);
  thread_forget_callbacks(t);
}

// What the threads that a fork has lost were doing while parked.
static void take_over_work(ebb_heap *h) {
  bool lacks_due_entries = false, has_finalizer_thread = false;
  size_t suspensions = 0;
  for (thread *t = h->world.threads; t; t = t->next) {
    const mutator *m = mutator_of(t);
    has_finalizer_thread |= !thread_is_lost(t) && t->helper == &precise_of(h)->finalizer.helper;
    suspensions += thread_is_lost(t) ? 0 : m->suspensions;
    if (!thread_is_lost(t)) continue;
    if (precise_of(h)->resorter == t) precise_of(h)->resorter = NULL;

    if (m->parking.entry) entry_free(m->parking.entry);
    if (m->buffers.unmade_blocks)
      blocks_free(&h->space, m->buffers.unmade_page, m->buffers.unmade_blocks);
    lacks_due_entries |= m->has_due_entries;
  }
  precise_of(h)->suspensions = (uint32_t)size_min(precise_of(h)->suspensions, suspensions);
  space_note_fork(&h->space);
  if (lacks_due_entries) due_rebuild(lifetime_of(h));
  if (!has_finalizer_thread) finalizer_thread_init(h);
}

static const front_end precise_front_end = {.heap_bytes = sizeof(precise_heap),
                                            .thread_bytes = sizeof(mutator),
                                            .step = precise_step,
                                            .thread_prepare = prepare_thread,
                                            .thread_joined = barrier_configure,
                                            .thread_parks = thread_view_stack,
                                            .thread_resumes = resume_thread,
                                            .thread_hands_in = barrier_hand_in,
                                            .thread_drops = drop_thread,
                                            .thread_unreported = buffers_unreported,
                                            .worker_turn = upkeep_turn,
                                            .period_ends = upkeep_period_ends,
                                            .after_fork = take_over_work};

// ---- Creating and destroying

static void precise_init(ebb_heap *h) {
  precise_heap *precise = precise_of(h);
  precise->is_conservative = h->options.stacks == EBB_STACKS_CONSERVATIVE;
  precise->checks_calls = h->options.stress || h->options.verify == EBB_ON;
  precise->verify = precise->checks_calls ? verify_or_die : NULL;
  precise->young.start = precise->past[CYCLE_FULL].ended = os_now();
  precise->external.budget = external_budget_after_sweep(&h->pacer, 0, 0);
  h->space.limit_may_fall = h->options.count_external == EBB_ON;
  if (h->space.limit_may_fall) h->space.external_bytes = &precise->external.bytes;
  precise->finalizer.host_signals = os_blocked_signals();
  lifetime_init(h);
  finalizer_thread_init(h);
}

static void precise_free(ebb_heap *h) {
  recorder_destroy(h);
  lifetime_destroy(lifetime_of(h));
  roots_destroy(&precise_of(h)->roots);
  free(h->space.sparse);
  heap_free(h);
}

ebb_heap *ebb_heap_create_checked(const ebb_options *options, int abi) {
  WITHOUT_CANCELLATION;
  if (abi != EBB_ABI) {
    fail(EBB_EINVAL, "the program was built with an ebb.h of ABI %d, but this library has ABI %d",
         abi, EBB_ABI);
    return NULL;
  }
  if (!exit_key_create()) {
    fail(EBB_ENOMEM, "the process has no thread key left for ebb");
    return NULL;
  }
  ebb_heap *h = heap_new(&precise_front_end, options);
  if (!h) return NULL;
  precise_init(h);
  if (recorder_create(h) != EBB_OK) {
    precise_free(h);
    return NULL;
  }
  registry_change(&h->world, true);
  return h;
}

ebb_heap *ebb_heap_create_from_text(const char *text) {
  ebb_options options = {0};
  return !text || ebb_options_parse(&options, text) == EBB_OK
             ? ebb_heap_create_checked(&options, EBB_ABI)
             : NULL;
}

void ebb_heap_destroy(ebb_heap *h) {
  if (os_exit_has_ended_threads()) return;  // Its own would be waited for in vain.
  if (!h) return;
  WITHOUT_CANCELLATION;
  carrier *c = carrier_current();
  world_check_whole(&h->world);
  for (thread *own; (own = carrier_find(c, h)); thread_leave(own))
    if (own->helper) die("ebb_heap_destroy was called from one of that heap's finalizers");
  exit_unwatch_if_unused(c);
  SEQ_STORE(h->is_closing, true);
  finalizer_thread_stop(h);
  if (PEEK(h->world.program_threads))
    die("ebb_heap_destroy was called on a heap in use: %u other threads are attached",
        PEEK(h->world.program_threads));
  carrier_hold_still(c);
  workers_stop(h);
  carrier_move_on(c);
  registry_change(&h->world, false);
  precise_free(h);
}

// ---- Asking

int ebb_is_heap_pointer(const ebb_heap *h, const void *address) {
  return space_contains(&h->space, (word)address) && flags_at(&h->space, (word)address);
}

// Inlined, its unused record would show stale words to a full collection's conservative scan.
static NOINLINE bool compact_in_one_pause(thread *t, ebb_collection kind) {
  pause_record p;
  if (!pause_begin(&p, t, CAUSE_REQUEST)) return false;
  collect_and_compact(&p, kind == EBB_LAST_RESORT);
  pause_end(&p);
  return true;
}

static bool collect_as_asked(thread *t, ebb_collection kind) {
  if (kind == EBB_YOUNG) return cycle_run_young(t, CAUSE_REQUEST);
  if (kind == EBB_FULL)
    return cycle_run(t, CAUSE_REQUEST, EBB_FOREVER) &&
           (!PEEK(judgement_of(t->heap, CYCLE_FULL)->has_given_up) ||
            compact_in_one_pause(t, kind));
  if (!compact_in_one_pause(t, kind)) return false;
  release_free_memory(t);
  return true;
}

static NOINLINE void collect_on_clean_stack(thread *t, ebb_collection kind) {
  check_call(t, NULL, "ebb_collect");
  if ((unsigned)kind > EBB_LAST_RESORT)
    die("ebb_collect was given %d, which is not an ebb_collection", (int)kind);
  workers_note_activity(t);
  if (collect_as_asked(t, kind)) return;
  POKE(precise_of(t->heap)->is_time_for_full, true);  // The stop was jammed, so it comes later.
}

// As stack_wipe_below, but a call would leave this frame's own unused words as they were. Instead
// the frame is all zeros, and the next takes its place, given a compiler that makes tail calls.
void ebb_collect(ebb_thread *self, ebb_collection kind) {
  if (precise_of(thread_of(self)->heap)->is_conservative) {
    [[maybe_unused]] volatile word dead[THREAD_VIEW_WORDS];
    for (size_t i = 0; i < THREAD_VIEW_WORDS; i++) dead[i] = 0;
  }
  collect_on_clean_stack(thread_of(self), kind);
}

// Native memory counts towards a young cycle as cells do, and a thread that can pays for it.
void ebb_heap_external_bytes(ebb_heap *h, int64_t change) {
  external_add(h, change);
  if (change <= 0) return;
  thread *own = carrier_find_active(carrier_current(), h);
  if (own && !own->is_collector && thread_is_running(own))
    buffers_owe(own, (size_t)change);
  else
    COUNT(h->world.taken_bytes, (size_t)change);
}

void ebb_external_bytes(ebb_thread *self, int64_t change) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  external_add(t->heap, change);
  if (change > 0) buffers_owe(t, (size_t)change);
}

ebb_status ebb_external_reserve(ebb_thread *self, size_t bytes) {
  thread *t = thread_of(self);
  safepoint(t);
  if (bytes > INT64_MAX || !make_room_for_external(t, bytes))
    return fail(EBB_ENOMEM,
                "out of memory for %zu external bytes: %zu bytes are in use, and heap_max is %zu",
                bytes, ebb_bytes_in_use(t->heap), t->space->heap_max);
  buffers_owe(t, bytes);
  return EBB_OK;
}
