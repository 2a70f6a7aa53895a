// Kinds of object, the client's mark procedures, and explicitly typed objects, which end with the
// descriptor that says how to scan them.
#include "libgc.h"

#define PROC(index, environment) \
  (((word)(environment) * PROCS_MOST + (index)) << 2 | DESCRIPTOR_PROC)
// The first few numbers are for clients to choose from.
enum { PROC_TYPED = PROCS_RESERVED, PROC_TYPED_ARRAY, PROC_LONG_BITMAP, PROCS_BUILT_IN };
enum { SHORT_BITMAP_WORDS = 62, TINY_LISTS = 257 };

cell_kind kinds[KINDS_MOST] = {
    [KIND_NORMAL] = {.adds_size = true, .is_zeroed = true},
    [KIND_UNCOLLECTABLE] = {.adds_size = true, .is_zeroed = true},
    [KIND_TYPED] = {.descriptor = PROC(PROC_TYPED, 0), .is_zeroed = true},
    [KIND_TYPED_ARRAY] = {.descriptor = PROC(PROC_TYPED_ARRAY, 0), .is_zeroed = true},
};
unsigned kind_count = KIND_TYPED_ARRAY + 1;
static unsigned proc_count = PROCS_BUILT_IN;

unsigned kind_checked(unsigned kind) {
  if (kind >= PEEK(kind_count))
    abort_with("kind %u was asked for, but GC_new_kind has not made it", kind);
  return kind;
}

// Only a client with threads must have mark procedures that can run on another.
bool kinds_allow_parallel_marking(void) { return !settings.has_mark_procs || settings.has_threads; }

// ---- Typed objects

typedef struct long_bitmap {
  struct long_bitmap *next;
  size_t words;
  uint64_t bits[];
} long_bitmap;
static long_bitmap *long_bitmaps;  // Descriptors last for good, so equal ones are shared.

static word *trailer_of(word cell) { return (word *)(cell + page_around(cell)->cell_bytes) - 1; }

static word mark_typed(word cell, word t, word, word) {
  const word *trailer = trailer_of(cell);
  shade_described((thread *)t, cell, (word)trailer - cell, *trailer);
  return t;
}

static word mark_typed_array(word cell, word t, word, word) {
  const word *trailer = trailer_of(cell);
  size_t stride = trailer[-1];
  for (word element = cell; stride && element + stride <= (word)(trailer - 1); element += stride)
    shade_described((thread *)t, element, stride, *trailer);
  return t;
}

static word mark_long_bitmap(word start, word t, word, word environment) {
  const long_bitmap *bitmap = (const long_bitmap *)environment;
  const word *slots = (const word *)start;
  size_t words = size_min(bitmap->words, (size_t)(trailer_of(cell_at(start)) - slots));
  for (size_t i = 0; (i = bits_find(bitmap->bits, i, words, true)) < words; i++)
    shade_address((thread *)t, slots[i]);
  return t;
}

mark_proc mark_procs[PROCS_MOST] = {
    [PROC_TYPED] = mark_typed,
    [PROC_TYPED_ARRAY] = mark_typed_array,
    [PROC_LONG_BITMAP] = mark_long_bitmap,
};

static word describe_long_bitmap(const uint64_t *bits, size_t words) {
  size_t bytes = round_up(words, 64) / 8;
  lock();
  long_bitmap *known = long_bitmaps;
  while (known && (known->words != words || memcmp(known->bits, bits, bytes) != 0))
    known = known->next;
  if (!known) {
    known = must_have(malloc(sizeof *known + bytes));
    *known = (long_bitmap){long_bitmaps, words};
    memcpy(known->bits, bits, bytes);
    long_bitmaps = known;
  }
  unlock();
  return PROC(PROC_LONG_BITMAP, known);
}

EXPORT word GC_make_descriptor(const uint64_t *bits, size_t words) {
  while (words && !bit_test(bits, words - 1)) words--;
  if (bits_find(bits, 0, words, false) == words) return words * WORD_BYTES | DESCRIPTOR_LENGTH;
  if (words > SHORT_BITMAP_WORDS) return describe_long_bitmap(bits, words);
  word descriptor = DESCRIPTOR_BITMAP;
  for (size_t i = 0; i < words; i++) descriptor |= (word)bit_test(bits, i) << (63 - i);
  return descriptor;
}

// What an out-of-memory handler supplies is left as it is.
static bool is_of_kind(const void *object, unsigned kind) {
  return cell_at((word)object) && page_around((word)object)->kind == kind;
}

