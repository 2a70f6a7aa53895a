// A child of _Fork or of a raw clone, for which no fork handler ran. Its markers were lost wherever
// they were, and its descriptors would take the parent's record of written pages.
//
// Invariant: the child finds out when it first takes the lock, before it touches any of that. What
// a marker does can be thrown away, so the cycle is.
#include "collect.h"

#include <sys/mman.h>

bool *process_is_known;

void silent_fork_prepare(void) {
  void *flag = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (flag == MAP_FAILED) abort_with("no memory for the collector's bookkeeping");
  madvise(flag, 1, MADV_WIPEONFORK);
  *(process_is_known = flag) = true;
}

static void forget_work_of_markers(space *s) {
  for (thread *t = heap->world.threads; t; t = t->next) {
    memset(t->gray, 0, sizeof t->gray);
    t->state = THREAD_PARKED;
  }
  size_t pool_bytes = (size_t)(s->pool.end - s->pool.first) * sizeof(chunk);
  pool_init(&s->pool, (word)s->pool.first);
  pool_grow_to(&s->pool, pool_bytes);
  heap->progress[CYCLE_FULL] = (cycle_progress){0};
  memset(s->chores, 0, (s->top + (size_t)63) / 64 * sizeof *s->chores);
  memset(s->chore_count, 0, sizeof s->chore_count);
}

// The first to take the lock may be a thread that the child has started.
static const mutator *find_forker(void) {
  if (self() != &nobody) return self();
  const mutator *m = mutators;
  while (m && pthread_kill(m->id, 0) != 0) m = m->next;
  return m;
}

void silent_fork_recover(void) {
  space *s = &heap->space;
  if (s->lock.held || claim_read(&heap->world.claim) != CLAIM_NONE)
    abort_with(
        "this process was made by _Fork or clone while a marker thread was changing the heap, so "
        "it cannot use it; call fork instead");
  bool was_beside = cycle_is_beside();
  forget_work_of_markers(s);
  fork_end_in_child();
  mutators_forget_others(find_forker());
  beside_wind_up();
  // A page that was being swept has some marks left.
  if (was_beside) memset(s->mark, 0, s->top * BLOCK_BITMAP_BYTES);
}
