// Turns written pages into work for markers. A round goes through the whole heap, a part at a time,
// and leaves a chore for each written block that may hold pointers.
//
// Invariant: a page is protected again before its chore is done, so no store is missed.
#include "collect.h"

#define SCANNED_PER_STEP (32 * MIB)  // Under half a millisecond, if all of it was written.
enum {
  BLOCKS_PER_STEP = 8,
  HEAVY_PARTS = 4,   // Of the heap. If a round finds so much to scan again, the next will too.
  FEW_BLOCKS = 256,  // Written during a round, which a pause can then scan.
};

// Its lock is only tried.
static struct {
  spinlock lock;
  size_t cursor, end;    // In bytes from the heap's base.
  bool is_first;         // Of its cycle. No cell is scanned until it is over.
  bool may_repeat;       // Changes in pauses.
  bool owes_round;       // There is at least one between two pauses.
  size_t found, before;  // Written blocks with marked cells, in this round and the one before.
  bool is_heavy;         // Atomic.
  size_t lifted;         // How far protection has been lifted since marking ended.
} writing;

void round_begin(void) {
  writing.before = writing.owes_round ? SIZE_MAX : writing.found;
  writing.owes_round = false;
  writing.found = 0;
  POKE(writing.cursor, 0);
  POKE(writing.end, PEEK(cells.space->top) * BLOCK_BYTES);
}

bool round_is_over(void) { return LOAD_ACQUIRE(writing.cursor) >= PEEK(writing.end); }

static void note_written(word from, word to) {
  space *s = cells.space;
  if (writing.is_first && !cycle_is_young()) return;
  for (uint32_t b = block_at(s, from); b < block_at(s, to); b++) {
    if (!(LOAD_ACQUIRE(s->flags[b]) & PAGE_TRACED)) continue;
    const page *home = &s->pages[s->page_of[b]];
    writing.found += home->size_class
                         ? bits_count(s->mark, b * BLOCK_GRANULES, (b + 1) * BLOCK_GRANULES) > 0
                         : cell_is_marked(block_start(s, s->page_of[b]));
    if (page_descriptor(home) == home->cell_bytes)
      chore_add(s, CHORE_CHANGED, b);
    else if (page_descriptor(home))
      chore_add(s, CHORE_RESCAN_FULL, s->page_of[b]);
  }
}

static bool try_lock_round(void) { return !SEQ_SWAP(writing.lock.held, 1); }

static void scan_part(size_t from, size_t to) {
  const space *s = cells.space;
  if (writing.is_first && cycle_is_young())
    memcpy(s->mark + from / GRANULE / 64, s->old + from / GRANULE / 64, (to - from) / GRANULE / 8);
  writes_take(s->base + from, s->base + to, note_written);
  if (writing.found > size_max(PEEK(s->blocks_in_use) / HEAVY_PARTS, FEW_BLOCKS))
    POKE(writing.is_heavy, true);
  STORE_RELEASE(writing.cursor, to);
}

bool scan_for_writes(void) {
  if (round_is_over() || !try_lock_round()) return false;
  if (!round_is_over())
    scan_part(writing.cursor, size_min(writing.cursor + SCANNED_PER_STEP, writing.end));
  spin_unlock(&writing.lock);
  return true;
}

bool marks_are_being_copied(void) {
  return cycle_is_beside() && writing.is_first && !round_is_over();
}

bool find_written(marker *m) {
  if (!cycle_is_beside()) return false;
  if (scan_for_writes() || (writing.may_repeat && uncollectable_shade_some(m->thread))) return true;
  int count = 0;
  for (uint32_t b;
       count < BLOCKS_PER_STEP && (b = chore_take(cells.space, CHORE_CHANGED)) != NO_PAGE; count++)
    shade_marked_in_block(m->thread, b);
  return count;
}

// Rounds go on while each leaves the next, and so the pause, much less to do.
bool find_more_written(marker *) {
  if (!writing.may_repeat || SEQ_LOAD(heap->progress[CYCLE_FULL].steppers) > 1 || !try_lock_round())
    return false;
  bool repeats =
      round_is_over() && (writing.owes_round ||
                          (writing.found > FEW_BLOCKS && writing.found < writing.before / 4 * 3));
  if (repeats) round_begin();
  spin_unlock(&writing.lock);
  return repeats;
}

bool writing_is_heavy(void) { return PEEK(writing.is_heavy); }

// Or the program would fault on every page once more, for a young cycle that will not come.
bool lift_some_protection(void) {
  if (!writing_is_heavy() || !try_lock_round()) return false;
  size_t from = writing.lifted,
         to = writing.lifted = size_min(from + SCANNED_PER_STEP, writing.end);
  if (from < to) writes_expect(cells.space->base + from, to - from);
  spin_unlock(&writing.lock);
  return from < to;
}

void rounds_start(void) {
  writing.is_first = true;
  writing.is_heavy = false;
  writing.lifted = 0;
  writing.may_repeat = false;
  round_begin();
}

void rounds_hold(void) { writing.is_first = writing.may_repeat = false; }

void rounds_resume(void) { writing.may_repeat = writing.owes_round = true; }

void rounds_after_fork(void) {
  writing.lock = (spinlock){0};
  writes_after_fork();
}
