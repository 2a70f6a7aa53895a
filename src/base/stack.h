// Stacks of words, made of chunks from one pool that is set aside with the heap.
//
// Every list that a collection or a barrier keeps is one of these, so none needs memory that it
// might not get. A push can fail, and each user has a way to go on without it.
#ifndef EBB_BASE_STACK_H
#define EBB_BASE_STACK_H

#include "os/os.h"

enum { CHUNK_WORDS = 510 };

typedef struct chunk {
  struct chunk *next;
  size_t count;
  word items[CHUNK_WORDS];
} chunk;

typedef struct {
  spinlock lock;
  chunk *free;
  chunk *first, *fresh, *end;  // Chunks from `fresh` on have not been touched.
  size_t available;
} chunk_pool;

// Zeroed is empty. The top chunk's count is out of date: `top` has it.
typedef struct {
  word *top, *floor, *ceiling;
  chunk *chunks;
  chunk *spare;        // Saves a trip to the pool when the top wavers at a chunk's edge.
  bool takes_reserve;  // A marker may use the pool's last chunks, so that marking always ends.
} stack;

// Full and partly full chunks on their way between threads.
typedef struct {
  spinlock lock;
  chunk *chunks;
} chunk_list;

INTERNAL void pool_init(chunk_pool *pool, word start);  // It has no chunks until it grows.
INTERNAL void pool_grow_to(chunk_pool *pool, size_t bytes);
INTERNAL void pool_give(chunk_pool *pool, chunk *c);
INTERNAL void pool_give_all(chunk_pool *pool, chunk *chunks);
INTERNAL void pool_release_memory(chunk_pool *pool);  // If no chunk is in use.
static inline size_t pool_touched_bytes(chunk_pool *pool) {
  return (size_t)(PEEK(pool->fresh) - pool->first) * sizeof(chunk);
}

INTERNAL bool stack_grow(chunk_pool *pool, stack *s);
INTERNAL bool stack_shrink(chunk_pool *pool, stack *s);
INTERNAL chunk *stack_chunks(stack *s);  // To read; their counts are up to date.
INTERNAL void stack_clear(chunk_pool *pool, stack *s);
INTERNAL void stack_publish(chunk_pool *pool, stack *s, chunk_list *list);  // Leaves it empty.
// The same, for a list that is kept for long: a few items do not get a chunk of their own.
INTERNAL void stack_publish_packed(chunk_pool *pool, stack *s, chunk_list *list);
INTERNAL void stack_share_half(chunk_pool *pool, stack *s, chunk_list *list);
INTERNAL bool stack_refill(chunk_pool *pool, stack *s, chunk_list *list);  // It must be empty.
INTERNAL void chunk_list_move(chunk_list *to, chunk_list *from);  // Nobody else is using `from`.
INTERNAL chunk *chunk_list_take(chunk_list *list);

ALWAYS_INLINE bool stack_push(chunk_pool *pool, stack *s, word item) {
  if (UNLIKELY(s->top == s->ceiling) && !stack_grow(pool, s)) return false;
  *s->top++ = item;
  return true;
}

#define FOR_EACH_ITEM(item, first_chunk)             \
  for (chunk *c_ = (first_chunk); c_; c_ = c_->next) \
    for (word *item = c_->items; item < c_->items + c_->count; item++)

#endif
