// What a thread does when the heap has no room for what it wants. The pause goal gives way here,
// step by step, and only as far as it must.
//
// Invariant: it fails only after a last resort that began after the request, or a stop that is
// jammed, and it always ends.
#include "precise/collect.h"

typedef struct {
  bool made_room;  // Which another thread may yet take first.
  bool may_have_left_garbage;
  size_t live;
} resort_outcome;

// A page of large cells that is split loses part of a block at each cut, for as long as its cells
// are in use, and those losses add up. So of the sizes that are still in demand, no more are split
// than it takes, unless that keeps proving too little.
static void split_for_room(ebb_heap *h, room_wanted wanted) {
  space *s = &h->space;
  precise_heap *precise = precise_of(h);
  uint64_t cycles = h->full.finished - precise->last_resort_at;
  precise->resort_excess = resort_excess_after(precise->resort_excess, cycles);
  precise->last_resort_at = h->full.finished;
  size_t spare = blocks_to_spare(precise->resort_excess);
  bool is_enough = blocks_allowed(s) >= spare && wanted.has_room(s, wanted.request);
  size_t splits = 0, next_look = 1;  // A look goes through every gap.
  space_forget_lists(s);
  FOR_EACH_PAGE(p, s) {
    const page *each = &s->pages[p];
    if (is_enough || each->cell_bytes <= EBB_SMALL_MAX || each->old_count == each->cell_count) {
      page_file(s, p, true);
      continue;
    }
    page_split(s, p);
    if (++splits < next_look) continue;
    next_look += 1 + splits / 4;
    is_enough = blocks_allowed(s) >= spare && wanted.has_room(s, wanted.request);
  }
}

static resort_outcome last_resort(thread *t, room_wanted wanted) {
  ebb_heap *h = t->heap;
  pause_record p;
  if (!pause_begin(&p, t, CAUSE_FULL_HEAP)) return (resort_outcome){.live = SIZE_MAX};
  size_t due = lifetime_of(h)->due.count, live_before = h->stats.live_bytes;
  collect_and_compact(&p, true);
  split_for_room(h, wanted);
  resort_outcome outcome = {wanted.has_room(t->space, wanted.request),
                            lifetime_of(h)->due.count > due || h->stats.live_bytes < live_before,
                            h->stats.live_bytes + entry_bytes(h)};
  pause_end(&p);
  entries_trim(t);
  return outcome;
}

// A little room, again and again, is no use.
static bool is_thrashing(const ebb_heap *h) {
  return h->space.is_full && PEEK(precise_of(h)->brimming_stalls) >= BRIMMING_STALLS_MOST;
}

static word take_unless_thrashing(thread *t, room_wanted wanted, bool is_last_chance) {
  return is_thrashing(t->heap) ? 0 : wanted.take(t, wanted.request, is_last_chance);
}

// Objects kept for their finalizers shield soft references, and are garbage once those have run.
// A weak map's entry, too, goes a cycle after its key, which a reader may have kept until now.
static word take_after_last_resort(thread *t, room_wanted wanted) {
  size_t least_live = SIZE_MAX;
  bool had_second_chance = false;
  for (int attempts = 0, fruitless = 0; attempts < LAST_RESORTS_MOST;) {
    uint64_t run_before = PEEK(precise_of(t->heap)->finalizer.run);
    resort_outcome outcome = last_resort(t, wanted);
    word taken = take_unless_thrashing(t, wanted, true);
    if (taken && !outcome.made_room) POKE(precise_of(t->heap)->is_packed, true);
    if (taken) return taken;
    fruitless = outcome.live < least_live ? 0 : fruitless + 1;
    least_live = size_min(least_live, outcome.live);
    bool goes_on =
        fruitless < FRUITLESS_WAITS_MOST && (finalizers_await_progress(t, run_before) ||
                                             (outcome.may_have_left_garbage && !had_second_chance));
    had_second_chance |= outcome.may_have_left_garbage;
    if (!goes_on && (!outcome.made_room || is_thrashing(t->heap))) break;
    attempts += !goes_on;
  }
  return 0;
}

static void await_resorter(thread *t, int64_t deadline) {
  precise_heap *precise = precise_of(t->heap);
  (void)SLEEP_UNTIL(t, &precise->resort_ended, !SEQ_LOAD(precise->resorter), deadline);
}

// Not for a finalizer that takes long: it may be waiting for a lock of this thread's.
static void give_way_to_resorter(thread *t) {
  const finalizer_thread *f = &precise_of(t->heap)->finalizer;
  while (room_is_spoken_for(t)) {
    int64_t began = PEEK(f->began), now = os_now();
    if (began && now - began > FINALIZER_BRIEF_NS) return;
    await_resorter(t, now + FINALIZER_BRIEF_NS);
  }
}

