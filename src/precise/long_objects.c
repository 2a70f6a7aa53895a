// Objects whose trace function has a great many slots to visit, and no way to stop halfway. They
// are traced once for each cycle, outside pauses, by a worker if there is one, and are not updated
// by evacuation.
//
// A small table remembers their addresses, and what has been done with each. It may forget any.
// Invariant: it never says that something is done which is not.
#include "precise/lifetime.h"

enum { DONE_BITS = 7 };

static word *place_of(const ebb_heap *h, word object) {
  return &precise_of(h)->long_objects[scramble(object) % LONG_OBJECTS_KNOWN];
}

static inline word record_of(const ebb_heap *h, word object) {
  if (LIKELY(!PEEK(precise_of(h)->has_long_objects))) return 0;
  word record = PEEK(*place_of(h, object));
  return (record & ~(word)DONE_BITS) == object ? record : 0;
}

bool object_is_long(const ebb_heap *h, word object) {
  word header = header_load(object);
  return (header_is_large(header) &&
          object_bytes(object, header) >= LONG_WORK_SLOTS * WORD_BYTES) ||
         record_of(h, object);
}

bool long_object_has_had(const ebb_heap *h, word object, long_job job) {
  return record_of(h, object) & job;
}

void long_object_note(ebb_heap *h, word object, long_job job) {
  POKE(precise_of(h)->has_long_objects, true);
  POKE(*place_of(h, object), record_of(h, object) | object | job);
}

// It has shrunk, or is another object at the same address.
void long_object_forget(ebb_heap *h, word object) {
  if (record_of(h, object)) POKE(*place_of(h, object), 0);
}

void long_objects_need(ebb_heap *h, long_job job) {
  for (size_t i = 0; i < LONG_OBJECTS_KNOWN; i++) precise_of(h)->long_objects[i] &= ~(word)job;
}
