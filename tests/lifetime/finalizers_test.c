// How and when finalizers, cleaners and destructors are run.
#include <stdatomic.h>
#include <stdlib.h>

#include "support/support.h"

enum { COUNT = 1000 };

static atomic_size_t runs;

static void count_finalizer(ebb_thread *, void *, void *) { runs++; }
static void count_cleaner(ebb_thread *t, void *data) { count_finalizer(t, NULL, data); }
static void count_destructor(void *object) { count_finalizer(NULL, object, NULL); }

static const ebb_type finalized_type = {EBB_LAYOUT(node, left, right),
                                        .finalizer = count_finalizer};
static const ebb_type destructed_type = {EBB_LAYOUT(node, left, right),
                                         .destructor = count_destructor};

static node **new_instances(ebb_thread *t, const ebb_type *type) {
  runs = 0;
  node **instances = new_refs(t, COUNT);
  EBB_ROOTS(t, instances);
  for (size_t i = 0; i < COUNT; i++) ebb_store(t, &instances[i], ebb_new(t, type));
  return instances;
}

static size_t runs_after_collecting(ebb_thread *t) {
  collect_fully(t);
  ebb_run_finalizers(t);
  return runs;
}

static void expect_one_run_per_dead_instance(ebb_thread *t, const ebb_type *type) {
  node **instances = new_instances(t, type);
  EBB_ROOTS(t, instances);
  keep_every(t, instances, 2);
  assert_int_equal(runs_after_collecting(t), COUNT / 2);
  assert_int_equal(runs_after_collecting(t), COUNT / 2);
  instances = NULL;
  assert_int_equal(runs_after_collecting(t), COUNT);
  assert_int_equal(runs_after_collecting(t), COUNT);
}

TEST_IN_EVERY_MODE("", a_types_finalizer_runs_once_for_each_dead_instance) {
  expect_one_run_per_dead_instance(t, &finalized_type);
}

TEST_IN_EVERY_MODE("", a_destructor_runs_once_for_each_dead_instance) {
  expect_one_run_per_dead_instance(t, &destructed_type);
}

typedef struct owner {
  size_t *block;
} owner;

static void free_block(void *object) {
  size_t *block = ((owner *)object)->block;
  require(*block == 42);
  *block = 0;
  free(block);
  runs++;
}

static const ebb_type owner_type = {EBB_LAYOUT(owner), .destructor = free_block};

static owner *new_owner(ebb_thread *t) {
  owner *made = ebb_new(t, &owner_type);
  require(made && (made->block = malloc(sizeof *made->block)));
  *made->block = 42;
  return made;
}

TEST_IN_EVERY_MODE("heap_max=16M", a_destructor_sees_its_object_intact_whenever_it_died) {
  runs = 0;
  owner **recent = new_refs(t, COUNT);
  EBB_ROOTS(t, recent);
  for (size_t i = 0; i < 20 * COUNT; i++) {
    ebb_store(t, &recent[i * 7 % COUNT], new_owner(t));
    make_garbage(t, 200);
    if (i % 3000 == 0) collect_fully(t);
  }
  recent = NULL;
  assert_int_equal(runs_after_collecting(t), 20 * COUNT);
}

TEST_WITH("finalizers=manual", a_destructor_waits_for_the_finalizer_that_can_reach_its_object) {
  runs = 0;
  build_graph(t, "root -> F*");
  node *held = ebb_new(t, &destructed_type);
  ebb_store(t, slot_between("F", NULL), held);
  remove_edge("root -> F");
  assert_int_equal(runs_after_collecting(t), 0);
  assert_int_equal(runs_after_collecting(t), 1);
}

static void post_semaphore(ebb_thread *t, void *, void *semaphore) {
  require(is_whole_list(new_list(t, COUNT), COUNT));
  sem_post(semaphore);
}

TEST(by_default_a_finalizer_runs_unasked_and_may_allocate) {
  static baton turns;
  init_baton(&turns);
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), post_semaphore, &turns.to_test));
  ebb_collect(t, EBB_FULL);
  await(t, &turns.to_test);
}

static void expect_descending(ebb_thread *, void *object, void *) {
  require(((node *)object)->number == COUNT - ++runs);
}

TEST_IN_EVERY_MODE("finalizers=manual", a_manual_batch_runs_in_reverse_order_of_registration) {
  runs = 0;
  node **nodes = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < COUNT; i++) {
    assert_ok(ebb_finalizer_add(t, nodes[i], expect_descending, NULL));
    if (i % 300 == 0) collect_fully(t);
  }
  assert_false(ebb_finalizers_pending(t));
  nodes = NULL;
  collect_fully(t);
  assert_true(ebb_finalizers_pending(t));
  assert_int_equal(runs, 0);
  ebb_run_finalizers(t);
  assert_int_equal(runs, COUNT);
  assert_false(ebb_finalizers_pending(t));
}

