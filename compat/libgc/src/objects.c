// What a client may ask about an object, and the calls that are built on allocation.
#include "libgc.h"

#include <errno.h>

void cell_forget_entries(word cell, size_t bytes) {
  const space *s = cells.space;
  links_forget_within(cell, cell + bytes);
  if (!PEEK(heap->entries.count)) return;
  for (word at = cell & -BUCKET_BYTES; at < cell + bytes; at += BUCKET_BYTES) {
    if (!s->has_keys[block_at(s, at)] || !PEEK(*entry_bucket(s, at))) continue;
    lock();
    for (entry *e = *entry_bucket(s, at), *next; e; e = next) {
      next = e->next;
      if (e->object - cell < bytes) finalizer_remove(e);
    }
    unlock();
  }
}

EXPORT void *GC_base(void *address) { return (void *)cell_at((word)address); }

EXPORT int GC_is_heap_ptr(const void *address) {
  const space *s = cells.space;
  return s && space_contains(s, (word)address) && flags_at(s, (word)address);
}

EXPORT size_t GC_size(const void *object) {
  return object ? page_around(cell_of_object(object, __func__))->cell_bytes : 0;
}

EXPORT int GC_get_kind_and_size(const void *object, size_t *bytes) {
  const page *home = page_around(cell_of_object(object, __func__));
  if (bytes) *bytes = home->cell_bytes;
  return home->kind;
}

// With threads, which may have any address on their stacks, this is documented to succeed.
EXPORT void *GC_is_visible(void *slot) { return slot; }

EXPORT void *GC_realloc(void *object, size_t bytes) {
  if (!object) return GC_malloc_kind(bytes, KIND_NORMAL);
  if (!bytes) {
    GC_free(object);
    return NULL;
  }
  word cell = cell_of_object(object, __func__);
  const page *home = page_around(cell);
  size_t room = cell + home->cell_bytes - typed_trailer_bytes(home->kind) - (word)object;
  if (bytes <= room - settings.padding && bytes >= room / 2) {
    if (kinds[home->kind].is_zeroed) memset((char *)object + bytes, 0, room - bytes);
    return object;
  }
  // A buffer that grows by small steps gets room for more, which costs nothing until it is touched.
  bool creeps = bytes >= room && bytes - room < room / 4 && !kinds[home->kind].is_zeroed &&
                settings.heap_most == SIZE_MAX;
  size_t asked = creeps ? room + room / 4 : bytes;
  void *resized =
      kind_is_typed(home->kind) ? typed_new_like(cell, bytes) : GC_malloc_kind(asked, home->kind);
  if (!resized) return NULL;
  memcpy(resized, object, size_min(bytes, room));
  GC_free(object);
  return resized;
}

EXPORT void *GC_memalign(size_t alignment, size_t bytes) {
  if (alignment <= GRANULE) return GC_malloc_kind(bytes, KIND_NORMAL);
  if (!(alignment & (alignment - 1))) return allocate_aligned(bytes, alignment);
  // For any other alignment the result lies inside its cell.
  size_t padded = 0;
  if (__builtin_add_overflow(bytes, alignment, &padded)) return GC_oom_fn(SIZE_MAX);
  return (void *)(((word)GC_malloc_kind(padded, KIND_NORMAL) + alignment - 1) / alignment *
                  alignment);
}

EXPORT int GC_posix_memalign(void **result, size_t alignment, size_t bytes) {
  if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
  void *object = GC_memalign(alignment, bytes);
  if (object) *result = object;
  return object ? 0 : ENOMEM;
}

char *string_fill(char *copy, const char *text, size_t length) {
  if (!copy) {
    errno = ENOMEM;
    return NULL;
  }
  copy[length] = 0;
  return memcpy(copy, text, length);
}

EXPORT char *GC_strndup(const char *text, size_t most) {
  size_t length = strnlen(text, most);
  return string_fill(GC_malloc_kind(length + 1, KIND_ATOMIC), text, length);
}

EXPORT char *GC_strdup(const char *text) { return text ? GC_strndup(text, PTRDIFF_MAX) : NULL; }

EXPORT void GC_ptr_store_and_dirty(void **slot, void *value) { *slot = value; }
ALIAS(GC_debug_ptr_store_and_dirty, GC_ptr_store_and_dirty);

EXPORT size_t GC_get_size_map_at(int bytes) {
  enum { MAPPED_BYTES_MOST = 2048 };
  return bytes < 0 || bytes > MAPPED_BYTES_MOST ? SIZE_MAX
                                                : cell_bytes_for((size_t)bytes + settings.padding);
}

// ---- Checked pointer arithmetic

static void refuse_other_object(void *p, void *q) {
  abort_with("%p and %p are not in the same object", p, q);
}
static void refuse_pointer(void *p) { abort_with("%p points at no object", p); }
EXPORT void (*GC_same_obj_print_proc)(void *, void *) = refuse_other_object;
EXPORT void (*GC_is_valid_displacement_print_proc)(void *) = refuse_pointer;
EXPORT void (*GC_is_visible_print_proc)(void *) = refuse_pointer;

EXPORT void *GC_same_obj(void *p, void *q) {
  if (cell_at((word)p) != cell_at((word)q)) GC_same_obj_print_proc(p, q);
  return p;
}

EXPORT void *GC_is_valid_displacement(void *p) {
  if (GC_is_heap_ptr(p) && !cell_at((word)p)) GC_is_valid_displacement_print_proc(p);
  return p;
}

EXPORT void *GC_pre_incr(char **p, ptrdiff_t bytes) { return *p = GC_same_obj(*p + bytes, *p); }
EXPORT void *GC_post_incr(char **p, ptrdiff_t bytes) {
  return (char *)GC_pre_incr(p, bytes) - bytes;
}
