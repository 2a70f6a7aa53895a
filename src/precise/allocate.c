// Allocation, when the inline bump will not do.
//
// Invariant: an object is new when its allocating call returns, so taking its cell is the last
// step, after every safepoint.
#include "precise/collect.h"
#include "record/graph.h"
#include "record/recorder.h"

typedef struct {
  size_t bytes;       // With the header,
  size_t cell_bytes;  // and with whatever else its cell needs.
  unsigned kind;
  bool is_aligned;
  bool is_last_chance;
  bool may_park;
} request;

ALWAYS_INLINE word zero_object(word object, size_t bytes) {
  __asm__("" : "+r"(bytes));  // As in ebb_new_flex.
  return (word)memset((void *)object, 0, bytes - WORD_BYTES);
}

// Each of these takes a zeroed cell without collecting, and returns 0 if there is none.

static word take_from_buffer(thread *t, request r, unsigned size_class) {
  word object = buffer_take(t, r.kind, size_class);
  return object && !t->fast.buffers[r.kind][size_class].is_clean ? zero_object(object, r.bytes)
                                                                 : object;
}

static bool may_borrow(request r, unsigned size_class) {
  size_t bytes = class_bytes(size_class);
  return size_class < SIZE_CLASSES &&
         bytes <= borrowed_bytes_most(class_bytes(class_of(r.cell_bytes)), r.is_last_chance) &&
         (bytes > EBB_SMALL_MAX) == (r.cell_bytes > EBB_SMALL_MAX);
}

static word take_or_borrow(thread *t, request r, bool may_take_blocks) {
  word object = 0;
  for (unsigned size_class = class_of(r.cell_bytes); !object && may_borrow(r, size_class);
       size_class++) {
    if (r.is_aligned && class_bytes(size_class) % 16) continue;
    while (!(object = take_from_buffer(t, r, size_class)) &&
           buffer_refill(t, r.kind, size_class, may_take_blocks)) {
    }
  }
  return object;
}

// The last free blocks are left for sizes that have nobody to borrow from.
static word take_in_class(thread *t, request r) {
  const space *s = t->space;
  word object = blocks_are_scarce(space_footprint(s), space_limit(s)) && !r.is_last_chance
                    ? take_or_borrow(t, r, false)
                    : 0;
  return object ? object : take_or_borrow(t, r, true);
}

// Zeroing a huge array takes long, so the thread is parked meanwhile.
static void zero_parked(thread *t, uint32_t first, uint32_t count) {
  space *s = t->space;
  buffers_of(t)->unmade_page = first;
  buffers_of(t)->unmade_blocks = count;
  carrier_park(t->carrier);
  blocks_zero(s, first, count);
  // Or the program would stall at each first touch.
  if (!bit_test(s->dirty, first + count - 1) && count * BLOCK_BYTES <= PREFAULT_MOST)
    space_prefault_cells(s, block_start(s, first), count * BLOCK_BYTES);
  carrier_resume(t->carrier);
  buffers_of(t)->unmade_blocks = 0;
}

static word take_lone_cell(thread *t, request r) {
  space *s = t->space;
  uint32_t first = lone_cell_reserve(s, r.cell_bytes), count = blocks_for(r.cell_bytes);
  if (first == NO_PAGE) return 0;
  if (r.cell_bytes > ZEROED_WHILE_RUNNING_MOST && r.may_park)
    zero_parked(t, first, count);
  else
    blocks_zero(s, first, count);
  word object = lone_cell_make(s, r.kind, first, r.cell_bytes);
  buffers_note_lone_cell(t, r.bytes, count * BLOCK_BYTES);
  return object;
}

// Free cells are there whatever the limit.
static bool is_over_limit(const space *s) {
  return UNLIKELY(s->limit_may_fall) && space_occupied(s) > space_limit(s);
}

static word take(thread *t, request r) {
  if (is_over_limit(t->space)) return 0;
  return r.cell_bytes > CLASS_BYTES_MOST ? take_lone_cell(t, r) : take_in_class(t, r);
}

static word take_requested(thread *t, const void *requested, bool is_last_chance) {
  request r = *(const request *)requested;
  r.is_last_chance = is_last_chance;
  return take(t, r);
}

static bool has_room(space *s, const void *requested) {
  const request *r = requested;
  if (is_over_limit(s)) return false;
  if (r->cell_bytes > CLASS_BYTES_MOST) return blocks_have_room(s, r->cell_bytes);
  return page_is_listed_for(s, r->kind, class_of(r->cell_bytes)) ||
         blocks_have_room(s, r->cell_bytes + r->cell_bytes / CLASSES_PER_DOUBLING);
}

