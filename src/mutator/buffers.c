// A thread's allocation buffers. Each is a hole on a nursery page that the thread has to itself.
// What a buffer leaves unfilled behind it becomes a filler, so the page can be walked up to its
// top.
#include "mutator/thread.h"

static void hole_close(thread *t, hole *h) {
  t->allocated += h->cursor - h->start;
  write_filler(h->cursor, h->end);
}

static void hole_retire(thread *t, hole *h) {
  if (!h->start) return;
  space *s = t->space;
  uint32_t p = page_at(s, h->start);
  t->allocated += h->cursor - h->start;
  s->pages[p].top = (uint32_t)(h->cursor - page_start(s, p));
  *h = (hole){0};
}

static bool hole_find_room(thread *t, hole *h, size_t bytes) {
  if (h->end - h->cursor >= bytes) return true;
  if (!h->start) return false;
  hole_close(t, h);
  if (hole_advance(t->space, h, bytes, true)) return true;
  t->allocated -= h->cursor - h->start;  // Retiring counts it again.
  hole_retire(t, h);
  return false;
}

static bool wants_medium_buffer(const thread *t, size_t bytes) {
  return bytes > MEDIUM_BYTES && t->buffer.start &&
         state_at(t->space, t->buffer.start) == PAGE_MIXED &&
         t->buffer.end - t->fast.cursor < bytes && !t->space->poisons;
}

static void buffer_load(thread *t) { t->buffer.cursor = t->buffer.start ? t->fast.cursor : 0; }

static void buffer_store(thread *t) {
  t->fast.cursor = t->buffer.start ? t->buffer.cursor : 1;
  POKE(t->fast.limit, 0);
}

word buffer_take(thread *t, size_t bytes) {
  hole *h = wants_medium_buffer(t, bytes) ? &t->medium : &t->buffer;
  word start = 0;
  buffer_load(t);
  if (hole_find_room(t, h, bytes)) {
    start = h->cursor;
    h->cursor += bytes;
  }
  buffer_store(t);
  return start;
}

bool buffer_refill(thread *t, size_t bytes, bool holes_first) {
  space *s = t->space;
  hole *h = wants_medium_buffer(t, bytes) ? &t->medium : &t->buffer;
  spin_lock(&s->lock);
  uint32_t p = small_page_take(s, bytes, holes_first);
  if (p != NO_PAGE) {
    // Stores into a young page skip the barrier, which is where `stress` checks them.
    pages_set_state(s, p, 1,
                    page_state(s, p) == PAGE_FREE && !s->poisons ? PAGE_YOUNG : PAGE_MIXED);
    s->pages[p].next_young = s->nursery;
    s->nursery = p;
  }
  spin_unlock(&s->lock);
  if (p == NO_PAGE) return false;
  buffer_load(t);
  hole_retire(t, h);
  word start = page_start(s, p);
  *h = (hole){start, start, start};
  if (page_state(s, p) == PAGE_YOUNG) {
    h->end += PAGE_BYTES;
    space_allow(s, h->start, h->end);
  } else {
    hole_advance(s, h, bytes, true);  // Or the object would look too large for this buffer too.
  }
  buffer_store(t);
  return true;
}

void buffer_report(thread *t) {
  COUNT(t->world->nursery_bytes, t->allocated);
  COUNT(t->world->allocated_bytes, t->allocated);
  t->reported += t->allocated;
  t->allocated = 0;
}

void buffer_retire(thread *t) {
  buffer_load(t);
  hole_retire(t, &t->buffer);
  hole_retire(t, &t->medium);
  buffer_store(t);
  if (t->allocated) buffer_report(t);
}
