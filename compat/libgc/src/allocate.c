// Allocation. A thread has one of the engine's buffers for each size and kind, and takes the lock
// only for its next page.
#include "collect.h"

// A thread's first page of one size is as large, so it holds at most twice what it has taken.
#define SHARED_BYTES_MOST BLOCK_BYTES

typedef struct {
  unsigned kind;
  size_t bytes;      // Exactly those of a cell.
  size_t alignment;  // If it is more than a block's.
} request;

ALWAYS_INLINE bool open_hole(mutator *m, buffer *b, unsigned kind, size_t bytes, bool takes_one) {
  if (!buffer_advance(cells.space, b, bytes, takes_one ? bytes : SIZE_MAX)) return false;
  if (kinds[kind].is_zeroed && !b->is_clean) zero(b->cursor, b->limit);
  POKE(m->allocated, m->allocated + b->hole_bytes);
  return true;
}

ALWAYS_INLINE word freed_pop(mutator *m, supply *b, size_t bytes) {
  word cell = b->freed;
  if (!cell) return 0;
  b->freed = *(word *)cell;
  b->freed_bytes = (uint32_t)size_less(b->freed_bytes, bytes);
  *(word *)cell = 0;
  POKE(m->allocated, m->allocated + bytes);
  return cell;
}

// From the open hole, the freed cells, or the next hole of its page.
ALWAYS_INLINE word buffer_pop(mutator *m, supply *b, unsigned kind, size_t bytes, bool takes_one) {
  if (b->holes.cursor == b->holes.limit && b->freed) return freed_pop(m, b, bytes);
  if (b->holes.cursor == b->holes.limit && !open_hole(m, &b->holes, kind, bytes, takes_one))
    return 0;
  b->holes.cursor += bytes;
  return b->holes.cursor - bytes;
}

// ---- More room. All of this needs the lock.

static bool may_grow(size_t bytes) {
  return space_footprint(cells.space) + bytes <= settings.heap_most;
}

// A cell is `allocated` a moment before its hole is zeroed. A marker or a fork's child that came
// upon it then would take old bytes for a descriptor or a closure.
static void zero_free_cells(buffer *b, uint32_t p) {
  FOR_EACH_CELL(cell, cells.space, p) {
    if (!cell_is_used(cell)) zero(cell, cell + step_);
  }
  b->is_clean = true;
}

static bool load_page(buffer *b, unsigned kind, unsigned size_class, page_source source) {
  uint32_t p = buffer_load(cells.space, b, kind, size_class, source);
  if (p == NO_PAGE) return false;
  cells.taken_bytes += page_free_bytes(&cells.space->pages[p]);
  writes_expect(block_start(cells.space, p), cells.space->pages[p].block_count * BLOCK_BYTES);
  if (kind > KIND_NORMAL && kinds[kind].is_zeroed && !b->is_clean) zero_free_cells(b, p);
  if (source == PAGE_NEW) page_note_created(p);
  if (source == PAGE_NEW) heap_note_growth();
  return true;
}

static bool take_freed_or_listed(supply *b, unsigned kind, unsigned size_class) {
  if (b->freed) return true;  // By a callback of the client's.
  word freed = shared[kind][size_class].freed;
  shared[kind][size_class].freed = 0;
  return (b->freed = freed) || load_page(&b->holes, kind, size_class, PAGE_LISTED);
}

// A cycle that runs beside the program has to start while there are still pages to fill.
static bool buffer_restock(supply *b, unsigned kind, size_t bytes) {
  unsigned size_class = class_of(bytes);
  bool looks_first = !settings.wants_short_pauses;
  if (looks_first && take_freed_or_listed(b, kind, size_class)) return true;
  bool has_collected = collect_if_due(page_bytes_after(bytes, b->holes.growth));
  if ((has_collected || !looks_first) && take_freed_or_listed(b, kind, size_class)) return true;
  // Nothing moves, so one survivor keeps its whole page from the other sizes.
  if (cells.is_scattered || !may_grow(page_bytes_after(bytes, b->holes.growth)))
    b->holes.growth = 0;
  return may_grow(page_bytes_after(bytes, b->holes.growth)) &&
         load_page(&b->holes, kind, size_class, PAGE_NEW);
}

