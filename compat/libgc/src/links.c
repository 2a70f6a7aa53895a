// Disappearing links, in a hash table with open addressing. Its key is the slot, plus 1 for a long
// link.
//
// Invariant: a granule of the heap that has a link has its `awaited` bit, so that GC_free need not
// look for any in an object that has none.
#include "libgc.h"

enum { PLACES_LEAST = 64 };

typedef struct {
  word key, target;
} weak_link;

static weak_link *places;
static size_t table_size;
size_t link_count;
static size_t most_links;  // Since the table was last fitted.

// Slots are mostly evenly spaced, which the golden ratio spreads well over a short stretch.
static size_t home_of(word key) {
  uint32_t spread = scramble(key / SMALL_PAGE_BYTES) +
                    (uint32_t)(key % SMALL_PAGE_BYTES / WORD_BYTES) * 0x9e3779b9;
  return (uint64_t)spread * table_size >> 32;
}
static weak_link *place_after(weak_link *l) { return l + 1 < places + table_size ? l + 1 : places; }
static word slot_of(const weak_link *l) { return l->key & ~(word)1; }

// Where it is, or where it would go.
static weak_link *place_of(word key) {
  weak_link *l = &places[home_of(key)];
  while (l->key && l->key != key) l = place_after(l);
  return l;
}

static weak_link *link_find(word key) {
  weak_link *l = link_count ? place_of(key) : NULL;
  return l && l->key ? l : NULL;
}

static bool resize_table(size_t count) {
  weak_link *before = places, *end = places + table_size, *resized = calloc(count, sizeof *resized);
  if (!resized) return false;
  places = resized;
  table_size = count;
  for (const weak_link *l = before; l < end; l++)
    if (l->key) *place_of(l->key) = *l;
  free(before);
  return true;
}

static bool link_add(word key, word target) {
  if (4 * link_count >= 3 * table_size && !resize_table(size_max(2 * table_size, PLACES_LEAST)))
    return false;
  *place_of(key) = (weak_link){key, target};
  POKE(link_count, link_count + 1);
  most_links = size_max(most_links, link_count);
  if (cell_at(key)) bit_set(cells.space->awaited, granule_at(cells.space, key));
  return true;
}

// Later ones move back, so that no search ends early.
static void link_remove(weak_link *gap) {
  size_t mask = table_size - 1;
  for (weak_link *l = place_after(gap); l->key; l = place_after(l)) {
    if ((((size_t)(l - places) - home_of(l->key)) & mask) < ((size_t)(l - gap) & mask)) continue;
    *gap = *l;
    gap = l;
  }
  gap->key = 0;
  POKE(link_count, link_count - 1);
}

static word slot_checked(void **slot) {
  if (!slot || (word)slot % WORD_BYTES)
    abort_with("a disappearing link must be an aligned word, and %p is not", (void *)slot);
  return (word)slot;
}

static int link_register(void **slot, bool is_long, const void *target) {
  word key = slot_checked(slot) + is_long;
  if (GC_find_leak) return GC_UNIMPLEMENTED;
  lock();
  weak_link *l = link_find(key);
  if (l) l->target = (word)target;
  int status = l ? GC_DUPLICATE : link_add(key, (word)target) ? GC_SUCCESS : GC_NO_MEMORY;
  unlock();
  return status;
}

static int link_unregister(void **slot, bool is_long) {
  lock();
  weak_link *l = (word)slot % WORD_BYTES ? NULL : link_find((word)slot + is_long);
  if (l) link_remove(l);
  unlock();
  return l != NULL;
}

static int link_move(void **from, void **to, bool is_long) {
  lock();
  weak_link *l = (word)from % WORD_BYTES ? NULL : link_find((word)from + is_long);
  weak_link *other = link_find(slot_checked(to) + is_long);
  int status = !l ? GC_NOT_FOUND : other && other != l ? GC_DUPLICATE : GC_SUCCESS;
  if (l && !other) {
    word target = l->target;
    link_remove(l);
    link_add((word)to + is_long, target);  // There is room for it.
  }
  unlock();
  return status;
}

EXPORT int GC_general_register_disappearing_link(void **slot, const void *target) {
  return link_register(slot, false, target);
}
EXPORT int GC_register_disappearing_link(void **slot) {
  return link_register(slot, false, (void *)cell_of_object(slot, __func__));
}
EXPORT int GC_register_long_link(void **slot, const void *target) {
  return link_register(slot, true, target);
}
EXPORT int GC_unregister_disappearing_link(void **slot) { return link_unregister(slot, false); }
EXPORT int GC_unregister_long_link(void **slot) { return link_unregister(slot, true); }
EXPORT int GC_move_disappearing_link(void **from, void **to) { return link_move(from, to, false); }
EXPORT int GC_move_long_link(void **from, void **to) { return link_move(from, to, true); }

void links_forget_within(word from, word to) {
  const space *s = cells.space;
  size_t end = granule_at(s, to);
  for (size_t i = granule_at(s, from);
       PEEK(link_count) && (i = bits_find(s->awaited, i, end, true)) < end; i++) {
    lock();
    bit_clear(s->awaited, i);
    for (word slot = s->base + i * GRANULE; slot < s->base + (i + 1) * GRANULE;
         slot += WORD_BYTES) {
      link_unregister((void **)slot, false);
      link_unregister((void **)slot, true);
    }
    unlock();
  }
}

void links_each(void (*each)(word slot, word target)) {
  for (const weak_link *l = places; l < places + table_size; l++)
    if (l->key) each(slot_of(l), l->target);
}

// ---- In a collection

// Finalization may yet revive the object that a slot is in, so such links go only at the end.
static bool link_is_spent(const weak_link *l, bool are_long) {
  if (are_long && address_is_dead(slot_of(l))) return true;
  if ((l->key & 1) != are_long || !address_is_dead(l->target)) return false;
  *(word *)slot_of(l) = 0;
  return true;
}

void links_clear(bool are_long) {
  for (weak_link *l = places; link_count && l < places + table_size; l++)
    while (l->key && link_is_spent(l, are_long)) link_remove(l);
}

void links_shrink(void) {
  size_t count = table_size;
  while (count > PLACES_LEAST && 8 * most_links < count) count /= 2;
  most_links = link_count;
  if (count < table_size) resize_table(count);
}
