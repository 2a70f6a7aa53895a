// The chunk pool, and the slow paths of stacks. No chunk below a stack's top, or on a list, is
// empty.
#include "base/stack.h"

enum { RESERVED_CHUNKS = 4 };

void pool_init(chunk_pool *pool, word start) {
  chunk *first = (chunk *)start;
  *pool = (chunk_pool){.first = first, .fresh = first, .end = first};
}

void pool_grow_to(chunk_pool *pool, size_t bytes) {
  spin_lock(&pool->lock);
  chunk *end = pool->first + bytes / sizeof(chunk);
  pool->available += (size_t)(end - pool->end);
  pool->end = end;
  spin_unlock(&pool->lock);
}

static chunk *pool_take(chunk_pool *pool, bool takes_reserve) {
  chunk *c = NULL;
  spin_lock(&pool->lock);
  if (pool->available > (takes_reserve ? 0 : RESERVED_CHUNKS)) {
    pool->available--;
    c = pool->free ? pool->free : pool->fresh;
    if (pool->free)
      pool->free = c->next;
    else
      POKE(pool->fresh, c + 1);
  }
  spin_unlock(&pool->lock);
  return c;
}

void pool_give(chunk_pool *pool, chunk *c) {
  spin_lock(&pool->lock);
  c->next = pool->free;
  pool->free = c;
  pool->available++;
  spin_unlock(&pool->lock);
}

void pool_give_all(chunk_pool *pool, chunk *chunks) {
  while (chunks) {
    chunk *next = chunks->next;
    pool_give(pool, chunks);
    chunks = next;
  }
}

void pool_release_memory(chunk_pool *pool) {
  spin_lock(&pool->lock);
  if (pool->first + pool->available == pool->end) {
    os_discard((word)pool->first, pool_touched_bytes(pool));
    pool->free = NULL;
    POKE(pool->fresh, pool->first);
  }
  spin_unlock(&pool->lock);
}

static void stack_set_top(stack *s, chunk *c) {
  s->chunks = c;
  s->floor = c ? c->items : NULL;
  s->top = c ? c->items + c->count : NULL;
  s->ceiling = c ? c->items + CHUNK_WORDS : NULL;
}

chunk *stack_chunks(stack *s) {
  if (s->chunks) s->chunks->count = (size_t)(s->top - s->floor);
  return s->chunks;
}

bool stack_grow(chunk_pool *pool, stack *s) {
  chunk *c = s->spare ? s->spare : pool_take(pool, s->takes_reserve);
  if (!c) return false;
  s->spare = NULL;
  c->next = stack_chunks(s);
  c->count = 0;
  stack_set_top(s, c);
  return true;
}

bool stack_shrink(chunk_pool *pool, stack *s) {
  chunk *emptied = s->chunks;
  if (!emptied || !emptied->next) return false;
  if (s->spare) pool_give(pool, s->spare);
  s->spare = emptied;
  stack_set_top(s, emptied->next);
  return true;
}

void stack_clear(chunk_pool *pool, stack *s) {
  if (s->spare) pool_give(pool, s->spare);
  s->spare = NULL;
  pool_give_all(pool, s->chunks);
  stack_set_top(s, NULL);
}

static void chunk_list_add(chunk_list *list, chunk *first) {
  chunk *last = first;
  while (last->next) last = last->next;
  spin_lock(&list->lock);
  last->next = list->chunks;
  POKE(list->chunks, first);
  spin_unlock(&list->lock);
}

void chunk_list_move(chunk_list *to, chunk_list *from) {
  if (from->chunks) chunk_list_add(to, from->chunks);
  from->chunks = NULL;
}

chunk *chunk_list_take(chunk_list *list) {
  if (!PEEK(list->chunks)) return NULL;
  spin_lock(&list->lock);
  chunk *c = list->chunks;
  if (c) {
    POKE(list->chunks, c->next);
    c->next = NULL;
  }
  spin_unlock(&list->lock);
  return c;
}

void stack_publish(chunk_pool *pool, stack *s, chunk_list *list) {
  if (s->top != s->floor || stack_shrink(pool, s)) {
    chunk_list_add(list, stack_chunks(s));
    stack_set_top(s, NULL);
  }
  stack_clear(pool, s);
}

void stack_publish_packed(chunk_pool *pool, stack *s, chunk_list *list) {
  if (s->top != s->floor) {
    spin_lock(&list->lock);
    for (chunk *first = list->chunks; first && first->count < CHUNK_WORDS && s->top != s->floor;)
      first->items[first->count++] = *--s->top;
    spin_unlock(&list->lock);
  }
  stack_publish(pool, s, list);
}

// Gives away the oldest entries, which in a tree lead to the most work.
void stack_share_half(chunk_pool *pool, stack *s, chunk_list *list) {
  chunk *top = stack_chunks(s);
  if (!top) return;
  chunk *shared = top->next;
  top->next = NULL;
  if (!shared) {
    size_t half = top->count / 2;
    if (half == 0 || !(shared = pool_take(pool, false))) return;
    shared->next = NULL;
    shared->count = half;
    memcpy(shared->items, top->items, half * sizeof(word));
    memmove(top->items, top->items + half, (top->count - half) * sizeof(word));
    s->top -= half;
  }
  chunk_list_add(list, shared);
}

bool stack_refill(chunk_pool *pool, stack *s, chunk_list *list) {
  chunk *c = chunk_list_take(list);
  if (!c) return false;
  pool_give_all(pool, s->chunks);
  stack_set_top(s, c);
  return true;
}
