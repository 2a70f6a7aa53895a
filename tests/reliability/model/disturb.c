// Makes rare interleavings and rare failures common. The linker sends calls between the library's
// files through these wrappers, so the library itself has no hooks.
#include <sched.h>

#include "reliability/model/model.h"
#include "reliability/wrap.h"

// Relaxed throughout, or ThreadSanitizer would take these for orderings of the library's.
static bool one_in(size_t bound) {
  static _Thread_local uint64_t state;
  if (!state)
    state = atomic_fetch_add_explicit(&disturbance_seed, 0x9e3779b9, memory_order_relaxed) | 1;
  return random_below(&state, bound) == 0;
}

static void linger(void) {
  if (!one_in(32)) return;
  if (one_in(64)) sched_yield();
  while (!one_in(1000)) {
  }
}

static bool fails_one_in(size_t bound) {
  return !atomic_load_explicit(&failures_held, memory_order_relaxed) && one_in(bound);
}

// The library's own names may not meet the tests', so its types are opaque here.
#define DELAY(name, parameters, arguments) \
  WRAP(void, name, parameters) {           \
    linger();                              \
    REAL(name) arguments;                  \
    linger();                              \
  }

WRAP(bool, carrier_park, (void *carrier)) {
  linger();
  bool was_running = REAL(carrier_park)(carrier);
  linger();
  return was_running;
}

WRAP(bool, bell_listen, (void *bell, uint32_t *armed_state, int64_t deadline)) {
  linger();
  return REAL(bell_listen)(bell, armed_state, deadline);
}

DELAY(carrier_resume, (void *carrier), (carrier))
DELAY(carrier_hold_still, (void *carrier), (carrier))
DELAY(carrier_move_on, (void *carrier), (carrier))
DELAY(claim_take, (void *claim), (claim))
DELAY(bell_wake, (void *bell, uint32_t armed_state), (bell, armed_state))
DELAY(stack_publish, (void *pool, void *stack, void *list), (pool, stack, list))
DELAY(discover, (void *found, void *reference), (found, reference))
DELAY(ephemeron_await, (void *t, int kind, void *ephemeron, uintptr_t key, uintptr_t tag),
      (t, kind, ephemeron, key, tag))
DELAY(scan_special, (void *visitor, uintptr_t object, void *type), (visitor, object, type))
DELAY(remember_change, (void *t, uintptr_t object, bool is_changing), (t, object, is_changing))
DELAY(page_set_flags, (void *space, uint32_t page, uint8_t flags), (space, page, flags))

WRAP(bool, stack_grow, (void *pool, void *stack)) {
  return !fails_one_in(24) && REAL(stack_grow)(pool, stack);
}

WRAP(bool, sparse_add, (void *space, uint32_t page)) {
  return !fails_one_in(256) && REAL(sparse_add)(space, page);
}

WRAP(void *, entry_add, (void *t, int kind, uintptr_t object, uintptr_t owner, uintptr_t data)) {
  return fails_one_in(32) ? NULL : REAL(entry_add)(t, kind, object, owner, data);
}