static uint32_t reserve_blocks(request r) {
  space *s = cells.space;
  size_t bytes = r.bytes + size_less(r.alignment, BLOCK_BYTES);
  collect_if_due(r.bytes);
  uint32_t first = may_grow(bytes) ? lone_cell_reserve(s, bytes) : NO_PAGE;
  if (first == NO_PAGE || !r.alignment) return first;
  uint32_t aligned = block_at(s, round_up(block_start(s, first), r.alignment));
  uint32_t end = aligned + blocks_for(r.bytes), reserved_end = first + blocks_for(bytes);
  spin_lock(&s->lock);
  if (first < aligned) blocks_free(s, first, aligned - first);
  if (end < reserved_end) blocks_free(s, end, reserved_end - end);
  spin_unlock(&s->lock);
  return aligned;
}

// ---- Taking a cell. In both of these, others need not wait for the zeroing.

// Its blocks are no cell until they are zeroed, so a collection need not wait either.
static word take_lone_cell(mutator *m, request r) {
  lock();
  uint32_t first = reserve_blocks(r);
  if (first != NO_PAGE) writes_expect(block_start(cells.space, first), r.bytes);
  unlock();
  if (first == NO_PAGE) return 0;
  if (kinds[r.kind].is_zeroed) blocks_zero(cells.space, first, blocks_for(r.bytes));
  lock();
  word cell = lone_cell_make(cells.space, r.kind, first, r.bytes);
  __asm__ __volatile__("" : "+r"(cell));
  cells.taken_bytes += r.bytes;
  POKE(m->allocated, m->allocated + r.bytes);
  page_note_created(first);
  heap_note_growth();
  unlock();
  return cell;
}

static word take_with_lock(mutator *m, request r) {
  if (r.bytes > CLASS_BYTES_MOST || r.alignment) return take_lone_cell(m, r);
  supply *b = supply_of(m, r.kind, class_of(r.bytes));
  bool is_shared = b->shared_bytes < SHARED_BYTES_MOST,
       takes_one = is_shared || kind_is_exact(r.kind);
  if (is_shared) b->shared_bytes += (uint32_t)r.bytes;
  if (is_shared) b = &shared[r.kind][class_of(r.bytes)];
  lock();
  m->has_buffers |= !is_shared;
  word cell = buffer_pop(m, b, r.kind, r.bytes, takes_one);
  bool has_room = !cell && buffer_restock(b, r.kind, r.bytes);
  if (has_room && is_shared) cell = buffer_pop(m, b, r.kind, r.bytes, takes_one);
  busy_begin(m);
  unlock();
  if (has_room && !is_shared) cell = buffer_pop(m, b, r.kind, r.bytes, takes_one);
  __asm__ __volatile__("" : "+r"(cell));
  busy_end(m);
  return cell;
}

static bool collect_for_full_heap(void) {
  lock();
  // Large cells that have been freed wait for it, even if collection has been disabled since.
  bool was_beside = cycle_is_beside() && collector_is_free();
  if (was_beside) beside_wind_up();
  bool collected =
      (!settings.only_on_request && collect(CAUSE_FULL_HEAP, never_stop)) || was_beside;
  unlock();
  return collected;
}

static void collect_for_stress(void) {
  static unsigned allocations;
  if (COUNT(allocations, 1) % settings.stress || settings.only_on_request) return;
  lock();
  if (cycle_is_beside())
    beside_keep_pace(true);
  else if (!beside_try_start(CAUSE_STRESS, 0, true))
    collect(CAUSE_STRESS, never_stop);
  unlock();
}