static word take_or_collect(thread *t, request r) {
  word object =
      r.cell_bytes > CLASS_BYTES_MOST ? 0 : take_from_buffer(t, r, class_of(r.cell_bytes));
  if (object) return object;
  pace(t, r.bytes);
  object = room_is_spoken_for(t) ? 0 : take(t, r);
  return object ? object : make_room_for(t, (room_wanted){take_requested, has_room, &r});
}

static bool length_is_absurd(const space *s, const ebb_type *type, size_t length) {
  size_t bytes = 0;
  return __builtin_mul_overflow(length, type->element_size, &bytes) ||
         __builtin_add_overflow(bytes, type->size, &bytes) || size_is_absurd(bytes, s->heap_max);
}

static bool register_lifetime(thread *t, const ebb_type *type, word object, bool has_finalizer) {
  spin_lock(&t->entries->lock);
  entry *destructor = type->destructor ? entry_add(t, ENTRY_DESTRUCTOR, object, 0, 0) : NULL;
  bool registered =
      (destructor || !type->destructor) &&
      (!has_finalizer || entry_add(t, ENTRY_FINALIZER, object, (word)type->finalizer, 0));
  if (!registered && destructor) entry_remove(t, destructor);
  spin_unlock(&t->entries->lock);
  return registered;
}

static request request_for(const ebb_type *type, size_t length, bool is_unmoving) {
  size_t bytes = type_bytes(type, length);
  size_t cell_bytes = bytes > EBB_SMALL_MAX ? bytes + WORD_BYTES : bytes;  // For its length.
  bool is_traced = EBB_IS_TRACED_(type) || type_has_hidden_slots(type);
  return (request){bytes, type_is_aligned(type) ? round_up(cell_bytes, 16) : cell_bytes,
                   is_unmoving && bytes <= EBB_SMALL_MAX ? CELLS_UNMOVING
                   : is_traced                           ? CELLS_TRACED
                                                         : CELLS_PLAIN,
                   type_is_aligned(type), .may_park = true};
}

static void write_header(word object, const ebb_type *type, size_t length, request r) {
  bool is_large = r.bytes > EBB_SMALL_MAX;
  bool is_special = EBB_IS_SPECIAL_(type) || type_has_hidden_slots(type);
  *header_of(object) = (word)type | (is_special ? HEADER_SPECIAL : 0) |
                       (is_large || r.kind == CELLS_UNMOVING ? HEADER_PINNED : 0) |
                       (is_large ? (word)EBB_LENGTH_LARGE : length) << EBB_LENGTH_SHIFT;
  if (is_large) ((word *)object)[-2] = length;
}

static void record_sample(thread *t, word object, word caller) {
  buffers_of(t)->has_sample = false;
  uint64_t *live = profile_take_sample(t, type_name(object_type(object)),
                                       object_bytes(object, header_load(object)), caller);
  if (!live) return;
  spin_lock(&t->entries->lock);
  if (entry_add(t, ENTRY_SAMPLE, object, (word)live, 0)) COUNT(*live, 1);
  spin_unlock(&t->entries->lock);
}

static NOINLINE word allocate_from(thread *t, const ebb_type *type, size_t length, bool is_unmoving,
                                   word caller) {
  if (UNLIKELY(length_is_absurd(t->space, type, length))) {
    fail(EBB_ENOMEM, "%s of length %zu is far larger than the heap can be", type_name(type),
         length);
    return 0;
  }
  request r = request_for(type, length, is_unmoving);
  bool has_finalizer = type->finalizer && !(type->flags & EBB_TYPE_VALUE_);
  safepoint(t);
  if (has_finalizer || type->destructor) prepare_for_duty(t);
  finalizer_thread_summon(t->heap);  // In case it failed to start, or was lost in a fork.
  buffers_follow_profiler(t);
  BUSY(t);
  word object = take_or_collect(t, r);
  if (!PEEK(t->fast.may_run)) thread_arm(t);
  if (object) {
    write_header(object, type, length, r);
    if (!(type->destructor || has_finalizer) || register_lifetime(t, type, object, has_finalizer)) {
      if (UNLIKELY(buffers_of(t)->has_sample)) record_sample(t, object, caller);
      if (type->trace_elements) object_split_if_long(t, object);
      return object;
    }
  }
  if (!object && stop_was_jammed()) {
    fail(EBB_ENOMEM, "no room for %s, and no collection: %s", type_name(type), ebb_error_message());
    return 0;
  }
  fail(EBB_ENOMEM,
       "out of memory for %s of %zu bytes: %llu bytes are live, with %zu more in handles, hashes "
       "and the like, and heap_max is %zu",
       type_name(type), r.bytes, (unsigned long long)PEEK(t->heap->stats.live_bytes),
       PEEK(t->space->side_bytes), t->space->heap_max);
  snapshot_on_running_out(t, precise_graph());
  return 0;
}

