// Safeguards that only a rare schedule needs, each put in that schedule by a held collection.
#include "support/support.h"

enum { UNMOVING_LENGTH = 2000 };

typedef struct {
  node *weak;
} weak_holder;

static void trace_holder(ebb_visitor *v, void *object) {
  ebb_visit_weak(v, &((weak_holder *)object)->weak);
}
static const ebb_type holder_type = {EBB_LAYOUT(weak_holder), .trace = trace_holder};

static weak_holder *new_old_holder(ebb_thread *t) {
  node *target = new_node(t, 7);
  weak_holder *holder = NULL;
  EBB_ROOTS(t, target, holder);
  holder = ebb_new(t, &holder_type);
  holder->weak = target;
  ebb_collect(t, EBB_YOUNG);
  return holder;
}

TEST(a_store_into_an_object_that_stays_is_updated_by_evacuation) {
  node **array = new_refs(t, UNMOVING_LENGTH), *target = NULL;
  EBB_ROOTS(t, array, target);
  target = new_old_node(t, 7);
  uintptr_t before = disguised(target);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_store(t, &array[0], target);
  ebb_run_to(t, EBB_IDLE);
  assert_true(disguised(target) != before);
  assert_ptr_equal(array[0], target);
}

TEST(a_writer_after_the_decision_finds_dead_weak_slots_cleared) {
  weak_holder *holder = new_old_holder(t);
  EBB_ROOTS(t, holder);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_non_null(holder->weak);
  ebb_will_change(t, holder);
  assert_null(holder->weak);
}

TEST_WITH("heap_max=16M moving=off", many_writers_during_marking_keep_nothing_that_is_held_weakly) {
  enum { COUNT = 1000 };
  weak_holder **holders = new_refs(t, COUNT);
  EBB_ROOTS(t, holders);
  for (size_t i = 0; i < COUNT; i++) ebb_store(t, &holders[i], new_old_holder(t));
  ebb_run_to(t, EBB_MARK_STARTED);
  for (size_t i = 0; i < COUNT; i++) ebb_will_change(t, holders[i]);
  ebb_run_to(t, EBB_IDLE);
  for (size_t i = 0; i < COUNT; i++) assert_null(holders[i]->weak);
}

TEST(a_clone_made_at_any_phase_holds_nothing_dead) {
  weak_holder *holder = NULL, *clone = NULL;
  EBB_ROOTS(t, holder, clone);
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    holder = new_old_holder(t);
    ebb_handle *target = ebb_weak_handle_new(t, holder->weak);
    ebb_run_to(t, phase);
    clone = ebb_clone(t, holder);
    ebb_run_to(t, EBB_IDLE);
    assert_true(ebb_handle_refers_to(t, target, clone->weak));
    clone = NULL;
  }
}

TEST(a_coroutine_that_resumes_during_marking_hides_nothing) {
  void *frame[3];
  ebb_coroutine *coroutine = ebb_coroutine_new(t, NULL, 0, NULL, NULL);
  EBB_ROOTS(t, coroutine);
  ebb_coroutine_switch(t, coroutine);
  void **slot = ebb_roots_push(t, frame, 1);
  *slot = new_old_node(t, 7);
  ebb_handle *watch = ebb_weak_handle_new(t, *slot);
  ebb_coroutine_switch(t, NULL);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_coroutine_switch(t, coroutine);
  ebb_run_to(t, EBB_IDLE);
  bool is_lost = is_gone(t, watch);
  ebb_coroutine_switch(t, NULL);
  ebb_coroutine_finish(t, coroutine);
  assert_false(is_lost);
}

TEST(a_coroutine_that_ran_through_a_collection_is_remembered_when_it_suspends) {
  void *frame[3];
  ebb_coroutine *coroutine = ebb_coroutine_new(t, NULL, 0, NULL, NULL);
  EBB_ROOTS(t, coroutine);
  ebb_coroutine_switch(t, coroutine);
  void **slot = ebb_roots_push(t, frame, 1);
  ebb_collect(t, EBB_YOUNG);
  *slot = new_node(t, 7);
  ebb_handle *watch = ebb_weak_handle_new(t, *slot);
  ebb_coroutine_switch(t, NULL);
  ebb_collect(t, EBB_YOUNG);
  ebb_coroutine_finish(t, coroutine);
  assert_true(ebb_handle_refers_to(t, watch, *slot));
}

TEST(a_threads_own_frames_are_roots_while_a_coroutine_runs) {
  ebb_coroutine *coroutine = ebb_coroutine_new(t, NULL, 0, NULL, NULL);
  node *object = NULL;
  EBB_ROOTS(t, coroutine, object);
  object = new_node(t, 7);
  ebb_handle *watch = ebb_weak_handle_new(t, object);
  ebb_coroutine_switch(t, coroutine);
  ebb_collect(t, EBB_YOUNG);
  ebb_coroutine_switch(t, NULL);
  assert_true(ebb_handle_refers_to(t, watch, object));
}