static NOINLINE word take_cell(request r) {
  mutator *m = mutator_current();
  if (settings.stress) collect_for_stress();
  finalizers_attend();
  word cell = take_with_lock(m, r);
  // What finalizers let go of takes a second collection to free.
  for (int round = 0; !cell && round < 2 && collect_for_full_heap(); round++) {
    bool finalized = finalizers_attend();
    cell = take_with_lock(m, r);
    if (!finalized) break;
  }
  return cell;
}

size_t cell_bytes_for(size_t bytes) {
  return bytes <= CLASS_BYTES_MOST ? class_bytes(granule_class_of(bytes))
                                   : round_up(bytes, BLOCK_BYTES);
}

static void *out_of_memory(size_t bytes) {
  warn("ebb: out of memory for an object of %lu bytes\n", bytes);
  snapshot_for_full_heap();
  return GC_oom_fn(bytes);
}

NOINLINE void *allocate_kind(size_t bytes, unsigned kind) {
  mutator *m = self();
  if (UNLIKELY(m == &nobody)) m = mutator_current();
  if (UNLIKELY(bytes > PTRDIFF_MAX)) return out_of_memory(bytes);
  size_t padded = bytes + settings.padding;
  word cell = 0;
  if (padded <= CLASS_BYTES_MOST && !settings.stress) {
    unsigned size_class = granule_class_of(padded);
    supply *b = supply_of(m, kind, size_class);
    busy_begin(m);
    cell = buffer_pop(m, b, kind, class_bytes(size_class), kind_is_exact(kind));
    __asm__ __volatile__("" : "+r"(cell));
    busy_end(m);
  }
  if (!cell) cell = take_cell((request){kind, cell_bytes_for(padded), 0});
  return cell ? (void *)cell : out_of_memory(bytes);
}

// A page begins a block, and a size that is a multiple of a power of two has a class that is too.
void *allocate_aligned(size_t bytes, size_t alignment) {
  mutator_current();
  if (bytes > PTRDIFF_MAX / 2 || alignment > PTRDIFF_MAX / 2) return out_of_memory(bytes);
  size_t padded = round_up(size_max(bytes + settings.padding, 1), size_min(alignment, BLOCK_BYTES));
  if (alignment <= BLOCK_BYTES) return allocate_kind(padded - settings.padding, KIND_NORMAL);
  word cell = take_cell((request){KIND_NORMAL, padded, alignment});
  return cell ? (void *)cell : out_of_memory(bytes);
}

// Up to EXACT_BYTES. The classes go by words at first, and then by granules.
ALWAYS_INLINE size_t class_of_granules(size_t granules) {
  return granules + size_min(granules, EBB_EXACT_MAX / GRANULE);
}

// Such cells come back only through GC_free, so that list is the place to look first.
ALWAYS_INLINE void *allocate_uncollectable(size_t bytes, unsigned kind) {
  mutator *m = self_if_cached();
  if (UNLIKELY(bytes >= EXACT_BYTES || !m->buffers[kind])) return allocate_kind(bytes, kind);
  size_t granules = (bytes + settings.padding + GRANULE - 1) / GRANULE;
  busy_begin(m);
  word cell = freed_pop(m, &m->buffers[kind][class_of_granules(granules)], granules * GRANULE);
  __asm__ __volatile__("" : "+r"(cell));
  busy_end(m);
  return cell ? (void *)cell : allocate_kind(bytes, kind);
}

