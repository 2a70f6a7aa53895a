// The numbers by which snapshots know an object again. A page that has any has an array from
// malloc, with a place for each 16 bytes, as no object is smaller. An entry for each object would
// take several times as much, out of heap_max, and slow every later marking.
//
// Invariant: a place is 0 unless an old object's header lies in its 16 bytes. The second of their
// two words is then `used`, whether the object is small or large.
#include "heap/space.h"

#define ID_GRAIN ((size_t)16)
#define PAGE_IDS (PAGE_BYTES / ID_GRAIN)

static uint32_t *id_slot_if_any(const space *s, word object) {
  word offset = object - WORD_BYTES - s->base;
  uint32_t *ids = s->ids[offset / PAGE_BYTES];
  return ids ? ids + offset % PAGE_BYTES / ID_GRAIN : NULL;
}

uint32_t *id_slot(space *s, word object) {
  if (!s->ids && !(s->ids = calloc(s->page_count, sizeof *s->ids))) return NULL;
  uint32_t **ids = &s->ids[page_at(s, object - WORD_BYTES)];
  if (!*ids) *ids = calloc(PAGE_IDS, sizeof **ids);
  return id_slot_if_any(s, object);
}

// If malloc fails, the object looks new in the next snapshot.
void id_move(space *s, word from, word to) {
  uint32_t *before = id_slot_if_any(s, from), id = before ? *before : 0;
  if (!id) return;
  *before = 0;
  uint32_t *after = to ? id_slot(s, to) : NULL;
  if (after) *after = id;
}

static void id_follow(void *s, word object) {
  id_move(s, object, object_now_at((stale_address){object}));
}

static void ids_free_page(space *s, uint32_t p) {
  free(s->ids[p]);
  s->ids[p] = NULL;
}

void ids_follow_page(space *s, uint32_t p) {
  if (!s->ids[p]) return;
  page_each_original(s, p, id_follow, s);
  ids_free_page(s, p);
}

void ids_sweep_page(space *s, uint32_t p) {
  uint32_t *ids = s->ids[p], any = 0;
  for (size_t i = 0; ids && i < PAGE_IDS; i++) {
    if (!bit_test(s->used, p * PAGE_WORDS + 2 * i + !CELL_HEAP)) ids[i] = 0;
    any |= ids[i];
  }
  if (ids && !any) ids_free_page(s, p);
}

void ids_destroy(space *s) {
  for (uint32_t p = 0; s->ids && p < s->top; p++) free(s->ids[p]);
  free(s->ids);
}
