// Statistics. Memory that has gone back to the system is no part of the heap, so none is unmapped.
#include "collect.h"

// The layout is part of the ABI.
typedef struct {
  word heap, free, unmapped, since_collection, before_collection, uncollected, collections;
  word other_markers, reclaimed, reclaimed_before, freed, obtained;
} usage;

static usage usage_now(void) {
  if (!heap) return (usage){0};
  lock();
  static size_t obtained;  // The most that it has been seen to have.
  obtained = size_max(obtained, size_max(space_committed_bytes(&heap->space), heap_bytes()));
  size_t before = PEEK(heap->world.allocated_bytes);
  usage now = {.heap = heap_bytes(),
               .free = heap_bytes() - space_occupied(&heap->space),
               .since_collection = size_less(bytes_allocated(), before),
               .before_collection = before,
               .uncollected = GC_non_gc_bytes,
               .collections = GC_gc_no,
               .other_markers = (word)GC_parallel,
               .reclaimed = cells.reclaimed_bytes,
               .reclaimed_before = cells.reclaimed_before,
               .freed = bytes_freed() - cells.freed_before,
               .obtained = obtained};
  unlock();
  return now;
}

EXPORT word GC_get_gc_no(void) { return GC_gc_no; }
EXPORT size_t GC_get_heap_size(void) { return heap ? heap_bytes() : 0; }
EXPORT size_t GC_get_free_bytes(void) {
  return heap ? size_less(heap_bytes(), space_occupied(&heap->space)) : 0;
}
EXPORT size_t GC_get_unmapped_bytes(void) { return 0; }
EXPORT size_t GC_get_memory_use(void) { return heap ? space_occupied(&heap->space) : 0; }
EXPORT size_t GC_get_bytes_since_gc(void) { return usage_now().since_collection; }
EXPORT size_t GC_get_expl_freed_bytes_since_gc(void) { return usage_now().freed; }
EXPORT size_t GC_get_obtained_from_os_bytes(void) { return usage_now().obtained; }

EXPORT size_t GC_get_total_bytes(void) {
  usage now = usage_now();
  return now.before_collection + now.since_collection;
}

EXPORT unsigned long GC_get_full_gc_total_time(void) {
  return heap ? PEEK(heap->stats.pause_total_ns) / MILLISECOND : 0;
}

EXPORT void GC_get_heap_usage_safe(word *size, word *free, word *unmapped, word *since,
                                   word *total) {
  usage now = usage_now();
  if (size) *size = now.heap;
  if (free) *free = now.free;
  if (unmapped) *unmapped = now.unmapped;
  if (since) *since = now.since_collection;
  if (total) *total = now.before_collection + now.since_collection;
}

// Fields that this version does not know are all ones.
EXPORT size_t GC_get_prof_stats(void *stats, size_t bytes) {
  usage now = usage_now();
  memcpy(memset(stats, 0xff, bytes), &now, size_min(bytes, sizeof now));
  return size_min(bytes, sizeof now);
}
ALIAS(GC_get_prof_stats_unsafe, GC_get_prof_stats);
