// Allocation and GC_free. A thread bumps through the holes of one span per size and kind, which it
// finds in the `used` bits, and takes the lock only for its next span.
#include "libgc.h"

#define FREED_BYTES_MOST (64 * KIB)  // In one buffer. Beyond that, other threads may have them.
#define CACHE_LINE ((size_t)64)
#define BATCH_BYTES (8 * KIB)  // Of a list for the client to allocate from.

// Used under the lock. They serve the uncollectable kinds, one cell at a time so that `used` says
// which are roots, and hold the freed cells that no thread wanted.
static buffer shared[KINDS_MOST][SIZE_CLASSES];
static size_t allocated_by_leavers, freed_by_others;

static buffer *buffer_of(mutator *m, unsigned kind, unsigned size_class) {
  if (UNLIKELY(!m->buffers[kind]))
    m->buffers[kind] = must_have(calloc(SIZE_CLASSES, sizeof(buffer)));
  return &m->buffers[kind][size_class];
}

// Small holes are the common ones, and a call costs more than their stores.
ALWAYS_INLINE void zero(word from, word to) {
  if (to - from > 8 * GRANULE) {
    memset((void *)from, 0, to - from);
    return;
  }
  for (; from < to; from += GRANULE) {
    memset((void *)from, 0, GRANULE);
    __asm__("" : "+r"(from));  // Or the loop becomes a call.
  }
}

// Gives an empty buffer a freed cell, or the next hole of its span.
ALWAYS_INLINE bool buffer_advance(mutator *m, buffer *b, unsigned kind, size_t bytes) {
  const space *s = cells.space;
  if (b->freed) {
    b->cursor = b->freed;
    b->limit = b->cursor + bytes;
    b->freed = *(word *)b->cursor;
    b->freed_bytes = (uint32_t)size_less(b->freed_bytes, bytes);
    *(word *)b->cursor = 0;
  } else {
    word start = b->next;
    while (start < b->end && cell_is_used(start)) start += bytes;
    if ((b->next = start) >= b->end) return false;
    size_t from = word_index(s, start), to = from + bytes / WORD_BYTES;
    if (LIKELY(!settings.stress && !kind_is_uncollectable(kind)))
      to = bits_find(s->used, to, word_index(s, b->end), true);
    bits_set(s->used, from, bytes > CLASS_BYTES ? from + 1 : to);
    b->cursor = start;
    b->limit = b->next = word_address(s, to);
    if (kinds[kind].is_zeroed && !b->is_clean) zero(start, b->limit);
  }
  POKE(m->allocated, m->allocated + (b->limit - b->cursor));
  return true;
}

ALWAYS_INLINE word buffer_pop(mutator *m, buffer *b, unsigned kind, size_t bytes) {
  if (b->cursor == b->limit && !buffer_advance(m, b, kind, bytes)) return 0;
  b->cursor += bytes;
  return b->cursor - bytes;
}

// ---- More room

static bool may_grow(size_t bytes) { return heap_footprint(heap) + bytes <= settings.heap_most; }

// With the lock.
static bool buffer_restock(buffer *b, unsigned kind, size_t bytes, bool may_collect) {
  if (bytes <= CLASS_BYTES) {
    buffer *pool = &shared[kind][class_of(bytes)];
    b->freed = pool->freed;
    pool->freed = 0;
    if (b->freed || span_reuse(b, kind, class_of(bytes))) return true;
  }
  size_t fresh_bytes = span_bytes_for(bytes);
  if (may_collect && collection_is_due(fresh_bytes) && collect(CAUSE_ALLOCATION))
    return buffer_restock(b, kind, bytes, false);
  if (!may_grow(fresh_bytes) || !span_create(b, kind, bytes)) return false;
  collection_note_growth();
  return true;
}

static word take_with_lock(mutator *m, unsigned kind, size_t bytes) {
  buffer lone = {0}, *b = &lone;
  bool is_shared = bytes <= CLASS_BYTES && kind_is_uncollectable(kind);
  if (bytes <= CLASS_BYTES)
    b = is_shared ? &shared[kind][class_of(bytes)] : buffer_of(m, kind, class_of(bytes));
  lock();
  word cell = buffer_pop(m, b, kind, bytes);
  bool has_room = !cell && buffer_restock(b, kind, bytes, true);
  if (has_room && is_shared) cell = buffer_pop(m, b, kind, bytes);
  busy_begin(m);
  unlock();  // Others need not wait for the zeroing.
  if (has_room && !is_shared) cell = buffer_pop(m, b, kind, bytes);
  __asm__ __volatile__("" : "+r"(cell));
  busy_end(m);
  return cell;
}

