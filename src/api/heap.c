// Creating and destroying heaps, which is where the precise front end is tied to the engine.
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
