// The table of entries: blocks of them from malloc, a chain per 256 bytes of heap, and a bit on
// each entry that mentions a young object.
#include "lifetime/lifetime.h"

static int64_t monotonic_milliseconds(void) { return os_now() / MILLISECOND; }

void lifetime_init(lifetime *l, space *s, const ebb_options *options) {
  l->space = s;
  l->discovered = DISCOVERED_END;
  l->soft_clock_source = options->soft_clock ? options->soft_clock : monotonic_milliseconds;
  l->soft_ms_per_mib = options->soft_ms_per_mib < 0 ? 0
                       : options->soft_ms_per_mib   ? options->soft_ms_per_mib
                                                    : 1000;
  soft_clock_advance(l, space_limit(s));
}

static bool block_add(lifetime *l) {
  if (!space_can_overdraw(l->space, ENTRY_BLOCK_BYTES)) return false;
  void *memory = NULL;
  if (posix_memalign(&memory, ENTRY_BLOCK_BYTES, sizeof(entry_block)) != 0) return false;
  entry_block *block = memset(memory, 0, offsetof(entry_block, entries));
  block->lifetime = l;
  block->next = l->blocks;
  l->blocks = l->open_blocks = block;
  COUNT(l->space->side_bytes, ENTRY_BLOCK_BYTES);
  return true;
}

static void entry_key(lifetime *l, entry *e, word object) {
  space *s = l->space;
  if (UNLIKELY(!s->has_keys[block_at(s, object)])) {
    s->has_keys[block_at(s, object)] = true;
    COUNT(s->side_bytes, BLOCK_BUCKETS * sizeof(void *));
  }
  e->object = object;
  e->link = entry_bucket(s, object);
  e->next = *e->link;
  if (e->next) e->next->link = &e->next;
  *e->link = e;
}

void entry_unkey(entry *e) {
  if (!e->link) return;
  *e->link = e->next;
  if (e->next) e->next->link = e->link;
  e->link = NULL;
}

void entry_rekey(lifetime *l, entry *e, word object) {
  entry_unkey(e);
  entry_key(l, e, object);
}

static void entry_make_young(thread *t, entry *e) {
  entry_block *block = entry_block_of(e);
  lifetime *l = t->lifetime;
  struct young_entries *young = &block->young[l->fresh_set];
  bit_set(young->bits, (size_t)(e - block->entries));
  // In batches, because the count is shared with allocating threads.
  if (e->sequence % 64 == 0) COUNT(t->world->taken_bytes, 64 * YOUNG_ENTRY_COST);
  if (young->is_listed) return;
  young->is_listed = true;
  young->next = l->young_blocks[l->fresh_set];
  l->young_blocks[l->fresh_set] = block;
}

void entry_record_roots(space *s, entry *e) {
  word held = entry_holds_data(e) ? object_in(s, e->data) : 0;
  if (held) sparse_record_if_needed(s, held, (word)e + RECORD_ENTRY);
  if (entry_holds_object(e)) sparse_record_if_needed(s, e->object, (word)e + RECORD_ENTRY);
}

entry *entry_add(thread *t, entry_kind kind, word object, word owner, word data) {
  lifetime *l = t->lifetime;
  space *s = t->space;
  if (!l->open_blocks && !block_add(l)) return NULL;
  entry_block *block = l->open_blocks;
  entry *e = block->free ? block->free : &block->entries[block->ever_used++];
  if (block->free) block->free = e->next;
  if (++block->in_use == BLOCK_ENTRIES) l->open_blocks = block->next_open;
  *e = (entry){.owner = owner,
               .data = data,
               .kind = kind,
               .sequence = ++l->sequence & ((UINT64_C(1) << 56) - 1)};
  POKE(l->entry_count, l->entry_count + 1);
  l->finalizer_count += kind == ENTRY_FINALIZER;
  if (object) entry_key(l, e, object);
  word held = entry_holds_data(e) ? object_in(s, data) : 0;
  if ((object && cell_is_young(s, object)) || (held && cell_is_young(s, held)))
    entry_make_young(t, e);
  if (held) entry_record_roots(s, e);
  return e;
}

entry *entry_find(const lifetime *l, entry_kind kind, word object, word owner) {
  entry *e = *entry_bucket(l->space, object);
  while (e && (e->object != object || e->kind != kind || (owner != ANY_OWNER && e->owner != owner)))
    e = e->next;
  return e;
}

void entry_free(lifetime *l, entry *e) {
  entry_block *block = entry_block_of(e);
  entry_unkey(e);
  for (int set = 0; set < 2; set++) bit_clear(block->young[set].bits, (size_t)(e - block->entries));
  POKE(l->entry_count, l->entry_count - 1);
  l->finalizer_count -= e->kind == ENTRY_FINALIZER;
  e->kind = ENTRY_FREE;
  e->next = block->free;
  block->free = e;
  if (block->in_use-- < BLOCK_ENTRIES) return;
  block->next_open = l->open_blocks;
  l->open_blocks = block;
}

