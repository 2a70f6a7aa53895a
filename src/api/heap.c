// Creating and destroying heaps, and what a program may ask of a whole one.
#include "api/api.h"

static unsigned workers_for(int gc_threads, unsigned cores) {
  if (gc_threads == EBB_NONE) return 0;
  return gc_threads ? (unsigned)gc_threads : (unsigned)size_min(size_max(cores / 2, 1), 8);
}

static void heap_init(ebb_heap *h) {
  const ebb_options *options = &h->options;
  size_t limit = space_limit(&h->space);
  world_init(&h->world, &h->space, options);
  lifetime_init(&h->lifetime, &h->space, options);
  h->pause_goal = options->pause_ns == EBB_NONE ? EBB_FOREVER : options->pause_ns;
  h->workers_wanted = workers_for(options->gc_threads, h->world.cores);
  h->host_signals = os_blocked_signals();
  workers_init(h);
  finalizer_thread_init(h);
  h->check = h->world.checks_calls ? verify_or_die : NULL;
  h->pacer = pacer_new(limit, h->workers_wanted, options->headroom_percent);
  h->external_trigger = (int64_t)pacer_external_trigger(&h->pacer, 0);
  h->cycle.start = h->young.start = os_now();
}

static void heap_free(ebb_heap *h) {
  recorder_destroy(h);
  lifetime_destroy(&h->lifetime);
  world_destroy(&h->world);
  ids_destroy(&h->space);
  free(h->space.sparse);
  space_destroy(&h->space);
  free(h);
}

ebb_heap *ebb_heap_create_checked(const ebb_options *options, int abi) {
  WITHOUT_CANCELLATION;
  if (abi != EBB_ABI) {
    fail(EBB_EINVAL, "the program was built with an ebb.h of ABI %d, but this library has ABI %d",
         abi, EBB_ABI);
    return NULL;
  }
  if (!process_prepare()) {
    fail(EBB_ENOMEM, "the process has no thread key or fork handler left for ebb");
    return NULL;
  }
  ebb_heap *h = aligned_alloc(_Alignof(ebb_heap), sizeof *h);
  if (!h) {
    fail(EBB_ENOMEM, "no memory for a heap's bookkeeping");
    return NULL;
  }
  memset(h, 0, sizeof *h);
  if (options_resolve(&h->options, options) != EBB_OK ||
      space_create(&h->space, &h->options) != EBB_OK) {
    free(h);
    return NULL;
  }
  heap_init(h);
  if (recorder_create(h) != EBB_OK) {
    heap_free(h);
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
  heap_free(h);
}

ebb_stats ebb_heap_stats(ebb_heap *h) {
  ebb_stats stats;
  for (size_t i = 0; i < sizeof stats / sizeof(word); i++)
    ((word *)&stats)[i] = PEEK(((word *)&h->stats)[i]);
  stats.heap_max = h->space.heap_max;
  stats.committed_bytes = space_committed_bytes(&h->space);
  stats.allocated_bytes = PEEK(h->world.allocated_bytes);
  stats.mark_overflows = PEEK(h->world.mark_overflows);
  thread *own = carrier_find_active(carrier_current(), h);
  if (own && thread_is_running(own)) stats.allocated_bytes += buffers_unreported(own);
  return stats;
}

int ebb_is_heap_pointer(const ebb_heap *h, const void *address) {
  return space_contains(&h->space, (word)address) && flags_at(&h->space, (word)address);
}

// Inlined, its unused record would show stale words to a full collection's conservative scan.
static NOINLINE void compact_in_one_pause(thread *t, ebb_collection kind) {
  pause_record p;
  pause_begin(&p, t, CAUSE_REQUEST);
  collect_and_compact(&p, kind == EBB_LAST_RESORT);
  pause_end(&p);
}

void ebb_collect(ebb_thread *self, ebb_collection kind) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  if ((unsigned)kind > EBB_LAST_RESORT)
    die("ebb_collect was given %d, which is not an ebb_collection", (int)kind);
  workers_note_activity(t);
  if (kind == EBB_YOUNG)
    cycle_run_young(t, CAUSE_REQUEST);
  else if (kind == EBB_FULL)
    cycle_run(t, CAUSE_REQUEST, EBB_FOREVER);
  else
    compact_in_one_pause(t, kind);
  if (kind >= EBB_COMPACT) release_free_memory(t);
}

void ebb_heap_external_bytes(ebb_heap *h, int64_t change) {
  int64_t now = COUNT(h->external_bytes, change);
  if (change > 0) COUNT(h->external_added, (uint64_t)change);
  if (now < PEEK(h->external_low)) POKE(h->external_low, now);
}

// The owners may be too small ever to fill a buffer, so the next safepoint is sent the slow way.
void ebb_external_bytes(ebb_thread *self, int64_t change) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  ebb_heap_external_bytes(t->heap, change);
  if (change <= 0 || PEEK(t->heap->external_bytes) <= t->heap->external_trigger) return;
  t->owes_pacing = true;
  POKE(self->may_run, 0);
}
