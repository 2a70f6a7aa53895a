// Marking: its colours at each phase, graphs of any shape, and who does the work.
#include <stdatomic.h>
#include <stdlib.h>

#include "support/support.h"

static ebb_color color(ebb_thread *t, const char *name) { return ebb_color_of(t, named(name)); }

SCENARIO(colours_spread_from_the_roots_one_scan_at_a_time) {
  build_old_graph(t, "root -> A -> B -> C, D, F* -> G");
  ebb_run_to(t, EBB_MARK_STARTED);
  assert_int_equal(color(t, "A"), EBB_GRAY);
  assert_int_equal(color(t, "B"), EBB_WHITE);
  ebb_scan_object(t, named("A"));
  assert_int_equal(color(t, "A"), EBB_BLACK);
  assert_int_equal(color(t, "B"), EBB_GRAY);
  assert_int_equal(color(t, "C"), EBB_WHITE);
  assert_int_equal(ebb_color_of(t, new_node(t, 0)), EBB_BLACK);
  assert_int_equal(ebb_color_of(t, new_old_node(t, 0)), EBB_BLACK);
  const node *garbage = named("D");
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(color(t, "C"), EBB_BLACK);
  assert_int_equal(color(t, "G"), EBB_KEPT);
  assert_int_equal(ebb_color_of(t, garbage), EBB_WHITE);
}

SCENARIO(what_dies_during_a_cycle_is_found_by_the_next) {
  build_old_graph(t, "root -> A -> B");
  ebb_run_to(t, EBB_MARK_STARTED);
  remove_edge("A -> B");
  ebb_run_to(t, EBB_IDLE);
  expect_dead("");
  collect_graph();
  expect_dead("B");
}

SCENARIO(a_full_collection_finds_all_that_was_unreachable_even_in_the_middle_of_another) {
  build_old_graph(t, "root -> A");
  ebb_run_to(t, EBB_MARK_DRAINED);
  remove_edge("root -> A");
  ebb_collect(t, EBB_FULL);
  expect_dead("A");
}

TEST_WITH("heap_max=16M", a_program_runs_as_usual_under_a_hold_until_the_heap_is_full) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    node *list = NULL;
    EBB_ROOTS(t, list);
    ebb_run_to(t, phase);
    uint64_t cycles = stats_of(t).full_collections;
    make_garbage(t, scaled(40 * MIB));
    assert_int_equal(stats_of(t).full_collections, cycles);
    for (int i = 0; i < 6; i++) {
      list = new_list(t, 3 * MIB / NODE_BYTES);
      ebb_collect(t, EBB_YOUNG);
    }
    assert_true(stats_of(t).full_collections > cycles);
    assert_true(is_whole_list(list, 3 * MIB / NODE_BYTES));
  }
}

SCENARIO(no_dead_memory_is_reused_and_no_old_object_moves_before_references_are_processed) {
  enum { COUNT = 20000 };
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  ebb_collect(t, EBB_YOUNG);
  uintptr_t survivor = disguised(nodes[COUNT / 2]), dead = disguised(nodes[COUNT / 4]);
  keep_every(t, nodes, COUNT / 2);
  ebb_run_to(t, EBB_MARK_ENDED);
  for (int round = 0; round < 4; round++) {
    node *list = new_list(t, COUNT);
    EBB_ROOTS(t, list);
    ebb_collect(t, EBB_YOUNG);
    for (const node *n = list; n; n = n->left) require(disguised(n) != dead);
  }
  assert_int_equal(disguised(nodes[COUNT / 2]), survivor);
}

// ---- Shapes

TEST(a_list_of_20_million_overflows_no_stack) {
  size_t length = scaled(scaled(20000000));
  node *list = new_list(t, length);
  EBB_ROOTS(t, list);
  ebb_collect(t, EBB_COMPACT);
  assert_true(is_whole_list(list, length));
  assert_in_range(stats_of(t).live_bytes, length * NODE_BYTES, length * NODE_BYTES + MIB);
  list = NULL;
}

TEST(one_huge_array_overflows_no_stack) {
  size_t length = scaled(5000000);
  node **nodes = new_numbered_nodes(t, length);
  EBB_ROOTS(t, nodes);
  keep_every(t, nodes, 2);
  ebb_collect(t, EBB_COMPACT);
  assert_true(has_numbered_nodes(nodes, length / 2));
}