// Or other threads would take the room that finalizers make, and it would seem that they made none.
static word take_in_turn(thread *t, room_wanted wanted) {
  precise_heap *precise = precise_of(t->heap);
  if (t->helper) return take_after_last_resort(t, wanted);
  word taken = 0;
  for (thread *none = NULL; !SEQ_CAS(precise->resorter, none, t); none = NULL) {
    await_resorter(t, EBB_FOREVER);
    if ((taken = take_unless_thrashing(t, wanted, false))) return taken;
  }
  taken = take_after_last_resort(t, wanted);
  SEQ_STORE(precise->resorter, NULL);
  bell_ring(&precise->resort_ended);
  return taken;
}

// What is under way may be enough, and a young cycle is the cheapest to begin.
static word take_without_new_full_cycle(thread *t, room_wanted wanted) {
  const space *s = t->space;
  word taken = 0;
  const young_cycle *young = &precise_of(t->heap)->young;
  for (uint64_t running = young->started;
       young->finished < running &&
       cycle_drive(t, CAUSE_FULL_HEAP, INTENT_FINISH_YOUNG, EBB_FOREVER);)
    if ((taken = wanted.take(t, wanted.request, false))) return taken;
  bool skips_young = t->heap->pacer.young.rest && s->phase == PHASE_IDLE;
  bool can_stop = skips_young || cycle_run_young(t, CAUSE_FULL_HEAP);
  while (!(taken = wanted.take(t, wanted.request, false)) && can_stop && s->phase != PHASE_IDLE)
    can_stop = cycle_drive(t, CAUSE_FULL_HEAP, INTENT_ADVANCE, EBB_FOREVER);
  return taken;
}

static word take_after_collecting(thread *t, room_wanted wanted) {
  ebb_heap *h = t->heap;
  give_way_to_resorter(t);
  // Or each of those larger cells would cost a last resort.
  word taken = wanted.take(t, wanted.request, PEEK(precise_of(h)->is_packed));
  if (!taken && !h->space.is_full) taken = take_without_new_full_cycle(t, wanted);
  if (taken || !cycle_run(t, CAUSE_FULL_HEAP, EBB_FOREVER)) return taken;
  entries_trim(t);
  unsigned *stalls = &precise_of(h)->brimming_stalls;
  POKE(*stalls, h->space.is_full ? PEEK(*stalls) + 1 : 0);
  if ((taken = take_unless_thrashing(t, wanted, false))) return taken;
  taken = take_in_turn(t, wanted);
  if (!taken) POKE(*stalls, 0);  // What room there is, the program may use to deal with that.
  return taken;
}

word make_room_for(thread *t, room_wanted wanted) {
  ebb_heap *h = t->heap;
  int64_t start = os_now();
  uint64_t paused = PEEK(h->stats.pause_total_ns);
  word taken = take_after_collecting(t, wanted);
  COUNT(h->stats.memory_stalls, 1);
  count_delay_around_pauses(h, DELAY_BY_FULL_HEAP, os_now() - start, paused);
  return taken;
}

static bool has_room_for_entry(space *s, const void *table) {
  return PEEK(((const entry_table *)table)->count) < PEEK(((const entry_table *)table)->capacity) ||
         space_can_overdraw(s, ENTRY_BLOCK_BYTES);
}

static word take_nothing_if_room(thread *t, const void *table, bool) {
  return has_room_for_entry(t->space, table);
}

void prepare_for_duty(thread *t) {
  watch_over_duties(t);
  if (UNLIKELY(t->space->is_full || PEEK(t->space->side_bytes) > t->space->capacity) &&
      !has_room_for_entry(t->space, t->entries))
    make_room_for(t, (room_wanted){take_nothing_if_room, has_room_for_entry, t->entries});
}

static bool has_room_for_external(space *s, const void *bytes) {
  return *(const size_t *)bytes + space_footprint(s) <= space_limit(s);
}

// Added first, so that two threads cannot both be given the last of the room.
static word take_external(thread *t, const void *bytes, bool) {
  const size_t none = 0;
  if (t->space->external_bytes && !has_room_for_external(t->space, bytes)) return false;
  external_add(t->heap, *(const int64_t *)bytes);
  if (!t->space->external_bytes || has_room_for_external(t->space, &none)) return true;
  external_add(t->heap, -*(const int64_t *)bytes);
  return false;
}

bool make_room_for_external(thread *t, size_t bytes) {
  return (!room_is_spoken_for(t) && take_external(t, &bytes, false)) ||
         ((!t->space->external_bytes || bytes < t->space->heap_max) &&
          make_room_for(t, (room_wanted){take_external, has_room_for_external, &bytes}));
}
