// A cycle finds all the garbage though its lists have no room and no entry can be made.
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

#define SMALL BY_HAND " heap_max=16M"

static void use_up_the_entries(ebb_thread *t) {
  entry_table *table = &ebb_heap_of(t)->entries;
  while (entry_new(table, ENTRY_HASH, 0, 0, 0)) {
  }
}

typedef struct pair {
  node *key, *value;
} pair;

static size_t pairs_visited;

static void trace_pair(ebb_visitor *v, void *object) {
  pairs_visited++;
  ebb_visit_ephemeron(v, &((pair *)object)->key, &((pair *)object)->value);
}
static const ebb_type pair_type = {EBB_LAYOUT(pair), .trace = trace_pair};

static void trace_key_weakly(ebb_visitor *v, void *object) {
  ebb_visit_weak(v, &((pair *)object)->key);
}
static const ebb_type box_type = {EBB_LAYOUT(pair), .trace = trace_key_weakly};

TEST_WITH(SMALL, weak_slots_are_cleared_though_their_holders_cannot_be_listed) {
  enum { COUNT = 20000 };
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_FULL; kind++) {
    pair **boxes = new_refs(t, COUNT);
    node **targets = NULL;
    EBB_ROOTS(t, boxes, targets);
    targets = new_numbered_nodes(t, COUNT);
    for (size_t i = 0; i < COUNT; i++) {
      pair *box = ebb_new(t, &box_type);
      box->key = targets[i];
      ebb_store(t, &boxes[i], box);
    }
    keep_every(t, targets, 2);
    void *taken = take_the_pool(t);
    ebb_collect(t, kind);
    give_back_the_pool(t, taken);
    for (size_t i = 0; i < COUNT; i++) assert_ptr_equal(boxes[i]->key, targets[i]);
  }
}

TEST_WITH(SMALL, what_the_gray_stack_has_no_room_for_is_found_by_a_rescan) {
  enum { WIDTH = 200, DEPTH = 100 };
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_FULL; kind++) {
    node **spine = NULL, **next = NULL;
    EBB_ROOTS(t, spine, next);
    for (size_t i = 0; i < DEPTH; i++, spine = next) {
      next = new_refs(t, WIDTH);
      next[WIDTH - 1] = (node *)spine;
      for (size_t k = 0; k < WIDTH - 1; k++) ebb_store(t, &next[k], new_list(t, 2));
    }
    uint64_t overflows = stats_of(t).mark_overflows;
    void *taken = take_the_pool(t);
    ebb_collect(t, kind);
    give_back_the_pool(t, taken);
    assert_true(stats_of(t).mark_overflows > overflows);
    assert_ok(ebb_verify(t));
  }
}

// Link N has key N and value N + 1, and is somewhere in `links`. Each key refers to the one before.
static void *new_chain(ebb_thread *t, node **keys, size_t length, bool has_pairs) {
  void **links = NULL;
  uint64_t seed = 1;
  EBB_ROOTS(t, keys, links);
  links = new_refs(t, length);
  for (size_t i = 0; i < length; i++) {
    size_t place = random_below(&seed, i + 1);
    size_t n = length - 1 - i;  // Or a rescan, which goes by address, would follow the whole chain.
    void *link = has_pairs ? ebb_new(t, &pair_type) : ebb_ephemeron_new(t, keys[n], keys[n + 1]);
    if (has_pairs) *(pair *)link = (pair){keys[n], keys[n + 1]};
    ebb_store(t, &keys[n + 1]->left, n == length / 2 ? NULL : keys[n]);
    ebb_store(t, &links[i], links[place]);
    ebb_store(t, &links[place], link);
  }
  return links;
}

static size_t links_left(void **links) {
  size_t count = 0;
  for (size_t i = 0; i < ebb_length(links); i++) count += *(node **)links[i] != NULL;
  return count;
}

// Only the second half is held, by its first key.
static void expect_half_a_chain_to_go(ebb_thread *t, size_t length, bool has_pairs,
                                      ebb_collection kind) {
  node **keys = new_numbered_nodes(t, length + 1), *middle = NULL;
  void **links = NULL;
  EBB_ROOTS(t, keys, links, middle);
  links = new_chain(t, keys, length, has_pairs);
  middle = keys[length / 2 + 1];
  keys = NULL;
  use_up_the_entries(t);
  ebb_collect(t, kind);
  assert_int_equal(links_left(links), length - length / 2 - 1);
  assert_ok(ebb_verify(t));
}

TEST_WITH(SMALL, a_chain_of_ephemerons_takes_no_entries_and_linear_work) {
  enum { LENGTH = 20000 };
  expect_half_a_chain_to_go(t, LENGTH, false, EBB_FULL);
  assert_in_range(stats_of(t).marked_objects, 0, 4 * LENGTH);
}

TEST_WITH(SMALL, a_chain_of_pairs_is_resolved_in_a_few_rescans) {
  enum { LENGTH = 5000 };
  pairs_visited = 0;
  expect_half_a_chain_to_go(t, LENGTH, true, EBB_FULL);
  assert_in_range(pairs_visited, LENGTH, 20 * LENGTH);
  assert_int_equal(stats_of(t).compactions, 0);
}

TEST_WITH(SMALL, so_it_is_in_a_young_cycle) { expect_half_a_chain_to_go(t, 200, true, EBB_YOUNG); }

// The program may take a value out of these at any time, so the first cycle has to keep it.
TEST_WITH(SMALL, a_full_collection_finds_the_dead_pairs_of_open_objects_and_root_callbacks) {
  static pair roots[2];
  pair *open = ebb_new(t, &pair_type);
  node **keys = NULL, **far = NULL;
  EBB_ROOTS(t, open, keys, far);
  assert_ok(ebb_open(t, open));
  keys = new_numbered_nodes(t, 4);
  far = new_refs(t, 1);
  far[0] = keys[2];
  *open = (pair){keys[0], keys[0]};
  roots[0] = (pair){keys[1], keys[1]};
  roots[1] = (pair){keys[2], keys[3]};
  keys = NULL;
  for (size_t i = 0; i < 2; i++) assert_ok(ebb_root_callback_add(t, trace_pair, &roots[i]));
  use_up_the_entries(t);
  ebb_collect(t, EBB_FULL);
  assert_true(!open->key && !roots[0].key);
  assert_int_equal(roots[1].value->number, 3);
}

TEST_WITH(SMALL, a_value_that_a_writer_takes_out_of_an_unheard_pair_is_not_lost) {
  pair *holder = ebb_new(t, &pair_type);
  node *taker = NULL;
  EBB_ROOTS(t, holder, taker);
  taker = new_node(t, 0);
  ebb_will_change(t, holder);
  holder->key = taker;
  node *value = new_list(t, 3);
  ebb_will_change(t, holder);
  holder->value = value;
  taker = NULL;
  use_up_the_entries(t);
  ebb_run_to(t, EBB_MARK_DRAINED);
  precise_of(ebb_heap_of(t))->loans.lends = false;  // A recall would find the value in its root.
  ebb_will_change(t, holder);
  assert_non_null(ebb_weak_load(t, &holder->key));
  taker = holder->value;
  *holder = (pair){0};
  ebb_run_to(t, EBB_IDLE);
  assert_ok(ebb_verify(t));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
