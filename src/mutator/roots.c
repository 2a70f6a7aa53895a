// The roots that every pause scans: root frames, registered slots, callbacks and open objects.
#include "mutator/thread.h"

bool word_list_reserve(word_list *list, size_t more) {
  if (list->count + more <= list->capacity) return true;
  size_t capacity = 2 * (list->count + more) + 14;
  word *items = realloc(list->items, capacity * sizeof *items);
  if (!items) return false;
  list->items = items;
  list->capacity = capacity;
  return true;
}

static slot_fn root_visit(const ebb_visitor *v) { return v->root ? v->root : v->slot; }

static void range_visit(ebb_visitor *v, word *first, size_t count) {
  slot_fn visit = root_visit(v);
  for (size_t i = 0; i < count; i++) visit(v, first + i);
}

void frames_visit(ebb_visitor *v, void **frame) {
  slot_fn visit = root_visit(v);
  for (; frame; frame = frame[0]) {
    word *item = (word *)frame + 1;
    for (; *item % 4 == EBB_FRAME_SLOT; item++) visit(v, (word *)*item);
    if (*item % 4 == EBB_FRAME_LAST_SLOT)
      visit(v, (word *)(*item - EBB_FRAME_LAST_SLOT));
    else if (*item % 4 == EBB_FRAME_VALUE)
      scan_fields(v, (const ebb_type *)(*item - EBB_FRAME_VALUE), item[1], visit);
    else
      range_visit(v, item + 1, *item / 4);
  }
}

// An entry of LLVM's is the one before it, a map that begins with a count, and that many slots.
static void shadow_stack_visit(ebb_visitor *v, void **entry) {
  for (; entry; entry = entry[0]) range_visit(v, (word *)entry + 2, *(const uint32_t *)entry[1]);
}

void thread_visit_frames(thread *t, ebb_visitor *v) {
  if (t->frames_are_void) return;
  frames_visit(v, t->fast.roots);
  frames_visit(v, t->home_roots);
  if (t->shadow_stack) shadow_stack_visit(v, *t->shadow_stack);
}

void thread_visit_roots(thread *t, ebb_visitor *v) {
  thread_visit_frames(t, v);
  v->slot(v, &t->coroutine);
  for (size_t i = 0; i < t->monitors.count; i += 2) v->slot(v, &t->monitors.items[i]);
}

void world_visit_registered(world *w, ebb_visitor *v) {
  for (size_t i = 0; i < w->range_capacity; i++)
    range_visit(v, w->ranges[i].first, w->ranges[i].count);
  for (size_t i = 0; i < w->open.count; i++) v->slot(v, &w->open.items[i]);
  for (size_t i = 0; i < w->callbacks.count; i += 2)
    ((ebb_roots_fn)w->callbacks.items[i])(v, (void *)w->callbacks.items[i + 1]);
}

void world_visit_roots(world *w, ebb_visitor *v) {
  for (thread *t = w->threads; t; t = t->next) thread_visit_roots(t, v);
  world_visit_registered(w, v);
}

void **ebb_roots_push(ebb_thread *t, void **frame, size_t count) {
  frame[0] = t->roots;
  frame[1] = (void *)(count * 4 + EBB_FRAME_ARRAY);
  t->roots = frame;
  return memset(frame + 2, 0, count * sizeof *frame);
}

// A pause may be reading the frames that are about to go. Once they are void they stay so, since
// those of C functions are being unwound with no such call.
void ebb_roots_restore_slow(ebb_thread *self, void *frame) {
  carrier *c = carrier_current();
  claim *world_claim = carrier_has(c, thread_of(self)) ? &thread_of(self)->world->claim : NULL;
  carrier_hold_still(c);
  if (world_claim) claim_take(world_claim);
  if (!thread_of(self)->frames_are_void) self->roots = frame;
  if (world_claim) claim_release(world_claim);
  carrier_move_on(c);
}

void ebb_use_shadow_stack(ebb_thread *t, void *chain) { thread_of(t)->shadow_stack = chain; }

// ---- Registered slots: a multiset with linear probing, at most half full.

static size_t range_next(const world *w, size_t i) { return (i + 1) & (w->range_capacity - 1); }
static size_t range_home(const world *w, const word *first) {
  return scramble((word)first) & (w->range_capacity - 1);
}

static void range_insert(world *w, root_range range) {
  size_t i = range_home(w, range.first);
  while (w->ranges[i].first) i = range_next(w, i);
  w->ranges[i] = range;
}

static bool ranges_resize(world *w, size_t capacity) {
  root_range *before = w->ranges, *ranges = calloc(capacity, sizeof *ranges);
  if (!ranges) return false;
  size_t before_capacity = w->range_capacity;
  w->ranges = ranges;
  w->range_capacity = capacity;
  for (size_t i = 0; i < before_capacity; i++)
    if (before[i].first) range_insert(w, before[i]);
  free(before);
  return true;
}

