// Native memory that objects own, as the program reports it.
#include "runtime/runtime.h"

// Native memory counts towards a young cycle as cells do, and a thread that can pays for it.
void ebb_heap_external_bytes(ebb_heap *h, int64_t change) {
  external_add(h, change);
  if (change <= 0) return;
  thread *own = carrier_find_active(carrier_current(), h);
  if (own && !own->is_collector && thread_is_running(own))
    buffers_owe(own, (size_t)change);
  else
    COUNT(h->world.taken_bytes, (size_t)change);
}

void ebb_external_bytes(ebb_thread *self, int64_t change) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  external_add(t->heap, change);
  if (change > 0) buffers_owe(t, (size_t)change);
}

ebb_status ebb_external_reserve(ebb_thread *self, size_t bytes) {
  thread *t = thread_of(self);
  safepoint(t);
  if (bytes > INT64_MAX || !make_room_for_external(t, bytes))
    return fail(EBB_ENOMEM,
                "out of memory for %zu external bytes: %zu bytes are in use, and heap_max is %zu",
                bytes, ebb_bytes_in_use(t->heap), t->space->heap_max);
  buffers_owe(t, bytes);
  return EBB_OK;
}
