// A thread that leaves its heap gives up all that it held there.
#include "lifetime/lifetime.h"

void thread_drop(thread *t) {
  monitors_release_all(t);
  for (size_t i = 0; i < t->last_pins.count; i++) pin_remove(t, t->last_pins.items[i]);
  world_drop(t);
}

void thread_leave(thread *t) {
  carrier *c = t->carrier;
  world *w = t->world;
  world_check_whole(w);
  // A cleanup handler may be detaching it, above frames that cancellation has destroyed.
  if (thread_is_running(t)) t->frames_are_void = true;
  bool resumes = carrier_park(c);
  if (!resumes && t->blocking && t == c->region) {  // Its blocking region ends with it.
    c->regions--;
    resumes = true;
  }
  claim_take(&w->claim);
  carrier_remove(t);
  thread_drop(t);
  claim_release(&w->claim);
  if (resumes) carrier_resume(c);
}
