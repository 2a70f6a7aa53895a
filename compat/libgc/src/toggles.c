// Toggle references: before each stop the client says, for each of these objects, whether it is a
// root.
#include "libgc.h"

typedef enum { TOGGLE_DROP, TOGGLE_STRONG, TOGGLE_WEAK } toggle_state;
typedef toggle_state (*toggle_fn)(void *object);

static toggle_fn ask;
static struct toggle {
  word object;
  toggle_state state;
} *toggles;
static size_t count, capacity;

EXPORT void GC_set_toggleref_func(toggle_fn function) { POKE(ask, function); }
EXPORT toggle_fn GC_get_toggleref_func(void) { return PEEK(ask); }

static bool make_room(void) {
  struct toggle *more = reallocarray(toggles, 2 * capacity + 16, sizeof *toggles);
  if (!more) return false;
  toggles = more;
  capacity = 2 * capacity + 16;
  return true;
}

EXPORT int GC_toggleref_add(void *object, int is_strong) {
  if (!PEEK(ask)) return GC_SUCCESS;
  lock();
  bool has_room = count < capacity || make_room();
  if (has_room)
    toggles[count++] = (struct toggle){(word)object, is_strong ? TOGGLE_STRONG : TOGGLE_WEAK};
  unlock();
  return has_room ? GC_SUCCESS : GC_NO_MEMORY;
}

void toggles_ask(void) {
  toggle_fn function = PEEK(ask);
  for (size_t i = 0; function && i < count; i++)
    if (toggles[i].state != TOGGLE_DROP) toggles[i].state = function((void *)toggles[i].object);
}

void toggles_shade(void) {
  for (size_t i = 0; i < count; i++)
    if (toggles[i].state == TOGGLE_STRONG) shade_address(collector, toggles[i].object);
}

void toggles_forget_dead(void) {
  size_t left = 0;
  for (size_t i = 0; i < count; i++)
    if (toggles[i].state != TOGGLE_DROP && !address_is_dead(toggles[i].object))
      toggles[left++] = toggles[i];
  count = left;
}