static void check_data_and_collect(ebb_thread *t, void *data) {
  require(is_whole_list(data, 10));
  ebb_handle *watch = ebb_weak_handle_new(t, data);
  compact_everything(t);
  require(is_whole_list(ebb_handle_get(t, watch), 10));
  runs++;
}

static void check_object_and_data(ebb_thread *t, void *object, void *data) {
  ebb_handle *watch = ebb_weak_handle_new(t, object);
  check_data_and_collect(t, data);
  require(!is_gone(t, watch));
}

TEST_IN_EVERY_MODE("", an_object_given_as_data_lasts_until_its_callback_has_returned) {
  runs = 0;
  node *object = new_node(t, 0), *data = NULL;
  EBB_ROOTS(t, object, data);
  data = new_list(t, 10);
  assert_ok(ebb_finalizer_add(t, object, check_object_and_data, data));
  data = new_list(t, 10);
  assert_non_null(ebb_cleaner_add(t, object, check_data_and_collect, data));
  ebb_handle *watch = ebb_weak_handle_new(t, data);
  data = NULL;
  assert_int_equal(runs_after_collecting(t), 0);
  object = NULL;
  assert_int_equal(runs_after_collecting(t), 1);
  assert_int_equal(runs_after_collecting(t), 2);
  collect_fully(t);
  assert_true(is_gone(t, watch));
}

TEST_WITH("finalizers=manual", each_registration_of_one_object_runs) {
  runs = 0;
  node *object = ebb_new(t, &finalized_type);
  EBB_ROOTS(t, object);
  assert_ok(ebb_finalizer_add(t, object, count_finalizer, NULL));
  assert_ok(ebb_finalizer_add(t, object, count_finalizer, NULL));
  object = NULL;
  assert_int_equal(runs_after_collecting(t), 3);
}

TEST_WITH("finalizers=manual", a_due_cleaner_that_is_run_by_hand_does_not_run_again) {
  build_graph(t, "root -> c(A)");
  collect_graph();
  assert_true(ebb_finalizers_pending(t));
  ebb_cleaner_run(t, named("c"));
  expect_run("c");
}

static void run_the_rest(ebb_thread *t, void *object, void *data) {
  count_finalizer(t, object, data);
  ebb_run_finalizers(t);
}

TEST(a_finalizer_may_itself_run_finalizers) {
  runs = 0;
  for (size_t i = 0; i < 10; i++)
    assert_ok(ebb_finalizer_add(t, new_node(t, i), run_the_rest, NULL));
  assert_int_equal(runs_after_collecting(t), 10);
}

TEST_IN_EVERY_MODE("", finalizing_all_runs_each_registration_once_alive_or_not) {
  node **instances = new_instances(t, &finalized_type);
  EBB_ROOTS(t, instances);
  assert_non_null(ebb_cleaner_add(t, instances, count_cleaner, NULL));
  keep_every(t, instances, 2);
  collect_fully(t);
  assert_ok(ebb_finalizer_add(t, instances, count_finalizer, NULL));
  ebb_finalize_all(t);
  assert_int_equal(runs, COUNT + 2);
  instances = NULL;
  assert_int_equal(runs_after_collecting(t), COUNT + 2);
}

TEST_WITHOUT_HEAP(destroying_a_heap_runs_destructors_and_releases_but_no_finalizer) {
  for (ebb_phase phase = EBB_IDLE; phase <= EBB_EVACUATING; phase++) {
    ebb_thread *own = open_heap("finalizers=manual");
    node **instances = new_instances(own, &destructed_type);
    ebb_handle *handle = ebb_handle_new(own, instances);
    ebb_side_table *table = ebb_side_table_create(own, count_destructor);
    for (size_t i = 0; i < COUNT; i++)
      assert_ok(ebb_side_table_put(own, table, instances[i], &runs));
    ebb_collect(own, EBB_YOUNG);
    keep_every(own, ebb_handle_get(own, handle), 2);
    ebb_run_to(own, phase);
    assert_non_null(ebb_new(own, &finalized_type));
    new_owner(own);
    close_heap(own);
    assert_int_equal(runs, 2 * COUNT + 1);
  }
}

static void finalize_slowly(ebb_thread *t, void *object, void *data) {
  for (int i = 0; i < 3; i++) fill_pattern(object, ebb_length(object), (size_t)i);
  require(has_pattern(object, ebb_length(object), 2));
  count_finalizer(t, object, data);
}

