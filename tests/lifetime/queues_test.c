// Reference queues, references that a runtime extends, and soft references as a cache.
#include "support/support.h"

#define MILLISECOND INT64_C(1000000)

TEST(waiting_on_an_empty_queue_times_out) {
  build_graph(t, "root -> A, w(A)");
  assert_null(ebb_queue_poll(t, graph_queue()));
  assert_null(ebb_queue_wait(t, graph_queue(), 0));
  assert_int_equal(ebb_error(), EBB_ETIMEOUT);
  assert_null(ebb_queue_wait(t, graph_queue(), MILLISECOND));
  assert_int_equal(ebb_error(), EBB_ETIMEOUT);
}

typedef struct waiting {
  baton turns;
  ebb_handle *queue;
  ebb_thread *waiter;
  ebb_status outcome;
} waiting;

static void wait_for_a_reference(ebb_thread *t, void *data) {
  waiting *w = data;
  w->waiter = t;
  sem_post(&w->turns.to_test);
  ebb_ref *ref = ebb_queue_wait(t, ebb_handle_get(t, w->queue), EBB_FOREVER);
  w->outcome = ref ? EBB_OK : ebb_error();
  require(!ref || ebb_ref_refers_to(t, ref, NULL));
}

// The collection cannot finish until the waiter is inside its wait.
static worker *start_waiter(ebb_thread *t, waiting *w) {
  init_baton(&w->turns);
  w->queue = ebb_handle_new(t, graph_queue());
  worker *started = start_worker(t, wait_for_a_reference, w);
  await(t, &w->turns.to_test);
  collect_graph();
  return started;
}

TEST_IN_EVERY_MODE("", a_waiter_delays_no_collection_and_is_woken_by_a_delivery) {
  build_graph(t, "root -> A, w(A)");
  waiting w;
  worker *waiter = start_waiter(t, &w);
  remove_edge("root -> A");
  collect_graph();
  join_worker(t, waiter);
  assert_int_equal(w.outcome, EBB_OK);
}

TEST(a_waiter_is_woken_by_an_enqueue) {
  build_graph(t, "root -> A, w(A)");
  waiting w;
  worker *waiter = start_waiter(t, &w);
  assert_true(ebb_ref_enqueue(t, named("w")));
  join_worker(t, waiter);
  assert_int_equal(w.outcome, EBB_OK);
}

TEST(a_queue_wait_can_be_interrupted) {
  build_graph(t, "root -> A");
  waiting w;
  worker *waiter = start_waiter(t, &w);
  ebb_interrupt(w.waiter);
  join_worker(t, waiter);
  assert_int_equal(w.outcome, EBB_EINTERRUPTED);
}

TEST(an_interrupt_ends_the_next_wait_and_only_that_one) {
  build_graph(t, "root -> A");
  ebb_interrupt(t);
  assert_null(ebb_queue_wait(t, graph_queue(), EBB_FOREVER));
  assert_int_equal(ebb_error(), EBB_EINTERRUPTED);
  assert_null(ebb_queue_wait(t, graph_queue(), 0));
  assert_int_equal(ebb_error(), EBB_ETIMEOUT);
}

TEST_IN_EVERY_MODE("", a_reference_holds_its_queue_until_it_is_delivered) {
  node *object = new_node(t, 0);
  ebb_ref *ref = NULL;
  EBB_ROOTS(t, object, ref);
  ebb_queue *queue = ebb_queue_new(t);
  ebb_handle *queue_watch = ebb_weak_handle_new(t, queue);
  ref = ebb_ref_new(t, EBB_WEAK, object, queue);
  collect_fully(t);
  assert_false(is_gone(t, queue_watch));
  object = NULL;
  collect_fully(t);
  collect_fully(t);
  assert_true(is_gone(t, queue_watch));
}

TEST_IN_EVERY_MODE("", a_queue_holds_a_reference_from_delivery_to_removal) {
  build_graph(t, "w(A)");
  collect_graph();
  remove_edge("root -> w");
  collect_graph();
  assert_non_null(named("w"));
  expect_fired("w");
  collect_graph();
  assert_null(named("w"));
}

typedef struct map_entry {
  ebb_ref key;
  node *value;
  size_t hash;
} map_entry;
static const ebb_type map_entry_type = EBB_REF_TYPE(map_entry, value);

TEST_IN_EVERY_MODE("", a_reference_can_have_strong_fields_of_its_own) {
  build_graph(t, "root -> K, V");
  root_object("V", named("V"));
  map_entry *entry = ebb_ref_new_as(t, &map_entry_type, EBB_WEAK, named("K"), graph_queue());
  EBB_ROOTS(t, entry);
  entry->value = named("V");
  entry->hash = 77;
  remove_edge("root -> V");
  collect_graph();
  assert_ptr_equal(ebb_type_of(entry), &map_entry_type);
  assert_ptr_equal(ebb_ref_get(t, &entry->key), named("K"));
  remove_edge("root -> K");
  collect_graph();
  expect_dead("K");
  assert_ptr_equal(ebb_queue_poll(t, graph_queue()), entry);
  assert_ptr_equal(entry->value, named("V"));
  assert_int_equal(entry->hash, 77);
}

TEST_WITH("pause=1ms", many_references_are_each_delivered_once) {
  size_t count = scaled(200000), delivered = 0;
  ebb_queue *queue = ebb_queue_new(t);
  map_entry **entries = NULL;
  EBB_ROOTS(t, queue, entries);
  entries = new_refs(t, count);
  for (size_t i = 0; i < count; i++) {
    node *referent = new_node(t, i);
    ebb_store(t, &entries[i], ebb_ref_new_as(t, &map_entry_type, EBB_WEAK, referent, queue));
  }
  ebb_collect(t, EBB_FULL);
  for (map_entry *entry; (entry = (map_entry *)ebb_queue_poll(t, queue)); delivered++)
    assert_int_equal(entry->hash++, 0);
  assert_int_equal(delivered, count);
}

TEST_IN_EVERY_MODE("heap_max=16M", a_soft_cache_never_runs_the_heap_out) {
  enum { ITEM = 4000, ITEMS = 12000 };
  ebb_ref **cache = new_refs(t, ITEMS);
  EBB_ROOTS(t, cache);
  for (size_t i = 0; i < ITEMS; i++) {
    size_t *item = ebb_new_array(t, &ebb_bytes_type, ITEM);
    require(item);
    *item = i;
    ebb_store(t, &cache[i], ebb_ref_new(t, EBB_SOFT, item, NULL));
    assert_non_null(cache[i]);
  }
  size_t kept = 0;
  for (size_t i = 0; i < ITEMS; i++) {
    const size_t *item = ebb_ref_get(t, cache[i]);
    if (item) assert_int_equal(*item, i);
    kept += item != NULL;
  }
  assert_in_range(kept, 1, 16 * MIB / ITEM);
}

TEST_WITH("heap_max=64M soft_ms_per_mib=1000", a_soft_reference_lasts_a_second_per_free_mib) {
  build_graph(t, "s(A)");
  advance_soft_clock(55 * 1000);
  collect_graph();
  collect_graph();
  expect_fired("");
  advance_soft_clock(10 * 1000);
  collect_graph();
  collect_graph();
  expect_fired("s");
}

TEST(only_a_last_resort_clears_a_fresh_soft_reference) {
  build_graph(t, "s(A)");
  for (ebb_collection kind = EBB_YOUNG; kind < EBB_LAST_RESORT; kind++) ebb_collect(t, kind);
  expect_fired("");
  ebb_collect(t, EBB_LAST_RESORT);
  expect_fired("s");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
