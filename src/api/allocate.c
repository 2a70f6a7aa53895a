// Allocation, when the inline bump will not do.
//
// Invariant: an object is young when its allocating call returns, so making it is the last step,
// after every safepoint.
#include "api/api.h"

#define NEVER_ABSURD_BYTES (4096 * MIB)
enum { LAST_RESORTS_MOST = 64 };  // While other threads keep taking the room that is made.

// Each of these takes memory for an object of `bytes`, without collecting, and returns 0 if there
// is none. Small ones are not yet zeroed.

static word take_small(thread *t, size_t bytes, bool is_aligned) {
  size_t padded = bytes + (is_aligned ? WORD_BYTES : 0);
  word start = buffer_take(t, padded);
  while (!start && buffer_refill(t, padded, pace_prefers_holes(t->heap)))
    start = buffer_take(t, padded);
  if (!start || !is_aligned) return start ? start + WORD_BYTES : 0;
  bool pads_before = start % 16 == 0;
  word padding = pads_before ? start : start + bytes;
  write_filler(padding, padding + WORD_BYTES);
  return start + (pads_before ? 2 * WORD_BYTES : WORD_BYTES);
}

static word take_cell(thread *t, size_t bytes) {
  spin_lock(&t->space->lock);
  word object = cell_take(t->space, bytes);
  spin_unlock(&t->space->lock);
  if (object) memset((void *)object, 0, bytes - WORD_BYTES);
  return object;
}

// Zeroing a huge array takes long, so the thread is parked meanwhile.
static word take_lone_span(thread *t, size_t bytes) {
  space *s = t->space;
  spin_lock(&s->lock);
  uint32_t span = lone_span_take(s, bytes);
  spin_unlock(&s->lock);
  if (span == NO_PAGE) return 0;
  t->unmade_span = span;
  t->unmade_pages = lone_span_pages(bytes);
  carrier_park(t->carrier);
  lone_span_zero(s, span, bytes);
  carrier_resume(t->carrier);
  t->unmade_pages = 0;
  spin_lock(&s->lock);
  word object = lone_span_make_young(s, span, bytes);
  spin_unlock(&s->lock);
  return object;
}

typedef struct {
  size_t bytes;
  bool is_large, is_aligned;
} request;

static word take(thread *t, request r) {
  if (!r.is_large) return take_small(t, r.bytes, r.is_aligned);
  word object =
      r.bytes + WORD_BYTES > SHARED_CELL_MAX ? take_lone_span(t, r.bytes) : take_cell(t, r.bytes);
  if (object) t->allocated += r.bytes;
  return object;
}

static bool has_room(const space *s, request r) {
  return r.is_large
             ? cell_has_room(s, r.bytes)
             : small_page_has_hole(s, r.bytes + WORD_BYTES) || pages_have_room(s, PAGE_BYTES);
}

// True if it made room, which another thread may yet take first.
static bool last_resort(thread *t, request r, bool *found_finalizers) {
  pause_record p;
  pause_begin(&p, t, CAUSE_FULL_HEAP);
  size_t due = t->lifetime->due.count;
  collect_and_compact(&p, true);
  *found_finalizers = t->lifetime->due.count > due;
  bool made_room = has_room(t->space, r);
  pause_end(&p);
  return made_room;
}

static word take_after_last_resort(thread *t, request r) {
  bool had_second_chance = false;
  for (int attempt = 0; attempt < LAST_RESORTS_MOST;) {
    uint64_t run_before = PEEK(t->heap->finalizers_run);
    bool found_finalizers = false, made_room = last_resort(t, r, &found_finalizers);
    word object = take(t, r);
    if (object) return object;
    // Objects kept for their finalizers shield soft references, and are garbage once those have
    // run.
    bool goes_on =
        finalizers_await_progress(t, run_before) || (found_finalizers && !had_second_chance);
    had_second_chance |= found_finalizers;
    if (!goes_on && !made_room) break;
    attempt += !goes_on;
    if (t->space->phase == PHASE_IDLE) entries_trim(t);
  }
  return 0;
}

