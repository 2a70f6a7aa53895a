// Sliding compaction in place, with the world stopped and between cycles. It needs no spare room:
// the mark bitmap, which is clear then, serves as the forwarding table.
//
// The objects that begin in one 512-byte block are a unit, and move together in order. The block's
// word in the table says where its first `used` word would go, so an object's new address is that
// plus a count of the `used` bits before it. Slots are updated first, while every object can still
// be read where it was; then the objects move, each to an address no higher than its own.
//
// A unit with a pin stays. Its page is packed within itself, and takes nothing from other pages.
#include "collect/heap.h"

#define STAYS UINT64_C(1)
#define BLOCK_BYTES (64 * WORD_BYTES)
// Flipped in a root while it is up to date, as a second visit would move it again.
#define ROOT_UPDATED (UINT64_C(1) << 63)

typedef struct {
  word cursor, end;
} destination;

typedef struct compactor {
  ebb_visitor visitor;
  bool into_fresh_pages, has_coroutines;
  uint32_t source;     // The page being planned.
  uint32_t next_page;  // The lowest that may yet become a destination.
  destination shared, local;
  word unit_start, unit_end;  // The first header, and the end of the last object.
  void (*end_unit)(struct compactor *c);
  uint64_t used_after[PAGE_BITMAP_WORDS];  // For the source page, whose own bits are still needed.
  bool unit_is_aligned;
  size_t moved_bytes;
} compactor;

static uint64_t *block_entry(const space *s, word address) {
  return &s->mark[word_index(s, address) / 64];
}

static size_t used_bytes_before(const space *s, word address) {
  size_t index = word_index(s, address);
  return count_ones(s->used[index / 64] & ~bits_from(index)) * WORD_BYTES;
}

// A page that was fresh at the start has the new epoch.
static bool is_source(const space *s, uint32_t p) {
  return page_state(s, p) == PAGE_OLD && page_is_small(s, p) && s->pages[p].epoch != s->epoch;
}

static word address_after(const space *s, stale_address object) {
  word header = object.bits - WORD_BYTES, target = *block_entry(s, header);
  return !target || target == STAYS ? object.bits
                                    : target + used_bytes_before(s, header) + WORD_BYTES;
}

// ---- Pins

static void anchor(space *s, word object) {
  if (!page_is_small(s, page_at(s, object))) return;
  *block_entry(s, object - WORD_BYTES) = STAYS;
  s->pages[page_at(s, object)].is_anchored = true;
}

static void anchor_ambiguous(ebb_visitor *v, word address) {
  word object = object_around(v->space, address, false);
  if (object) anchor(v->space, object);
}

static void anchor_if_pinned(void *context, word object) {
  compactor *c = context;
  if (header_load(object) & HEADER_PINNED) anchor(c->visitor.space, object);
  if (object_type(object) != coroutine_type()) return;
  c->has_coroutines = true;
  coroutine_visit_ambiguous(&c->visitor, (ebb_coroutine *)object);
}

// ---- Units

static void end_unit(compactor *c) {
  if (c->unit_start) c->end_unit(c);
  c->unit_start = 0;
  c->unit_is_aligned = false;
}

static void add_to_unit(void *context, word object) {
  compactor *c = context;
  word start = object - WORD_BYTES, header = header_load(object);
  if (start / BLOCK_BYTES != c->unit_start / BLOCK_BYTES) end_unit(c);
  if (!c->unit_start) c->unit_start = start;
  c->unit_end = start + object_bytes(object, header);
  c->unit_is_aligned |= object_is_aligned(header);
}

static void page_each_unit(compactor *c, uint32_t p, void (*each)(compactor *c)) {
  c->source = p;
  c->end_unit = each;
  page_each_old_object(c->visitor.space, p, add_to_unit, c);
  end_unit(c);
}

// Steps through the unit's runs of bits that are `value`. Start with *to at the unit's first word.
static bool next_run(const compactor *c, bool value, size_t *from, size_t *to) {
  const space *s = c->visitor.space;
  size_t end = word_index(s, c->unit_end);
  *from = bits_find(s->used, *to, end, value);
  *to = bits_find(s->used, *from, end, !value);
  return *from < end;
}

// ---- Planning

static bool next_shared_page(compactor *c) {
  space *s = c->visitor.space;
  uint32_t p = c->into_fresh_pages ? pages_take(s, 1) : c->next_page;
  if (p == NO_PAGE) return false;
  if (!c->into_fresh_pages) {
    // The source page qualifies, so this ends there at the latest.
    while (bit_test(s->free, p) ? !pages_take_at(s, p, 1)
                                : !is_source(s, p) || s->pages[p].is_anchored)
      p++;
    c->next_page = p + 1;
  }
  pages_set_state(s, p, 1, PAGE_OLD);
  c->shared = (destination){page_start(s, p), page_start(s, p + 1)};
  return true;
}

// Gaps inside a unit with 16-byte alignment must close by an even number of words.
static void keep_parity(compactor *c) {
  space *s = c->visitor.space;
  for (size_t from = 0, to = word_index(s, c->unit_start); next_run(c, false, &from, &to);) {
    if ((to - from) % 2 == 0) continue;
    space_allow(s, word_address(s, from), word_address(s, from + 1));
    write_filler(word_address(s, from), word_address(s, from + 1));
    bit_set(s->used, from);
  }
}

static word unit_place_in(const compactor *c, const destination *to) {
  return to->cursor + (c->unit_is_aligned ? (to->cursor ^ c->unit_start) & WORD_BYTES : 0);
}

