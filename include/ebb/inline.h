// The fast paths, and the layouts that they and generated code depend on. A change that would
// break a program built with an older header changes EBB_ABI, so that such a program is refused.
#ifndef EBB_INLINE_H
#define EBB_INLINE_H

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define EBB_ABI 2

// The header, the word before each object:
//
//   63      51 50     48 47            4    3        2         1         0
//   | length  | private | type address | SPECIAL | private | CHANGING | private |
#define EBB_HEADER_TYPE UINT64_C(0x0000fffffffffff0)
#define EBB_HEADER_CHANGING UINT64_C(2)  // ebb_will_change has been called since the last pause.
#define EBB_HEADER_SPECIAL UINT64_C(8)   // The type's two masks do not tell the whole story.
enum {
  EBB_LENGTH_SHIFT = 51,
  EBB_LENGTH_LARGE = 0x1fff,  // The length is in the word before the header.
  EBB_SMALL_MAX = 6144,       // Bytes, with the header.
  EBB_EXACT_MAX = 256,        // Up to here, a size in words is the index of its buffer.
  EBB_SIZE_CLASSES = 161,
  EBB_CELL_KINDS = 3,  // The first holds no references, and the second does.
  EBB_CARD_SHIFT = 9,
  EBB_BLOCK_SHIFT = 12,
  EBB_WHOLE_ELEMENTS = 256,  // An object with no more than these is traced whole.
};

// Where a thread takes objects of one size and kind.
typedef struct ebb_buffer {
  uintptr_t cursor;  // Where the next header goes,
  uintptr_t limit;   // and where the room for objects ends.
  // The rest is private.
  uintptr_t end;
  uint32_t hole_bytes;
  uint8_t growth, is_clean, is_at_sample;
} ebb_buffer;

struct ebb_thread {
  uintptr_t may_run;   // All ones, or zero while the thread is asked to stop.
  void **roots;        // The newest root frame.
  uintptr_t base;      // Of the heap.
  size_t plain_bytes;  // A store this near the base needs only its card. Zero during marking.
  uint8_t *cards;
  size_t heap_bytes;
  uint8_t is_parked;  // As in a blocking region, where a pause may be reading its root frames.
  uint8_t unused_[15];
  ebb_buffer buffers[EBB_CELL_KINDS][EBB_SIZE_CLASSES];
};

// A visitor begins with this. Most of what a big object holds is no concern of a young cycle's, and
// is passed by without a call.
typedef struct ebb_visit_filter {
  const uint8_t *flags;  // For each block of the heap.
  uintptr_t base, heap_bytes, address_mask;
  size_t passed;
  unsigned wanted;  // A slot that points at a block with none of these is passed by. If 0, none is.
} ebb_visit_filter;

// A root frame is the address of the one before it, then words whose low bits say what they are.
enum {
  EBB_FRAME_SLOT = 0,       // The address of a slot; more words follow.
  EBB_FRAME_LAST_SLOT = 1,  // The same, and the frame ends.
  EBB_FRAME_VALUE = 2,      // A type; the next word is the address of an unboxed value.
  EBB_FRAME_ARRAY = 3,      // A count times four; that many slots follow.
};

// A macro's frame ends in spare words, where ebb listens for the thread's cancellation.
enum {
  EBB_FRAME_SPARE_WORDS = 4,
  EBB_FRAME_HAS_SPARE = 4,  // Added to EBB_FRAME_VALUE. EBB_FRAME_LAST_SLOT always has them.
};

ebb_heap *ebb_heap_create_checked(const ebb_options *options, int abi);
void *ebb_new_in_next_hole(ebb_thread *t, uintptr_t header, size_t kind_and_words);
void *ebb_new_slow(ebb_thread *t, const ebb_type *type, size_t length);
void ebb_store_slow(ebb_thread *t, void *slot, void *value);
void ebb_will_change_slow(ebb_thread *t, void *object);
void ebb_will_change_elements_slow(ebb_thread *t, void *object, size_t from, size_t count);
void *ebb_visit_slow(ebb_visitor *v, void *slot);
__attribute__((pure)) void *ebb_visit_result(const ebb_visitor *v, const void *slot);
int ebb_visit_weak_slow(ebb_visitor *v, void *slot);
int ebb_visit_short_weak_slow(ebb_visitor *v, void *slot);
void ebb_safepoint_slow(ebb_thread *t);
void ebb_roots_restore_slow(ebb_thread *t, void *frame);

