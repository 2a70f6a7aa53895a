// What becomes of each kind of entry when its object dies.
#include "precise/lifetime.h"

static cycle_kind finder_of(const lifetime *l, const entry *dead) {
  return cell_is_young(l->space, dead->object) ? CYCLE_YOUNG : CYCLE_FULL;
}

void entry_expire(lifetime *l, entry *e, entry_list *due) {
  if (entry_is_duty(e)) POKE(l->duties, l->duties - 1);
  switch ((entry_kind)e->kind) {
    case ENTRY_WEAK_HANDLE:
      entry_unkey(e);
      POKE(e->object, 0);  // Its readers take no lock.
      return;
    case ENTRY_FINALIZER:
      entry_become(e, ENTRY_DUE_FINALIZER, due);
      entry_record_roots(l->space, e);
      return;
    case ENTRY_CLEANER:
      ((ebb_cleaner *)e->data)->registration = NULL;
      entry_become(e, ENTRY_DUE_CLEANER, due);
      return;
    case ENTRY_SIDE:
      e->owner = (word)((ebb_side_table *)e->owner)->release;
      if (!e->owner) break;
      entry_become(e, ENTRY_DUE_RELEASE, due);
      return;
    case ENTRY_TYPE:  // No instance is older than the owner.
      entry_become(e, ENTRY_DEAD_TYPE, &l->dead_types[finder_of(l, e)]);
      return;
    case ENTRY_DESTRUCTOR:
      entry_become(e, ENTRY_DEAD_OBJECT, &l->dead_objects[finder_of(l, e)]);
      return;
    case ENTRY_SAMPLE: COUNT(*(uint64_t *)e->owner, UINT64_MAX); break;
    default: break;
  }
  entry_free(e);
}

// A finalizer may be added after the decision to a kept object, which a weak handle yields.
static bool entry_has_expired(const lifetime *l, const entry *e) {
  if (e->kind == ENTRY_FREE || !e->link) return false;
  if (e->kind != ENTRY_FINALIZER) return cell_is_dead(l->space, e->object);
  return e->sequence <= l->sequence_at_decision && !cell_is_live(l->space, e->object);
}

bool entries_prune_some(lifetime *l) {
  int count = 0;
  spin_lock_politely(&l->entries->lock);
  for (entry *e; count < ENTRIES_PER_STEP && (e = entry_cursor_next(&l->prune_cursor)); count++)
    if (entry_has_expired(l, e)) entry_expire(l, e, &l->becoming_due);
  spin_unlock(&l->entries->lock);
  return count;
}

typedef struct {
  lifetime *lifetime;
  entry_list due;
} young_pruning;

static void prune_if_it_died_young(void *context, entry *e) {
  young_pruning *pruning = context;
  const space *s = pruning->lifetime->space;
  if (e->link && (e->kind == ENTRY_FINALIZER ? cell_is_unreached(s, e->object)
                                             : cell_died_young(s, e->object)))
    entry_expire(pruning->lifetime, e, &pruning->due);
  if (s->is_on_probation && e->kind != ENTRY_FREE) entry_make_young(e);
}

bool entries_prune_young_some(lifetime *l) {
  young_pruning pruning = {l, {0}};
  bool may_have_died = l->space->young_phase == YOUNG_SWEEPING;
  spin_lock_politely(&l->entries->lock);
  bool worked =
      entries_retire_judged(l->entries, may_have_died ? prune_if_it_died_young : NULL, &pruning);
  due_publish(l, &pruning.due);
  spin_unlock(&l->entries->lock);
  return worked;
}

void due_publish(lifetime *l, entry_list *due) {
  if (!due->first) return;
  *(l->due.first ? &l->due.last->next : &l->due.first) = due->first;
  l->due.last = due->last;
  SEQ_ADD(l->due.count, due->count);
  l->due_is_sorted = false;
  *due = (entry_list){0};
  bell_ring(&l->has_due);
}

static bool entry_is_due(const entry *e) {
  return e->kind >= ENTRY_DUE_FINALIZER && e->kind <= ENTRY_DUE_RELEASE;
}

// An entry that is due has no key, so for a moment `link` can say that it is on another list.
static void list_if_due(void *due, entry *e) {
  if (entry_is_due(e) && !e->link) entry_list_add(due, e);
}

void due_rebuild(lifetime *l) {
  for (entry *e = l->becoming_due.first; e; e = e->next) e->link = &e->next;
  l->due = (entry_list){0};
  l->due_is_sorted = false;
  entries_each(l->entries, list_if_due, &l->due);
  for (entry *e = l->becoming_due.first; e; e = e->next) e->link = NULL;
}

static void run_destructor(word object) { object_type(object)->destructor((void *)object); }

bool destructors_run_one(lifetime *l, cycle_kind kind) {
  if (destructors_have_run(l, kind)) return false;
  spin_lock_politely(&l->entries->lock);
  const entry *e = l->is_in_destructor ? NULL : l->dead_objects[kind].first;
  l->is_in_destructor |= e != NULL;
  spin_unlock(&l->entries->lock);
  if (!e) return false;
  run_destructor(e->object);
  spin_lock(&l->entries->lock);
  entry_free(entry_list_take(&l->dead_objects[kind]));
  l->is_in_destructor = false;
  spin_unlock(&l->entries->lock);
  return true;
}

bool dead_types_free_some(ebb_heap *h, cycle_kind kind) {
  lifetime *l = lifetime_of(h);
  if (!PEEK(l->dead_types[kind].count)) return false;
  void *types[ENTRIES_PER_STEP];
  size_t count = 0, bytes = 0;
  spin_lock_politely(&l->entries->lock);
  for (entry *e; count < ENTRIES_PER_STEP && (e = entry_list_take(&l->dead_types[kind]));) {
    types[count++] = (void *)e->data;
    bytes += e->owner;
    entry_free(e);
  }
  spin_unlock(&l->entries->lock);
  while (count) free(types[--count]);
  external_add(h, -(int64_t)bytes);
  return true;
}

static void release_at_shutdown(void *l, entry *e) {
  entry_list due = {0};
  if (e->kind == ENTRY_DESTRUCTOR || e->kind == ENTRY_DEAD_OBJECT) run_destructor(e->object);
  if (e->kind == ENTRY_SIDE) entry_expire(l, e, &due);
  if (e->kind == ENTRY_DUE_RELEASE) ((void (*)(void *))e->owner)((void *)e->data);
}

static void free_type_at_shutdown(void *, entry *e) {
  if (e->kind == ENTRY_TYPE || e->kind == ENTRY_DEAD_TYPE) free((void *)e->data);
}

void lifetime_destroy(lifetime *l) {
  entries_each(l->entries, release_at_shutdown, l);
  entries_each(l->entries, free_type_at_shutdown, NULL);  // After the destructors, which they name.
  handles_destroy(l);
  for (ebb_side_table *next; l->side_tables; l->side_tables = next) {
    next = l->side_tables->next;
    free(l->side_tables);
  }
}