// The pause goal gives way here, step by step, and only as far as it must.
static word take_from_full_heap(thread *t, request r) {
  ebb_heap *h = t->heap;
  ebb_collect(&t->fast, EBB_YOUNG);
  word object = take(t, r);
  if (object) return object;
  int64_t start = os_now();
  while (h->space.phase != PHASE_IDLE && !(object = take(t, r)))
    cycle_drive(t, CAUSE_FULL_HEAP, INTENT_ADVANCE, EBB_FOREVER);
  if (!object) object = take(t, r);
  if (!object) {
    cycle_run(t, CAUSE_FULL_HEAP, EBB_FOREVER);
    if (h->space.phase == PHASE_IDLE) entries_trim(t);
    object = take(t, r);
  }
  if (!object) object = take_after_last_resort(t, r);
  COUNT(h->stats.memory_stalls, 1);
  count_hold_up(h, HELD_BY_FULL_HEAP, os_now() - start);
  return object;
}

static word take_or_collect(thread *t, request r) {
  word start = r.is_large || r.is_aligned ? 0 : buffer_take(t, r.bytes);
  if (start) return start + WORD_BYTES;
  if (!r.is_aligned || r.is_large || t->fast.cursor + r.bytes + WORD_BYTES > t->buffer.end)
    pace(t, r.bytes);
  word object = take(t, r);
  return object ? object : take_from_full_heap(t, r);
}

static bool size_is_absurd(const space *s, const ebb_type *type, size_t length) {
  size_t bytes = 0;
  return __builtin_mul_overflow(length, type->element_size, &bytes) ||
         __builtin_add_overflow(bytes, type->size, &bytes) ||
         bytes > size_max(16 * s->heap_max, NEVER_ABSURD_BYTES);
}

static bool register_lifetime(thread *t, const ebb_type *type, word object, bool has_finalizer) {
  spin_lock(&t->lifetime->lock);
  entry *destructor = type->destructor ? entry_add(t, ENTRY_DESTRUCTOR, object, 0, 0) : NULL;
  bool registered =
      (destructor || !type->destructor) &&
      (!has_finalizer || entry_add(t, ENTRY_FINALIZER, object, (word)type->finalizer, 0));
  if (!registered && destructor) entry_free(t->lifetime, destructor);
  spin_unlock(&t->lifetime->lock);
  return registered;
}

word allocate(thread *t, const ebb_type *type, size_t length) {
  if (UNLIKELY(size_is_absurd(t->space, type, length))) {
    fail(EBB_ENOMEM, "%s of length %zu is far larger than the heap can be", type_name(type),
         length);
    return 0;
  }
  size_t bytes = type_bytes(type, length);
  request r = {bytes, bytes > EBB_SMALL_MAX, type_is_aligned(type)};
  bool has_finalizer = type->finalizer && !(type->flags & EBB_TYPE_VALUE_);
  if (has_finalizer) finalizers_prepare(t);
  safepoint(t);
  finalizer_thread_summon(t->heap);  // In case it failed to start, or was lost in a fork.
  BUSY(t);
  word object = take_or_collect(t, r);
  thread_arm(t);
  if (object) {
    bool is_special = EBB_IS_SPECIAL_(type) || r.is_aligned ||
                      (type->flags & (EBB_TYPE_REF_ | EBB_TYPE_EPHEMERON_));
    *header_of(object) = (word)type | (is_special ? HEADER_SPECIAL : 0) |
                         (r.is_large ? HEADER_PINNED : 0) |
                         (r.is_large ? (word)EBB_LENGTH_LARGE : length) << EBB_LENGTH_SHIFT;
    if (r.is_large)
      ((word *)object)[-2] = length;
    else
      memset((void *)object, 0, bytes - WORD_BYTES);
    if (!(type->destructor || has_finalizer) || register_lifetime(t, type, object, has_finalizer)) {
      if (UNLIKELY(PEEK(t->heap->recorder->profile.was_started)))
        profile_allocation(t, object, (word)__builtin_return_address(0));
      return object;
    }
  }
  fail(EBB_ENOMEM, "out of memory for %s of %zu bytes: %llu bytes are live, and heap_max is %zu",
       type_name(type), bytes, (unsigned long long)PEEK(t->heap->stats.live_bytes),
       t->space->heap_max);
  recorder_ran_out(t);
  return 0;
}

