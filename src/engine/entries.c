// The table of entries: blocks of them from malloc, a chain per 256 bytes of heap, and a bit on
// each entry that mentions a young object.
#include "engine/entries.h"

static bool block_add(entry_table *table) {
  void *memory = os_aligned_new(ENTRY_BLOCK_BYTES, sizeof(entry_block));
  if (!memory) return false;
  entry_block *block = memset(memory, 0, offsetof(entry_block, entries));
  block->table = table;
  block->next = table->blocks;
  block->is_open = true;
  table->blocks = table->open_blocks = block;
  POKE(table->capacity, table->capacity + BLOCK_ENTRIES);
  COUNT(table->space->side_bytes, ENTRY_BLOCK_BYTES);
  return true;
}

static void entry_key(space *s, entry *e, word object) {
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

void entry_rekey(entry *e, word object) {
  entry_unkey(e);
  entry_key(entry_block_of(e)->table->space, e, object);
}

static entry *next_free(entry_block *block) {
  return block->free ? block->free : &block->entries[block->ever_used];
}

static entry *take_free(entry_block *block) {
  entry *e = next_free(block);
  if (block->free)
    block->free = e->next;
  else
    block->ever_used++;
  block->in_use++;
  return e;
}

static void give_back(entry *e) {
  entry_block *block = entry_block_of(e);
  for (int set = 0; set < 2; set++) bit_clear(block->young[set].bits, (size_t)(e - block->entries));
  e->kind = ENTRY_FREE;
  e->next = block->free;
  block->free = e;
  block->in_use--;
  if (block->is_open) return;
  block->is_open = true;
  block->next_open = block->table->open_blocks;
  block->table->open_blocks = block;
}

bool entries_reserve(entry_table *table, bool ignores_limit) {
  for (entry_block *full; (full = table->open_blocks) && full->in_use == BLOCK_ENTRIES;) {
    full->is_open = false;
    table->open_blocks = full->next_open;
  }
  return table->open_blocks ||
         ((ignores_limit || space_can_overdraw(table->space, ENTRY_BLOCK_BYTES)) &&
          block_add(table));
}

entry *entry_new(entry_table *table, unsigned kind, word object, word owner, word data) {
  ASSERT(kind != ENTRY_FREE && kind < ENTRY_KINDS_MOST);
  if (!entries_reserve(table, false)) return NULL;
  entry *e = take_free(table->open_blocks);
  *e = (entry){.owner = owner,
               .data = data,
               .kind = (uint8_t)kind,
               .sequence = ++table->sequence & ((UINT64_C(1) << 56) - 1)};
  POKE(table->count, table->count + 1);
  table->of_kind[kind]++;
  if (object) entry_key(table->space, e, object);
  return e;
}

entry *entry_find(const entry_table *table, unsigned kind, word object, word owner) {
  entry *e = *entry_bucket(table->space, object);
  while (e && (e->object != object || e->kind != kind || (owner != ANY_OWNER && e->owner != owner)))
    e = e->next;
  return e;
}

void entry_free(entry *e) {
  entry_table *table = entry_block_of(e)->table;
  entry_unkey(e);
  POKE(table->count, table->count - 1);
  table->of_kind[e->kind]--;
  give_back(e);
}

void entry_become(entry *e, unsigned kind, entry_list *list) {
  entry_table *table = entry_block_of(e)->table;
  entry_unkey(e);
  table->of_kind[e->kind]--;
  table->of_kind[kind]++;
  e->kind = (uint8_t)kind;
  entry_list_add(list, e);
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

void entries_each(entry_table *table, entry_fn each, void *context) {
  entry_cursor cursor = {table->blocks, 0};
  for (entry *e; (e = entry_cursor_next(&cursor));)
    if (e->kind != ENTRY_FREE) each(context, e);
}

void entries_each_polling(thread *t, entry_fn each, void *context) {
  entry_table *table = t->entries;
  spin_lock(&table->lock);
  table->passes++;
  entry_cursor cursor = {table->blocks, 0};
  for (entry *e; (e = entry_cursor_next(&cursor));) {
    if (e->kind != ENTRY_FREE) each(context, e);
    if (cursor.index < BLOCK_ENTRIES) continue;
    spin_unlock(&table->lock);
    thread_poll(t);
    spin_lock_politely(&table->lock);
  }
  table->passes--;
  spin_unlock(&table->lock);
}

// ---- Those that mention a young object

void entry_make_young(entry *e) {
  entry_block *block = entry_block_of(e);
  entry_table *table = block->table;
  struct young_entries *young = &block->young[table->fresh_set];
  bit_set(young->bits, (size_t)(e - block->entries));
  if (young->is_listed) return;
  young->is_listed = true;
  young->next = table->young_blocks[table->fresh_set];
  table->young_blocks[table->fresh_set] = block;
}

void entries_take_snapshot(entry_table *table) {
  ASSERT(!entries_judged(table).block);
  table->fresh_set = !table->fresh_set;
}

entry *entry_cursor_next_judged(const entry_table *table, entry_cursor *cursor) {
  while (cursor->block) {
    const struct young_entries *young = &cursor->block->young[!table->fresh_set];
    cursor->index = (uint32_t)bits_find(young->bits, cursor->index, BLOCK_ENTRIES, true);
    if (cursor->index < BLOCK_ENTRIES) return &cursor->block->entries[cursor->index++];
    *cursor = (entry_cursor){young->next, 0};
  }
  return NULL;
}

bool entries_retire_judged(entry_table *table, entry_fn each, void *context) {
  entry_block *block = table->young_blocks[!table->fresh_set];
  if (!block) return false;
  struct young_entries *young = &block->young[!table->fresh_set];
  for (size_t i = 0; each && (i = bits_find(young->bits, i, BLOCK_ENTRIES, true)) < BLOCK_ENTRIES;
       i++)
    each(context, &block->entries[i]);
  table->young_blocks[!table->fresh_set] = young->next;
  *young = (struct young_entries){0};
  return true;
}

// ---- Giving memory back

static void entry_move(entry *from, entry *to) {
  entry_block *block = entry_block_of(from);
  *to = *from;
  if (to->link) *to->link = to;
  if (to->link && to->next) to->next->link = &to->next;
  if (bit_test(block->young[block->table->fresh_set].bits, (size_t)(from - block->entries)))
    entry_make_young(to);
  from->link = NULL;
  give_back(from);
}

void entries_pack(entry_table *table, bool (*moves)(const entry *e, entry *to), int64_t deadline) {
  entry_block *target = NULL;
  for (entry_block *block = table->blocks; block && !table->passes && os_now() < deadline;
       block = block->next) {
    if (2 * block->in_use > BLOCK_ENTRIES) continue;
    for (entry *e = block->entries; target && target->in_use < BLOCK_ENTRIES && block->in_use &&
                                    e < block->entries + block->ever_used;
         e++)
      if (e->kind != ENTRY_FREE && moves(e, next_free(target))) entry_move(e, take_free(target));
    if (block->in_use && (!target || target->in_use == BLOCK_ENTRIES)) target = block;
  }
}

// One empty block is kept, or a single pin would thrash.
void entries_trim(thread *t) {
  if (t->space->phase != PHASE_IDLE) return;
  entry_table *table = t->entries;
  entry_block *empty = NULL;
  spin_lock_politely(&table->lock);
  table->open_blocks = NULL;
  size_t count = 0;
  for (entry_block **link = &table->blocks, *block; (block = *link);) {
    if (!block->in_use && !block->young[0].is_listed && !block->young[1].is_listed &&
        !table->passes && count++ > 0) {
      *link = block->next;
      POKE(table->capacity, table->capacity - BLOCK_ENTRIES);
      // Now, or another thread that trims to make room would find neither the block nor the room.
      COUNT(table->space->side_bytes, -ENTRY_BLOCK_BYTES);
      block->next = empty;
      empty = block;
      continue;
    }
    if ((block->is_open = block->in_use < BLOCK_ENTRIES)) {
      block->next_open = table->open_blocks;
      table->open_blocks = block;
    }
    link = &block->next;
  }
  spin_unlock(&table->lock);
  for (entry_block *next; empty; empty = next) {
    next = empty->next;
    os_aligned_free(empty, sizeof *empty);
    thread_poll(t);
  }
}

void entries_destroy(entry_table *table) {
  for (entry_block *next; table->blocks; table->blocks = next) {
    next = table->blocks->next;
    os_aligned_free(table->blocks, 0);
  }
}
