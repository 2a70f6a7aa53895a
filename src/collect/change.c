// ebb_will_change: the barrier for an object that takes plain stores.
//
// Invariant: an old object is CHANGING from its first such call until the next young collection,
// which scans it whole. Before that call returns, the writer has done what the cycle would do with
// the object (shaded its slots, or cleared its dead weak ones), so nobody runs its trace function
// meanwhile. A marker may be halfway through a plain object, but uses no word that it reads there
// once the object is CHANGING: such a word may be half written, or lead to a page not yet seen.
#include "collect/heap.h"

static void do_the_cycles_work(thread *t, word object) {
  WITHOUT_CANCELLATION;  // Its trace function may run.
  if (t->space->phase == PHASE_MARKING)
    mark_children(t, object);
  else if (object_type(object)->trace)
    weak_slots_clear(t->space, object);
}

static void change_begin(thread *t, word object) {
  BUSY(t);
  if (object_is_young(t->space, object) || !trace_begin(object)) return;
  if (space_promotes_black(t->space)) do_the_cycles_work(t, object);
  remember_change(t, object);
  // seq_cst: pairs with trace_begin and ebb_will_change. This trades BUSY for CHANGING.
  SEQ_ADD(*header_of(object), HEADER_CHANGING - HEADER_BUSY);
  os_order_stores();  // Pairs with may_be_plain_store.
}

void ebb_will_change_slow(ebb_thread *t, void *object) {
  check_call(thread_of(t), object, "ebb_will_change");
  change_begin(thread_of(t), (word)object);
}

typedef struct {
  space *space;
  bool hides_slots;
} change_ending;

static void change_end(void *context, word object) {
  const change_ending *ending = context;
  space *s = ending->space;
  word header = *header_of(object);
  if (header_is_forwarded(header) || !(header & HEADER_CHANGING)) return;
  *header_of(object) = header - HEADER_CHANGING;
  if (!ending->hides_slots) return;
  uint32_t last = page_at(s, object + object_bytes(object, header) - 2 * WORD_BYTES);
  for (uint32_t p = page_at(s, object); p <= last; p++) chore_add(s, CHORE_UNSCANNED, p);
}

void changes_forget(ebb_heap *h, bool hides_slots) {
  world *w = &h->world;
  change_ending ending = {&h->space, hides_slots && h->space.sparse_count};
  if (w->changed_overflowed) space_each_object(&h->space, change_end, &ending);
  FOR_EACH_ITEM(object, w->changed.chunks) change_end(&ending, *object);
  pool_give_all(&h->space.pool, w->changed.chunks);
  w->changed.chunks = NULL;
  w->changed_overflowed = false;
}

void changes_reopen(thread *t) {
  const word_list *open = &t->world->open;
  for (size_t i = 0; i < open->count; i++) change_begin(t, open->items[i]);
}

typedef struct {
  ebb_visitor visitor;
  thread *thread;
  word clone, original;
} clone_visitor;

static word shade_slot(ebb_visitor *v, word *slot) {
  shade(((clone_visitor *)v)->thread, *slot);
  return object_in(v->space, *slot);
}

// A pointer into the original's own body becomes one into the clone's.
static word rebase_interior(ebb_visitor *v, word *slot) {
  const clone_visitor *c = (clone_visitor *)v;
  if (*slot - c->original < object_bytes(c->original, header_load(c->original)))
    slot_follow(slot, (stale_address){c->original}, c->clone);
  return *slot;
}

// The cycle will not trace the clone, so what it holds weakly is shaded here.
void clone_adopt_slots(thread *t, word clone, word original) {
  WITHOUT_CANCELLATION;
  clone_visitor c = {
      {.space = t->space, .slot = shade_slot, .interior = rebase_interior}, t, clone, original};
  object_type(clone)->trace(&c.visitor, (void *)clone);
}
