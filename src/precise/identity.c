// What a program ties to an object's identity: pins, hashes, ids and side tables.
// Each is an entry, so moving and dying are dealt with elsewhere.
#include "precise/lifetime.h"

// ---- Pins

void object_fix_in_place(thread *t, word object) {
  entry *pin = entry_find(t->entries, ENTRY_PIN, object, ANY_OWNER);
  if (pin) pin->owner = true;
  SEQ_OR(*header_of(object), HEADER_PINNED);
}

bool pin_add(thread *t, word object) {
  spin_lock(&t->entries->lock);
  bool is_fixed = header_load(object) & HEADER_PINNED;
  entry *pin = is_fixed ? entry_find(t->entries, ENTRY_PIN, object, ANY_OWNER) : NULL;
  if (pin)
    pin->data++;
  else if ((pin = entry_add(t, ENTRY_PIN, object, is_fixed, 1)))
    SEQ_OR(*header_of(object), HEADER_PINNED);
  spin_unlock(&t->entries->lock);
  return pin;
}

bool pin_remove(thread *t, word object) {
  spin_lock(&t->entries->lock);
  entry *pin = entry_find(t->entries, ENTRY_PIN, object, ANY_OWNER);
  if (pin && --pin->data == 0) {
    if (!pin->owner) SEQ_CLEAR(*header_of(object), HEADER_PINNED);
    entry_remove(t, pin);
  }
  spin_unlock(&t->entries->lock);
  return pin;
}

ebb_status ebb_pin(ebb_thread *t, void *target) {
  word object = target_of(thread_of(t), target, false, __func__);
  if (!object) return ebb_error();
  return pin_add(thread_of(t), object) ? EBB_OK : NO_MEMORY(__func__);
}

ebb_status ebb_unpin(ebb_thread *t, void *target) {
  word object = target_of(thread_of(t), target, false, __func__);
  if (!object) return ebb_error();
  return pin_remove(thread_of(t), object) ? EBB_OK
                                          : fail(EBB_ESTATE, "ebb_unpin: the object is not pinned");
}

// ---- Hashes. An object that can never move needs no entry, and one that cannot get an entry
// never moves again.

bool identity_hash_find(thread *t, word object, uint32_t *hash) {
  const entry *e = entry_find(t->entries, ENTRY_HASH, object, 0);
  *hash = e ? (uint32_t)e->data : scramble(object);
  return e || ((header_load(object) & HEADER_PINNED) &&
               !entry_find(t->entries, ENTRY_PIN, object, false));
}

bool identity_hash_if_any(thread *t, word object, uint32_t *hash) {
  spin_lock(&t->entries->lock);
  bool found = identity_hash_find(t, object, hash);
  spin_unlock(&t->entries->lock);
  return found;
}

uint32_t identity_hash(thread *t, word object) {
  uint32_t hash = 0;
  spin_lock(&t->entries->lock);
  if (!identity_hash_find(t, object, &hash)) {
    uint32_t fresh = scramble(t->entries->sequence + 1);
    if (entry_add(t, ENTRY_HASH, object, 0, fresh))
      hash = fresh;
    else
      object_fix_in_place(t, object);
  }
  spin_unlock(&t->entries->lock);
  return hash;
}

uint64_t ebb_object_id(ebb_thread *self, void *target) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (!object) return 0;
  spin_lock(&t->entries->lock);
  const entry *e = entry_find(t->entries, ENTRY_ID, object, 0);
  if (!e) e = entry_add(t, ENTRY_ID, object, 0, t->entries->sequence + 1);
  uint64_t id = e ? e->data : 0;
  spin_unlock(&t->entries->lock);
  if (!id) NO_MEMORY(__func__);
  return id;
}

// ---- Side tables

ebb_side_table *ebb_side_table_create(ebb_thread *t, void (*release)(void *data)) {
  lifetime *l = lifetime_of(thread_of(t)->heap);
  check_call(thread_of(t), NULL, __func__);
  ebb_side_table *table = malloc(sizeof *table);
  if (!table) return NO_MEMORY(__func__), NULL;
  spin_lock(&l->entries->lock);
  *table = (ebb_side_table){release, l, l->side_tables};
  l->side_tables = table;
  spin_unlock(&l->entries->lock);
  return table;
}

ebb_status ebb_side_table_put(ebb_thread *self, ebb_side_table *table, void *target, void *data) {
  thread *t = thread_of(self);
  if (!table || table->lifetime != lifetime_of(t->heap))
    return fail(EBB_EINVAL, "ebb_side_table_put: the table is %s",
                table ? "another heap's" : "NULL");
  word object = target_of(t, target, true, __func__);
  if (!object) return ebb_error();
  if (table->release) watch_over_duties(t);
  spin_lock(&t->entries->lock);
  entry *e = entry_find(t->entries, ENTRY_SIDE, object, (word)table);
  void *replaced = e ? (void *)e->data : NULL;
  if (e) e->data = (word)data;
  if (e && !data) entry_remove(t, e);
  if (!e && data) e = entry_add(t, ENTRY_SIDE, object, (word)table, (word)data);
  spin_unlock(&t->entries->lock);
  if (replaced && replaced != data && table->release) {
    WITHOUT_CANCELLATION;
    table->release(replaced);
  }
  return e || !data ? EBB_OK : NO_MEMORY(__func__);
}

void *ebb_side_table_get(ebb_thread *self, ebb_side_table *table, const void *target) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (!object) return NULL;
  spin_lock(&t->entries->lock);
  const entry *e = entry_find(t->entries, ENTRY_SIDE, object, (word)table);
  void *data = e ? (void *)e->data : NULL;
  spin_unlock(&t->entries->lock);
  return data;
}

typedef struct {
  lifetime *lifetime;
  ebb_side_table *table;
  entry_list releases;
} side_table_removal;

static void expire_if_in_table(void *context, entry *e) {
  side_table_removal *removal = context;
  if (e->kind == ENTRY_SIDE && e->owner == (word)removal->table)
    entry_expire(removal->lifetime, e, &removal->releases);
}

void ebb_side_table_destroy(ebb_thread *self, ebb_side_table *table) {
  if (!table) return;
  lifetime *l = lifetime_of(thread_of(self)->heap);
  check_call(thread_of(self), NULL, __func__);
  if (table->lifetime != l) die("%s was given another heap's table", __func__);
  WITHOUT_CANCELLATION;
  side_table_removal removal = {l, table, {0}};
  mutator_of(thread_of(self))->has_due_entries = true;
  entries_each_polling(thread_of(self), expire_if_in_table, &removal);
  for (entry *e; (e = entry_list_take(&removal.releases));) {
    void *data = (void *)e->data;
    spin_lock(&l->entries->lock);
    entry_free(e);
    spin_unlock(&l->entries->lock);
    table->release(data);
    thread_poll(thread_of(self));
  }
  mutator_of(thread_of(self))->has_due_entries = false;
  spin_lock(&l->entries->lock);
  ebb_side_table **link = &l->side_tables;
  while (*link != table) link = &(*link)->next;
  *link = table->next;
  spin_unlock(&l->entries->lock);
  free(table);
}
