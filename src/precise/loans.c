// A weak read may find an object that the snapshot could not reach. If the read always shaded it, a
// loop that waits for it to go would keep it for ever, and so would a list of weak listeners that
// is walked in every cycle. So some full cycles only lend it, and find out later whether the
// program has kept it.
//
// For that the next young snapshot recalls the loans. It is a second snapshot for the full cycle,
// which traces again every place that a loan can have gone to since the snapshot before:
//
//   roots                                      shaded in that pause
//   trace functions, and large cells' cards    traced for both cycles at once
//   other changed objects, and survivors       on pages that are owed CHORE_RECALLED
//   entries                                    shaded when they are made
//
// Invariant: marking ends only when nothing has been lent since the last snapshot. So a loop loses
// its object once a whole recall fits in one pause.
#include "precise/collect.h"

static loan_book *loans_of(const ebb_heap *h) { return &precise_of(h)->loans; }

void loans_begin(ebb_heap *h) {
  loan_book *loans = loans_of(h);
  loans->recalls = 0;
  if (loans->has_settled || h->pacer.live < loans->last.live) loans->last.live = h->pacer.live;
  loans->has_settled = false;
  loans->lends =
      h->full.cause == CAUSE_REQUEST ||
      loans_are_due(loans->last, precise_of(h)->past[CYCLE_FULL], h->pacer.live, h->full.start);
}

void lend_or_shade(thread *t, word bits) {
  if (!barrier_of(t)->logs_stores) return;
  loan_book *loans = loans_of(t->heap);
  word object = loans->lends ? object_in(t->space, bits) : 0;
  if (!object || !flags_if_unmarked(mark_view_of(t, CYCLE_FULL), object))
    shade(t, bits);
  else if (!PEEK(loans->has_lent))
    POKE(loans->has_lent, true);
}

// Only a program that holds the cycle can be sure that its read came during marking. Java's rule
// then applies, which is that the result is live.
void give_out(thread *t, word bits) {
  if (t->heap->full.breakpoint != PHASE_NONE)
    shade(t, bits);
  else
    lend_or_shade(t, bits);
}

static void recall_page_of(space *s, word object) {
  if (!type_has_tracer(object_type(object))) chore_add(s, CHORE_RECALLED, page_at(s, object));
}

void loans_take_snapshot(ebb_heap *h) {
  space *s = &h->space;
  loan_book *loans = loans_of(h);
  s->is_recalling = loans->has_lent;
  if (!loans->has_lent) return;
  loans->has_lent = false;
  loans->last.at = os_now();
  loans->lends &= lending_goes_on(loans->recalls, h->progress[CYCLE_FULL].work,
                                  h->pacer.cycles[CYCLE_FULL].work);
  FOR_EACH_ITEM(object, h->progress[CYCLE_YOUNG].gray.chunks) recall_page_of(s, *object);
  chores_copy(s, CHORE_RECALLED, CHORE_RESCAN_YOUNG);
}

bool loans_settle(pause_record *p, int64_t deadline) {
  ebb_heap *h = p->owner->heap;
  loan_book *loans = loans_of(h);
  if (loans->has_lent) {
    if (deadline != EBB_FOREVER) deadline = packing_deadline(p);
    loans->recalls++;
    young_start(p, p->cause);
    if (!young_advance(p, deadline)) return false;
    cycle_step(p->owner, CYCLE_FULL, deadline);
    if (mark_has_work(h, CYCLE_FULL)) return false;
  }
  loans->has_settled = loans->lends || loans->recalls;
  loans->lends = false;
  return true;
}