static bool collect_for_full_heap(void) {
  lock();
  bool collected = !settings.only_on_request && collect(CAUSE_FULL_HEAP);
  unlock();
  return collected;
}

static void collect_for_stress(void) {
  static unsigned allocations;
  if (COUNT(allocations, 1) % settings.stress) return;
  lock();
  if (!settings.only_on_request) collect(CAUSE_STRESS);
  unlock();
}

// A cell of exactly `bytes`, or 0.
static NOINLINE word take_cell(unsigned kind, size_t bytes) {
  mutator *m = mutator_current();
  if (settings.stress) collect_for_stress();
  finalizers_attend();
  word cell = take_with_lock(m, kind, bytes);
  // What finalizers let go of takes a second collection to free.
  for (int round = 0; !cell && round < 2 && collect_for_full_heap(); round++) {
    bool finalized = finalizers_attend();
    cell = take_with_lock(m, kind, bytes);
    if (!finalized) break;
  }
  return cell;
}

static size_t cell_bytes_for(size_t bytes) {
  return bytes <= CLASS_BYTES ? class_bytes(class_of(bytes)) : round_up(bytes, PAGE_BYTES);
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
  if (padded <= CLASS_BYTES && !kind_is_uncollectable(kind) && !settings.stress) {
    unsigned size_class = class_of(padded);
    buffer *b = buffer_of(m, kind, size_class);
    busy_begin(m);
    cell = buffer_pop(m, b, kind, class_bytes(size_class));
    __asm__ __volatile__("" : "+r"(cell));
    busy_end(m);
  }
  if (!cell) cell = take_cell(kind, cell_bytes_for(padded));
  return cell ? (void *)cell : out_of_memory(bytes);
}

// A collection that stops the thread here keeps the rest of the hole, so the cell is either still
// in the buffer or already in a register.
ALWAYS_INLINE void *allocate_common(size_t bytes, unsigned kind) {
  if (LIKELY(bytes < EXACT_BYTES)) {
    size_t granules = (bytes + settings.padding + GRANULE - 1) / GRANULE;
    buffer *b = &self_if_cached()->common[kind][granules];
    word cell = b->cursor;
    if (LIKELY(cell != b->limit)) {
      b->cursor = cell + granules * GRANULE;
      // Pages are mostly taken in order, and the next is zeroed all at once.
      __builtin_prefetch((char *)cell + (kind == KIND_ATOMIC ? 8 * CACHE_LINE : PAGE_BYTES), 1);
      __asm__ __volatile__("" : "+r"(cell) : : "memory");
      return (void *)cell;
    }
  }
  return allocate_kind(bytes, kind);
}

