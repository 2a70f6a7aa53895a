// Each barrier does three jobs: it stops an object hiding from the marker, remembers a young
// object in an old slot, and records a slot that points at a page about to be evacuated.
#include "support/support.h"

// One reference, in each kind of place that has a barrier of its own.
typedef struct box {
  node *content;
} box;

static void trace_box(ebb_visitor *v, void *object) { ebb_visit(v, &((box *)object)->content); }

static const ebb_type plain_box = EBB_TYPE(box, content);
static const ebb_type value_box = EBB_VALUE_TYPE(box, content);
static const ebb_type traced_box = {EBB_LAYOUT(box), .trace = trace_box};

typedef void writer(ebb_thread *t, box *into, node *value);

static void by_store(ebb_thread *t, box *into, node *value) { ebb_store(t, &into->content, value); }

static void by_cas(ebb_thread *t, box *into, node *value) {
  require(ebb_cas(t, &into->content, into->content, value));
}

static void by_exchange(ebb_thread *t, box *into, node *value) {
  const node *before = into->content;
  require(ebb_exchange(t, &into->content, value) == before);
}

static void by_copy(ebb_thread *t, box *into, node *value) {
  ebb_copy_refs(t, &into->content, &value, 1);
}

static void by_value(ebb_thread *t, box *into, node *value) {
  ebb_store_value(t, &value_box, into, &(box){value});
}

static void by_announcing(ebb_thread *t, box *into, node *value) {
  ebb_will_change(t, into);
  into->content = value;
}

static box *new_box(ebb_thread *t, const ebb_type *type, node *content) {
  EBB_ROOTS(t, content);
  box *made = ebb_new(t, type);
  require(made);
  made->content = content;
  return made;
}

static void finish_and_verify(ebb_thread *t) {
  ebb_run_to(t, EBB_IDLE);
  assert_ok(ebb_verify(t));
}

// Moves the only path to a list from an object not yet scanned into one that has been. Where the
// list is not evacuated, a slot that evacuation missed would go unseen.
static void hide_at_each_phase(ebb_thread *t, const ebb_type *type, writer *write) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    box *from = new_box(t, type, new_list(t, 3)), *to = NULL;
    EBB_ROOTS(t, from, to);
    to = new_box(t, type, NULL);
    ebb_handle *watch = ebb_weak_handle_new(t, from->content);
    ebb_run_to(t, phase);
    if (phase == EBB_MARK_STARTED) {
      ebb_scan_object(t, to);
      assert_int_equal(ebb_color_of(t, from->content), EBB_WHITE);
    }
    uintptr_t before = disguised(from->content);
    write(t, to, from->content);
    write(t, from, NULL);
    finish_and_verify(t);
    assert_false(is_gone(t, watch));
    assert_ptr_equal(to->content, ebb_handle_get(t, watch));
    assert_int_not_equal(disguised(to->content), before);
    assert_true(is_whole_list(to->content, 3));
  }
}

static void store_young_at_each_phase(ebb_thread *t, const ebb_type *type, writer *write) {
  for (ebb_phase phase = EBB_IDLE; phase <= EBB_EVACUATING; phase++) {
    box *old = new_box(t, type, NULL);
    EBB_ROOTS(t, old);
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, phase);
    for (size_t length = 1; length <= 2; length++) {  // Being remembered once is not enough.
      node *young = new_list(t, length);
      write(t, old, young);
      ebb_collect(t, EBB_YOUNG);
      assert_false(ebb_is_young(t, old->content));
      make_garbage(t, 64 * KIB);
      assert_true(is_whole_list(old->content, length));
    }
    finish_and_verify(t);
    assert_true(is_whole_list(old->content, 2));
  }
}

