// Marks what the program's threads have in hand, or have overwritten: see shade.h.
#include "precise/mutator.h"

// What the program has in hand is live. A full chunk goes where the markers will find it.
ALWAYS_INLINE void shade_slots_in(thread *t, cycle_kind kind, const word *slots, size_t count) {
  if (!cycle_is_marking(t->heap, kind)) return;
  mark_view view = mark_view_of(t, kind);
  for (size_t i = 0; i < count; i++) {
    word object = object_in(view.space, slots[i]);
    uint8_t flags = object ? flags_if_unmarked(view, object) : 0;
    if (!flags) continue;
    if (t->gray[kind].top == t->gray[kind].ceiling) gray_publish(t, kind);
    shade_unmarked(view, object, sure_tag(kind), flags);
  }
}

static void shade_for_program(thread *t, const word *slots, size_t count) {
  BUSY(t);
  shade_slots_in(t, CYCLE_YOUNG, slots, count);
  shade_slots_in(t, CYCLE_FULL, slots, count);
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
