// Rows are grouped by a string into hash tables that grow by doubling. The last few tables are
// kept.
#include "text.h"

enum { KEPT = 16, BATCHES = 400, ROWS = 40000, LEAST_BUCKETS = 8 };

typedef struct Row {
  struct Row *next;
  int64_t value;
} Row;
TYPE(Row, next);

typedef struct Group {
  struct Group *next;
  Text *key;
  Row *rows;
  int64_t hash;
} Group;
TYPE(Group, next, key, rows);

typedef struct {
  Group **buckets;
  int64_t size, count;
} Table;
TYPE(Table, buckets);

static void resize(Thread *t, Table *table, int64_t size) {
  ROOTS(t, table);
  Group **buckets = new_refs(t, (size_t)size);
  for (int64_t i = 0; i < table->size; i++) {
    for (Group *g = table->buckets[i], *next; g; g = next) {
      next = g->next;
      STORE(t, &g->next, buckets[g->hash & (size - 1)]);
      STORE(t, &buckets[g->hash & (size - 1)], g);
    }
  }
  release(table->buckets);
  STORE(t, &table->buckets, buckets);
  table->size = size;
}

static void add_row(Thread *t, Table *table, int64_t hash, int64_t value) {
  Text *key = NULL;
  Group *g = NULL;
  ROOTS(t, table, key, g);
  key = new_text(t, (size_t)(8 + hash % 24));
  memset(key->bytes, (uint8_t)hash, key->length);
  for (g = table->buckets[hash & (table->size - 1)]; g && g->hash != hash;) g = g->next;
  if (g) {
    release(key);
  } else {
    if (++table->count > table->size) resize(t, table, 2 * table->size);
    g = NEW(t, Group);
    *g = (Group){table->buckets[hash & (table->size - 1)], key, NULL, hash};
    STORE(t, &table->buckets[hash & (table->size - 1)], g);
  }
  Row *row = NEW(t, Row);
  *row = (Row){g->rows, value};
  STORE(t, &g->rows, row);
}

// Sums it, and frees it.
static int64_t retire(Table *table) {
  int64_t sum = 0;
  for (int64_t i = 0; i < table->size; i++) {
    for (Group *g = table->buckets[i], *next; g; g = next) {
      for (Row *row = g->rows, *after; row; row = after) {
        sum += row->value + g->key->bytes[0];
        after = row->next;
        release(row);
      }
      next = g->next;
      release(g->key);
      release(g);
    }
  }
  release(table->buckets);
  release(table);
  return sum;
}

int64_t tables(Thread *t, Job *job) {
  int64_t sum = 0, size = KEPT * job->scale;
  uint64_t state = RANDOM_SEED;
  Table **kept = new_refs(t, (size_t)size), *table = NULL;
  ROOTS(t, kept, table);
  for (int64_t batch = 0; batch < steps_of(job, BATCHES); batch++) {
    int64_t keys = (int64_t)64 << below(next_random(&state), 11);
    table = NEW(t, Table);
    *table = (Table){0};
    resize(t, table, LEAST_BUCKETS);
    for (int64_t i = 0; i < ROWS; i++) {
      add_row(t, table, below(next_random(&state), keys) * 40503, i);
      gaps_step(&job->gaps, i);
    }
    if (kept[batch % size]) sum += retire(kept[batch % size]);
    STORE(t, &kept[batch % size], table);
    gaps_resume(&job->gaps);
  }
  return sum;
}