#define TEST_BARRIER(name, type, write)                                                         \
  TEST(name##_hides_nothing_from_marking_or_evacuation) { hide_at_each_phase(t, type, write); } \
  TEST(name##_remembers_a_young_object) { store_young_at_each_phase(t, type, write); }

TEST_BARRIER(a_store, &plain_box, by_store)
TEST_BARRIER(a_cas, &plain_box, by_cas)
TEST_BARRIER(an_exchange, &plain_box, by_exchange)
TEST_BARRIER(a_copy, &plain_box, by_copy)
TEST_BARRIER(a_value_store, &plain_box, by_value)
TEST_BARRIER(an_announced_change, &plain_box, by_announcing)
TEST_BARRIER(an_announced_change_to_a_traced_object, &traced_box, by_announcing)

TEST(an_integer_that_lies_in_the_heaps_unused_range_may_be_overwritten_during_marking) {
  node *holder = new_old_node(t, 0);
  EBB_ROOTS(t, holder);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_store(t, &holder->left, (node *)(t->base + t->heap_bytes - 7));
  ebb_store(t, &holder->left, NULL);
  finish_and_verify(t);
}

TEST(a_failed_cas_changes_nothing) {
  build_old_graph(t, "root -> A -> B, root -> C");
  assert_false(ebb_cas(t, slot_between("A", "B"), named("C"), NULL));
  expect_graph("A -> B");
}

TEST(a_store_evaluates_a_value_that_allocates_before_it_finds_the_slot) {
  node *holder = new_node(t, 0);
  EBB_ROOTS(t, holder);
  uintptr_t before = disguised(holder);
  ebb_store(t, &holder->left, (move_everything(t), new_node(t, 7)));
  assert_int_not_equal(disguised(holder), before);
  assert_int_equal(holder->left->number, 7);
}

TEST(copying_references_overlaps_either_way_at_each_phase) {
  enum { COUNT = 5000, SHIFT = 3 };
  for (ebb_phase phase = EBB_IDLE; phase <= EBB_EVACUATING; phase++) {
    node **nodes = new_numbered_nodes(t, COUNT);
    EBB_ROOTS(t, nodes);
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, phase);
    for (size_t i = 0; i < COUNT; i += 2) ebb_store(t, &nodes[i], new_node(t, i));
    ebb_copy_refs(t, nodes + SHIFT, nodes, COUNT - SHIFT);
    ebb_collect(t, EBB_YOUNG);
    ebb_copy_refs(t, nodes, nodes + SHIFT, COUNT - SHIFT);
    ebb_copy_refs(t, nodes, NULL, 0);
    finish_and_verify(t);
    for (size_t i = 0; i < COUNT - SHIFT; i++) assert_int_equal(nodes[i]->number, i);
  }
}

TEST(an_object_hidden_in_a_root_or_a_new_object_survives) {
  build_old_graph(t, "root -> A -> B, A -> C");
  ebb_run_to(t, EBB_MARK_STARTED);
  node *fresh = new_node(t, 0);
  EBB_ROOTS(t, fresh);
  fresh->left = named("C");
  add_edge("root -> B");
  remove_edge("A -> B, A -> C");
  finish_and_verify(t);
  expect_dead("");
  assert_ptr_equal(fresh->left, named("C"));
}

// ---- Roots that are scanned beside the program need a barrier when they are given up.

static void hide_by_giving_up(ebb_thread *t, bool is_pin) {
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    box *to = new_box(t, &plain_box, NULL);
    EBB_ROOTS(t, to);
    node *list = new_list(t, 3);
    ebb_handle *watch = ebb_weak_handle_new(t, list);
    ebb_handle *handle = is_pin ? NULL : ebb_handle_new(t, list);
    if (is_pin) assert_ok(ebb_pin(t, list));
    ebb_run_to(t, phase);
    if (phase == EBB_MARK_STARTED) ebb_scan_object(t, to);
    by_store(t, to, is_pin ? list : ebb_handle_get(t, handle));
    if (is_pin)
      assert_ok(ebb_unpin(t, list));
    else
      ebb_handle_free(t, handle);
    finish_and_verify(t);
    assert_false(is_gone(t, watch));
    assert_true(is_whole_list(to->content, 3));
  }
}

TEST(freeing_a_handle_hides_nothing) { hide_by_giving_up(t, false); }
TEST(unpinning_hides_nothing) { hide_by_giving_up(t, true); }

TEST(leaving_a_monitor_hides_nothing) {
  build_old_graph(t, "root -> R, A -> B");
  assert_ok(ebb_monitor_enter(t, named("A")));
  assert_int_equal(ebb_monitor_wait(t, named("A"), 0), EBB_ETIMEOUT);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, named("R"));
  add_edge("R -> A");
  assert_ok(ebb_monitor_exit(t, named("A")));
  finish_and_verify(t);
  expect_graph("root -> R -> A -> B");
}

// ---- A store is no safepoint, yet its buffers are bounded.

TEST_WITH("heap_max=32M", a_flood_of_young_stores_loses_nothing) {
  size_t count = MIB / 2;
  node **slots = new_refs(t, count);
  EBB_ROOTS(t, slots);
  ebb_collect(t, EBB_YOUNG);
  node *young = new_list(t, 3);
  for (size_t i = 0; i < count; i++) ebb_store(t, &slots[i], young);
  ebb_collect(t, EBB_YOUNG);
  assert_false(ebb_is_young(t, young));
  assert_ptr_equal(slots[0], young);
  assert_ptr_equal(slots[count - 1], young);
  assert_true(is_whole_list(young, 3));
}

TEST_WITH("heap_max=64M", a_flood_of_overwrites_during_marking_loses_nothing) {
  enum { COUNT = 500000 };
  node **from = new_refs(t, COUNT), **to = NULL;
  EBB_ROOTS(t, from, to);
  to = new_refs(t, COUNT);
  for (size_t i = 0; i < COUNT; i++) ebb_store(t, &from[i], new_list(t, 2));
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, to);
  for (size_t i = 0; i < COUNT; i++) {
    ebb_store(t, &to[i], from[i]);
    ebb_store(t, &from[i], NULL);
  }
  finish_and_verify(t);
  assert_true(stats_of(t).mark_overflows > 0);
  for (size_t i = 0; i < COUNT; i++) require(is_whole_list(to[i], 2));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