// Whichever way it is traced, nearly every leaf is waiting at once.
TEST_IN_EVERY_MODE("heap_max=32M", a_graph_that_fills_the_mark_stack_is_traced_in_a_full_heap) {
  enum { WIDTH = 101 };
  node **spine = NULL;
  EBB_ROOTS(t, spine);
  size_t length = scaled(26 * MIB / (WIDTH * (NODE_BYTES + 8)));
  for (size_t i = 0; i < length; i++) {
    node **next = new_numbered_nodes(t, WIDTH);
    ebb_store(t, &next[WIDTH / 2], (node *)spine);
    spine = next;
  }
  collect_fully(t);
  for (; spine; spine = (node **)spine[WIDTH / 2], length--)
    require(spine[0]->number == 0 && spine[WIDTH - 1]->number == WIDTH - 1);
  assert_int_equal(length, 0);
}

// ---- Trace functions

// Keeps its references in malloc memory.
typedef struct vector {
  node **items;
  size_t count;
  atomic_size_t traces;
} vector;

static void trace_vector(ebb_visitor *v, void *object) {
  vector *self = object;
  self->traces++;
  for (size_t i = 0; i < self->count; i++) {
    const node *item = ebb_visit(v, &self->items[i]);
    require(item->number == i);
  }
}

static void free_vector(void *object) { free(((vector *)object)->items); }

static const ebb_type vector_type = {EBB_LAYOUT(vector), .trace = trace_vector,
                                     .destructor = free_vector};

// Moves the items each time, so that a remembered slot would dangle.
static void push(ebb_thread *t, vector *self) {
  EBB_ROOTS(t, self);
  node *item = new_node(t, self->count);
  ebb_will_change(t, self);
  node **items = malloc((self->count + 1) * sizeof *items);
  require(items);
  for (size_t i = 0; i < self->count; i++) {
    items[i] = self->items[i];
    self->items[i] = (node *)8;
  }
  free(self->items);
  self->items = items;
  items[self->count++] = item;
}

static bool is_whole_vector(const vector *self, size_t count) {
  for (size_t i = 0; i < self->count; i++)
    if (self->items[i]->number != i) return false;
  return self->count == count;
}

TEST(a_traced_object_is_remembered_as_an_object_and_not_by_its_slots) {
  vector *items = ebb_new(t, &vector_type);
  EBB_ROOTS(t, items);
  for (size_t i = 0; i < 20; i++) {
    ebb_run_to(t, (ebb_phase)(i % 5));
    push(t, items);
    push(t, items);
  }
  uintptr_t before = disguised(items->items[0]);
  ebb_run_to(t, EBB_IDLE);
  assert_int_not_equal(disguised(items->items[0]), before);
  assert_true(is_whole_vector(items, 40));
}

TEST(a_writer_traces_an_object_first_and_marking_leaves_it_alone_while_it_changes) {
  vector *items = ebb_new(t, &vector_type);
  EBB_ROOTS(t, items);
  push(t, items);
  ebb_run_to(t, EBB_MARK_STARTED);
  size_t before = items->traces;
  ebb_will_change(t, items);
  ebb_will_change(t, items);
  assert_int_equal(items->traces, before + 1);
  assert_int_not_equal(ebb_color_of(t, items->items[0]), EBB_WHITE);
  ebb_run_to(t, EBB_MARK_DRAINED);
  assert_int_equal(ebb_color_of(t, items), EBB_BLACK);
  assert_int_equal(items->traces, before + 1);
}

static atomic_bool is_done;

static void collect_until_done(ebb_thread *t, void *) {
  do collect_fully(t);
  while (!is_done);
}

TEST_IN_EVERY_MODE("", traced_objects_are_rewritten_while_marking_runs_beside_them) {
  enum { VECTORS = 300 };
  size_t rounds = scaled(100);
  vector **vectors = new_refs(t, VECTORS);
  EBB_ROOTS(t, vectors);
  for (size_t i = 0; i < VECTORS; i++) ebb_store(t, &vectors[i], ebb_new(t, &vector_type));
  is_done = false;
  worker *collector = start_worker(t, collect_until_done, NULL);
  for (size_t i = 0; i < rounds * VECTORS; i++) push(t, vectors[i % VECTORS]);
  is_done = true;
  join_worker(t, collector);
  for (size_t i = 0; i < VECTORS; i++) assert_true(is_whole_vector(vectors[i], rounds));
}

