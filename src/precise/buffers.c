// A thread's buffers, one for each kind and size of cell.
//
// Invariant: a buffer that has a page has its bit in `loaded`, so that a pause need not look at the
// others. What a hole held is counted as allocated when the hole ends.
#include "precise/mutator.h"
#include "record/recorder.h"

#define FOR_EACH_LOADED(index, t)                                                            \
  for (size_t index = 0;                                                                     \
       (index = bits_find(buffers_of(t)->loaded, index, BUFFER_COUNT, true)) < BUFFER_COUNT; \
       index++)

static buffer *buffer_at(thread *t, size_t index) {
  return &t->fast.buffers[index / SIZE_CLASSES][index % SIZE_CLASSES];
}

static size_t draw_gap(const thread *t) {
  return profile_draw_gap(&t->heap->recorder->profile, buffers_of(t)->sample_rate);
}

// The holes that are open were not cut at a sample.
void buffers_follow_profiler(thread *t) {
  size_t rate = PEEK(t->heap->recorder->profile.rate);
  if (LIKELY(buffers_of(t)->sample_rate == rate)) return;
  buffers_close_holes(t);
  buffers_of(t)->sample_rate = rate;
  buffers_of(t)->until_sample = draw_gap(t);
}

// A hole ends where the next sample falls, and the cell after it is a hole of its own.
static bool advance_to_sample(thread *t, buffer *b, size_t bytes) {
  size_t before_sample = b->is_at_sample ? 0 : buffers_of(t)->until_sample / bytes * bytes;
  bool was_drawn = b->is_at_sample;
  if (!buffer_advance(t->space, b, bytes, size_max(before_sample, bytes))) return false;
  buffers_of(t)->has_sample = !before_sample;
  b->is_at_sample = b->hole_bytes == before_sample && b->limit < b->end;
  if (b->is_at_sample || (buffers_of(t)->has_sample && !was_drawn))
    buffers_of(t)->until_sample = draw_gap(t);
  else if (!was_drawn)
    buffers_of(t)->until_sample -= b->hole_bytes;
  return true;
}

word buffer_take(thread *t, unsigned kind, unsigned size_class) {
  buffer *b = &t->fast.buffers[kind][size_class];
  size_t bytes = class_bytes(size_class);
  if (b->cursor == b->limit) {
    buffers_of(t)->allocated += b->hole_bytes;
    if (!(UNLIKELY(buffers_of(t)->sample_rate) ? advance_to_sample(t, b, bytes)
                                               : buffer_advance(t->space, b, bytes, SIZE_MAX)))
      return 0;
  }
  b->cursor += bytes;
  return b->cursor - bytes + WORD_BYTES;
}

static void note_taken(thread *t, size_t bytes) {
  COUNT(t->world->taken_bytes, bytes);
  buffers_of(t)->unpaced_bytes += bytes;
}

void buffers_owe(thread *t, size_t bytes) {
  if ((buffers_of(t)->owed_bytes += bytes) >= PACE_BYTES) pace_at_next_safepoint(t);
}

// Reusing a cell wipes out its poison, so under `stress` or a memory checker new pages come first.
bool buffer_refill(thread *t, unsigned kind, unsigned size_class, bool may_take_blocks) {
  space *s = t->space;
  buffer *b = &t->fast.buffers[kind][size_class];
  bool reuses = !s->is_checked || PEEK(s->listed_bytes) > QUARANTINE_BYTES;
  uint32_t p = reuses ? buffer_load(s, b, kind, size_class, PAGE_LISTED) : NO_PAGE;
  if (p == NO_PAGE && may_take_blocks) p = buffer_load(s, b, kind, size_class, PAGE_NEW);
  if (p == NO_PAGE) p = buffer_load(s, b, kind, size_class, PAGE_LISTED);
  if (p == NO_PAGE) return false;
  bit_set(buffers_of(t)->loaded, kind * SIZE_CLASSES + size_class);
  note_taken(t, page_free_bytes(&s->pages[p]));
  return true;
}

void buffers_note_lone_cell(thread *t, size_t object_bytes, size_t page_bytes) {
  note_taken(t, page_bytes);
  buffers_of(t)->allocated += object_bytes;
  buffers_of(t)->has_sample =
      buffers_of(t)->sample_rate && buffers_of(t)->until_sample < object_bytes;
  if (buffers_of(t)->sample_rate)
    buffers_of(t)->until_sample =
        buffers_of(t)->has_sample ? draw_gap(t) : buffers_of(t)->until_sample - object_bytes;
}

void buffers_report(thread *t) {
  if (buffers_of(t)->allocated) COUNT(t->world->allocated_bytes, buffers_of(t)->allocated);
  buffers_of(t)->allocated = 0;
}

size_t buffers_unreported(thread *t) {
  size_t bytes = buffers_of(t)->allocated;
  FOR_EACH_LOADED(index, t) bytes += buffer_used_bytes(buffer_at(t, index));
  return bytes;
}

void buffers_close_holes(thread *t) {
  FOR_EACH_LOADED(index, t) {
    buffer *b = buffer_at(t, index);
    buffers_of(t)->allocated += buffer_close_hole(t->space, b, class_bytes(index % SIZE_CLASSES));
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
  memset(buffers_of(t)->loaded, 0, sizeof buffers_of(t)->loaded);
}
