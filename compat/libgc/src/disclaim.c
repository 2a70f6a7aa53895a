// Disclaim procedures, which are told of each dead cell of a kind and may keep it, and the objects
// with cheap finalizers that are built on them.
#include "libgc.h"

typedef struct {
  finalizer_fn run;
  void *data;
} closure;

static unsigned finalized_kind;

EXPORT void GC_register_disclaim_proc(int kind, disclaim_fn disclaim, int marks_from_all) {
  lock();
  if (!kind_is_special(kind_checked((unsigned)kind)))
    abort_with("GC_register_disclaim_proc: kind %d is not one that GC_new_kind has made", kind);
  if (!GC_find_leak) kinds[kind].disclaim = disclaim;
  if (!GC_find_leak) kinds[kind].marks_from_all = marks_from_all;
  unlock();
}

// A procedure may use the client's locks, so the threads run meanwhile. They have no hole of such a
// kind, and need the lock for one.
void disclaim_dead(void) {
  FOR_EACH_SPECIAL_PAGE(p) {
    disclaim_fn disclaim = kinds[cells.space->pages[p].kind].disclaim;
    if (!disclaim) continue;
    FOR_EACH_CELL(cell, cells.space, p) {
      if (cell_is_used(cell) && !cell_is_marked(cell) && disclaim((void *)cell)) cell_mark(cell);
    }
  }
}

// Its first word is its closure plus 1, unless a fork has lost a thread that was making or freeing
// it.
static int run_closure(void *cell) {
  const closure *c = (const closure *)(*(word *)cell - 1);
  if (*(word *)cell % 2) c->run((word *)cell + 1, c->data);
  return 0;
}

EXPORT void GC_init_finalized_malloc(void) {
  lock();
  if (!finalized_kind) {
    POKE(finalized_kind, GC_new_kind(NULL, DESCRIPTOR_LENGTH, true, true));
    GC_register_disclaim_proc((int)finalized_kind, run_closure, true);
  }
  unlock();
}

EXPORT void *GC_finalized_malloc(size_t bytes, const closure *c) {
  if (!PEEK(finalized_kind)) GC_init_finalized_malloc();
  word *cell = allocate_kind(size_min(bytes, PTRDIFF_MAX) + WORD_BYTES, finalized_kind);
  if (!cell) return NULL;
  *cell = (word)c + 1;
  return cell + 1;
}
