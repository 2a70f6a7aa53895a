// A thread's buffers, one for each kind and size of cell.
//
// Invariant: a buffer that has a page has its bit in `loaded`, so that a pause need not look at the
// others. What a hole held is counted as allocated when the hole ends.
#include "mutator/thread.h"

#define FOR_EACH_LOADED(index, t) \
  for (size_t index = 0;          \
       (index = bits_find((t)->loaded, index, BUFFER_COUNT, true)) < BUFFER_COUNT; index++)

static buffer *buffer_at(thread *t, size_t index) {
  return &t->fast.buffers[index / SIZE_CLASSES][index % SIZE_CLASSES];
}

// A hole ends where the next sample falls, and the cell after it is a hole of its own.
static bool advance_to_sample(thread *t, buffer *b, size_t bytes) {
  size_t before_sample = b->is_at_sample ? 0 : t->until_sample / bytes * bytes;
  bool was_drawn = b->is_at_sample;
  if (!buffer_advance(t->space, b, bytes, size_max(before_sample, bytes))) return false;
  t->has_sample = !before_sample;
  b->is_at_sample = b->hole_bytes == before_sample && b->limit < b->end;
  if (b->is_at_sample || (t->has_sample && !was_drawn))
    t->until_sample = t->draw_gap(t);
  else if (!was_drawn)
    t->until_sample -= b->hole_bytes;
  return true;
}

word buffer_take(thread *t, unsigned kind, unsigned size_class) {
  buffer *b = &t->fast.buffers[kind][size_class];
  size_t bytes = class_bytes(size_class);
  if (b->cursor == b->limit) {
    t->allocated += b->hole_bytes;
    if (!(UNLIKELY(t->is_sampling) ? advance_to_sample(t, b, bytes)
                                   : buffer_advance(t->space, b, bytes, SIZE_MAX)))
      return 0;
  }
  b->cursor += bytes;
  return b->cursor - bytes + WORD_BYTES;
}

static void note_taken(thread *t, size_t bytes) {
  COUNT(t->world->taken_bytes, bytes);
  t->unpaced_bytes += bytes;
}

// Reusing a cell wipes out its poison, so under `stress` or a memory checker new pages come first.
bool buffer_refill(thread *t, unsigned kind, unsigned size_class) {
  space *s = t->space;
  buffer *b = &t->fast.buffers[kind][size_class];
  spin_lock(&s->lock);
  bool reuses = !s->is_checked || s->listed_bytes > QUARANTINE_BYTES;
  uint32_t p = reuses ? page_reuse(s, kind, size_class) : NO_PAGE;
  if (p == NO_PAGE) p = buffer_create_page(s, b, kind, size_class);
  if (p == NO_PAGE) p = page_reuse(s, kind, size_class);
  spin_unlock(&s->lock);
  if (p == NO_PAGE) return false;
  buffer_load(s, b, p);
  bit_set(t->loaded, kind * SIZE_CLASSES + size_class);
  note_taken(t, page_free_bytes(&s->pages[p]));
  return true;
}

void buffers_note_lone_cell(thread *t, size_t object_bytes, size_t page_bytes) {
  note_taken(t, page_bytes);
  t->allocated += object_bytes;
  t->has_sample = t->is_sampling && t->until_sample < object_bytes;
  if (t->is_sampling)
    t->until_sample = t->has_sample ? t->draw_gap(t) : t->until_sample - object_bytes;
}

void buffers_report(thread *t) {
  if (t->allocated) COUNT(t->world->allocated_bytes, t->allocated);
  t->allocated = 0;
}

size_t buffers_unreported(thread *t) {
  size_t bytes = t->allocated;
  FOR_EACH_LOADED(index, t) bytes += buffer_used_bytes(buffer_at(t, index));
  return bytes;
}

void buffers_close_holes(thread *t) {
  FOR_EACH_LOADED(index, t) {
    buffer *b = buffer_at(t, index);
    t->allocated += buffer_close_hole(t->space, b, class_bytes(index % SIZE_CLASSES));
    b->is_at_sample = false;
  }
  buffers_report(t);
}

// One that had not filled its page starts again with a shorter.
void buffers_retire(thread *t) {
  buffers_close_holes(t);
  FOR_EACH_LOADED(index, t) {
    buffer *b = buffer_at(t, index);
    *b = (buffer){.growth = (uint8_t)size_less(b->growth, 1)};
  }
  memset(t->loaded, 0, sizeof t->loaded);
}