TEST_IN_EVERY_MODE("heap_max=8M", a_program_that_outruns_its_finalizers_is_slowed_and_not_killed) {
  runs = 0;
  size_t count = is_sanitized() ? 2500 : 8000;
  for (size_t i = 0; i < count; i++) {
    void *object = ebb_new_array(t, &ebb_bytes_type, 4000);
    assert_non_null(object);
    assert_ok(ebb_finalizer_add(t, object, finalize_slowly, NULL));
  }
  assert_int_equal(runs_after_collecting(t), count);
}

static void allocate_too_much(ebb_thread *t, void *object, void *data) {
  require(!ebb_new_array(t, &ebb_bytes_type, 5 * MIB) && ebb_error() == EBB_ENOMEM);
  count_finalizer(t, object, data);
}

TEST_WITH("heap_max=8M", a_finalizers_own_allocation_fails_and_does_not_wait_for_itself) {
  runs = 0;
  void *bulk = new_bytes(t, 5 * MIB);
  EBB_ROOTS(t, bulk);
  for (size_t i = 0; i < 3; i++)
    assert_ok(ebb_finalizer_add(t, new_node(t, i), allocate_too_much, NULL));
  assert_int_equal(runs_after_collecting(t), 3);
}

static ebb_heap *buffers_heap;
static atomic_size_t open_buffers;

static void close_buffer(void *) {
  open_buffers--;
  ebb_heap_external_bytes(buffers_heap, -(int64_t)MIB);
}

// Each buffer stands for a MiB of malloc memory. All of them would fit in one nursery.
TEST_IN_EVERY_MODE("", small_objects_that_own_much_native_memory_are_collected_in_time) {
  static const ebb_type buffer_type = {EBB_LAYOUT(node, left, right), .destructor = close_buffer};
  buffers_heap = ebb_heap_of(t);
  void **recent = new_refs(t, 50);
  EBB_ROOTS(t, recent);
  size_t most_open = 0;
  for (size_t i = 0; i < 10000; i++) {
    ebb_store(t, &recent[i % 50], ebb_new(t, &buffer_type));
    ebb_external_bytes(t, (int64_t)MIB);
    size_t open = ++open_buffers;
    if (open > most_open) most_open = open;
  }
  assert_in_range(most_open, 50, 1000);
}

static void visit_short_slot(ebb_visitor *v, void *object) {
  ebb_visit_short_weak(v, &((node *)object)->left);
}
static void leave_it_be(ebb_thread *, void *, void *) {}
static const ebb_type holder_type = {EBB_LAYOUT(node), .trace = visit_short_slot};

// A weak handle gives out an object that the cycle is keeping for its finalizer.
TEST_WITH("gc_threads=0", a_short_slot_that_reads_as_cleared_stays_so) {
  node *early = ebb_new(t, &holder_type), *late = NULL;
  EBB_ROOTS(t, early, late);
  late = ebb_new(t, &holder_type);
  early->left = new_node(t, 0);
  ebb_handle *watch = ebb_weak_handle_new(t, early->left);
  assert_ok(ebb_finalizer_add(t, early->left, leave_it_be, NULL));
  ebb_run_to(t, EBB_MARK_ENDED);
  ebb_will_change(t, late);
  late->left = ebb_handle_get(t, watch);
  assert_non_null(late->left);
  bool seemed_cleared = !ebb_short_weak_load(t, &late->left);
  assert_null(ebb_short_weak_load(t, &early->left));
  ebb_run_to(t, EBB_EVACUATING);
  assert_int_equal(!ebb_short_weak_load(t, &late->left), seemed_cleared);
  assert_null(early->left);
}

TEST_WITH("gc_threads=0", a_load_that_does_much_clearing_counts_as_a_hold_up) {
  node **holders = new_refs(t, 100000), *kept = NULL;
  EBB_ROOTS(t, holders, kept);
  kept = new_node(t, 0);
  for (size_t i = 0; i < ebb_length(holders); i++) {
    node *holder = ebb_new(t, &holder_type);
    holder->left = kept;
    ebb_store(t, &holders[i], holder);
  }
  ebb_collect(t, EBB_FULL);
  ebb_handle *watch = ebb_weak_handle_new(t, kept);
  assert_ok(ebb_finalizer_add(t, kept, leave_it_be, NULL));
  kept = NULL;
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_non_null(ebb_handle_get(t, watch));
  uint64_t before = stats_of(t).pause_count;
  assert_null(ebb_short_weak_load(t, &holders[0]->left));
  assert_int_equal(stats_of(t).pause_count, before + 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
