// Which mutator the calling thread is.
//
// The quick kind of thread-local storage comes from a small reserve that may be used up by the time
// that this library is loaded, and the other kind costs a call. So allocation looks in a table, by
// the thread's own pointer. An entry is written only under the lock, and read only by its thread.
#include "libgc.h"

cached_self self_cache[1 << SELF_CACHE_BITS];
static _Thread_local mutator *own = &nobody;

mutator *self_uncached(void) { return own; }

void self_set(mutator *m) {
  own = m;
  cached_self *cached = self_cache_entry();
  if (m == &nobody || cached->thread_pointer) return;
  m->cached = cached;
  cached->mutator = m;
  POKE(cached->thread_pointer, (word)__builtin_thread_pointer());
}

void self_forget(const mutator *m) {
  if (m->cached) POKE(m->cached->thread_pointer, 0);
}
