// The write barrier's slow path. A store into an old object keeps three invariants:
//
//   1. Every old slot that holds a young object is remembered, by slot or by its object, unless
//      this nursery is to be promoted in place.
//   2. Whatever was reachable when marking began is marked when it ends. The overwritten value is
//      shaded, or the program could move the only path to it behind the marker. Objects promoted
//      meanwhile are born marked, so stores into young objects log nothing.
//   3. Slots that point into sparse pages are recorded: see heap/sparse.c.
//
// A store is no safepoint, so each of these has a way out when its buffer cannot grow.
#include "mutator/thread.h"

// What a remembered slot or object costs a young collection, in bytes of nursery.
enum { REMEMBERED_SLOT_COST = 16, CHANGED_OBJECT_COST = 256 };

void barrier_configure(thread *t) {
  bool reports_all = t->space->phase == PHASE_MARKING || t->world->checks_calls;
  t->least_recorded = t->world->remembers ? PAGE_YOUNG : PAGE_SPARSE;
  t->fast.watched = reports_all ? PAGE_FREE : t->least_recorded;
}

void gray_overflow(thread *t, word item) {
  space *s = t->space;
  word object = item & ~(word)GRAY_TAGS;
  if (item & GRAY_AMBIGUOUS) object = object_around(s, object, false);
  if (!object) return;
  if (!(item & GRAY_ELEMENTS)) {
    word header = header_load(object);
    size_t bytes = object_bytes(object, header);
    if (!object_claim(s, item & GRAY_KEPT ? s->kept : s->mark, object, header, bytes)) return;
    COUNT(t->world->marked_bytes, bytes);
  }
  COUNT(t->world->mark_overflows, 1);
  chore_add(s, CHORE_RESCAN, home_page(s, object));
}

// Testing marks in batches overlaps the cache misses, and most are marked already.
NOINLINE void shade_overwritten(thread *t) {
  const space *s = t->space;
  for (size_t i = 0; i < t->overwritten_count; i++)
    __builtin_prefetch(&s->mark[word_index(s, t->overwritten[i]) / 64]);
  for (size_t i = 0; i < t->overwritten_count; i++) shade(t, t->overwritten[i]);
  t->overwritten_count = 0;
}

void shade(thread *t, word bits) {
  space *s = t->space;
  word object = s->phase == PHASE_MARKING ? object_in(s, bits) : 0;
  if (!object || object_is_live(s, object)) return;
  BUSY(t);
  if (UNLIKELY(t->gray.top == t->gray.ceiling)) stack_publish(&s->pool, &t->gray, &t->world->gray);
  gray_push(t, object);
}

static NOINLINE void remember_in_new_chunk(thread *t, word *slot) {
  world *w = t->world;
  chunk_pool *pool = &t->space->pool;
  if (PEEK(w->remembered_overflowed)) return;
  COUNT(w->nursery_bytes, t->remembered.top ? CHUNK_WORDS * REMEMBERED_SLOT_COST : 0);
  bool has_share = COUNT(w->remembered_chunks, 1) < w->remembered_chunks_most;
  if (has_share && stack_push(pool, &t->remembered, (word)slot)) return;
  POKE(w->remembered_overflowed, true);
  stack_clear(pool, &t->remembered);
}

// Keeps the three invariants for an old slot that has gone from `before` to `value`.
ALWAYS_INLINE void report_store(thread *t, word *slot, word before, word value) {
  space *s = t->space;
  if (s->phase == PHASE_MARKING && before) {
    t->overwritten[t->overwritten_count++] = before;
    if (UNLIKELY(t->overwritten_count == OVERWRITTEN_MAX)) shade_overwritten(t);
  }
  word object = object_in(s, value);
  if (!object || state_at(s, object) < t->least_recorded) return;
  if (!object_is_young(s, object)) {
    sparse_record_if_needed(s, object, (word)slot);
    return;
  }
  word old = object_in(s, before);
  if (old && object_is_young(s, old)) return;  // It is remembered already.
  if (UNLIKELY(t->remembered.top == t->remembered.ceiling))
    remember_in_new_chunk(t, slot);
  else
    *t->remembered.top++ = (word)slot;
}

ALWAYS_INLINE bool slot_is_old(const space *s, const word *slot) {
  return LIKELY(state_at(s, (word)slot) == PAGE_OLD) || !slot_is_young(s, (word)slot);
}

ALWAYS_INLINE bool store_needs_report(thread *t, word *slot, word value) {
  if (!space_contains(t->space, (word)slot)) {
    if (UNLIKELY(t->checks_calls)) check_not_foreign(t, (word)slot, "a barrier");
    return false;
  }
  if (UNLIKELY(t->checks_calls)) check_store(t, slot, value);
  return slot_is_old(t->space, slot);
}

ALWAYS_INLINE void store_and_report(thread *t, word *slot, word value, bool is_old) {
  BUSY(t);
  // acquire: pairs with the store of a young object, and so shows the state of its page.
  word before = LOAD_ACQUIRE(*slot);
  STORE_RELEASE(*slot, value);  // As in ebb_store.
  if (is_old) report_store(t, slot, before, value);
}

void barrier_update(thread *t, word *slot, word value) {
  store_and_report(t, slot, value, slot_is_old(t->space, slot));
}

void ebb_store_slow(ebb_thread *t, void *slot, void *value) {
  if (store_needs_report(thread_of(t), slot, (word)value))
    store_and_report(thread_of(t), slot, (word)value, true);
  else
    STORE_RELEASE(*(word *)slot, (word)value);
}

int ebb_cas(ebb_thread *t, void *slot, void *expected, void *desired) {
  bool is_old = store_needs_report(thread_of(t), slot, (word)desired);
  BUSY(thread_of(t));
  word before = (word)expected;
  if (!SEQ_CAS(*(word *)slot, before, (word)desired)) return 0;
  if (is_old) report_store(thread_of(t), slot, before, (word)desired);
  return 1;
}

void *ebb_exchange(ebb_thread *t, void *slot, void *value) {
  bool is_old = store_needs_report(thread_of(t), slot, (word)value);
  BUSY(thread_of(t));
  word before = SEQ_SWAP(*(word *)slot, (word)value);
  if (is_old) report_store(thread_of(t), slot, before, (word)value);
  return (void *)before;
}

void ebb_copy_refs(ebb_thread *t, void *to, const void *from, size_t count) {
  if (!count) return;
  void **target = to;
  const word *source = from;
  if (!store_needs_report(thread_of(t), to, *source))
    memmove(to, from, count * WORD_BYTES);
  else if ((word)to < (word)from)
    for (size_t i = 0; i < count; i++) (ebb_store)(t, target + i, ebb_load_acquire(source + i));
  else
    for (size_t i = count; i-- > 0;) (ebb_store)(t, target + i, ebb_load_acquire(source + i));
}

void remember_change(thread *t, word object) {
  COUNT(t->world->nursery_bytes, CHANGED_OBJECT_COST);
  if (stack_push(&t->space->pool, &t->changed, object)) return;
  POKE(t->world->changed_overflowed, true);
  POKE(t->world->remembered_overflowed, true);
}
