// Setting marks, for the marker and for the barriers.
//
// Invariant: a marked object that may need tracing is gray, or on a page that is owed a rescan. Two
// threads that find it at once may both make it gray, which does no more harm than a rescan.
#ifndef EBB_PRECISE_SHADE_H
#define EBB_PRECISE_SHADE_H

#include "precise/heap.h"

// What waits on a gray stack is an object's address, plus:
enum {
  GRAY_ELEMENTS = 1,  // it is the address of an element, from which to go on scanning
  GRAY_KEPT = 2,      // it was reached only from an object that awaits finalization
  GRAY_CARD = 4,      // it merely lies on a dirty card, so its trace function is not to be called
  GRAY_SIZE_SHIFT = 62,  // From here on, its page's size hint.
};
// A young cycle has reached it from a root through young objects' slots alone, so it is certainly
// live. What an old object holds may be as dead as that object.
#define GRAY_SURE ((word)1 << GRAY_TOP_SHIFT)

static inline word sure_tag(cycle_kind kind) { return kind == CYCLE_YOUNG ? GRAY_SURE : 0; }

static inline word gray_size_hint(uint8_t flags) {
  return (word)(flags >> PAGE_SIZE_SHIFT) << GRAY_SIZE_SHIFT;
}

static inline uint64_t *marks_of(const space *s, cycle_kind kind) {
  return kind == CYCLE_YOUNG ? s->old : s->mark;
}

// One thread's view of one cycle until the next pause, as a value, so that it stays in registers.
typedef struct {
  thread *thread;
  space *space;
  cycle_kind kind;
  word base;
  uint64_t *marks;
  const uint8_t *flags;
  uint8_t young_flags;  // Of the pages that a young cycle is for, or that a full one is not.
} mark_view;

ALWAYS_INLINE mark_view mark_view_of(thread *t, cycle_kind kind) {
  space *s = t->space;
  return (mark_view){t,
                     s,
                     kind,
                     s->base,
                     marks_of(s, kind),
                     s->flags,
                     kind == CYCLE_YOUNG ? s->judged_flag : s->young_flags};
}

// The flags of its page if the cycle has yet to mark it, and otherwise 0. Each kind of cycle first
// makes the test that rules out more.
ALWAYS_INLINE uint8_t flags_if_unmarked(mark_view view, word object) {
  size_t granule = (object - view.base) / GRANULE;
  if (view.kind == CYCLE_FULL && bit_test(view.marks, granule)) return 0;
  uint8_t flags = PEEK(view.flags[granule / BLOCK_GRANULES]);
  if (view.kind == CYCLE_YOUNG)
    return (flags & view.young_flags) && !bit_test(view.marks, granule) ? flags : 0;
  if (LIKELY(!(flags & view.young_flags))) return flags;
  // A young cycle may have set `mark`, and then `old`, since the first look. Its survivors must not
  // be traced here, since it has yet to clear their weak slots.
  return cell_is_old(view.space, object) && !bit_test(view.marks, granule) ? flags : 0;
}

// An object with nothing to trace is not even read, unless it may be a key: see ephemerons.c.
ALWAYS_INLINE void shade_unmarked(mark_view view, word object, word tag, uint8_t flags) {
  size_t granule = (object - view.base) / GRANULE;
  if (UNLIKELY(tag & GRAY_KEPT)) {
    if (!bit_claim(view.space->kept, granule)) return;
  } else {
    // A full cycle that is running will not trace what grows old, and must not take it for dead.
    if (view.kind == CYCLE_YOUNG && space_marks_survivors(view.space))
      SEQ_OR(view.space->mark[granule / 64], bit_of(granule));
    // To wait for the bit's former value would cost an eighth of all marking.
    SEQ_OR(view.marks[granule / 64], bit_of(granule));
  }
  if ((flags & PAGE_TRACED) || UNLIKELY(SEQ_LOAD(view.space->has_awaited_keys)))
    gray_push(view.thread, view.kind, object | tag | gray_size_hint(flags));
}

// Marks it if the cycle has yet to, and makes it gray with that tag.
ALWAYS_INLINE void shade_in(mark_view view, word object, word tag) {
  uint8_t flags = flags_if_unmarked(view, object);
  if (flags) shade_unmarked(view, object, tag, flags);
}

// ---- shade.c, for the program's threads

INTERNAL void shade(thread *t, word bits);  // Keeps the object for whichever cycle is marking.
INTERNAL void shade_if_object(thread *t, word address);  // For a word that may only look like one.
INTERNAL void shade_overwritten(thread *t);

#endif
