// Objects and their headers. An object is named by the address just after its header.
//
//   63      51    50        49       48    47           4    3        2        1        0
//   | length |  SPLIT  | CONTENDED | LOCKED | type address | SPECIAL | PINNED | CHANGING | MOVED |
//
// During a pause, a header with MOVED set is instead the address to which the object has moved.
#ifndef EBB_PRECISE_OBJECT_H
#define EBB_PRECISE_OBJECT_H

#include "base/types.h"
#include "memory/space.h"

#define HEADER_MOVED UINT64_C(1)
#define HEADER_CHANGING EBB_HEADER_CHANGING
#define HEADER_PINNED UINT64_C(4)  // For now or for good; large objects always are.
#define HEADER_SPECIAL EBB_HEADER_SPECIAL
#define HEADER_LOCKED (UINT64_C(1) << 48)
#define HEADER_CONTENDED (UINT64_C(1) << 49)  // A thread may be parked until the monitor is free.
#define HEADER_SPLIT (UINT64_C(1) << 50)      // Its elements are traced by pieces: see pieces.c.

// The library's own layouts that the collector traces.
typedef struct {
  word referent;
  word queue;       // Until delivered.
  word next;        // In the queue.
  word discovered;  // Links the references that this cycle must judge; 0 if it is not one.
  word stamp;       // The soft clock at the last get, times four, plus the strength.
} reference;
_Static_assert(sizeof(reference) == sizeof(ebb_ref), "ebb_ref hides a reference");

struct ebb_ephemeron {
  word key, value;
  word next_waiter;  // 0 unless it is waiting for its key: see ephemerons.c.
};

// A weak map, as far as the collector knows it. It takes out and counts the entries that it clears,
// so that they go even if the map is never used again.
typedef struct {
  size_t cleared;          // So far. Atomic.
  ebb_ephemeron **places;  // Open addressing, by the keys' identity hashes.
} map_head;

typedef struct {
  ebb_ephemeron ephemeron;
  map_head *map;
} map_entry;

// No other built-in type has references for elements.
static inline bool type_is_map_places(const ebb_type *type) {
  return (type->flags & EBB_TYPE_BUILTIN_) && type->element_mask;
}

// It has no key, and lies outside the heap.
static inline ebb_ephemeron *map_tombstone(void) {
  static ebb_ephemeron tombstone;
  return &tombstone;
}

static inline word *header_of(word object) { return (word *)object - 1; }
static inline word header_load(word object) { return PEEK(*header_of(object)); }
static inline const ebb_type *header_type(word h) {
  return (const ebb_type *)(h & EBB_HEADER_TYPE);
}
static inline const ebb_type *object_type(word object) { return header_type(header_load(object)); }
static inline bool header_is_large(word h) { return h >> EBB_LENGTH_SHIFT == EBB_LENGTH_LARGE; }

static inline size_t object_length(word object, word header) {
  return header_is_large(header) ? ((word *)object)[-2] : header >> EBB_LENGTH_SHIFT;
}

// With the header. No object is empty, so its address is inside it.
static inline size_t type_bytes(const ebb_type *type, size_t length) {
  return size_max((type->size + length * type->element_size + 15) & ~(size_t)7, 16);
}

static inline size_t object_bytes(word object, word header) {
  return type_bytes(header_type(header), object_length(object, header));
}

static inline bool type_is_aligned(const ebb_type *type) {
  return (type->flags & EBB_TYPE_ALIGNED_) || type->alignment == 16;
}

static inline bool type_has_tracer(const ebb_type *type) { return EBB_HAS_TRACER_(type); }

// A reference or an ephemeron: it has slots that no mask describes.
static inline bool type_has_hidden_slots(const ebb_type *type) {
  return type->flags & (EBB_TYPE_REF_ | EBB_TYPE_EPHEMERON_);
}

// ---- Moving

// Where an object was when the pause began. It may have moved, so only its header may be read.
typedef struct {
  word bits;
} stale_address;

static inline bool header_is_forwarded(word header) { return header & HEADER_MOVED; }
static inline word header_forwardee(word header) { return header - HEADER_MOVED; }
static inline void object_forward(stale_address from, word to) {
  *header_of(from.bits) = to + HEADER_MOVED;
}

static inline word object_now_at(stale_address object) {
  word header = *header_of(object.bits);
  return header_is_forwarded(header) ? header_forwardee(header) : object.bits;
}

// ---- types.c

// Fails with a message that names what is wrong.
INTERNAL ebb_status type_check(const ebb_type *type);
// One block of malloc memory, or NULL after failing.
INTERNAL ebb_type *type_build(const ebb_type_spec *spec, size_t *bytes);

#endif
