// Root frames that die while their thread is parked: by a block's end, by longjmp, by pthread_exit
// or by cancellation.
//
// Invariant: no pause reads or writes a root frame that has died. Those of a running thread are not
// read until it parks, and by then they are void. Those of a parked one are made void before its
// stack is unwound, and what they held is pinned, since cleanup handlers may still use it.
//
// The notice of unwinding lies in a root frame only while its carrier is parked, since only then
// does ebb hear of that frame's end.
#include "precise/lifetime.h"

typedef struct {
  ebb_visitor visitor;
  thread *thread;
} frame_pinner;

static word pin_for_handlers(ebb_visitor *v, word *slot) {
  thread *t = ((frame_pinner *)v)->thread;
  word object = object_in(v->space, *slot);
  if (object && word_list_reserve(&stacks_of(t)->last_pins, 1) && pin_add(t, object))
    stacks_of(t)->last_pins.items[stacks_of(t)->last_pins.count++] = object;
  return object;
}

void thread_release_last_pins(thread *t) {
  for (size_t i = 0; i < stacks_of(t)->last_pins.count; i++)
    pin_remove(t, stacks_of(t)->last_pins.items[i]);
  free(stacks_of(t)->last_pins.items);
}

// A conservative stack counts as one root frame.
static bool thread_has_frames(const thread *t) {
  return precise_of(t->heap)->is_conservative || t->fast.roots || stacks_of(t)->home_roots ||
         stacks_of(t)->shadow_stack;
}

void thread_forget_frames(thread *t) {
  t->fast.roots = stacks_of(t)->home_roots = NULL;
  stacks_of(t)->shadow_stack = NULL;
  t->frames_are_void = true;
}

static thread *first_with_frames(thread *t) {
  while (t && (t->frames_are_void || !thread_has_frames(t))) t = t->sibling;
  return t;
}

// Another carrier may take a blocked one away and free it, so its world is read under the lock.
static thread *parked_thread_with_frames(carrier *c, world **w) {
  spin_lock(&c->lock);
  thread *t = first_with_frames(c->blocked);
  if (!t && c->state == THREAD_PARKED) t = first_with_frames(c->active);
  if (t) *w = t->world;
  spin_unlock(&c->lock);
  return t;
}

static void before_unwinding(void *own_carrier) {
  carrier *c = own_carrier;
  world *w = NULL;
  c->awaits_unwinding = false;
  carrier_hold_still(c);
  for (thread *t; (t = parked_thread_with_frames(c, &w));) {
    claim *world_claim = &w->claim;
    claim_take(world_claim);
    if (carrier_has(c, t)) {
      sleeper_settle(t);
      frame_pinner pinner = {{.space = t->space, .slot = pin_for_handlers}, t};
      thread_visit_frames(t, &pinner.visitor);
      thread_forget_frames(t);
    }
    claim_release(world_claim);
  }
  carrier_move_on(c);
}

void unwatch_for_unwinding(carrier *c) {
  if (c->awaits_unwinding) os_unwind_notice_stop(c->notice);
  c->awaits_unwinding = false;
}

_Static_assert((int)EBB_FRAME_SPARE_WORDS >= (int)UNWIND_NOTICE_WORDS,
               "a frame can hold the notice");

// NULL unless a macro made the frame.
static void *spare_words_of(void **frame) {
  word *item = (word *)frame + 1;
  while (*item % 4 == EBB_FRAME_SLOT) item++;
  if (*item % 4 == EBB_FRAME_LAST_SLOT) return item + 1;
  return *item % 8 == EBB_FRAME_VALUE + EBB_FRAME_HAS_SPARE ? item + 2 : NULL;
}

static thread *with_newer_frame(thread *a, thread *b) {
  if (!b || !b->fast.roots || b->frames_are_void) return a;
  return a && (word)a->fast.roots < (word)b->fast.roots ? a : b;
}

// In the newest root frame of any of its threads. After a jump, only that of the thread which has
// been `restored` is known to be alive. The lock keeps a blocked one from being taken away.
static void *room_for_notice(carrier *c, const thread *restored) {
  spin_lock(&c->lock);
  thread *newest = with_newer_frame(NULL, c->blocked);
  FOR_EACH_ACTIVE(t, c) newest = with_newer_frame(newest, t);
  bool is_usable = newest && (!restored || newest == restored) && !stacks_of(newest)->coroutine;
  void *room = is_usable ? spare_words_of(newest->fast.roots) : NULL;
  spin_unlock(&c->lock);
  return room;
}

void move_notice_off_frames(carrier *c) {
  if (c->awaits_unwinding) os_unwind_notice_move(c->notice, NULL);
}

void move_notice_to_frames(carrier *c) {
  if (c->awaits_unwinding) os_unwind_notice_move(c->notice, room_for_notice(c, NULL));
}

// Started anew each time, so that it comes before any cleanup handler that has been pushed since.
void watch_for_unwinding(carrier *c) {
  bool is_needed = c->awaits_unwinding;
  FOR_EACH_ACTIVE(t, c) is_needed |= thread_has_frames(t);
  if (!is_needed || !c->notice) return;
  unwatch_for_unwinding(c);
  os_unwind_notice_start(c->notice, room_for_notice(c, NULL), before_unwinding, c);
  c->awaits_unwinding = true;
}

// A pause may be reading the frames that are about to go. Once they are void they stay so, since
// those of C functions are being unwound with no such call.
void ebb_roots_restore_slow(ebb_thread *self, void *frame) {
  carrier *c = carrier_current();
  claim *world_claim = carrier_has(c, thread_of(self)) ? &thread_of(self)->world->claim : NULL;
  carrier_hold_still(c);
  if (world_claim) claim_take(world_claim);
  if (world_claim) sleeper_settle(thread_of(self));
  if (!thread_of(self)->frames_are_void) self->roots = frame;
  if (world_claim) claim_release(world_claim);
  carrier_move_on(c);
  if (!c->awaits_unwinding) return;
  // Its frame may be going, or a jump may have dropped it.
  os_unwind_notice_move(c->notice,
                        c->state == THREAD_PARKED ? room_for_notice(c, thread_of(self)) : NULL);
}