TEST_WITH("pause=1us", a_young_cycle_that_outlasts_its_pause_during_marking_loses_nothing) {
  enum { COUNT = 20000 };
  node **nodes = new_refs(t, COUNT);
  EBB_ROOTS(t, nodes);
  ebb_run_to(t, EBB_MARK_DRAINED);
  for (size_t i = 0; i < COUNT; i++) ebb_store(t, &nodes[i], new_node(t, i));
  ebb_handle *watch = ebb_weak_handle_new(t, nodes[0]);
  uint64_t pauses = stats_of(t).pause_count;
  ebb_collect(t, EBB_YOUNG);
  assert_true(stats_of(t).pause_count > pauses + 1);
  assert_true(has_numbered_nodes(nodes, COUNT));
  ebb_run_to(t, EBB_IDLE);
  assert_true(ebb_handle_refers_to(t, watch, nodes[0]));
}

static void visit_slot(ebb_visitor *v, void *slot) { ebb_visit(v, slot); }

TEST(an_open_object_and_what_a_callback_visits_are_roots) {
  node *open = new_node(t, 0), *visited = NULL;
  ebb_handle *open_watch = ebb_weak_handle_new(t, open);
  assert_ok(ebb_open(t, open));
  assert_ok(ebb_root_callback_add(t, visit_slot, &visited));
  visited = new_node(t, 1);
  ebb_handle *watch = ebb_weak_handle_new(t, visited);
  compact_everything(t);
  assert_ok(ebb_root_callback_remove(t, visit_slot, &visited));
  assert_false(is_gone(t, open_watch));
  assert_true(ebb_handle_refers_to(t, watch, visited));
}

TEST(a_slot_that_several_callbacks_visit_moves_once) {
  node *visited = NULL;
  for (int i = 0; i < 2; i++) assert_ok(ebb_root_callback_add(t, visit_slot, &visited));
  visited = new_list(t, 100);
  for (int i = 0; i < 2; i++) {
    uintptr_t before = disguised(visited);
    (i ? compact_everything : move_everything)(t);
    assert_true(disguised(visited) != before && is_whole_list(visited, 100));
  }
  for (int i = 0; i < 2; i++) assert_ok(ebb_root_callback_remove(t, visit_slot, &visited));
}

// ---- Orderings, whose absence only ThreadSanitizer can see

static int turn;  // Relaxed, so that only the monitor orders the two threads.

static void count_in_turn(ebb_thread *t, node *counter, int own) {
  while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != own) ebb_safepoint(t);
  require(ebb_monitor_enter(t, counter) == EBB_OK);
  counter->number++;
  require(ebb_monitor_exit(t, counter) == EBB_OK);
  __atomic_store_n(&turn, own + 1, __ATOMIC_RELAXED);
}

static void count_first_and_last(ebb_thread *t, void *counter) {
  count_in_turn(t, counter, 0);
  count_in_turn(t, counter, 2);
}

TEST(a_monitor_orders_what_it_guards) {
  node *counter = ebb_new_unmoving(t, &node_type, 0);
  EBB_ROOTS(t, counter);
  worker *other = start_worker(t, count_first_and_last, counter);
  count_in_turn(t, counter, 1);
  join_worker(t, other);
  assert_int_equal(counter->number, 3);
}

static void publish(ebb_thread *t, void *mailbox) {
  ebb_store(t, (node **)mailbox, new_node(t, 7));
}

TEST(a_store_publishes_the_objects_fields) {
  node **mailbox = new_refs(t, UNMOVING_LENGTH), *received = NULL;
  EBB_ROOTS(t, mailbox);
  for (int is_marking = 0; is_marking < 2; is_marking++) {  // Inline, and by the slow path.
    ebb_store(t, mailbox, NULL);
    ebb_collect(t, EBB_YOUNG);
    if (is_marking) ebb_run_to(t, EBB_MARK_STARTED);
    worker *sender = start_worker(t, publish, mailbox);
    while (!(received = ebb_load_acquire(mailbox))) ebb_safepoint(t);
    assert_int_equal(received->number, 7);
    join_worker(t, sender);
  }
}

static void make_handles(ebb_thread *t, void *) {
  for (size_t i = 0; i < 50000; i++) {
    ebb_handle *handle = ebb_handle_new(t, &handle);
    require(ebb_handle_get(t, handle) == &handle);
    ebb_handle_free(t, handle);
  }
}

TEST(threads_that_contend_for_entries_each_get_their_own) { run_workers(t, 4, make_handles, NULL); }

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
