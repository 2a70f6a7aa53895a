// The GC_debug_ calls, and the finding of leaks. Such an object has a header that says where it was
// allocated, and a guard after its last word. Each collection reports the guards that are
// overwritten.
//
// Invariant: a cell has a header if and only if it has that header's seal.
#include "libgc.h"

typedef struct {
  const char *file;
  word line, bytes;
  word seal;
} debug_header;

#define SEAL UINT64_C(0x5ea1ed0b1ec7ebb5)
static const char guard[WORD_BYTES] = {'e', 'b', 'b', '\xa5', '\x5a', '\xc3', '\x3c', '\xff'};
// Programs may touch the rest of their last word.
static char *guard_of(debug_header *header, size_t bytes) {
  return (char *)(header + 1) + round_up(bytes, WORD_BYTES);
}
enum { EXTRA_BYTES = sizeof(debug_header) + sizeof guard, DESCRIPTION_BYTES = 40 };

EXPORT const size_t GC_debug_header_size = sizeof(debug_header);
EXPORT size_t GC_get_debug_header_size(void) { return sizeof(debug_header); }

static bool has_headers;
bool objects_are_checked(void) { return PEEK(has_headers) || GC_find_leak; }

static debug_header *header_in(word cell) {
  debug_header *header = (debug_header *)cell;
  return page_around(cell)->cell_bytes >= EXTRA_BYTES && LOAD_ACQUIRE(header->seal) == (SEAL ^ cell)
             ? header
             : NULL;
}

static void report(const char *fault, word cell) {
  const page *home = page_around(cell);
  const debug_header *header = header_in(cell);
  char type[DESCRIPTION_BYTES + 1] = "";
  if (kinds[home->kind].describe)
    kinds[home->kind].describe((void *)(cell + (header ? sizeof *header : 0)), type);
  if (header)
    GC_err_printf("ebb: %s: %p, %zu bytes%s%s, allocated at %s:%d\n", fault,
                  (const void *)(header + 1), (size_t)header->bytes, *type ? " of " : "", type,
                  header->file, (int)header->line);
  else
    GC_err_printf("ebb: %s: %p, about %zu bytes%s%s\n", fault, (void *)cell, home->cell_bytes,
                  *type ? " of " : "", type);
}

// Another thread may be freeing it.
static void check_guard(debug_header *header) {
  word cell = (word)header;
  size_t bytes = PEEK(header->bytes);
  if (bytes > page_around(cell)->cell_bytes - EXTRA_BYTES) return;
  if (memcmp(guard_of(header, bytes), guard, sizeof guard) == 0 || !header_in(cell) ||
      PEEK(header->bytes) != bytes)
    return;
  report("written past its end", cell);
}

void check_objects(void) {
  FOR_EACH_PAGE(p, cells.space) {
    FOR_EACH_CELL(cell, cells.space, p) {
      if (!cell_is_used(cell)) continue;
      debug_header *header = PEEK(has_headers) ? header_in(cell) : NULL;
      if (header) check_guard(header);
      if (cell_is_marked(cell)) continue;
      if (GC_find_leak) report("leaked", cell);
      if (header) header->seal = 0;
    }
  }
}

// ---- Allocation

EXPORT void *GC_debug_generic_or_special_malloc(size_t bytes, int kind, const char *file,
                                                int line) {
  POKE(has_headers, true);
  debug_header *header = GC_malloc_kind(
      round_up(size_min(bytes, PTRDIFF_MAX), WORD_BYTES) + EXTRA_BYTES, (unsigned)kind);
  if (!header) return NULL;
  *header = (debug_header){file ? file : "an unknown place", (word)line, bytes, 0};
  memcpy(guard_of(header, bytes), guard, sizeof guard);
  STORE_RELEASE(header->seal, SEAL ^ (word)header);
  return header + 1;
}

#define DEBUG_ALLOCATOR(name, kind)                                        \
  EXPORT void *GC_debug_##name(size_t bytes, const char *file, int line) { \
    return GC_debug_generic_or_special_malloc(bytes, kind, file, line);    \
  }
DEBUG_ALLOCATOR(malloc, KIND_NORMAL)
DEBUG_ALLOCATOR(malloc_atomic, KIND_ATOMIC)
DEBUG_ALLOCATOR(malloc_uncollectable, KIND_UNCOLLECTABLE)
DEBUG_ALLOCATOR(malloc_atomic_uncollectable, KIND_ATOMIC_UNCOLLECTABLE)
ALIAS(GC_debug_malloc_stubborn, GC_debug_malloc);
ALIAS(GC_debug_malloc_ignore_off_page, GC_debug_malloc);
ALIAS(GC_debug_malloc_atomic_ignore_off_page, GC_debug_malloc_atomic);

EXPORT void *GC_debug_gcj_malloc(size_t bytes, void *type, const char *file, int line) {
  if (!GC_gcj_debug_kind) abort_with("GC_debug_gcj_malloc was called before GC_init_gcj_malloc");
  void **object = GC_debug_generic_or_special_malloc(size_max(bytes, sizeof type),
                                                     GC_gcj_debug_kind, file, line);
  if (object) *object = type;
  return object;
}

EXPORT char *GC_debug_strndup(const char *text, size_t most, const char *file, int line) {
  size_t length = strnlen(text, most);
  return string_fill(GC_debug_malloc_atomic(length + 1, file, line), text, length);
}

EXPORT char *GC_debug_strdup(const char *text, const char *file, int line) {
  return text ? GC_debug_strndup(text, PTRDIFF_MAX, file, line) : NULL;
}

// A second call finds no seal, and must not put the cell on a list twice.
EXPORT void GC_debug_free(void *object) {
  if (!object) return;
  word cell = cell_of_object(object, __func__);
  debug_header *header = header_in(cell);
  if (header) {
    check_guard(header);
    STORE_RELEASE(header->seal, 0);
  } else if ((word)object == cell + sizeof *header) {
    GC_err_printf("ebb: freed twice, or written before its start: %p\n", object);
    return;
  }
  GC_free(object);
}

EXPORT void *GC_debug_realloc(void *object, size_t bytes, const char *file, int line) {
  if (!object) return GC_debug_malloc(bytes, file, line);
  word cell = cell_of_object(object, __func__);
  const debug_header *header = header_in(cell);
  if (!header) return GC_realloc(object, bytes);
  void *resized =
      bytes ? GC_debug_generic_or_special_malloc(bytes, page_around(cell)->kind, file, line) : NULL;
  if (resized) memcpy(resized, object, size_min(bytes, header->bytes));
  if (resized || !bytes) GC_debug_free(object);
  return resized;
}

EXPORT void *GC_debug_malloc_replacement(size_t bytes) { return GC_debug_malloc(bytes, NULL, 0); }
EXPORT void *GC_debug_realloc_replacement(void *object, size_t bytes) {
  return GC_debug_realloc(object, bytes, NULL, 0);
}