// A collection that stops the thread here keeps the next cell, so this one is either still
// in the buffer or already in a register.
ALWAYS_INLINE void *allocate_common(size_t bytes, unsigned kind) {
  if (LIKELY(bytes < EXACT_BYTES)) {
    size_t granules = (bytes + settings.padding + GRANULE - 1) / GRANULE;
    buffer *b = &self_if_cached()->common[kind][class_of_granules(granules)].holes;
    word cell = b->cursor;
    if (LIKELY(cell != b->limit)) {
      b->cursor = cell + granules * GRANULE;
      // Pages are mostly taken in order, and the next is zeroed all at once.
      __builtin_prefetch((char *)cell + (kind == KIND_ATOMIC ? 8 * CACHE_LINE : SMALL_PAGE_BYTES),
                         1);
      __asm__ __volatile__("" : "+r"(cell) : : "memory");
      return (void *)cell;
    }
  }
  return allocate_kind(bytes, kind);
}

EXPORT void *GC_malloc(size_t bytes) { return allocate_common(bytes, KIND_NORMAL); }
EXPORT void *GC_malloc_atomic(size_t bytes) { return allocate_common(bytes, KIND_ATOMIC); }
EXPORT void *GC_malloc_uncollectable(size_t bytes) {
  return allocate_uncollectable(bytes, KIND_UNCOLLECTABLE);
}
EXPORT void *GC_malloc_atomic_uncollectable(size_t bytes) {
  return allocate_uncollectable(bytes, KIND_ATOMIC_UNCOLLECTABLE);
}
EXPORT void *GC_malloc_kind(size_t bytes, unsigned kind) {
  return kind <= KIND_NORMAL ? allocate_common(bytes, kind)
                             : allocate_kind(bytes, kind_checked(kind));
}

ALIAS(GC_malloc_ignore_off_page, GC_malloc);
ALIAS(GC_malloc_stubborn, GC_malloc);
ALIAS(GC_malloc_atomic_ignore_off_page, GC_malloc_atomic);
ALIAS(GC_malloc_kind_global, GC_malloc_kind);
ALIAS(GC_generic_malloc, GC_malloc_kind);
ALIAS(GC_generic_malloc_ignore_off_page, GC_malloc_kind);
ALIAS(GC_generic_or_special_malloc, GC_malloc_kind);
ALIAS(GC_generic_malloc_uncollectable, GC_malloc_kind);

// ---- Lists for the client's own fast path

// Links what the buffer has after `first`, up to a batch.
static void link_batch(mutator *m, supply *b, unsigned kind, size_t bytes, word first) {
  word last = first;
  for (size_t linked = bytes; linked < CLIENT_LIST_BYTES; linked += bytes) {
    word cell = buffer_pop(m, b, kind, bytes, false);
    if (!cell) break;
    last = *(word *)last = cell;
    word next = b->holes.cursor,
         end = size_min(b->holes.limit, next + size_less(CLIENT_LIST_BYTES, linked + bytes));
    for (; next < end; next += bytes) last = *(word *)last = next;
    linked += next - b->holes.cursor;
    b->holes.cursor = next;
  }
  *(word *)last = 0;
}

EXPORT void GC_generic_malloc_many(size_t asked, unsigned kind, word *list) {
  mutator *m = mutator_current();
  size_t bytes = cell_bytes_for(size_min(asked, PTRDIFF_MAX));
  bool is_batched = bytes < CLIENT_LIST_BYTES && !kind_is_exact(kind_checked(kind));
  supply *b = is_batched ? supply_of(m, kind, class_of(bytes)) : NULL;
  if (b) b->shared_bytes = SHARED_BYTES_MOST;
  busy_begin(m);
  word first = b ? buffer_pop(m, b, kind, bytes, false) : 0;
  if (!first) {
    busy_end(m);
    first = take_cell((request){kind, bytes, 0});
    busy_begin(m);
  }
  if (first && b) link_batch(m, b, kind, bytes, first);
  if (first && !b) *(word *)first = 0;
  *list = first;
  busy_end(m);
}

EXPORT void *GC_malloc_many(size_t bytes) {
  word list = 0;
  mutator_current();
  GC_generic_malloc_many(size_min(bytes, PTRDIFF_MAX) + settings.padding, KIND_NORMAL, &list);
  return (void *)list;
}