void *ebb_new_slow(ebb_thread *t, const ebb_type *type, size_t length) {
  if (UNLIKELY(!type || !EBB_IS_INLINE_(type)) && type_check(type) != EBB_OK) return NULL;
  if (UNLIKELY(type->flags & (EBB_TYPE_REF_ | EBB_TYPE_BUILTIN_))) {
    fail(EBB_EINVAL,
         "type %s: its instances are made only by the call for them, such as ebb_ref_new_as",
         type_name(type));
    return NULL;
  }
  if (UNLIKELY(length && !type->element_size)) {
    fail(EBB_EINVAL, "type %s has no elements, so it cannot have a length of %zu", type_name(type),
         length);
    return NULL;
  }
  return (void *)allocate(thread_of(t), type, length);
}

void *ebb_new_unmoving(ebb_thread *t, const ebb_type *type, size_t length) {
  void *object = ebb_new_flex(t, type, length);
  if (object) *header_of((word)object) |= HEADER_PINNED;
  return object;
}

void *ebb_clone(ebb_thread *self, const void *target) {
  thread *t = thread_of(self);
  word original = target_of(t, target, false, __func__);
  if (!original) return NULL;
  const ebb_type *type = object_type(original);
  size_t length = ebb_length((void *)original);
  if (type->destructor) {
    fail(EBB_EINVAL, "ebb_clone: %s has a destructor, which would free the same thing twice",
         type_name(type));
    return NULL;
  }
  EBB_ROOTS(self, original);
  void *clone = ebb_new_flex(self, type, length);
  if (!clone) return NULL;
  // Clears its dead weak slots, and keeps the cycle from doing so halfway through the copy.
  if (type->trace && t->space->phase == PHASE_PROCESSING) ebb_will_change(self, (void *)original);
  memcpy(clone, (void *)original, type_bytes(type, length) - WORD_BYTES);
  if (type->trace) clone_adopt_slots(t, (word)clone, original);
  return clone;
}

const ebb_type *ebb_type_new(ebb_thread *self, const ebb_type_spec *spec, void *target) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  if (!spec) fail(EBB_EINVAL, "ebb_type_new: the spec is NULL");
  word owner = spec && target ? target_of(t, target, true, __func__) : 0;
  ebb_type *type = spec && (owner || !target) ? type_build(spec) : NULL;
  if (!type) return NULL;
  type->owner = (void *)owner;
  spin_lock(&t->lifetime->lock);
  bool added = entry_add(t, ENTRY_TYPE, owner, 0, (word)type);
  if (added && owner) object_fix_in_place(t, owner);
  spin_unlock(&t->lifetime->lock);
  if (added) return type;
  fail(EBB_ENOMEM, "type %s: malloc failed", type_name(type));
  free(type);
  return NULL;
}

ebb_coroutine *ebb_coroutine_new(ebb_thread *self, void *memory, size_t stack_size,
                                 void (*release)(void *data), void *data) {
  thread *t = thread_of(self);
  if (!memory && t->world->is_conservative) {
    fail(EBB_EINVAL, "ebb_coroutine_new: with stacks=conservative the stack may not be NULL");
    return NULL;
  }
  ebb_coroutine *coroutine = ebb_new_unmoving(self, coroutine_type(),
                                              t->world->is_conservative ? COROUTINE_VIEW_WORDS : 0);
  if (!coroutine) return NULL;
  coroutine->stack_high = memory ? ((word)memory + stack_size) & -WORD_BYTES : 0;
  coroutine->release = release;
  coroutine->data = data;
  return coroutine;
}
