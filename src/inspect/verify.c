// The verifier: a second marker, serial and naive, with bitmaps of its own. It checks every header,
// and for every slot that it can reach, that
//
//   1. what points into the heap points at the start of an object, and nothing into another heap;
//   2. a slot that holds a new object is in a new object, on a dirty card, or in a changed object,
//      and likewise for one that is on probation;
//   3. once either kind of marking has ended, the object is marked.
#include "inspect/inspect.h"

#include <stdio.h>

enum { KNOWN_TYPES = 512 };

typedef struct {
  ebb_visitor visitor;
  ebb_heap *heap;
  uint64_t *reached, *changed, *changed_earlier;
  word_list work;
  word holder;  // 0 among the roots.
  const ebb_type *known_types[KNOWN_TYPES];
  ebb_status status;
} verifier;

void describe_slot(word holder, const word *slot, char *text, size_t size) {
  if (!holder) {
    (void)snprintf(text, size, "the root at %p", (const void *)slot);
    return;
  }
  const ebb_type *type = object_type(holder);
  char field[96];
  if ((word)slot - holder < object_bytes(holder, header_load(holder)))
    type_name_slot(type, (word)slot - holder, field, sizeof field);
  else
    (void)snprintf(field, sizeof field, "at %p", (const void *)slot);
  (void)snprintf(text, size, "%s %p, field %s", type_name(type), (void *)holder, field);
}

static word broken(verifier *v, const char *rule, const word *slot, const char *detail) {
  char place[256];
  if (v->status != EBB_OK) return 0;
  describe_slot(v->holder, slot, place, sizeof place);
  v->status = fail(EBB_ECORRUPT, "%s: %s holds %p, %s", rule, place, (void *)*slot, detail);
  return 0;
}

static bool is_object(const verifier *v, word object) {
  const space *s = v->visitor.space;
  return object_around(s, object) == object;
}

static word report_bad_address(verifier *v, const word *slot, word address) {
  const space *s = v->visitor.space;
  if (!address_is_stale(s, address) && object_around(s, address))
    return broken(v, "interior pointer or forgotten root", slot,
                  "which is in the middle of an object");
  return broken(v, "forgotten root", slot,
                "where there is no object now. It was kept across a safepoint in a variable that "
                "is not rooted");
}

static bool slot_is_remembered(const verifier *v, const word *slot) {
  const space *s = v->visitor.space;
  if (!v->holder || cell_is_new(s, v->holder) || bit_test(v->changed, granule_at(s, v->holder)) ||
      (header_load(v->holder) & HEADER_CHANGING) ||
      chore_is_owed(s, CHORE_CHANGED, block_at(s, v->holder)))
    return true;
  return !type_has_tracer(object_type(v->holder)) && space_contains(s, (word)slot) &&
         s->cards[((word)slot - s->base) / CARD_BYTES];
}

static bool is_on_probation(const space *s, word object) {
  return s->is_on_probation && s->young_phase == YOUNG_IDLE &&
         bit_test(s->mark, granule_at(s, object));
}

static bool probation_is_remembered(const verifier *v, const word *slot) {
  const space *s = v->visitor.space;
  return !v->holder || is_on_probation(s, v->holder) || slot_is_remembered(v, slot) ||
         bit_test(v->changed_earlier, granule_at(s, v->holder));
}

static word verify_edge(verifier *v, const word *slot, word object) {
  const space *s = v->visitor.space;
  if (!is_object(v, object)) return report_bad_address(v, slot, object);
  if (cell_is_new(s, object) ? !slot_is_remembered(v, slot)
                             : is_on_probation(s, object) && !probation_is_remembered(v, slot))
    return broken(v, "forgotten barrier", slot,
                  "a young object stored into an old one without ebb_store or ebb_will_change");
  if (cell_is_condemned(s, object))
    return broken(v, "forgotten barrier", slot,
                  "which marking missed: a slot that held it was overwritten without ebb_store or "
                  "ebb_will_change");
  if (bit_test(v->reached, granule_at(s, object))) return object;
  bit_set(v->reached, granule_at(s, object));
  if (word_list_reserve(&v->work, 1))
    v->work.items[v->work.count++] = object;
  else if (v->status == EBB_OK)
    v->status = fail(EBB_ENOMEM, "malloc failed while verifying");
  return object;
}

static word verify_slot(ebb_visitor *visitor, word *slot) {
  verifier *v = (verifier *)visitor;
  word object = object_in(visitor->space, *slot);
  if (object) return verify_edge(v, slot, object);
  if (*slot == POISON)
    return broken(v, "forgotten root", slot,
                  "which was read from an object after it had moved or died");
  if (*slot && *slot % WORD_BYTES == 0 && registry_find(*slot, &v->heap->world))
    return broken(v, "foreign object", slot, "which is another heap's object");
  return 0;
}

static word verify_interior(ebb_visitor *visitor, word *slot) {
  word object = object_around(visitor->space, *slot - 1);
  verify_edge((verifier *)visitor, slot, object ? object : *slot);
  return *slot;
}