// Entries are scanned beside the program, so taking a root out of one needs a deletion barrier.
void entry_remove(thread *t, entry *e) {
  if (entry_holds_object(e)) shade(t, e->object);
  if (entry_holds_data(e)) shade(t, e->data);
  entry_free(t->lifetime, e);
}

void entry_visit_roots(entry *e, ebb_visitor *v) {
  v->holder = (word)e + RECORD_ENTRY;
  if (entry_holds_object(e)) v->slot(v, &e->object);
  if (entry_holds_data(e)) v->slot(v, &e->data);
  v->holder = 0;
}

entry *entry_cursor_next(entry_cursor *cursor) {
  while (cursor->block && (cursor->index == cursor->block->ever_used || !cursor->block->in_use))
    *cursor = (entry_cursor){cursor->block->next, 0};
  return cursor->block ? &cursor->block->entries[cursor->index++] : NULL;
}

void entry_list_add(entry_list *list, entry *e) {
  e->next = NULL;
  *(list->first ? &list->last->next : &list->first) = e;
  list->last = e;
  POKE(list->count, list->count + 1);
}

entry *entry_list_take(entry_list *list) {
  entry *e = list->first;
  if (!e) return NULL;
  list->first = e->next;
  STORE_RELEASE(list->count, list->count - 1);  // Pairs with finalizer_thread_has_work.
  return e;
}

void entries_each(lifetime *l, entry_fn each, void *context) {
  entry_cursor cursor = {l->blocks, 0};
  for (entry *e; (e = entry_cursor_next(&cursor));)
    if (e->kind != ENTRY_FREE) each(context, e);
}

void entries_each_polling(thread *t, entry_fn each, void *context) {
  lifetime *l = t->lifetime;
  spin_lock(&l->lock);
  l->passes++;
  entry_cursor cursor = {l->blocks, 0};
  for (entry *e; (e = entry_cursor_next(&cursor));) {
    if (e->kind != ENTRY_FREE) each(context, e);
    if (cursor.index < BLOCK_ENTRIES) continue;
    spin_unlock(&l->lock);
    thread_poll(t);
    spin_lock_politely(&l->lock);
  }
  l->passes--;
  spin_unlock(&l->lock);
}

void entries_take_snapshot(lifetime *l) {
  ASSERT(!l->young_blocks[!l->fresh_set]);
  l->young_cursor = (entry_cursor){l->young_blocks[l->fresh_set], 0};
  l->fresh_set = !l->fresh_set;
}

entry *entry_cursor_next_judged(const lifetime *l, entry_cursor *cursor) {
  while (cursor->block) {
    const struct young_entries *young = &cursor->block->young[!l->fresh_set];
    cursor->index = (uint32_t)bits_find(young->bits, cursor->index, BLOCK_ENTRIES, true);
    if (cursor->index < BLOCK_ENTRIES) return &cursor->block->entries[cursor->index++];
    *cursor = (entry_cursor){young->next, 0};
  }
  return NULL;
}

bool entries_retire_judged(lifetime *l, entry_fn each, void *context) {
  entry_block *block = l->young_blocks[!l->fresh_set];
  if (!block) return false;
  struct young_entries *young = &block->young[!l->fresh_set];
  for (size_t i = 0; each && (i = bits_find(young->bits, i, BLOCK_ENTRIES, true)) < BLOCK_ENTRIES;
       i++)
    each(context, &block->entries[i]);
  l->young_blocks[!l->fresh_set] = young->next;
  *young = (struct young_entries){0};
  return true;
}

void entries_rekey_page(lifetime *l, uint32_t p) {
  const space *s = l->space;
  for (uint32_t b = p; b < p + s->pages[p].block_count; b++) {
    for (size_t i = 0; s->has_keys[b] && i < BLOCK_BUCKETS; i++) {
      for (entry *e = entry_bucket(s, block_start(s, b))[i], *next; e; e = next) {
        next = e->next;
        word now = object_now_at((stale_address){e->object});
        if (now != e->object) entry_rekey(l, e, now);
      }
    }
  }
}

// One empty block is kept, or a single pin would thrash.
void entries_trim(thread *t) {
  lifetime *l = t->lifetime;
  entry_block *empty = NULL;
  spin_lock_politely(&l->lock);
  l->open_blocks = NULL;
  size_t count = 0;
  for (entry_block **link = &l->blocks, *block; (block = *link);) {
    if (!block->in_use && !block->young[0].is_listed && !block->young[1].is_listed && !l->passes &&
        count++ > 0) {
      *link = block->next;
      block->next = empty;
      empty = block;
      continue;
    }
    if (block->in_use < BLOCK_ENTRIES) {
      block->next_open = l->open_blocks;
      l->open_blocks = block;
    }
    link = &block->next;
  }
  spin_unlock(&l->lock);
  for (entry_block *next; empty; empty = next) {
    next = empty->next;
    free(empty);
    COUNT(l->space->side_bytes, -ENTRY_BLOCK_BYTES);
    thread_poll(t);
  }
}
