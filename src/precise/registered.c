// Adding and removing the roots that are on no stack: slots, callbacks and open objects.
//
// Invariant: only a running thread changes them, with their lock, so a pause may read them without.
#include "precise/mutator.h"

static root_set *roots_of(ebb_thread *t) { return &precise_of(thread_of(t)->heap)->roots; }

// ---- Registered slots: a multiset with linear probing, at most half full.

static size_t range_next(const root_set *roots, size_t i) {
  return (i + 1) & (roots->range_capacity - 1);
}
static size_t range_home(const root_set *roots, const word *first) {
  return scramble((word)first) & (roots->range_capacity - 1);
}

static void range_insert(root_set *roots, root_range range) {
  size_t i = range_home(roots, range.first);
  while (roots->ranges[i].first) i = range_next(roots, i);
  roots->ranges[i] = range;
}

static bool ranges_resize(root_set *roots, size_t capacity) {
  root_range *before = roots->ranges, *ranges = calloc(capacity, sizeof *ranges);
  if (!ranges) return false;
  size_t before_capacity = roots->range_capacity;
  roots->ranges = ranges;
  roots->range_capacity = capacity;
  for (size_t i = 0; i < before_capacity; i++)
    if (before[i].first) range_insert(roots, before[i]);
  free(before);
  return true;
}

static bool range_remove(root_set *roots, const word *first) {
  if (!roots->range_count || !first) return false;
  size_t i = range_home(roots, first);
  for (; roots->ranges[i].first != first; i = range_next(roots, i))
    if (!roots->ranges[i].first) return false;
  roots->ranges[i] = (root_range){0};
  // The rest of the cluster may have probed past it.
  while (roots->ranges[i = range_next(roots, i)].first) {
    root_range later = roots->ranges[i];
    roots->ranges[i] = (root_range){0};
    range_insert(roots, later);
  }
  if (--roots->range_count * 16 < roots->range_capacity && roots->range_capacity > 64)
    ranges_resize(roots, roots->range_capacity / 2);
  return true;
}

ebb_status ebb_root_range_add(ebb_thread *t, void *first_slot, size_t count) {
  root_set *roots = roots_of(t);
  check_call(thread_of(t), NULL, __func__);
  if (!first_slot || (word)first_slot % WORD_BYTES ||
      count > (SIZE_MAX - (word)first_slot) / WORD_BYTES)
    return fail(EBB_EINVAL, "%zu root slots cannot lie at %p", count, first_slot);
  if (space_contains(thread_of(t)->space, (word)first_slot))
    return fail(EBB_EINVAL, "the root slot %p is inside the heap, where it may move", first_slot);
  BUSY(thread_of(t));
  spin_lock(&roots->lock);
  bool has_room = 2 * roots->range_count < roots->range_capacity ||
                  ranges_resize(roots, size_max(16, 2 * roots->range_capacity));
  if (has_room) range_insert(roots, (root_range){first_slot, count});
  roots->range_count += has_room;
  spin_unlock(&roots->lock);
  return has_room ? EBB_OK : fail(EBB_ENOMEM, "malloc failed while registering a root");
}

ebb_status ebb_root_range_remove(ebb_thread *t, void *first_slot) {
  root_set *roots = roots_of(t);
  check_call(thread_of(t), NULL, __func__);
  BUSY(thread_of(t));
  spin_lock(&roots->lock);
  bool found = range_remove(roots, first_slot);
  spin_unlock(&roots->lock);
  return found ? EBB_OK : fail(EBB_EINVAL, "%p is not a registered root", first_slot);
}

ebb_status ebb_root_add(ebb_thread *t, void *slot) { return ebb_root_range_add(t, slot, 1); }
ebb_status ebb_root_remove(ebb_thread *t, void *slot) { return ebb_root_range_remove(t, slot); }

// ---- Callbacks and open objects: short lists of records that are `width` words long.

ALWAYS_INLINE ebb_status listed_root_add(ebb_thread *t, word_list *list, const word *record,
                                         size_t width) {
  root_set *roots = roots_of(t);
  BUSY(thread_of(t));
  spin_lock(&roots->lock);
  bool has_room = word_list_reserve(list, width);
  for (size_t i = 0; has_room && i < width; i++) list->items[list->count++] = record[i];
  spin_unlock(&roots->lock);
  return has_room ? EBB_OK : fail(EBB_ENOMEM, "malloc failed while registering a root");
}

ALWAYS_INLINE bool listed_root_remove(ebb_thread *t, word_list *list, const word *record,
                                      size_t width) {
  root_set *roots = roots_of(t);
  BUSY(thread_of(t));
  spin_lock(&roots->lock);
  size_t end = list->count, bytes = width * sizeof *record;
  while (end && memcmp(list->items + end - width, record, bytes) != 0) end -= width;
  if (end) memmove(list->items + end - width, list->items + (list->count -= width), bytes);
  spin_unlock(&roots->lock);
  return end;
}

ebb_status ebb_root_callback_add(ebb_thread *t, ebb_roots_fn visit, void *data) {
  root_set *roots = roots_of(t);
  check_call(thread_of(t), NULL, __func__);
  if (!visit) return fail(EBB_EINVAL, "the root callback is NULL");
  return listed_root_add(t, &roots->callbacks, (word[]){(word)visit, (word)data}, 2);
}

ebb_status ebb_root_callback_remove(ebb_thread *t, ebb_roots_fn visit, void *data) {
  root_set *roots = roots_of(t);
  check_call(thread_of(t), NULL, __func__);
  if (listed_root_remove(t, &roots->callbacks, (word[]){(word)visit, (word)data}, 2)) return EBB_OK;
  return fail(EBB_EINVAL, "no such root callback is registered");
}

// Each pause that collects ends by calling ebb_will_change on every open object again.
ebb_status ebb_open(ebb_thread *t, void *object) {
  root_set *roots = roots_of(t);
  word target = target_of(thread_of(t), object, true, __func__);
  if (!target || listed_root_add(t, &roots->open, &target, 1) != EBB_OK) return ebb_error();
  ebb_will_change(t, (void *)target);
  return EBB_OK;
}

ebb_status ebb_close(ebb_thread *t, void *object) {
  root_set *roots = roots_of(t);
  word target = target_of(thread_of(t), object, true, __func__);
  if (!target) return ebb_error();
  return listed_root_remove(t, &roots->open, &target, 1)
             ? EBB_OK
             : fail(EBB_ESTATE, "ebb_close: the object is not open");
}

void roots_destroy(root_set *roots) {
  free(roots->ranges);
  free(roots->callbacks.items);
  free(roots->open.items);
}
