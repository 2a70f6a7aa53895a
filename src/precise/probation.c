// Objects that merely happen to be in use at a snapshot grow old, and only a full cycle could free
// them. Where that is dear, a young cycle leaves its survivors on probation. They are old in every
// way until the next snapshot, which either confirms that or makes them young again, to be retried.
//
// Invariant: what leads from the older objects to those on probation is remembered for the next
// cycle. For that, a cycle leaves dirty the cards that it has scanned, keeps the changed objects
// listed, and keeps its entries young. Its survivors are all retried or none is, so pointers among
// them need no record. No full cycle is under way meanwhile, so `mark` can say which they are.
#include "precise/collect.h"

// One that is young again is traced if it is reached. Marks weed out those that are listed twice.
// False if the list could not be copied.
static bool carry_over_changes(ebb_heap *h, chunk *changed, stack *gray, stack *kept) {
  space *s = &h->space;
  bool is_whole = true;
  FOR_EACH_ITEM(object, changed) {
    if (!cell_is_old(s, *object) || !bit_claim(s->mark, granule_at(s, *object))) continue;
    if (!stack_push(&s->pool, gray, *object)) chore_add(s, CHORE_CHANGED, block_at(s, *object));
    is_whole = is_whole && stack_push(&s->pool, kept, *object);
  }
  FOR_EACH_ITEM(object, changed) bit_clear(s->mark, granule_at(s, *object));
  pool_give_all(&s->pool, changed);
  return is_whole && !s->chore_count[CHORE_CHANGED];
}

void probation_take_snapshot(ebb_heap *h, probation_step step) {
  space *s = &h->space;
  change_lists *lists = &precise_of(h)->changes;
  if (s->is_on_probation) space_end_probation(s, step == PROBATION_RETRY);
  if (step == PROBATION_RETRY) chunk_list_move(&lists->changed, &lists->earlier);
  pool_give_all(&s->pool, lists->earlier.chunks);
  lists->earlier.chunks = NULL;
  if (step == PROBATION_NONE) return;
  stack gray = {0}, kept = {0};
  s->is_on_probation = carry_over_changes(h, lists->changed.chunks, &gray, &kept);
  lists->changed.chunks = NULL;
  stack_publish(&s->pool, &gray, &lists->changed);
  stack_publish(&s->pool, &kept, &lists->earlier);
}
