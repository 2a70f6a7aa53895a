// The roots that every pause scans: root frames, registered slots, callbacks and open objects.
#include "precise/mutator.h"

static slot_fn root_visit(const ebb_visitor *v) { return v->root ? v->root : v->slot; }

static size_t range_visit(ebb_visitor *v, word *first, size_t count) {
  slot_fn visit = root_visit(v);
  for (size_t i = 0; i < count; i++) visit(v, first + i);
  return count;
}

size_t frame_visit(ebb_visitor *v, void **frame) {
  slot_fn visit = root_visit(v);
  word *item = (word *)frame + 1;
  for (; *item % 4 == EBB_FRAME_SLOT; item++) visit(v, (word *)*item);
  size_t words = (size_t)(item - (word *)frame);
  if (*item % 4 == EBB_FRAME_LAST_SLOT)
    visit(v, (word *)(*item - EBB_FRAME_LAST_SLOT));
  else if (*item % 4 == EBB_FRAME_VALUE)
    scan_fields(v, (const ebb_type *)(*item - *item % 8), item[1], visit);
  else
    words += range_visit(v, item + 1, *item / 4);
  return words;
}

void frames_visit(ebb_visitor *v, void **frame) {
  for (; frame; frame = frame[0]) frame_visit(v, frame);
}

// A frame of LLVM's is the one before it, a map that begins with a count, and that many slots.
size_t shadow_frame_visit(ebb_visitor *v, void **frame) {
  return 2 + range_visit(v, (word *)frame + 2, *(const uint32_t *)frame[1]);
}

void thread_visit_frames(thread *t, ebb_visitor *v) {
  stack_cursor cursor = stack_cursor_for(t);
  memset(cursor.ranges, 0, sizeof cursor.ranges);
  stack_visit_some(&cursor, v, SIZE_MAX);
}

void thread_visit_owned(thread *t, ebb_visitor *v) {
  v->slot(v, &stacks_of(t)->coroutine);
  const word_list *monitors = &mutator_of(t)->monitors;
  for (size_t i = 0; i < monitors->count; i += 2) v->slot(v, &monitors->items[i]);
}

void thread_visit_roots(thread *t, ebb_visitor *v) {
  thread_visit_frames(t, v);
  thread_visit_owned(t, v);
}

void heap_visit_callbacks(ebb_heap *h, ebb_visitor *v) {
  const word_list *callbacks = &precise_of(h)->roots.callbacks;
  for (size_t i = 0; i < callbacks->count; i += 2)
    ((ebb_roots_fn)callbacks->items[i])(v, (void *)callbacks->items[i + 1]);
}

void heap_visit_registered(ebb_heap *h, ebb_visitor *v) {
  root_set *roots = &precise_of(h)->roots;
  for (size_t i = 0; i < roots->range_capacity; i++)
    range_visit(v, roots->ranges[i].first, roots->ranges[i].count);
  for (size_t i = 0; i < roots->open.count; i++) v->slot(v, &roots->open.items[i]);
  heap_visit_callbacks(h, v);
}

void heap_visit_roots(ebb_heap *h, ebb_visitor *v) {
  for (thread *t = h->world.threads; t; t = t->next) thread_visit_roots(t, v);
  heap_visit_registered(h, v);
}

void **ebb_roots_push(ebb_thread *t, void **frame, size_t count) {
  frame[0] = t->roots;
  frame[1] = (void *)(count * 4 + EBB_FRAME_ARRAY);
  t->roots = frame;
  return memset(frame + 2, 0, count * sizeof *frame);
}

void ebb_use_shadow_stack(ebb_thread *t, void *chain) {
  stacks_of(thread_of(t))->shadow_stack = chain;
}