typedef uintptr_t __attribute__((may_alias)) ebb_word_;

// relaxed: a request that is missed now is seen at the next poll.
#define EBB_MAY_RUN_(t) __atomic_load_n(&(t)->may_run, __ATOMIC_RELAXED)
// relaxed: the type and length never change, and the slow paths read the flags again.
#define EBB_HEADER_(object) __atomic_load_n((const ebb_word_ *)(object) - 1, __ATOMIC_RELAXED)
#define EBB_HAS_TRACER_(type) ((type)->trace || (type)->trace_elements)
#define EBB_IS_TRACED_(type) \
  (((type)->slot_mask | (type)->element_mask) || EBB_HAS_TRACER_(type) || (type)->owner)
#define EBB_IS_SPECIAL_(type)                \
  (EBB_HAS_TRACER_(type) || (type)->owner || \
   (((type)->slot_mask | (type)->element_mask) & EBB_MASK_FAR_))
#define EBB_IS_INLINE_(type)                                                                \
  (((type)->flags & ~(uint32_t)(EBB_TYPE_VALUE_ | EBB_TYPE_ARRAY_)) == EBB_TYPE_CHECKED_ && \
   !(type)->finalizer && !(type)->destructor && !(type)->alignment &&                       \
   !(EBB_HAS_TRACER_(type) && ((type)->slot_mask | (type)->element_mask)))

EBB_INLINE ebb_heap *ebb_heap_create(const ebb_options *options) {
  return ebb_heap_create_checked(options, EBB_ABI);
}

EBB_INLINE void ebb_safepoint(ebb_thread *t) {
  if (__builtin_expect(!EBB_MAY_RUN_(t), 0)) ebb_safepoint_slow(t);
}

EBB_INLINE void *ebb_new_flex(ebb_thread *t, const ebb_type *type, size_t length) {
  int is_small = length < EBB_EXACT_MAX && (type->size | type->element_size) < EBB_EXACT_MAX;
  size_t bytes = (type->size + length * type->element_size + 15) & ~(size_t)7;  // With the header.
  if (bytes < 16) bytes = 16;
  // A literal NULL for failure would have gcc warn about every caller that does not check.
  if (__builtin_expect(!is_small || bytes > EBB_EXACT_MAX || !EBB_IS_INLINE_(type) ||
                           (length && !type->element_size),
                       0))
    return ebb_new_slow(t, type, length);
  size_t kind = EBB_IS_TRACED_(type);
  ebb_buffer *buffer = &t->buffers[kind][bytes / 8];
  uintptr_t cell = buffer->cursor;
  uintptr_t header = (uintptr_t)type + (EBB_IS_SPECIAL_(type) ? EBB_HEADER_SPECIAL : 0) +
                     ((uintptr_t)length << EBB_LENGTH_SHIFT);
  if (__builtin_expect(cell + bytes > (buffer->limit & EBB_MAY_RUN_(t)), 0))
    return ebb_new_in_next_hole(t, header, kind * 256 + bytes / 8);
  buffer->cursor = cell + bytes;
  *(uintptr_t *)cell = header;
  void *object = (void *)(cell + 8);
  if (!object) __builtin_unreachable();  // Spares the caller's check.
  // Told that it is short, gcc would use a string instruction, which is slower than the call.
  if (!__builtin_constant_p(bytes)) __asm__("" : "+r"(bytes));
  return __builtin_memset(object, 0, bytes - 8);
}

EBB_INLINE void *ebb_new_array(ebb_thread *t, const ebb_type *type, size_t length) {
  return ebb_new_flex(t, type, length);
}

EBB_INLINE void *ebb_new(ebb_thread *t, const ebb_type *type) { return ebb_new_flex(t, type, 0); }

EBB_INLINE size_t ebb_length(const void *object) {
  size_t length = EBB_HEADER_(object) >> EBB_LENGTH_SHIFT;
  return length == EBB_LENGTH_LARGE ? ((const ebb_word_ *)object)[-2] : length;
}

EBB_INLINE const ebb_type *ebb_type_of(const void *object) {
  return (const ebb_type *)(EBB_HEADER_(object) & EBB_HEADER_TYPE);
}