static bool range_remove(world *w, const word *first) {
  if (!w->range_count || !first) return false;
  size_t i = range_home(w, first);
  for (; w->ranges[i].first != first; i = range_next(w, i))
    if (!w->ranges[i].first) return false;
  w->ranges[i] = (root_range){0};
  while (
      w->ranges[i = range_next(w, i)].first) {  // The rest of the cluster may have probed past it.
    root_range later = w->ranges[i];
    w->ranges[i] = (root_range){0};
    range_insert(w, later);
  }
  if (--w->range_count * 16 < w->range_capacity && w->range_capacity > 64)
    ranges_resize(w, w->range_capacity / 2);
  return true;
}

ebb_status ebb_root_range_add(ebb_thread *t, void *first_slot, size_t count) {
  world *w = thread_of(t)->world;
  check_call(thread_of(t), NULL, __func__);
  if (!first_slot || (word)first_slot % WORD_BYTES ||
      count > (SIZE_MAX - (word)first_slot) / WORD_BYTES)
    return fail(EBB_EINVAL, "%zu root slots cannot lie at %p", count, first_slot);
  if (space_contains(w->space, (word)first_slot))
    return fail(EBB_EINVAL, "the root slot %p is inside the heap, where it may move", first_slot);
  spin_lock(&w->roots_lock);
  bool has_room = 2 * w->range_count < w->range_capacity ||
                  ranges_resize(w, size_max(16, 2 * w->range_capacity));
  if (has_room) range_insert(w, (root_range){first_slot, count});
  w->range_count += has_room;
  spin_unlock(&w->roots_lock);
  return has_room ? EBB_OK : fail(EBB_ENOMEM, "malloc failed while registering a root");
}

ebb_status ebb_root_range_remove(ebb_thread *t, void *first_slot) {
  world *w = thread_of(t)->world;
  check_call(thread_of(t), NULL, __func__);
  spin_lock(&w->roots_lock);
  bool found = range_remove(w, first_slot);
  spin_unlock(&w->roots_lock);
  return found ? EBB_OK : fail(EBB_EINVAL, "%p is not a registered root", first_slot);
}

ebb_status ebb_root_add(ebb_thread *t, void *slot) { return ebb_root_range_add(t, slot, 1); }
ebb_status ebb_root_remove(ebb_thread *t, void *slot) { return ebb_root_range_remove(t, slot); }

// ---- Callbacks and open objects: short lists of records that are `width` words long.

static ebb_status listed_root_add(world *w, word_list *list, const word *record, size_t width) {
  spin_lock(&w->roots_lock);
  bool has_room = word_list_reserve(list, width);
  for (size_t i = 0; has_room && i < width; i++) list->items[list->count++] = record[i];
  spin_unlock(&w->roots_lock);
  return has_room ? EBB_OK : fail(EBB_ENOMEM, "malloc failed while registering a root");
}

static bool listed_root_remove(world *w, word_list *list, const word *record, size_t width) {
  spin_lock(&w->roots_lock);
  size_t end = list->count, bytes = width * sizeof *record;
  while (end && memcmp(list->items + end - width, record, bytes) != 0) end -= width;
  if (end) memmove(list->items + end - width, list->items + (list->count -= width), bytes);
  spin_unlock(&w->roots_lock);
  return end;
}

ebb_status ebb_root_callback_add(ebb_thread *t, ebb_roots_fn visit, void *data) {
  world *w = thread_of(t)->world;
  check_call(thread_of(t), NULL, __func__);
  if (!visit) return fail(EBB_EINVAL, "the root callback is NULL");
  return listed_root_add(w, &w->callbacks, (word[]){(word)visit, (word)data}, 2);
}

ebb_status ebb_root_callback_remove(ebb_thread *t, ebb_roots_fn visit, void *data) {
  world *w = thread_of(t)->world;
  check_call(thread_of(t), NULL, __func__);
  if (listed_root_remove(w, &w->callbacks, (word[]){(word)visit, (word)data}, 2)) return EBB_OK;
  return fail(EBB_EINVAL, "no such root callback is registered");
}

// Each pause that collects ends by calling ebb_will_change on every open object again.
ebb_status ebb_open(ebb_thread *t, void *object) {
  world *w = thread_of(t)->world;
  word target = target_of(thread_of(t), object, true, __func__);
  if (!target || listed_root_add(w, &w->open, &target, 1) != EBB_OK) return ebb_error();
  ebb_will_change(t, (void *)target);
  return EBB_OK;
}

ebb_status ebb_close(ebb_thread *t, void *object) {
  world *w = thread_of(t)->world;
  word target = target_of(thread_of(t), object, true, __func__);
  if (!target) return ebb_error();
  return listed_root_remove(w, &w->open, &target, 1)
             ? EBB_OK
             : fail(EBB_ESTATE, "ebb_close: the object is not open");
}