// ---- Who does the work

static void replace_old_lists(ebb_thread *t) {
  enum { LISTS = 4000, LENGTH = 50 };
  node **lists = new_refs(t, LISTS);
  EBB_ROOTS(t, lists);
  while (stats_of(t).full_collections < 3) {
    for (size_t i = 0; i < LISTS; i++) {
      require(!lists[i] || is_whole_list(lists[i], LENGTH));
      ebb_store(t, &lists[i], new_list(t, LENGTH));
    }
  }
}

TEST_WITHOUT_HEAP(with_no_collector_threads_the_program_does_the_work_in_slices) {
  size_t before = count_os_threads();
  ebb_thread *own = open_heap("gc_threads=0 pause=1ms");
  replace_old_lists(own);
  assert_in_range(count_os_threads(), 0, before);
  assert_true(stats_of(own).pacing_slices > stats_of(own).full_collections);
  assert_int_equal(stats_of(own).memory_stalls + stats_of(own).compactions, 0);
  close_heap(own);
}

TEST(old_garbage_is_collected_though_nothing_more_grows_old) {
  ebb_handle *watch = ebb_weak_handle_new(t, new_old_node(t, 0));
  for (size_t i = 0; i < 1000 && !is_gone(t, watch); i++) new_bytes(t, MIB);
  assert_true(is_gone(t, watch));
}

TEST_WITH("gc_threads=0 pause=1ms", large_objects_pay_for_marking_as_small_ones_do) {
  skip_if_sanitized();
  node **nodes = new_numbered_nodes(t, 1000000);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < 200; i++) {
    ebb_store(t, &nodes[0]->left, new_bytes(t, 8 * MIB));
    require(stats_of(t).committed_bytes < 128 * MIB);
  }
}

TEST_IN_EVERY_MODE("", old_garbage_is_collected_unasked_and_without_compaction) {
  replace_old_lists(t);
  assert_int_equal(stats_of(t).compactions, 0);
  assert_in_range(stats_of(t).committed_bytes, 0, 96 * MIB);
}

// A plain store may be half done, or be seen before the state of the page that it leads to.
TEST(marking_follows_no_word_that_was_stored_plainly) {
  static const size_t lengths[] = {2, 3000};
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    node **array = new_refs(t, lengths[i]), *holder = NULL, *stray = NULL;
    EBB_ROOTS(t, array, holder, stray);
    holder = new_node(t, 0);
    stray = new_old_node(t, 1);
    ebb_handle *watch = ebb_weak_handle_new(t, stray);
    uintptr_t hidden = disguised(stray);
    stray = NULL;
    ebb_run_to(t, EBB_MARK_STARTED);
    ebb_will_change(t, array);
    ebb_will_change(t, holder);
    array[lengths[i] - 1] = holder->left = (node *)~hidden;
    ebb_run_to(t, EBB_MARK_DRAINED);
    ebb_color color = ebb_color_of(t, (node *)~hidden);
    array[lengths[i] - 1] = holder->left = NULL;
    ebb_run_to(t, EBB_IDLE);
    assert_int_equal(color, EBB_WHITE);
    assert_true(is_gone(t, watch));
  }
}

// As qsort may: byte by byte, so that a slot passes through values that are no object.
static void swap_bytewise(void *a, void *b) {
  for (volatile char *x = a, *y = b; x < (char *)a + sizeof(void *); x++, y++) {
    char held = *x;
    *x = *y;
    *y = held;
  }
}

TEST_WITH("gc_threads=2", a_changing_array_may_be_rearranged_byte_by_byte_beside_the_markers) {
  enum { LENGTH = 100000 };
  node **nodes = new_numbered_nodes(t, LENGTH);
  EBB_ROOTS(t, nodes);
  for (uint64_t until = stats_of(t).full_collections + scaled(40);
       stats_of(t).full_collections < until;) {
    ebb_external_bytes(t, 1 << 30);  // Starts a cycle, which the workers go on with.
    ebb_safepoint(t);
    ebb_will_change(t, nodes);
    for (size_t i = 0; i < LENGTH; i++) swap_bytewise(&nodes[i], &nodes[LENGTH - 1 - i]);
    ebb_external_bytes(t, -(1 << 30));
  }
  assert_true(has_numbered_nodes(nodes, LENGTH));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
