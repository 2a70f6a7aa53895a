// Places where two features meet, each of which once went wrong.
#include "support/support.h"

TEST_WITHOUT_HEAP(attaching_for_each_callback_does_not_grow_the_heap) {
  ebb_heap *heap = ebb_heap_create_from_text("gc_threads=0");
  for (size_t i = 0; i < 4000; i++) {
    ebb_thread *callback = ebb_attach(heap);
    new_node(callback, 0);
    ebb_detach(callback);
  }
  assert_in_range(ebb_heap_stats(heap).committed_bytes, 0, 64 * MIB);
  ebb_heap_destroy(heap);
}

static void count_run(ebb_thread *, void *, void *runs) { ++*(int *)runs; }

TEST_WITH("finalizers=manual", a_finalizer_added_after_the_decision_waits_for_the_next) {
  int first_runs = 0, second_runs = 0;
  node *object = new_old_node(t, 1);
  EBB_ROOTS(t, object);
  ebb_handle *weak = ebb_weak_handle_new(t, object);
  assert_ok(ebb_finalizer_add(t, object, count_run, &first_runs));
  object = NULL;
  ebb_run_to(t, EBB_MARK_ENDED);
  object = ebb_handle_get(t, weak);
  assert_ok(ebb_finalizer_add(t, object, count_run, &second_runs));
  ebb_run_to(t, EBB_IDLE);
  ebb_run_finalizers(t);
  assert_int_equal(first_runs, 1);
  assert_int_equal(second_runs, 0);
  object = NULL;
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
  assert_int_equal(second_runs, 1);
}

TEST_WITH("heap_max=16M", entries_take_a_full_heap_little_past_its_limit) {
  node *list = NULL;
  EBB_ROOTS(t, list);
  for (node *more; (more = ebb_new(t, &node_type)); list = more) more->left = list;
  while (ebb_handle_new(t, list)) {
  }
  assert_int_equal(ebb_error(), EBB_ENOMEM);
  assert_in_range(stats_of(t).committed_bytes, 15 * MIB, 18 * MIB);
}

TEST_WITH("pause=1us", a_collection_ends_though_an_open_object_outlasts_every_pause) {
  node **nodes = new_numbered_nodes(t, 100000);
  EBB_ROOTS(t, nodes);
  assert_ok(ebb_open(t, nodes));
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_true(has_numbered_nodes(nodes, 100000));
}

TEST(a_weak_map_lets_go_of_dead_entries_before_it_is_full) {
  ebb_weak_map *map = ebb_weak_map_new(t);
  node **keys = NULL;
  EBB_ROOTS(t, map, keys);
  keys = new_numbered_nodes(t, 50000);  // Just past a rebuild, to 2 MiB of cells.
  for (size_t i = 0; i < 50000; i++) assert_ok(ebb_weak_map_put(t, map, keys[i], NULL));
  keys = NULL;
  for (size_t i = 0; i < 40000; i++) {
    if (i % 4000 == 0) ebb_collect(t, EBB_FULL);
    node *key = new_node(t, i);
    assert_ok(ebb_weak_map_put(t, map, key, NULL));
  }
  ebb_collect(t, EBB_FULL);
  assert_in_range(stats_of(t).live_bytes, 0, 3 * MIB);
}

TEST(a_shadow_stack_and_a_root_frame_may_share_a_slot_through_compaction) {
  static const uint32_t map[] = {1, 0};
  const void *entry[] = {NULL, map, NULL}, *chain = entry;
  ebb_use_shadow_stack(t, &chain);
  node **nodes = new_numbered_nodes(t, 1000);
  entry[2] = nodes[999];
  uintptr_t before = disguised(entry[2]);
  ebb_collect(t, EBB_YOUNG);
  EBB_ROOTS(t, entry[2]);
  compact_everything(t);
  ebb_use_shadow_stack(t, NULL);
  assert_true(disguised(entry[2]) != before);
  assert_int_equal(((const node *)entry[2])->number, 999);
}

// ---- A thread that ends with a stop pending

static sem_t has_attached;

static void *leave_a_frame_behind(void *heap) {
  ebb_thread *t = ebb_attach(heap);
  static void *frame[3];
  ebb_roots_push(t, frame, 1);
  ebb_safepoint(t);
  sem_post(&has_attached);
  while (EBB_MAY_RUN_(t)) {
  }
  frame[1] = (void *)8;  // As if the stack had been used for something else.
  pthread_exit(NULL);
  return NULL;
}

TEST_WITH("gc_threads=0", the_frames_of_a_thread_that_exits_during_a_stop_are_not_scanned) {
  pthread_t id;
  sem_init(&has_attached, 0, 0);
  require(pthread_create(&id, NULL, leave_a_frame_behind, ebb_heap_of(t)) == 0);
  await(t, &has_attached);
  uint64_t before = stats_of(t).young_collections;
  new_node(t, 0);
  ebb_collect(t, EBB_YOUNG);
  ebb_blocking_enter(t);
  pthread_join(id, NULL);
  ebb_blocking_leave(t);
  assert_int_equal(stats_of(t).young_collections, before + 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
