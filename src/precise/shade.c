// Setting marks, for the marker and for the barriers.
//
// Invariant: a marked object that may need tracing is gray, or on a page that is owed a rescan.
#include "precise/mutator.h"

// One with nothing left to trace is not even read, unless it may be a key: see ephemerons.c.
ALWAYS_INLINE bool needs_tracing(word item, uint8_t flags, bool may_be_key) {
  return ((flags / PAGE_TRACED & ~item / GRAY_TRACED) | may_be_key) & 1;
}

// A full cycle that is running will not trace what grows old, and must not take it for dead.
static NOINLINE void shade_carefully(thread *t, cycle_kind kind, word item) {
  space *s = t->space;
  word object = gray_address(item);
  size_t granule = granule_at(s, object);
  if (!is_unmarked_in(s, kind, object)) return;
  uint8_t flags = flags_at(s, object);
  if (kind == CYCLE_YOUNG && space_marks_survivors(s) && !(item & GRAY_KEPT))
    mark_claim(s->mark, granule, s->marks_in_turn);
  if (mark_claim(item & GRAY_KEPT ? s->kept : marks_of(s, kind), granule, s->marks_in_turn) &&
      needs_tracing(item, flags, SEQ_LOAD(s->has_awaited_keys)))
    gray_push(t, kind, item | gray_size_hint(flags));
}

// The same, with what it reads in registers. It stops at an item that needs more, and returns that.
ALWAYS_INLINE const word *shade_quickly(thread *t, cycle_kind kind, const word *next,
                                        const word *end, bool has_turn) {
  space *s = t->space;
  stack *gray = &t->gray[kind];
  uint64_t *marks = marks_of(s, kind);
  const uint8_t *all_flags = s->flags,
                young_flags = kind == CYCLE_YOUNG ? s->judged_flag : s->young_flags;
  bool marks_both = kind == CYCLE_YOUNG && space_marks_survivors(s),
       has_keys = SEQ_LOAD(s->has_awaited_keys);
  word base = s->base, *top = gray->top;
  size_t room = (size_t)(gray->ceiling - top);
  if ((size_t)(end - next) > room) end = next + room;
  for (; next < end; next++) {
    word item = *next, object = gray_address(item);
    size_t granule = (object - base) / GRANULE;
    uint8_t flags = PEEK(all_flags[granule / BLOCK_GRANULES]);
    if (UNLIKELY(item & GRAY_KEPT)) break;
    if (kind == CYCLE_YOUNG ? !(flags & young_flags)
                            : !flags || ((flags & young_flags) && !cell_is_old(s, object)))
      continue;
    if (UNLIKELY(marks_both) && !bit_test(marks, granule)) mark_claim(s->mark, granule, has_turn);
    bool is_first = mark_claim(marks, granule, has_turn);
    *top = item | gray_size_hint(flags);
    top +=
        is_first & needs_tracing(item, flags, has_turn ? has_keys : SEQ_LOAD(s->has_awaited_keys));
  }
  gray->top = top;
  return next;
}

void shade_all(thread *t, cycle_kind kind, const word *items, size_t count) {
  if (!count) return;
  bool has_turn = marks_begin(t->space);
  for (const word *end = items + count; items < end;) {
    items = !has_turn             ? shade_quickly(t, kind, items, end, false)
            : kind == CYCLE_YOUNG ? shade_quickly(t, CYCLE_YOUNG, items, end, true)
                                  : shade_quickly(t, CYCLE_FULL, items, end, true);
    if (items < end) shade_carefully(t, kind, *items++);
  }
  marks_end(t->space);
}

// ---- For the program's threads

// What the program has in hand is live. A full chunk goes where the markers will find it.
static void shade_for_program(thread *t, const word *slots, size_t count) {
  const space *s = t->space;
  word unmarked[OVERWRITTEN_MOST];
  BUSY(t);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++) {
    size_t found = 0;
    if (!cycle_is_marking(t->heap, kind)) continue;
    for (size_t i = 0; i < count; i++) {
      word object = object_in(s, slots[i]);
      if (object && is_unmarked_in(s, kind, object))
        unmarked[found++] = kind == CYCLE_YOUNG ? object | GRAY_SURE : object;
    }
    if (found > (size_t)(t->gray[kind].ceiling - t->gray[kind].top)) gray_publish(t, kind);
    shade_all(t, kind, unmarked, found);
  }
}

void shade(thread *t, word bits) {
  if (barrier_of(t)->logs_stores && bits) shade_for_program(t, &bits, 1);
}

void shade_if_object(thread *t, word address) {
  space *s = t->space;
  shade(t, object_guessed_at(s, address, s->phase == PHASE_MARKING ? PAGE_IN_USE : s->judged_flag));
}

// Testing marks in batches overlaps the cache misses, and most are marked already.
NOINLINE void shade_overwritten(thread *t) {
  const space *s = t->space;
  thread_barrier *barrier = barrier_of(t);
  const uint64_t *marks = s->phase == PHASE_MARKING ? s->mark : s->old;
  BUSY(t);
  for (size_t i = 0; i < barrier->overwritten_count; i++)
    __builtin_prefetch(&marks[granule_at(s, barrier->overwritten[i]) / 64]);
  if (barrier->overwritten_count)
    shade_for_program(t, barrier->overwritten, barrier->overwritten_count);
  barrier->overwritten_count = 0;
}