EXPORT void *GC_malloc_explicitly_typed(size_t bytes, word descriptor) {
  void *object = allocate_kind(size_min(bytes, PTRDIFF_MAX) + WORD_BYTES, KIND_TYPED);
  if (is_of_kind(object, KIND_TYPED)) *trailer_of((word)object) = descriptor;
  return object;
}
ALIAS(GC_malloc_explicitly_typed_ignore_off_page, GC_malloc_explicitly_typed);

EXPORT void *GC_calloc_explicitly_typed(size_t count, size_t stride, word descriptor) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, stride, &bytes)) return GC_oom_fn(SIZE_MAX);
  void *object = allocate_kind(size_min(bytes, PTRDIFF_MAX) + 2 * WORD_BYTES, KIND_TYPED_ARRAY);
  if (!is_of_kind(object, KIND_TYPED_ARRAY)) return object;
  word *trailer = trailer_of((word)object);
  trailer[0] = descriptor;
  trailer[-1] = count ? stride : 0;
  return object;
}

size_t typed_trailer_bytes(unsigned kind) {
  return kind == KIND_TYPED ? WORD_BYTES : kind == KIND_TYPED_ARRAY ? 2 * WORD_BYTES : 0;
}

void *typed_new_like(word cell, size_t bytes) {
  unsigned kind = page_around(cell)->kind;
  size_t extra = typed_trailer_bytes(kind);
  void *object = allocate_kind(size_min(bytes, PTRDIFF_MAX) + extra, kind);
  if (is_of_kind(object, kind))
    memcpy((char *)(trailer_of((word)object) + 1) - extra, (char *)(trailer_of(cell) + 1) - extra,
           extra);
  return object;
}

// ---- The client's own kinds

// Clients only hand it to GC_new_kind, which has no use for it.
EXPORT void **GC_new_free_list(void) {
  static void *lists[TINY_LISTS];
  return lists;
}

EXPORT unsigned GC_new_kind(void **, word descriptor, int adds_size, int is_zeroed) {
  lock();
  unsigned kind = kind_count;
  if (kind == KINDS_MOST) abort_with("GC_new_kind: all %d kinds are in use", KINDS_MOST);
  // A procedure must never meet the remains of a dead object.
  kinds[kind] =
      (cell_kind){descriptor, adds_size, .is_zeroed = is_zeroed || descriptor || adds_size};
  POKE(kind_count, kind + 1);
  unlock();
  return kind;
}

EXPORT unsigned GC_new_proc(mark_proc proc) {
  lock();
  unsigned index = proc_count++;
  if (index == PROCS_MOST) abort_with("GC_new_proc: all %d mark procedures are in use", PROCS_MOST);
  mark_procs[index] = proc;
  settings.has_mark_procs = true;
  unlock();
  return index;
}

ALIAS(GC_new_free_list_inner, GC_new_free_list);
ALIAS(GC_new_kind_inner, GC_new_kind);
ALIAS(GC_new_proc_inner, GC_new_proc);

EXPORT void GC_register_describe_type_fn(int kind, describe_fn describe) {
  kinds[kind_checked((unsigned)kind)].describe = describe;
}

// ---- gcj objects, whose first word points at a type, whose second word is their descriptor

EXPORT int GC_gcj_kind, GC_gcj_debug_kind;

EXPORT void GC_init_gcj_malloc(int index, mark_proc proc) {
  enum { DEBUG_ENVIRONMENT = 1 };
  if (index < 0 || index >= PROCS_MOST || (index >= PROC_TYPED && index < PROCS_BUILT_IN))
    abort_with("GC_init_gcj_malloc: %d is no number for a client's mark procedure", index);
  lock();
  if (!GC_gcj_kind) {
    mark_procs[index] = proc;
    settings.has_mark_procs = true;
    word in_type = -(WORD_BYTES + INDIRECT_DESCRIPTOR_BIAS) | DESCRIPTOR_IN_OBJECT;
    GC_gcj_kind = (int)GC_new_kind(NULL, in_type, false, true);
    GC_gcj_debug_kind = (int)GC_new_kind(NULL, PROC((word)index, DEBUG_ENVIRONMENT), false, true);
  }
  unlock();
}

EXPORT void *GC_gcj_malloc(size_t bytes, void *type) {
  if (!GC_gcj_kind) abort_with("GC_gcj_malloc was called before GC_init_gcj_malloc");
  void **object = allocate_kind(bytes, (unsigned)GC_gcj_kind);
  if (object) *object = type;
  return object;
}
ALIAS(GC_gcj_malloc_ignore_off_page, GC_gcj_malloc);
