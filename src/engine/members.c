// Threads joining a world and leaving it. Both are done under the world's claim, so a stopper sees
// a list that holds still, and no pause is going on.
#include "engine/mark.h"

thread *thread_new(ebb_heap *h) {
  thread *t = calloc(1, h->front->thread_bytes);
  if (!t) return NULL;
  t->heap = h;
  t->space = &h->space;
  t->world = &h->world;
  t->entries = &h->entries;
  return t;
}

static void link_at(thread **link, thread *t) {
  t->world_link = link;
  t->next = *link;
  if (t->next) t->next->world_link = &t->next;
  *link = t;
}

static void unlink_from_world(thread *t) {
  *t->world_link = t->next;
  if (t->next) t->next->world_link = t->world_link;
}

// It has missed what pauses tell the others.
static void join_the_awake(thread *t) {
  if (t->heap->front->thread_joined) t->heap->front->thread_joined(t);
  link_at(&t->world->threads, t);
}

void threads_lull(world *w, bool (*may_lull)(const thread *t)) {
  thread *lulled = NULL, **link = &w->threads;
  for (thread *t; (t = *link) && !t->is_dormant;) {
    if (may_lull(t)) {
      unlink_from_world(t);
      link_at(&lulled, t);
    } else {
      link = &t->next;
    }
  }
  for (thread *t; (t = lulled);) {
    unlink_from_world(t);
    POKE(t->is_dormant, true);
    t->was_stopped = false;
    link_at(link, t);
  }
}

void thread_wake(thread *t) {
  if (LIKELY(!PEEK(t->is_dormant))) return;
  POKE(t->is_dormant, false);
  unlink_from_world(t);
  join_the_awake(t);
}

bool world_join(thread *t) {
  const front_end *front = t->heap->front;
  world *w = t->world;
  world_check_whole(w);
  if (front->thread_prepare && !front->thread_prepare(t)) return false;
  carrier *c = carrier_current();
  carrier_park(c);
  claim_take(&w->claim);
  carrier_add(c, t);
  join_the_awake(t);
  COUNT(w->program_threads, !t->is_collector);
  claim_release(&w->claim);
  carrier_resume(c);
  return true;
}

void thread_hand_in(thread *t) {
  if (t->heap->front->thread_hands_in) t->heap->front->thread_hands_in(t);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++) gray_publish(t, kind);
}

void thread_drop(thread *t) {
  world *w = t->world;
  if (t->heap->front->thread_drops) t->heap->front->thread_drops(t);
  thread_hand_in(t);
  unlink_from_world(t);
  COUNT(w->program_threads, t->is_collector ? 0 : UINT32_MAX);
  POKE(t->fast.is_parked, false);  // For a block with roots that outlives the last ebb_detach.
  free(t);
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