static void plan_unit(compactor *c) {
  space *s = c->visitor.space;
  uint64_t *target = block_entry(s, c->unit_start);
  if (*target == STAYS) {
    c->local.cursor = c->unit_end;
    return;
  }
  if (c->unit_is_aligned) keep_parity(c);
  size_t bytes = 0;
  for (size_t from = 0, to = word_index(s, c->unit_start); next_run(c, true, &from, &to);)
    bytes += (to - from) * WORD_BYTES;
  destination *to =
      s->pages[c->source].is_anchored && !c->into_fresh_pages ? &c->local : &c->shared;
  if (unit_place_in(c, to) + bytes > to->end && !next_shared_page(c)) {
    *target = STAYS;
    return;
  }
  word place = unit_place_in(c, to);
  to->cursor = place + bytes;
  *target = place - used_bytes_before(s, c->unit_start);
}

// ---- Updating slots

static word relocate_slot(ebb_visitor *v, word *slot) {
  stale_address object = {object_in(v->space, *slot)};
  if (object.bits) slot_follow(slot, object, address_after(v->space, object));
  return object.bits;
}

static word relocate_interior(ebb_visitor *v, word *slot) {
  word before = *slot;
  stale_address object = {object_of_interior(v->space, before, visitor_object(v), false)};
  if (object.bits) slot_follow(slot, object, address_after(v->space, object));
  return before;
}

static word relocate_root(ebb_visitor *v, word *slot) {
  if (relocate_slot(v, slot)) *slot ^= ROOT_UPDATED;
  return 0;
}

static word restore_root(ebb_visitor *v, word *slot) {
  if (object_in(v->space, *slot ^ ROOT_UPDATED)) *slot ^= ROOT_UPDATED;
  return 0;
}

static void relocate_object(void *visitor, word object) {
  space *s = ((ebb_visitor *)visitor)->space;
  scan_object(visitor, object);
  if (UNLIKELY(s->ids)) id_move(s, object, address_after(s, (stale_address){object}));
}

static void relocate_entry(void *visitor, entry *e) {
  ebb_visitor *v = visitor;
  entry_visit_roots(e, v);
  if (e->link)
    entry_rekey(entry_block_of(e)->lifetime, e,
                address_after(v->space, (stale_address){e->object}));
}

static void restore_coroutine(void *visitor, word object) {
  if (object_type(object) == coroutine_type()) scan_object(visitor, object);
}

// ---- Moving

static void move_unit(compactor *c) {
  space *s = c->visitor.space;
  for (size_t from = 0, to = word_index(s, c->unit_start); next_run(c, true, &from, &to);) {
    word start = word_address(s, from), bytes = (to - from) * WORD_BYTES;
    word place = address_after(s, (stale_address){start + WORD_BYTES}) - WORD_BYTES;
    if (place != start) {
      space_allow(s, place, place + bytes);
      memmove((void *)place, (void *)start, bytes);
      c->moved_bytes += bytes;
    }
    bool is_here = page_at(s, place) == c->source;
    size_t index = word_index(s, place) - (is_here ? c->source * PAGE_WORDS : 0);
    bits_set(is_here ? c->used_after : s->used, index, index + to - from);
  }
}

static void move_page(compactor *c, uint32_t p) {
  space *s = c->visitor.space;
  memset(c->used_after, 0, sizeof c->used_after);
  page_each_unit(c, p, move_unit);
  memcpy(s->used + p * PAGE_BITMAP_WORDS, c->used_after, sizeof c->used_after);
  memset(s->mark + p * PAGE_BITMAP_WORDS, 0, sizeof c->used_after);
  s->pages[p].is_anchored = false;
}

static void refile_pages(space *s) {
  space_forget_room(s);
  for (uint32_t p = s->top; p-- > 0;) {
    if (page_state(s, p) != PAGE_OLD) continue;
    if (page_is_small(s, p)) {
      small_page_forbid_holes(s, p);
      small_page_file(s, p, small_page_measure(s, p));
    } else if (s->pages[p].first == p) {
      span_settle(s, p, false);
    }
  }
}

void compact(ebb_heap *h, bool into_fresh_pages) {
  space *s = &h->space;
  compactor c = {{.space = s,
                  .slot = relocate_slot,
                  .interior = relocate_interior,
                  .root = relocate_root,
                  .ambiguous = anchor_ambiguous},
                 .into_fresh_pages = into_fresh_pages};
  s->epoch++;
  world_visit_ambiguous(&h->world, &c.visitor);
  space_each_object(s, anchor_if_pinned, &c);
  c.visitor.ambiguous = NULL;
  for (uint32_t p = 0; p < s->top; p++) {
    c.local = (destination){page_start(s, p), page_start(s, p + 1)};
    if (is_source(s, p)) page_each_unit(&c, p, plan_unit);
  }

  world_visit_roots(&h->world, &c.visitor);
  space_each_object(s, relocate_object, &c.visitor);
  entries_each(&h->lifetime, relocate_entry, &c.visitor);
  for (uint32_t p = 0; p < s->top; p++)
    if (is_source(s, p)) move_page(&c, p);

  ebb_visitor restore = {
      .space = s, .slot = leave_slot, .interior = leave_interior, .root = restore_root};
  world_visit_roots(&h->world, &restore);
  if (c.has_coroutines) space_each_object(s, restore_coroutine, &restore);
  refile_pages(s);
  COUNT(h->stats.moved_bytes, c.moved_bytes);
  COUNT(h->stats.compactions, 1);
}
