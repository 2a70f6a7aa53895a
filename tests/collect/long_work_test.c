// Trace functions and copies that take long and cannot be cut into steps.
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

enum { LENGTH = 2 * LONG_WORK_SLOTS };

typedef struct table {
  node **items;  // In malloc memory.
} table;

static size_t traces, traces_in_pauses;
static ebb_heap *tables_heap;

static void trace_table(ebb_visitor *v, void *object) {
  node **items = ((table *)object)->items;
  traces++;
  traces_in_pauses += heap_is_paused(tables_heap);
  for (size_t i = 0; items && i < LENGTH; i++) ebb_visit(v, &items[i]);
}

static void free_table(void *object) { free(((table *)object)->items); }

// It has been traced once, and so is known to be long.
static table *new_table(ebb_thread *t) {
  static const ebb_type table_type = {EBB_LAYOUT(table), .trace = trace_table,
                                      .destructor = free_table};
  node **nodes = new_numbered_nodes(t, LENGTH);
  table *made = NULL;
  EBB_ROOTS(t, nodes, made);
  tables_heap = ebb_heap_of(t);
  made = ebb_new(t, &table_type);
  made->items = memcpy(malloc(LENGTH * sizeof(node *)), nodes, LENGTH * sizeof(node *));
  ebb_collect(t, EBB_FULL);
  traces = traces_in_pauses = 0;
  return made;
}

static void empty_pause(ebb_thread *t) {
  pause_record p;
  pause_begin(&p, thread_of(t), CAUSE_REQUEST);
  changes_end(ebb_heap_of(t));
  pause_end(&p);
}

TEST_WITH(BY_HAND, a_long_object_is_traced_once_in_a_cycle_however_often_it_changes) {
  table *long_one = new_table(t);
  EBB_ROOTS(t, long_one);
  ebb_run_to(t, EBB_MARK_STARTED);
  for (size_t i = 0; i < 5; i++) {
    ebb_will_change(t, long_one);
    empty_pause(t);
  }
  ebb_run_to(t, EBB_MARK_DRAINED);
  assert_int_equal(traces, 1);
}

TEST_WITH(BY_HAND, finalizing_all_sees_a_young_cycle_through_that_no_pause_could_finish) {
  table *long_one = new_table(t);
  EBB_ROOTS(t, long_one);
  ebb_will_change(t, long_one);
  begin_young_cycle(t);
  ebb_finalize_all(t);
  assert_int_equal(thread_of(t)->space->young_phase, YOUNG_IDLE);
}

TEST_WITH(BY_HAND, the_next_cycle_traces_it_again) {
  table *long_one = new_table(t);
  EBB_ROOTS(t, long_one);
  for (size_t i = 0; i < 4; i++) {
    node *fresh = new_node(t, i);
    ebb_will_change(t, long_one);
    long_one->items[i] = fresh;
    ebb_collect(t, i < 2 ? EBB_YOUNG : EBB_FULL);
    assert_ok(ebb_verify(t));
  }
}

TEST_WITH(BY_HAND, no_pause_traces_it_not_even_to_evacuate) {
  table *long_one = new_table(t);
  void *bystander = NULL;
  EBB_ROOTS(t, long_one, bystander);
  bystander = new_bytes(t, 100);
  ebb_will_change(t, long_one);
  ebb_collect(t, EBB_YOUNG);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_int_equal(traces, 2);
  assert_int_equal(traces_in_pauses, 0);
  assert_true(stats_of(t).evacuated_pages > 0 && stats_of(t).failed_evacuations > 0);
}

static char blamed[64];

static void note_blame(const ebb_event *e, void *) {
  if (*e->overrun) (void)snprintf(blamed, sizeof blamed, "%s: %s", e->cause, e->slow_type);
}

static void trace_slowly(ebb_visitor *, void *) {
  nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

TEST_WITH(BY_HAND " pause=10ms", a_hold_up_by_a_trace_function_is_counted_and_names_its_type) {
  static const ebb_type slow_type = {EBB_LAYOUT(table), .trace = trace_slowly};
  table *slow = ebb_new(t, &slow_type);
  EBB_ROOTS(t, slow);
  ebb_on_event(ebb_heap_of(t), note_blame, NULL);
  ebb_collect(t, EBB_COMPACT);
  assert_string_equal(blamed, "request: table");
  ebb_run_to(t, EBB_MARK_STARTED);
  uint64_t before = stats_of(t).pause_count;
  ebb_will_change(t, slow);
  assert_int_equal(stats_of(t).pause_count, before + 1);
  assert_string_equal(blamed, "ebb_will_change: table");
}

// It stays in its copy, far from any safepoint, until the test lets it go.
static void copy_for_long(ebb_thread *t, void *data) {
  baton *turns = data;
  long_copy_begin(thread_of(t), LENGTH);
  sem_post(&turns->to_test);
  sem_wait(&turns->to_worker);
  long_copy_end(thread_of(t), LENGTH);
  ebb_safepoint(t);
}

TEST(a_long_copy_holds_no_other_thread_up_and_then_takes_the_pause_that_was_put_off) {
  baton turns;
  init_baton(&turns);
  worker *copier = start_worker(t, copy_for_long, &turns);
  await(t, &turns.to_test);
  make_garbage(t, 24 * MIB);
  assert_int_equal(ebb_heap_of(t)->pause_number, 0);
  assert_int_equal(ebb_heap_of(t)->world.late_thread, 0);  // Nor has a stop waited and given up.
  sem_post(&turns.to_worker);
  join_worker(t, copier);
  assert_true(precise_of(ebb_heap_of(t))->young.started + ebb_heap_of(t)->full.started > 0);
}

static struct {
  ebb_heap *heap;
  uint64_t pause;
  size_t run, in_this_pause, most_in_a_pause;
} slow;

static void destroy_slowly(void *object) {
  require(((node *)object)->number == 7 && !slow.heap->entries.lock.held);
  slow.in_this_pause = slow.pause == slow.heap->pause_number ? slow.in_this_pause : 0;
  slow.pause = slow.heap->pause_number;
  slow.in_this_pause += heap_is_paused(slow.heap);
  slow.most_in_a_pause = size_max(slow.most_in_a_pause, slow.in_this_pause);
  for (int64_t end = os_now() + slow.heap->pause_goal; os_now() < end;) {
  }
  slow.run++;
}

TEST_WITH("gc_threads=0 pause=100us", destructors_hold_no_lock_and_a_pause_stops_between_them) {
  static const ebb_type slow_type = {EBB_LAYOUT(node), .destructor = destroy_slowly};
  enum { COUNT = 100 };
  slow.heap = ebb_heap_of(t);
  for (ebb_collection kind = EBB_YOUNG; kind <= EBB_FULL; kind++) {
    for (int i = 0; i < COUNT; i++) ((node *)ebb_new(t, &slow_type))->number = 7;
    ebb_collect(t, kind);
  }
  assert_int_equal(slow.run, 2 * COUNT);
  assert_in_range(slow.most_in_a_pause, 0, 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
