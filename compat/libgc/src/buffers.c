// GC_free, and what becomes of buffers at a collection and when their thread leaves.
//
// Invariant: until it is used again or a collection settles it, a freed cell stays `allocated`, so
// that no thread takes it for a hole.
#include "collect.h"

supply (*shared)[SIZE_CLASSES];
static size_t allocated_by_others, freed_by_others;
static uint32_t deferred;  // The pages of lone cells that were freed beside a cycle.
static size_t deferred_bytes;

// ---- Freeing

static void push_freed(supply *b, word cell, size_t bytes) {
  *(word *)cell = b->freed;
  b->freed = cell;
  b->freed_bytes += (uint32_t)bytes;
}

// With the lock.
static void share_freed(supply *b, supply *pool) {
  for (word cell; (cell = b->freed);) {
    b->freed = *(word *)cell;
    push_freed(pool, cell, 0);
  }
  b->freed_bytes = 0;
}

void lone_cells_free_deferred(void) {
  space *s = cells.space;
  for (deferred_bytes = 0; deferred != NO_PAGE;) {
    word cell = block_start(s, deferred);
    deferred = s->pages[deferred].next;
    bit_clear(s->allocated, granule_at(s, cell));
    bit_clear(s->old, granule_at(s, cell));
    cell_unmark(cell);
    cells.taken_bytes = size_less(cells.taken_bytes, page_around(cell)->cell_bytes);
    page_note_freed(block_at(s, cell));
    spin_lock(&s->lock);
    page_free(s, block_at(s, cell));
    spin_unlock(&s->lock);
  }
}

// A worker may be reading its page's descriptor, so that has to wait, unless it would for ever.
static void free_lone_cell(word cell) {
  space *s = cells.space;
  lock();
  bool is_stalled = (GC_dont_gc || settings.only_on_request) && collector_is_free();
  if (is_stalled && deferred_bytes > heap->pacer.goal) beside_wind_up();
  if (heap->space.phase == PHASE_MARKING) bit_clear(s->allocated, granule_at(s, cell));
  s->pages[block_at(s, cell)].next = deferred;
  deferred = block_at(s, cell);
  deferred_bytes += page_around(cell)->cell_bytes;
  if (heap->space.phase == PHASE_IDLE) lone_cells_free_deferred();
  unlock();
}

// A stop in between would show a mark procedure half an object.
ALWAYS_INLINE void clear_and_push(supply *b, word cell, unsigned kind, size_t bytes) {
  if (kinds[kind].is_zeroed) zero(cell, cell + bytes);
  push_freed(b, cell, bytes);
}

EXPORT void GC_free(void *object) {
  if (!object) return;
  word cell = cell_of_object(object, __func__);
  const page *home = page_around(cell);
  size_t bytes = home->cell_bytes;
  unsigned kind = home->kind, size_class = home->size_class;
  mutator *m = self();
  if (UNLIKELY(PEEK(heap->entries.count) || PEEK(link_count))) cell_forget_entries(cell, bytes);
  if (m == &nobody)
    COUNT(freed_by_others, bytes);
  else
    POKE(m->freed, m->freed + bytes);
  if (!size_class) {
    free_lone_cell(cell);
    return;
  }
  if (m == &nobody) {
    lock();
    clear_and_push(&shared[kind][size_class], cell, kind, bytes);
    unlock();
    return;
  }
  supply *b = supply_of(m, kind, size_class);
  busy_begin(m);
  m->has_buffers = true;
  clear_and_push(b, cell, kind, bytes);
  bool has_too_many = b->freed_bytes > FREED_BYTES_MOST;
  busy_end(m);
  if (!has_too_many) return;
  lock();
  share_freed(b, &shared[kind][size_class]);
  unlock();
}

// ---- At a collection, and when a thread leaves

#define FOR_EACH_BUFFER(m, kind, size_class)                             \
  for (unsigned kind = 0; (m)->has_buffers && kind < kind_count; kind++) \
    for (unsigned size_class = 2; (m)->buffers[kind] && size_class < SIZE_CLASSES; size_class++)

static void drop_hole(mutator *m, buffer *b) {
  m->allocated -= b->limit - b->cursor;
  *b = (buffer){.growth = b->growth};
}

// Where it matters which cells are objects, a stale pointer must not find a freed one.
static void drop_freed(supply *b, unsigned kind) {
  bool matters = kind_is_special(kind) || kind_is_exact(kind);
  for (word cell = b->freed; matters && cell; cell = *(word *)cell) {
    bit_clear(cells.space->allocated, granule_at(cells.space, cell));
    bit_clear(cells.space->old, granule_at(cells.space, cell));
    cell_unmark(cell);
  }
  b->freed = b->freed_bytes = 0;
}

void buffers_settle(void) {
  for (mutator *m = mutators; m; m = m->next) {
    FOR_EACH_BUFFER(m, kind, size_class) {
      supply *b = &m->buffers[kind][size_class];
      if (b->freed) drop_freed(b, kind);
      if (!b->holes.limit) continue;
      if (m == self() || m->is_blocking) drop_hole(m, &b->holes);
      // It may have been stopped halfway through taking the next cell, but needs no more than that.
      buffer holes = b->holes;
      word limit = size_min(holes.limit, holes.cursor + class_bytes(size_class));
      if (holes.cursor < limit) cell_mark(holes.cursor);
      m->allocated -= holes.limit - limit;
      b->holes = (buffer){holes.cursor, limit, .growth = (uint8_t)size_less(holes.growth, 1)};
    }
  }
  for (unsigned kind = 0; kind < kind_count; kind++)
    for (unsigned size_class = 2; size_class < SIZE_CLASSES; size_class++)
      if (shared[kind][size_class].freed) drop_freed(&shared[kind][size_class], kind);
  memset(shared, 0, kind_count * sizeof *shared);
}

void buffers_share_freed(mutator *m) {
  FOR_EACH_BUFFER(m, kind, size_class)
  share_freed(&m->buffers[kind][size_class], &shared[kind][size_class]);
}

// The rest of a hole is left for the threads that come after.
void buffers_give_up(mutator *m) {
  buffers_share_freed(m);
  FOR_EACH_BUFFER(m, kind, size_class) {
    supply *b = &m->buffers[kind][size_class], *pool = &shared[kind][size_class];
    for (word cell = b->holes.cursor; cell < b->holes.limit; cell += class_bytes(size_class))
      push_freed(pool, cell, 0);
    drop_hole(m, &b->holes);
  }
  allocated_by_others += m->allocated;
  COUNT(freed_by_others, m->freed);
}

// ---- Counts

size_t bytes_freed(void) {
  size_t bytes = PEEK(freed_by_others);
  for (const mutator *m = mutators; m; m = m->next) bytes += PEEK(m->freed);
  return bytes;
}

// Open holes count as used, and the total must not fall when that proves wrong.
size_t bytes_allocated(void) {
  static size_t most;
  size_t bytes = allocated_by_others;
  for (const mutator *m = mutators; m; m = m->next) bytes += PEEK(m->allocated);
  return most = size_max(most, bytes);
}

// The caller has the lock.
EXPORT void GC_incr_bytes_allocd(size_t bytes) { allocated_by_others += bytes; }
EXPORT void GC_incr_bytes_freed(size_t bytes) { COUNT(freed_by_others, bytes); }
