// The write barrier's slow path. A store keeps two invariants:
//
//   1. A slot that has been written since the last snapshot has a dirty card. So the next young
//      cycle finds every old slot that holds a young object, or that points into a sparse page.
//   2. Whatever was reachable at a cycle's snapshot is marked when it ends. The overwritten value
//      is shaded, or the program could move the only path to it behind the marker.
//
// A store is no safepoint, so shading has a way out when its stack cannot grow.
#include "precise/mutator.h"

static bool is_marking(const space *s) {
  return s->phase == PHASE_MARKING || s->young_phase == YOUNG_MARKING;
}

static void barrier_cover_heap(thread *t) {
  t->fast.heap_bytes = space_words(t->space) * WORD_BYTES;
  t->fast.plain_bytes =
      barrier_of(t)->logs_stores || precise_of(t->heap)->checks_calls ? 0 : t->fast.heap_bytes;
}

void barrier_configure(thread *t) {
  const space *s = t->space;
  barrier_of(t)->logs_stores = is_marking(s);
  t->fast.cards = s->cards;
  barrier_cover_heap(t);
}

// ---- Stores

ALWAYS_INLINE void log_overwritten(thread *t, word before) {
  if (!before || !barrier_of(t)->logs_stores) return;
  barrier_of(t)->overwritten[barrier_of(t)->overwritten_count] = before;
  if (UNLIKELY(++barrier_of(t)->overwritten_count == OVERWRITTEN_MOST)) shade_overwritten(t);
}

ALWAYS_INLINE void dirty_card(const thread *t, const word *slot) {
  POKE(t->fast.cards[((word)slot - t->fast.base) / CARD_BYTES], 1);
}

static NOINLINE void check_slot(thread *t, word *slot, word value) {
  if (space_contains(t->space, (word)slot))
    check_store(t, slot, value);
  else
    check_not_foreign(t, (word)slot, "a barrier");
}

// They may be a sleeping thread's variables, which have yet to be scanned. Or they may hold
// anything.
static NOINLINE void shade_foreign_slots(thread *t, const word *slots, size_t count) {
  for (size_t i = 0; i < count; i++) {
    word bits = 0;
    checker_read_words(&bits, slots + i, 1);
    word object = object_in(t->space, bits);
    if (object) shade_if_object(t, object);
  }
}

ALWAYS_INLINE bool slots_have_barrier(thread *t, word *slots, size_t count, word first_value) {
  if (UNLIKELY(t->checks_calls)) check_slot(t, slots, first_value);
  if (LIKELY(space_contains(t->space, (word)slots))) return true;
  if (UNLIKELY(sleepers_are_left(t->heap))) shade_foreign_slots(t, slots, count);
  return false;
}

ALWAYS_INLINE void store_with_barrier(thread *t, word *slot, word value) {
  // acquire: pairs with the store of a new object, and so shows the flags of its page.
  word before = LOAD_ACQUIRE(*slot);
  dirty_card(t, slot);
  STORE_RELEASE(*slot, value);  // As in ebb_store.
  log_overwritten(t, before);
}

void barrier_update(thread *t, word *slot, word value) { store_with_barrier(t, slot, value); }

void ebb_store_slow(ebb_thread *t, void *slot, void *value) {
  BUSY(thread_of(t));
  if (t->plain_bytes) barrier_cover_heap(thread_of(t));  // The heap may have grown.
  if (LIKELY(slots_have_barrier(thread_of(t), slot, 1, (word)value)))
    store_with_barrier(thread_of(t), slot, (word)value);
  else
    STORE_RELEASE(*(word *)slot, (word)value);
}

int ebb_cas(ebb_thread *self, void *slot, void *expected, void *desired) {
  thread *t = thread_of(self);
  bool has_barrier = slots_have_barrier(t, slot, 1, (word)desired);
  BUSY(t);
  word before = (word)expected;
  if (!SEQ_CAS(*(word *)slot, before, (word)desired)) return 0;
  if (has_barrier) dirty_card(t, slot);
  if (has_barrier) log_overwritten(t, before);
  return 1;
}

void *ebb_exchange(ebb_thread *self, void *slot, void *value) {
  thread *t = thread_of(self);
  bool has_barrier = slots_have_barrier(t, slot, 1, (word)value);
  BUSY(t);
  word before = SEQ_SWAP(*(word *)slot, (word)value);
  if (has_barrier) dirty_card(t, slot);
  if (has_barrier) log_overwritten(t, before);
  return (void *)before;
}

void long_copy_begin(thread *t, size_t words) {
  if (words >= LONG_WORK_SLOTS) long_work_begin(t->world);
}

// Others may have put off a pause for it.
void long_copy_end(thread *t, size_t words) {
  if (words < LONG_WORK_SLOTS) return;
  long_work_end(t->world);
  pace_at_next_safepoint(t);
}

// Word by word, since markers and other threads may be reading.
static void copy_with_barrier(thread *t, word *target, const word *source, size_t count) {
  BUSY(t);
  for (size_t i = 0; t->checks_calls && i < count; i++) check_slot(t, target + i, source[i]);
  for (size_t i = 0; barrier_of(t)->logs_stores && i < count; i++)
    log_overwritten(t, LOAD_ACQUIRE(target[i]));
  for (size_t i = 0; i < count; i += CARD_BYTES / WORD_BYTES) dirty_card(t, target + i);
  dirty_card(t, target + count - 1);
  if ((word)target < (word)source)
    for (size_t i = 0; i < count; i++) STORE_RELEASE(target[i], LOAD_ACQUIRE(source[i]));
  else
    for (size_t i = count; i-- > 0;) STORE_RELEASE(target[i], LOAD_ACQUIRE(source[i]));
}

void ebb_copy_refs(ebb_thread *self, void *to, const void *from, size_t count) {
  thread *t = thread_of(self);
  if (!count) return;
  long_copy_begin(t, count);
  if (slots_have_barrier(t, to, count, *(const word *)from))
    copy_with_barrier(t, to, from, count);
  else
    memmove(to, from, count * WORD_BYTES);
  long_copy_end(t, count);
}

void remember_change(thread *t, word object, bool is_changing) {
  stack *list = is_changing ? &barrier_of(t)->changing : &barrier_of(t)->changed;
  buffers_owe(t, CHANGED_OBJECT_COST);
  if (!stack_push(&t->space->pool, list, object))
    chore_add(t->space, is_changing ? CHORE_CHANGING : CHORE_CHANGED, block_at(t->space, object));
}

void barrier_hand_in(thread *t) {
  shade_overwritten(t);
  stack_publish(&t->space->pool, &barrier_of(t)->changing, &precise_of(t->heap)->changes.changing);
  stack_publish(&t->space->pool, &barrier_of(t)->changed, &precise_of(t->heap)->changes.changed);
}
