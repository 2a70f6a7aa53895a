// Keeping the heaps whole across a fork, which is no safepoint.
//
// The forking thread claims every world and stops every other thread, so that the child finds no
// lock held and no step half done. But the host's fork handlers, and the C library, take locks of
// their own before or after this, and either order can deadlock:
//
//   1. A running thread waits for a lock that the forking thread holds. It will not move until the
//      fork is over, so it is passed over.
//   2. The forking thread waits for a lock that a stopped thread holds. The stop then lapses: one
//      of those that it holds up ends it. ebb's handlers are the first to be registered, and so the
//      last to run, unless the library was loaded late.
//
// Invariant: a fork ends however the host's locks are held. If it did not see every thread stay
// stopped, the child checks what each was doing: see fork_child.c.
#include "engine/thread.h"

// How many looks have lately found the thread waiting for a lock.
static unsigned look_at(fork_watch *watch, int os_id) {
  if (watch->os_id != os_id) *watch = (fork_watch){.os_id = os_id, .start = os_now()};
  return watch->looks = os_thread_waits_for_lock(os_id)
                            ? watch->looks + 1
                            : (unsigned)size_less(watch->looks, LOOKS_LOST_BY_RUNNING);
}

static bool is_stuck_in_own_work(const fork_watch *watch) {
  return watch->looks >= LOOKS_TO_PASS_OVER_OWN_WORK ||
         os_now() > watch->start + PASS_OVER_OWN_WORK_ANYWAY_NS;
}

// Its holder may be running a destructor that waits for one of the host's locks.
static bool claim_for_fork(world *w) {
  fork_watch watch = {0};
  SEQ_STORE(w->fork_waits, true);
  bell_ring(&w->arrivals);
  bool is_taken;
  while (
      !(is_taken = WAIT_UNTIL(&w->claim.changed, claim_try(&w->claim), os_now() + FORK_LOOK_NS))) {
    int holder = PEEK(w->claim.holder);
    look_at(&watch, holder);
    if (is_stuck_in_own_work(&watch) || (holder == carrier_os_id(carrier_current()) &&
                                         watch.start + PASS_OVER_ANYWAY_NS < os_now()))
      break;
  }
  SEQ_STORE(w->fork_waits, false);
  bell_ring(&w->arrivals);
  return is_taken;
}

static bool await_or_pass_over(const thread *t, int64_t start) {
  fork_watch watch = {0};
  while (!WAIT_UNTIL(&t->world->arrivals, !thread_is_running(t), os_now() + FORK_LOOK_NS)) {
    unsigned looks = look_at(&watch, t->os_id);
    if (PEEK(t->busy) ? is_stuck_in_own_work(&watch)
                      : looks >= LOOKS_TO_PASS_OVER || os_now() > start + PASS_OVER_ANYWAY_NS)
      return false;
  }
  return true;
}

static bool stop_for_fork(world *w) {
  if (!claim_for_fork(w)) return false;
  w->has_forked = true;
  world_ask_to_stop(w, CLAIM_FORK);
  bool is_whole = true;
  int64_t start = os_now();
  FOR_EACH_AWAKE(t, w) is_whole &= await_or_pass_over(t, start);
  return is_whole;
}

static void fork_begin(void) {
  registry *r = registry_get();
  carrier *c = carrier_current();
  SEQ_ADD(r->forks, 1);
  carrier_hold_still(c);
  claim_take(&r->claim);
  claim_set(&r->claim, CLAIM_FORK);
  c->fork_is_whole = true;
  for (world *w = r->first; w; w = w->next) c->fork_is_whole &= stop_for_fork(w);
  c->is_forking = true;  // The handlers that are still to run may call ebb.
  carrier_move_on(c);
  SEQ_STORE(r->forker, carrier_os_id(c));
}

static void end_stop_of(int forker) {
  registry *r = registry_get();
  if (!SEQ_CAS(r->forker, forker, 0)) return;
  for (world *w = r->first; w; w = w->next)
    if (claim_read(&w->claim) == CLAIM_FORK) claim_release(&w->claim);
  claim_release(&r->claim);
}

static void fork_end_in_parent(void) {
  carrier *c = carrier_current();
  end_stop_of(c->os_id);
  c->is_forking = false;
  SEQ_ADD(registry_get()->forks, UINT32_MAX);
}

void fork_lapse_if_stuck(fork_watch *watch) {
  const thread *own = carrier_current()->active;
  int forker = SEQ_LOAD(registry_get()->forker);
  if (!forker || (own && own->is_collector)) return;  // That holds no lock of the host's.
  if (carrier_current()->is_forking || look_at(watch, forker) >= LOOKS_TO_LAPSE ||
      os_now() > watch->start + LAPSE_ANYWAY_NS)
    end_stop_of(forker);
}

bool fork_is_under_way(void) { return SEQ_LOAD(registry_get()->forks); }

// ---- The handlers

static bool has_fork_handlers;

static void register_handlers(void) {
  // A replacement for malloc sets up its fork handlers when it is first called. Ours should run
  // while its locks are free, and so come second.
  void *volatile first_block = malloc(1);
  free(first_block);
  has_fork_handlers = os_at_fork(fork_begin, fork_end_in_parent, fork_end_in_child);
}

bool fork_handlers_install(void) {
  static once first;
  run_once_only(&first, register_handlers);
  return has_fork_handlers;
}

// Handlers run from the newest to the oldest, so the host's take their locks while the threads that
// hold them still run. The C library drops them itself when ebb is unloaded.
__attribute__((constructor(BEFORE_THE_HOST))) static void install_on_load(void) {
  fork_handlers_install();
}