EBB_INLINE void ebb_store(ebb_thread *t, void *slot, void *value) {
  size_t offset = (uintptr_t)slot - t->base;
  if (__builtin_expect(offset >= t->plain_bytes, 0)) {
    ebb_store_slow(t, slot, value);
    return;
  }
  // relaxed: cards are read only after a pause.
  __atomic_store_n(&t->cards[offset >> EBB_CARD_SHIFT], 1, __ATOMIC_RELAXED);
  // release: pairs with ebb_load_acquire and the marker's loads, publishing the object's fields.
  __atomic_store_n((ebb_word_ *)slot, (uintptr_t)value, __ATOMIC_RELEASE);
}

EBB_INLINE void *ebb_load_acquire(const void *slot) {
  return (void *)__atomic_load_n((const ebb_word_ *)slot, __ATOMIC_ACQUIRE);
}

EBB_INLINE void ebb_will_change(ebb_thread *t, void *object) {
  if ((uintptr_t)object - t->base >= t->heap_bytes) return;
  // acquire: pairs with the release that set the flag, after which nobody traces the object.
  if (!(__atomic_load_n((ebb_word_ *)object - 1, __ATOMIC_ACQUIRE) & EBB_HEADER_CHANGING))
    ebb_will_change_slow(t, object);
}

EBB_INLINE void ebb_will_change_elements(ebb_thread *t, void *object, size_t from, size_t count) {
  // acquire: as above.
  if ((from | count) >= EBB_WHOLE_ELEMENTS ||
      ((uintptr_t)object - t->base < t->heap_bytes &&
       !(__atomic_load_n((ebb_word_ *)object - 1, __ATOMIC_ACQUIRE) & EBB_HEADER_CHANGING)))
    ebb_will_change_elements_slow(t, object, from, count);
}

// relaxed: an object that the cycle judges had its page before the snapshot.
extern __inline__ __attribute__((gnu_inline, always_inline)) int ebb_visit_passes_(
    ebb_visitor *v, const void *slot) {
  ebb_visit_filter *f = (ebb_visit_filter *)v;
  if (!f->wanted) return 0;
  uintptr_t bits = __atomic_load_n((const ebb_word_ *)slot, __ATOMIC_RELAXED);
  uintptr_t offset = (bits & f->address_mask) - f->base;
  if (offset < f->heap_bytes &&
      (__atomic_load_n(&f->flags[offset >> EBB_BLOCK_SHIFT], __ATOMIC_RELAXED) & f->wanted))
    return 0;
  f->passed++;
  return 1;
}

EBB_INLINE void *ebb_visit(ebb_visitor *v, void *slot) {
  return ebb_visit_passes_(v, slot) ? ebb_visit_result(v, slot) : ebb_visit_slow(v, slot);
}

EBB_INLINE int ebb_visit_weak(ebb_visitor *v, void *slot) {
  return !ebb_visit_passes_(v, slot) && ebb_visit_weak_slow(v, slot);
}

EBB_INLINE int ebb_visit_short_weak(ebb_visitor *v, void *slot) {
  return !ebb_visit_passes_(v, slot) && ebb_visit_short_weak_slow(v, slot);
}

EBB_INLINE ebb_roots_mark ebb_roots_save(ebb_thread *t) {
  ebb_roots_mark mark = {t->roots};
  return mark;
}

EBB_INLINE void ebb_roots_restore(ebb_thread *t, ebb_roots_mark mark) {
  if (__builtin_expect(t->is_parked, 0))
    ebb_roots_restore_slow(t, mark.frame);
  else
    t->roots = (void **)mark.frame;
}

EBB_INLINE void ebb_roots_push_value(ebb_thread *t, void **frame, const ebb_type *type,
                                     void *value) {
  frame[0] = t->roots;
  frame[1] = (void *)((uintptr_t)type + EBB_FRAME_VALUE);
  frame[2] = value;
  t->roots = frame;
}

EBB_INLINE void ebb_keep_alive(const void *object) {
  __asm__ __volatile__("" : : "g"(object) : "memory");
}

EBB_INLINE void ebb_keep_alive_value(const ebb_type *type, const void *value) {
  const uint32_t *fields = type->more_fields ? type->more_fields : type->fields;
#pragma GCC unroll 32
  for (uint32_t i = 0; i < type->field_count; i++) {
    const void *object;
    __builtin_memcpy(&object, (const char *)value + fields[i], sizeof object);
    ebb_keep_alive(object);
  }
}

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
