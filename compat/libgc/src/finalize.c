// Finalizers, as entries in the engine's table. An entry's owner is its procedure and its order.
//
// A dead object with an ordered finalizer first marks what it reaches, so those wait for a later
// collection, and a cycle of them waits for ever. Whatever is due then marks all that it reaches.
#include "collect.h"

typedef enum {
  ORDER_NONE,
  ORDER_NORMAL,
  ORDER_IGNORING_SELF,
  ORDER_UNREACHABLE,  // Also waits for unordered finalizers that reach it.
  ORDER_COUNT,
} finalizer_order;
enum { ORDER_SHIFT = 62 };

static size_t registered[ORDER_COUNT];
static entry_list due;

size_t finalizer_count(void) { return heap->entries.of_kind[ENTRY_FINALIZER]; }

static finalizer_order order_of(const entry *e) { return e->owner >> ORDER_SHIFT; }
static finalizer_fn procedure_of(const entry *e) { return (finalizer_fn)(e->owner << 2 >> 2); }

void finalizer_remove(entry *e) {
  registered[order_of(e)]--;
  entry_free(e);
}

// An object that is not the collector's never dies, so its finalizer is dropped.
static void finalizer_set(void *object, finalizer_fn run, void *data, finalizer_fn *old_run,
                          void **old_data, finalizer_order order) {
  lock();
  bool is_mortal = cell_at((word)object) && !GC_find_leak;
  entry *old =
      is_mortal ? entry_find(&heap->entries, ENTRY_FINALIZER, (word)object, ANY_OWNER) : NULL;
  if (old_run) *old_run = old ? procedure_of(old) : NULL;
  if (old_data) *old_data = old ? (void *)old->data : NULL;
  if (old) finalizer_remove(old);
  if (run && is_mortal) {
    must_have(entry_new(&heap->entries, ENTRY_FINALIZER, (word)object,
                        (word)run | (word)order << ORDER_SHIFT, (word)data));
    registered[order]++;
    if (!old && self() != &nobody) collect_if_finalizers_call_for_it();
    __asm__ __volatile__("" : : "r"(object));  // The caller may be done with it, but is not yet.
  }
  unlock();
}

#define REGISTRATION(name, order)                                                          \
  EXPORT void GC_##name(void *object, finalizer_fn run, void *data, finalizer_fn *old_run, \
                        void **old_data) {                                                 \
    finalizer_set(object, run, data, old_run, old_data, order);                            \
  }                                                                                        \
  ALIAS(GC_debug_##name, GC_##name);
REGISTRATION(register_finalizer, ORDER_NORMAL)
REGISTRATION(register_finalizer_ignore_self, ORDER_IGNORING_SELF)
REGISTRATION(register_finalizer_no_order, ORDER_NONE)
REGISTRATION(register_finalizer_unreachable, ORDER_UNREACHABLE)

// ---- In a collection

static void shade_roots_of(void *, entry *e) {
  if (e->kind == ENTRY_DUE_FINALIZER) shade_address(collector, e->object);
  shade_address(collector, e->data);
}

void finalizers_shade_roots(void) {
  if (finalizer_count() || due.count) entries_each(&heap->entries, shade_roots_of, NULL);
}

static bool is_dead_finalizer(const entry *e) {
  return e->kind == ENTRY_FINALIZER && address_is_dead(e->object);
}

static void shade_successors(void *, entry *e) {
  if (!is_dead_finalizer(e) || order_of(e) == ORDER_NONE) return;
  word cell = cell_at(e->object);
  bool ignores_self = order_of(e) == ORDER_IGNORING_SELF;
  if (ignores_self) cell_mark(cell);
  shade_children(collector, cell);
  if (ignores_self) cell_unmark(cell);
}

static void make_due_anyway(void *, entry *e) {
  if (e->kind != ENTRY_FINALIZER) return;
  registered[order_of(e)]--;
  entry_become(e, ENTRY_DUE_FINALIZER, &due);
}

static void make_due(void *is_last_round, entry *e) {
  if (!is_dead_finalizer(e) || (order_of(e) == ORDER_UNREACHABLE && !is_last_round)) return;
  make_due_anyway(NULL, e);
  if (settings.on_finalizable) settings.on_finalizable((void *)e->object);
}

static void make_due_and_mark(bool is_last_round) {
  const entry *last_before = due.first ? due.last : NULL;
  entries_each(&heap->entries, make_due, is_last_round ? &due : NULL);
  for (const entry *e = last_before ? last_before->next : due.first; e; e = e->next)
    shade_address(collector, e->object);
  mark_to_the_end();
}

void finalizers_find_due(void) {
  if (finalizer_count() > registered[ORDER_NONE]) {
    entries_each(&heap->entries, shade_successors, NULL);
    mark_to_the_end();
  }
  if (finalizer_count()) make_due_and_mark(false);
  if (registered[ORDER_UNREACHABLE]) make_due_and_mark(true);
}

// ---- Running them

EXPORT int GC_should_invoke_finalizers(void) { return PEEK(due.count) != 0; }

static bool run_one(void) {
  lock();
  entry *e = entry_list_take(&due);
  entry taken = e ? *e : (entry){0};
  if (e) entry_free(e);
  unlock();
  finalizer_fn run = procedure_of(&taken);
  if (e) run((void *)taken.object, (void *)taken.data);
  return e;
}

EXPORT int GC_invoke_finalizers(void) {
  int count = 0;
  while (GC_should_invoke_finalizers() && mutator_current() && run_one()) count++;
  return count;
}

EXPORT void GC_finalize_all(void) {
  do {
    lock();
    entries_each(&heap->entries, make_due_anyway, NULL);
    unlock();
  } while (GC_invoke_finalizers());
}

// A finalizer that allocates must not start the next one, or the stack would grow with the queue.
// Since it may have left by longjmp, that rule lapses after a few collections.
bool finalizers_attend(void) {
  static _Thread_local word resumes_at;
  static word notified_at;
  if (LIKELY(!GC_should_invoke_finalizers()) || lock_is_held()) return false;
  word now = PEEK(GC_gc_no);
  if (GC_finalize_on_demand) {
    if (GC_finalizer_notifier && SEQ_SWAP(notified_at, now) != now) GC_finalizer_notifier();
    return false;
  }
  if (now < resumes_at) return false;
  bool ran = false;
  do resumes_at = PEEK(GC_gc_no) + FINALIZER_LAPSE_CYCLES;
  while (run_one() && (ran = true));
  resumes_at = 0;
  return ran;
}