word allocate(thread *t, const ebb_type *type, size_t length) {
  return allocate_from(t, type, length, false, (word)__builtin_return_address(0));
}

word allocate_now(thread *t, const ebb_type *type, size_t length, bool is_unmoving) {
  if (length_is_absurd(t->space, type, length)) return 0;
  request r = request_for(type, length, is_unmoving);
  r.may_park = false;
  word object = take(t, r);
  if (object) write_header(object, type, length, r);
  buffers_of(t)->has_sample = false;
  return object;
}

static bool program_may_allocate(const ebb_type *type, size_t length) {
  if (UNLIKELY(!type || !EBB_IS_INLINE_(type)) && (type_check(type) != EBB_OK || !type))
    return false;
  if (UNLIKELY(type->flags & (EBB_TYPE_REF_ | EBB_TYPE_BUILTIN_)))
    return !fail(
        EBB_EINVAL,
        "type %s: its instances are made only by the call for them, such as ebb_ref_new_as",
        type_name(type));
  return LIKELY(!length || type->element_size) ||
         !fail(EBB_EINVAL, "type %s has no elements, so it cannot have a length of %zu",
               type_name(type), length);
}

// What has no inline path mostly needs no more than one does.
ALWAYS_INLINE void *new_for_program(thread *t, const ebb_type *type, size_t length,
                                    bool is_unmoving, word caller) {
  if (!program_may_allocate(type, length)) return NULL;
  if (LIKELY(length < EBB_SMALL_MAX && type_bytes(type, length) <= EBB_SMALL_MAX &&
             EBB_IS_INLINE_(type) && PEEK(t->fast.may_run) && !buffers_of(t)->sample_rate)) {
    request r = {.bytes = type_bytes(type, length),
                 .kind = is_unmoving ? CELLS_UNMOVING : EBB_IS_TRACED_(type)};
    BUSY(t);
    word object = take_from_buffer(t, r, class_of(r.bytes));
    if (object) write_header(object, type, length, r);
    if (object) return (void *)object;
  }
  return (void *)allocate_from(t, type, length, is_unmoving, caller);
}

FLATTEN void *ebb_new_slow(ebb_thread *t, const ebb_type *type, size_t length) {
  return new_for_program(thread_of(t), type, length, false, (word)__builtin_return_address(0));
}

// Where the survivors are scattered this comes every few objects, so it checks nothing again. The
// profiler needs to see each hole, and a thread that is asked to stop must reach a safepoint.
void *ebb_new_in_next_hole(ebb_thread *self, uintptr_t header, size_t kind_and_words) {
  thread *t = thread_of(self);
  size_t words = kind_and_words % 256, bytes = words * WORD_BYTES;
  buffer *b = &self->buffers[kind_and_words / 256][words];
  if (LIKELY(PEEK(self->may_run) && !buffers_of(t)->sample_rate && b->cursor == b->limit)) {
    BUSY(t);
    buffers_of(t)->allocated += b->hole_bytes;
    if (LIKELY(buffer_advance(t->space, b, bytes, SIZE_MAX))) {
      word *cell = (word *)b->cursor;
      b->cursor += bytes;
      *cell = header;
      return (void *)zero_object((word)(cell + 1), bytes);
    }
  }
  return (void *)allocate_from(t, header_type(header), header >> EBB_LENGTH_SHIFT, false,
                               (word)__builtin_return_address(0));
}

void *ebb_new_unmoving(ebb_thread *t, const ebb_type *type, size_t length) {
  return new_for_program(thread_of(t), type, length, true, (word)__builtin_return_address(0));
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
  // Clears its dead weak slots, and keeps its trace function from writing halfway through the copy.
  if (type_has_tracer(type) && cycle_may_trace(t)) ebb_will_change(self, (void *)original);
  size_t bytes = type_bytes(type, length) - WORD_BYTES;
  long_copy_begin(t, bytes / WORD_BYTES);
  memcpy(clone, (void *)original, bytes);
  if (type_has_tracer(type)) clone_adopt_slots(t, (word)clone, original);
  long_copy_end(t, bytes / WORD_BYTES);
  return clone;
}
