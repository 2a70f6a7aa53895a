// Making a heap, and what can be said of it as a whole.
#include "engine/heap.h"

static int64_t goal_for(int64_t pause_ns) { return pause_ns == EBB_NONE ? EBB_FOREVER : pause_ns; }

ebb_heap *heap_new(const front_end *front, const ebb_options *options) {
  if (!fork_handlers_install()) {
    fail(EBB_ENOMEM, "the process has no fork handler left for ebb");
    return NULL;
  }
  ebb_heap *h = os_aligned_new(_Alignof(ebb_heap), front->heap_bytes);
  if (!h) {
    fail(EBB_ENOMEM, "no memory for a heap's bookkeeping");
    return NULL;
  }
  memset(h, 0, front->heap_bytes);
  if (options_resolve(&h->options, options) != EBB_OK ||
      space_create(&h->space, &h->options) != EBB_OK) {
    os_aligned_free(h, 0);
    return NULL;
  }
  h->front = front;
  h->entries.space = &h->space;
  h->world.always_polls = h->options.stress;
  h->world.cores = os_core_count();
  h->pause_goal = goal_for(h->options.pause_ns);
  h->full.breakpoint = PHASE_NONE;
  h->workers.wanted = workers_for(h->options.gc_threads, h->world.cores);
  workers_init(h);
  h->pacer = pacer_new(space_limit(&h->space), h->workers.wanted, h->options.headroom_percent);
  return h;
}

ebb_status heap_configure(ebb_heap *h, const ebb_options *changes) {
  ASSERT(heap_is_paused(h));
  if (changes->heap_max && space_set_heap_max(&h->space, changes->heap_max) != EBB_OK)
    return ebb_error();
  if (changes->pause_ns) POKE(h->pause_goal, goal_for(changes->pause_ns));
  pacer_configure(&h->pacer, heap_limit(h),
                  changes->headroom_percent ? changes->headroom_percent : h->pacer.percent);
  return EBB_OK;
}

void heap_free(ebb_heap *h) {
  entries_destroy(&h->entries);
  ids_destroy(&h->space);
  space_destroy(&h->space);
  os_aligned_free(h, 0);
}

heap_usage heap_usage_now(const ebb_heap *h) {
  size_t entries = h->space.has_ages ? entry_bytes(h) : 0;
  size_t shared = PEEK(h->space.shared_free_bytes);
  // Read once, so that what is occupied never exceeds it while other threads take blocks.
  size_t footprint = space_footprint(&h->space);
  size_t occupied = size_less(footprint, space_free_cell_bytes(&h->space));
  return (heap_usage){size_less(footprint + entries, shared), size_less(occupied + entries, shared),
                      PEEK(h->world.taken_bytes), PEEK(h->progress[CYCLE_FULL].work), entries};
}

void release_free_memory(thread *t) {
  space_use_huge_pages(t->space, false);
  do {
    thread_poll(t);
    if (t->is_collector) worker_sit_out_forks(t);
  } while (blocks_release_some(t->space, 0));
  pool_release_memory(&t->space->pool);
  entries_trim(t);
}

ebb_stats ebb_heap_stats(ebb_heap *h) {
  ebb_stats stats;
  for (size_t i = 0; i < sizeof stats / sizeof(word); i++)
    ((word *)&stats)[i] = PEEK(((word *)&h->stats)[i]);
  stats.heap_max = PEEK(h->space.heap_max);
  stats.committed_bytes = space_committed_bytes(&h->space);
  stats.allocated_bytes = PEEK(h->world.allocated_bytes);
  thread *own = carrier_find_active(carrier_current(), h);
  if (own && thread_is_running(own) && h->front->thread_unreported)
    stats.allocated_bytes += h->front->thread_unreported(own);
  return stats;
}