EXPORT void *GC_malloc(size_t bytes) { return allocate_common(bytes, KIND_NORMAL); }
EXPORT void *GC_malloc_atomic(size_t bytes) { return allocate_common(bytes, KIND_ATOMIC); }
EXPORT void *GC_malloc_uncollectable(size_t bytes) {
  return allocate_kind(bytes, KIND_UNCOLLECTABLE);
}
EXPORT void *GC_malloc_atomic_uncollectable(size_t bytes) {
  return allocate_kind(bytes, KIND_ATOMIC_UNCOLLECTABLE);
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

// ---- Lists for the client's own fast path

// Links what the buffer has after `first`, up to a batch.
static void link_batch(mutator *m, buffer *b, unsigned kind, size_t bytes, word first) {
  word last = first;
  for (size_t linked = bytes; linked < BATCH_BYTES;) {
    if (b->cursor == b->limit && !buffer_advance(m, b, kind, bytes)) break;
    word cell = b->cursor, end = size_min(b->limit, cell + BATCH_BYTES - linked);
    for (; cell < end; cell += bytes) last = *(word *)last = cell;
    linked += cell - b->cursor;
    b->cursor = cell;
  }
  *(word *)last = 0;
}

EXPORT void GC_generic_malloc_many(size_t asked, unsigned kind, word *list) {
  mutator *m = mutator_current();
  size_t bytes = cell_bytes_for(size_min(asked, PTRDIFF_MAX));
  bool is_batched =
      bytes < BATCH_BYTES && !kind_is_uncollectable(kind_checked(kind)) && !settings.stress;
  buffer *b = is_batched ? buffer_of(m, kind, class_of(bytes)) : NULL;
  busy_begin(m);
  word first = b ? buffer_pop(m, b, kind, bytes) : 0;
  if (!first) {
    busy_end(m);
    first = take_cell(kind, bytes);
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

// ---- Freeing

static void buffer_push_freed(buffer *b, word cell, size_t bytes) {
  *(word *)cell = b->freed;
  b->freed = cell;
  b->freed_bytes += (uint32_t)bytes;
}

// With the lock.
static void buffer_share_freed(buffer *b, buffer *pool) {
  for (word cell; (cell = b->freed);) {
    b->freed = *(word *)cell;
    buffer_push_freed(pool, cell, 0);
  }
  b->freed_bytes = 0;
}

static void free_lone_cell(word cell, cell_span *span) {
  lock();
  bit_clear(cells.space->used, word_index(cells.space, cell));
  cells.taken_bytes = size_less(cells.taken_bytes, span->cell_bytes);
  span_free(span);
  unlock();
}

// Until it is used again a freed cell stays `used`, so that no thread takes it for a hole.
EXPORT void GC_free(void *object) {
  if (!object) return;
  word cell = cell_of_object(object, __func__);
  cell_span *span = span_at(cell);
  size_t bytes = span->cell_bytes;
  unsigned kind = span->kind;
  mutator *m = self();
  cell_forget_entries(cell, bytes);
  if (m == &nobody)
    COUNT(freed_by_others, bytes);
  else
    POKE(m->freed, m->freed + bytes);
  if (bytes > CLASS_BYTES) {
    free_lone_cell(cell, span);
    return;
  }
  if (kinds[kind].is_zeroed) zero(cell, cell + bytes);
  buffer *pool = &shared[kind][class_of(bytes)];
  if (m == &nobody || kind_is_uncollectable(kind)) {
    lock();
    buffer_push_freed(pool, cell, 0);
    unlock();
    return;
  }
  buffer *b = buffer_of(m, kind, class_of(bytes));
  busy_begin(m);
  buffer_push_freed(b, cell, bytes);
  bool has_too_many = b->freed_bytes > FREED_BYTES_MOST;
  busy_end(m);
  if (!has_too_many) return;
  lock();
  buffer_share_freed(b, pool);
  unlock();
}

// ---- Buffers at a collection, and when their thread leaves

#define FOR_EACH_BUFFER(m, kind, size_class)         \
  for (unsigned kind = 0; kind < KINDS_MOST; kind++) \
    for (unsigned size_class = 1; (m)->buffers[kind] && size_class < SIZE_CLASSES; size_class++)

static void buffer_empty(mutator *m, buffer *b) {
  m->allocated -= b->limit - b->cursor;
  *b = (buffer){0};
}

void buffers_settle(void) {
  for (mutator *m = mutators; m; m = m->next) {
    FOR_EACH_BUFFER(m, kind, size_class) {
      buffer *b = &m->buffers[kind][size_class];
      if (m == self() || m->is_blocking) buffer_empty(m, b);
      for (word cell = b->cursor; cell < b->limit; cell += class_bytes(size_class)) cell_mark(cell);
      *b = (buffer){.cursor = b->cursor, .limit = b->limit};
    }
  }
  for (unsigned kind = KIND_UNCOLLECTABLE; kind_is_uncollectable(kind); kind++)
    for (unsigned size_class = 1; size_class < SIZE_CLASSES; size_class++)
      for (word cell = shared[kind][size_class].freed; cell; cell = *(word *)cell)
        bit_clear(cells.space->used, word_index(cells.space, cell));
  memset(shared, 0, kind_count * sizeof *shared);
}

void buffers_give_up(mutator *m) {
  FOR_EACH_BUFFER(m, kind, size_class) {
    buffer_share_freed(&m->buffers[kind][size_class], &shared[kind][size_class]);
    buffer_empty(m, &m->buffers[kind][size_class]);
  }
  allocated_by_leavers += m->allocated;
  COUNT(freed_by_others, m->freed);
}

size_t bytes_freed(void) {
  size_t bytes = PEEK(freed_by_others);
  for (const mutator *m = mutators; m; m = m->next) bytes += PEEK(m->freed);
  return bytes;
}

// Only the caller's own buffers are sure to hold still.
size_t bytes_allocated(void) {
  size_t bytes = allocated_by_leavers;
  for (const mutator *m = mutators; m; m = m->next) bytes += PEEK(m->allocated);
  FOR_EACH_BUFFER(self(), kind, size_class) {
    const buffer *b = &self()->buffers[kind][size_class];
    bytes -= b->limit - b->cursor;
  }
  return bytes;
}