// A word that merely looks like a pointer may have come to do so since marking began.
static void verify_ambiguous(ebb_visitor *visitor, word address) {
  word object = object_around(visitor->space, address);
  verifier *v = (verifier *)visitor;
  if (object && visitor->space->phase == PHASE_IDLE && visitor->space->young_phase == YOUNG_IDLE &&
      !v->holder)
    verify_edge(v, &object, object);
}

void skip_reference(ebb_visitor *, reference *) {}

static bool verify_pair_if_key_lives(ebb_visitor *v, word *key, word *value) {
  word object = object_in(v->space, *key);
  if (!object || !cell_is_condemned(v->space, object)) verify_slot(v, value);
  return false;
}

static void verify_entry(void *context, entry *e) {
  verifier *v = context;
  const space *s = v->visitor.space;
  entry_visit_roots(e, &v->visitor);
  if (e->link && !is_object(v, e->object))
    broken(v, "stale entry", &e->object, "which is keyed by an address where there is no object");
  else if (e->kind == ENTRY_FINALIZER ||
           (e->kind == ENTRY_WEAK_HANDLE && e->link && s->phase != PHASE_PROCESSING &&
            !cell_died_young(s, e->object)))
    verify_slot(&v->visitor, &e->object);
}

// A frame below the stack pointer belongs to a function that has returned.
static void verify_frames(verifier *v, const thread *t) {
  const thread_stacks *stacks = stacks_of(t);
  void **slow = t->fast.roots;
  size_t depth = 0;
  for (void **frame = t->fast.roots; frame && v->status == EBB_OK; frame = frame[0]) {
    bool is_gone = !stacks->coroutine && (word)frame >= stacks->low &&
                   (word)frame < stacks->parked.view.low && stacks->parked.view.low < stacks->high;
    if (is_gone || (word)frame % WORD_BYTES || (word)frame < BLOCK_BYTES || frame[0] == slow)
      v->status = fail(EBB_ECORRUPT,
                       "broken root frame at %p: a block with EBB_ROOTS was left by longjmp "
                       "without ebb_roots_restore, or by a computed goto",
                       (void *)frame);
    if (depth++ % 2) slow = slow[0];
  }
}

static bool is_type(verifier *v, const ebb_type *type) {
  const ebb_type **known = &v->known_types[scramble((word)type) % KNOWN_TYPES];
  if (*known == type) return type;
  if (space_contains(v->visitor.space, (word)type) || !os_is_readable(&type->flags) ||
      !(type->flags & EBB_TYPE_CHECKED_))
    return false;
  *known = type;
  return true;
}

static void report_bad_header(verifier *v, word object) {
  if (v->status != EBB_OK) return;
  v->status = fail(EBB_ECORRUPT,
                   "broken header: %p has %p before it. Something wrote past the end of an object, "
                   "or through a pointer to one that had moved",
                   (void *)object, (void *)header_load(object));
}

static void check_header(void *context, word object) {
  verifier *v = context;
  const space *s = v->visitor.space;
  size_t cell_bytes = s->pages[page_at(s, object)].cell_bytes;
  word header = header_load(object);
  if (!is_type(v, header_type(header)) || header_is_large(header) != (cell_bytes > EBB_SMALL_MAX) ||
      object_bytes(object, header) > cell_bytes)
    report_bad_header(v, object);
}

static void verify_reachable(verifier *v) {
  ebb_heap *h = v->heap;
  for (const thread *t = h->world.threads; t; t = t->next) verify_frames(v, t);
  for (thread *t = h->world.threads; t; t = t->next) buffers_close_holes(t);
  space_each_object(&h->space, check_header, v);
  if (v->status != EBB_OK) return;
  FOR_EACH_ITEM(object, precise_of(h)->changes.changed.chunks)
  bit_set(v->changed, granule_at(&h->space, *object));
  FOR_EACH_ITEM(object, precise_of(h)->changes.earlier.chunks)
  bit_set(v->changed_earlier, granule_at(&h->space, *object));
  heap_visit_roots(h, &v->visitor);
  heap_visit_ambiguous(h, &v->visitor);
  entries_each(&h->entries, verify_entry, v);
  if (some_cycle_has_decided(&h->space)) {  // These may point at the dead.
    v->visitor.weak = skip_weak;
    v->visitor.reference = skip_reference;
    v->visitor.pair = verify_pair_if_key_lives;
  }
  while (v->status == EBB_OK && v->work.count)
    scan_object(&v->visitor, v->holder = v->work.items[--v->work.count]);
}

ebb_status verify_heap(ebb_heap *h) {
  size_t words = h->space.top * BLOCK_BITMAP_WORDS;
  uint64_t *bitmaps = calloc(3 * words + 1, sizeof *bitmaps);
  if (!bitmaps) return fail(EBB_ENOMEM, "malloc failed while verifying");
  verifier v = {{.space = &h->space,
                 .slot = verify_slot,
                 .interior = verify_interior,
                 .ambiguous = verify_ambiguous},
                .heap = h,
                .reached = bitmaps,
                .changed = bitmaps + words,
                .changed_earlier = bitmaps + 2 * words};
  verify_reachable(&v);
  free(bitmaps);
  free(v.work.items);
  return v.status;
}

void verify_or_die(ebb_heap *h, const char *when) {
  if (verify_heap(h) == EBB_ECORRUPT) die("%s (found %s)", ebb_error_message(), when);
}
