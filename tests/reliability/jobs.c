#include "reliability/jobs.h"

#include <stdlib.h>

enum { LIST_LENGTH = 1000, SPREAD = 64 };

typedef struct block {
  struct block *next;
  size_t number, padding[28];
} block;
static const ebb_type block_type = EBB_TYPE(block, next);

void hold_small_objects(ebb_thread *t, size_t bytes) {
  size_t count = bytes / (sizeof(block) + 8);
  block **lists = new_refs(t, SPREAD);
  EBB_ROOTS(t, lists);
  for (size_t i = 0; i < count; i++) {
    block *head = ebb_new(t, &block_type);
    require(head);
    head->next = lists[i % SPREAD];
    head->number = i;
    ebb_store(t, &lists[i % SPREAD], head);
  }
  ebb_collect(t, EBB_FULL);
  require(stats_of(t).live_bytes >= bytes);
  for (size_t i = count; i-- > 0; ebb_store(t, &lists[i % SPREAD], lists[i % SPREAD]->next))
    require(lists[i % SPREAD]->number == i);
}

// Few of its slots are written, so it takes little memory, but the marker reads them all.
void hold_one_array(ebb_thread *t, size_t bytes) {
  size_t length = bytes / sizeof(node *);
  node **array = new_refs(t, length);
  EBB_ROOTS(t, array);
  ebb_collect(t, EBB_YOUNG);
  for (size_t i = length - 1; i < length; i -= length / SPREAD)
    ebb_store(t, &array[i], new_node(t, i));
  ebb_handle *last = ebb_weak_handle_new(t, array[length - 1]);
  ebb_collect(t, EBB_FULL);
  require(ebb_length(array) == length && ebb_handle_refers_to(t, last, array[length - 1]));
  for (size_t i = length - 1; i < length; i -= length / SPREAD) require(array[i]->number == i);
}

static void keep_a_list(ebb_thread *t, void *turns) {
  node *list = new_list(t, LIST_LENGTH);
  EBB_ROOTS(t, list);
  sem_post(&((baton *)turns)->to_test);
  await(t, &((baton *)turns)->to_worker);
  make_garbage(t, 256 * KIB);
  require(is_whole_list(list, LIST_LENGTH));
}

void run_many_threads(ebb_thread *t, size_t count) {
  baton turns;
  init_baton(&turns);
  worker **workers = calloc(count, sizeof *workers);
  require(workers);
  for (size_t i = 0; i < count; i++) workers[i] = start_worker(t, keep_a_list, &turns);
  for (size_t i = 0; i < count; i++) await(t, &turns.to_test);
  ebb_collect(t, EBB_COMPACT);
  require(stats_of(t).live_bytes >= count * LIST_LENGTH * NODE_BYTES);
  for (size_t i = 0; i < count; i++) sem_post(&turns.to_worker);
  for (size_t i = 0; i < count; i++) join_worker(t, workers[i]);
  free(workers);
}

void pin_many(ebb_thread *t, size_t count) {
  node **pinned = calloc(count, sizeof *pinned);
  require(pinned);
  for (size_t i = 0; i < count; i++) {
    require(ebb_pin(t, pinned[i] = new_node(t, i)) == EBB_OK);
    make_garbage(t, 2 * NODE_BYTES);
  }
  ebb_collect(t, EBB_COMPACT);
  for (size_t i = 0; i < count; i++)
    require(pinned[i]->number == i && ebb_unpin(t, pinned[i]) == EBB_OK);
  ebb_collect(t, EBB_FULL);
  require(stats_of(t).live_bytes < MIB);
  free(pinned);
}
