// What the table of entries means for objects that age and move.
#include "precise/lifetime.h"

static int64_t monotonic_milliseconds(void) { return os_now() / MILLISECOND; }

void lifetime_init(ebb_heap *h) {
  lifetime *l = &precise_of(h)->lifetime;
  const ebb_options *options = &h->options;
  l->space = &h->space;
  l->entries = &h->entries;
  l->cycles[CYCLE_YOUNG].discovered = l->cycles[CYCLE_FULL].discovered = DISCOVERED_END;
  l->soft_clock_source = options->soft_clock ? options->soft_clock : monotonic_milliseconds;
  l->soft_ms_per_mib = options->soft_ms_per_mib < 0 ? 0
                       : options->soft_ms_per_mib   ? options->soft_ms_per_mib
                                                    : DEFAULT_SOFT_MS_PER_MIB;
  soft_clock_advance(l, space_limit(&h->space));
}

void entry_record_roots(space *s, entry *e) {
  word root = entry_holds_data(e) ? object_in(s, e->data) : 0;
  if (root) sparse_record_if_needed(s, root, (word)e + RECORD_ENTRY);
  if (entry_holds_object(e)) sparse_record_if_needed(s, e->object, (word)e + RECORD_ENTRY);
}

static void count_duty(thread *t) {
  lifetime *l = lifetime_of(t->heap);
  POKE(l->duties, l->duties + 1);
  POKE(l->fresh_duties, l->fresh_duties + 1);
  buffers_of(t)->has_new_duties = true;
  buffers_of(t)->unchecked_duties++;
  if (l->fresh_duties % DUTIES_PER_LOOK == 0 || precise_of(t->heap)->finalizer.overdue)
    pace_at_next_safepoint(t);
}

void external_add(ebb_heap *h, int64_t change) {
  external_memory *external = &precise_of(h)->external;
  int64_t now = COUNT(external->bytes, change);
  if (change > 0) COUNT(external->added, (uint64_t)change);
  if (now < PEEK(external->lowest)) POKE(external->lowest, now);
}

entry *entry_add(thread *t, entry_kind kind, word object, word owner, word data) {
  space *s = t->space;
  ASSERT(PEEK(t->entries->lock.held));
  entry *e = entry_new(t->entries, kind, object, owner, data);
  if (!e) return NULL;
  word root = entry_holds_data(e) ? object_in(s, data) : 0;
  if (s->is_on_probation || (object && cell_is_young(s, object)) ||
      (root && cell_is_young(s, root))) {
    entry_make_young(e);
    buffers_owe(t, YOUNG_ENTRY_COST);
  }
  if (e == entry_block_of(e)->entries && entry_block_of(e)->ever_used == 1)
    pace_at_next_safepoint(t);
  if (entry_is_duty(e)) count_duty(t);
  if (root) entry_record_roots(s, e);
  if (precise_of(t->heap)->loans.lends) {
    shade(t, root);
    if (entry_holds_object(e) || kind == ENTRY_FINALIZER) shade(t, object);
  }
  return e;
}

// Entries are scanned beside the program, so taking a root out of one needs a deletion barrier.
void entry_remove(thread *t, entry *e) {
  ASSERT(PEEK(t->entries->lock.held));
  if (entry_holds_object(e)) shade(t, e->object);
  if (entry_holds_data(e)) shade(t, e->data);
  if (entry_is_duty(e)) POKE(lifetime_of(t->heap)->duties, lifetime_of(t->heap)->duties - 1);
  entry_free(e);
}

// Lists and sleeping threads point at the others.
bool entry_moves(const entry *e, entry *to) {
  if (e->kind == ENTRY_HANDLE || e->kind == ENTRY_WEAK_HANDLE) *(entry **)e->owner = to;
  if (e->kind == ENTRY_CLEANER) ((ebb_cleaner *)e->data)->registration = to;
  return e->kind < ENTRY_PARKED;
}

void entry_visit_roots(entry *e, ebb_visitor *v) {
  v->holder = (word)e + RECORD_ENTRY;
  if (entry_holds_object(e)) v->slot(v, &e->object);
  if (entry_holds_data(e)) v->slot(v, &e->data);
  v->holder = 0;
}

void entries_rekey_page(const space *s, uint32_t p) {
  for (uint32_t b = p; b < p + s->pages[p].block_count; b++) {
    for (size_t i = 0; s->has_keys[b] && i < BLOCK_BUCKETS; i++) {
      for (entry *e = entry_bucket(s, block_start(s, b))[i], *next; e; e = next) {
        next = e->next;
        word now = object_now_at((stale_address){e->object});
        if (now != e->object) entry_rekey(e, now);
      }
    }
  }
}
