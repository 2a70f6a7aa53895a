// Trace functions: malloc memory, interior pointers, weak slots, ephemerons and open objects.
#include "embedding/common.h"

#include "guide/fiber.h"
#include "guide/intern.h"
#include "guide/list.h"
#include "guide/property.h"
#include "guide/upvalue.h"

static size_t number_of(const void *object) { return ((const node *)object)->number; }

static void append_nodes(ebb_thread *t, list *l, size_t count) {
  EBB_ROOTS(t, l);
  for (size_t i = 0; i < count; i++) {
    node *item = new_node(t, l->count);
    list_append(t, l, item);
  }
}

static bool is_numbered(const list *l) {
  for (size_t i = 0; i < l->count; i++)
    if (number_of(l->items[i]) != i) return false;
  return true;
}

TEST_IN_EVERY_MODE("", references_in_malloc_memory_follow_their_objects) {
  list *l = ebb_new(t, &list_type);
  EBB_ROOTS(t, l);
  append_nodes(t, l, 1);
  assert_moved_as_the_mode_says(collecting_changes(t, &l->items[0]));
  for (int round = 0; round < 5; round++) {
    append_nodes(t, l, 1000);
    collect_fully(t);
  }
  assert_true(is_numbered(l));
}

TEST(a_list_may_be_reallocated_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    list *l = ebb_new(t, &list_type);
    EBB_ROOTS(t, l);
    append_nodes(t, l, 8);
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, phase);
    append_nodes(t, l, 500);
    finish_and_churn(t);
    assert_true(is_numbered(l));
  }
}

TEST(an_item_taken_from_a_list_during_marking_survives) {
  list *l = ebb_new(t, &list_type);
  EBB_ROOTS(t, l);
  append_nodes(t, l, 8);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_will_change_elements(t, l, --l->count, 1);
  node *taken = l->items[l->count];
  l->items[l->count] = NULL;
  EBB_ROOTS(t, taken);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(ebb_color_of(t, taken), EBB_BLACK);
  ebb_run_to(t, EBB_IDLE);
}

// An upvalue that is open on one slot of a stack, and all that keeps that stack alive.
static upvalue *new_open_upvalue(ebb_thread *t, size_t stack_length, size_t index) {
  node **stack = new_numbered_nodes(t, stack_length);
  EBB_ROOTS(t, stack);
  upvalue *u = ebb_new(t, &upvalue_type);
  u->location = (void **)&stack[index];
  return u;
}

TEST_IN_EVERY_MODE("", an_interior_pointer_keeps_its_object_and_its_offset) {
  static const size_t shapes[][2] = {{1, 0}, {9, 8}, {700, 350}, {20000, 19999}};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    upvalue *u = new_open_upvalue(t, shapes[i][0], shapes[i][1]);
    EBB_ROOTS(t, u);
    uintptr_t before = disguised(u->location);
    collect_fully(t);
    if (i < 2) assert_moved_as_the_mode_says(disguised(u->location) != before);
    finish_and_churn(t);
    assert_int_equal(number_of(*u->location), shapes[i][1]);
    assert_int_equal(ebb_length(u->location - shapes[i][1]), shapes[i][0]);
  }
}

TEST(a_closed_upvalue_points_into_itself_wherever_it_goes) {
  FOR_EACH_PHASE(phase) {
    make_garbage(t, KIB);
    upvalue *u = new_open_upvalue(t, 4, 2);
    EBB_ROOTS(t, u);
    uintptr_t before = disguised(u);
    move_everything(t);
    assert_int_not_equal(disguised(u), before);
    assert_int_equal(number_of(*u->location), 2);
    ebb_run_to(t, phase);
    ebb_store(t, u->location, new_node(t, 9));
    upvalue_close(t, u);
    ebb_collect(t, EBB_YOUNG);
    finish_and_churn(t);
    assert_ptr_equal(u->location, &u->closed);
    assert_int_equal(number_of(u->closed), 9);
  }
}

TEST_IN_EVERY_MODE("", an_upvalue_does_not_keep_a_suspended_stack) {
  upvalue *u = new_open_upvalue(t, 4, 2);
  void **stack = u->location - 2;
  EBB_ROOTS(t, u, stack);
  u->index = 2;
  upvalues_suspend(t, &u, 1);
  collect_fully(t);
  node *stored = new_node(t, 9);
  ebb_will_change(t, u);
  *u->location = stored;
  ebb_will_change(t, stack);
  upvalues_resume(t, &u, 1, stack);
  assert_ptr_equal(stack[2], stored);
  upvalues_suspend(t, &u, 1);
  ebb_handle *weak = watch(t, stack);
  stack = NULL;
  collect_fully(t);
  assert_true(is_gone(t, weak));
  assert_int_equal(number_of(*u->location), 9);
}

TEST(an_interior_pointer_outside_the_heap_is_left_alone) {
  static void *outside;
  upvalue *u = ebb_new(t, &upvalue_type);
  u->location = &outside;
  EBB_ROOTS(t, u);
  finish_and_churn(t);
  assert_ptr_equal(u->location, &outside);
}

static size_t interned_count(ebb_thread *t, interned *table) {
  size_t count = 0;
  for (size_t i = 0; i < ebb_length(table); i++) count += ebb_weak_load(t, &table[i].name) != NULL;
  return count;
}

TEST_IN_EVERY_MODE("", an_intern_table_keeps_only_the_names_in_use) {
  interned *table = ebb_new_array(t, &interned_type, 3);
  EBB_ROOTS(t, table);
  char *kept = intern(t, table, "kept");
  EBB_ROOTS(t, kept);
  uintptr_t before = disguised(kept);
  intern(t, table, "dropped");
  collect_fully(t);
  assert_int_equal(interned_count(t, table), 1);
  assert_ptr_equal(intern(t, table, "kept"), kept);
  assert_moved_as_the_mode_says(disguised(kept) != before);
}

TEST(a_name_that_is_read_in_any_phase_is_whole_afterwards) {
  FOR_EACH_PHASE(phase) {
    interned *table = ebb_new_array(t, &interned_type, 4);
    char *name = NULL;
    EBB_ROOTS(t, table, name);
    name = intern(t, table, "name");
    ebb_collect(t, EBB_YOUNG);
    name = NULL;
    ebb_run_to(t, phase);
    assert_int_equal(interned_count(t, table), phase < EBB_MARK_ENDED);
    name = intern(t, table, "name");
    finish_and_churn(t);
    assert_string_equal(name, "name");
    assert_ptr_equal(intern(t, table, "name"), name);
  }
}

static void trace_weak_list(ebb_visitor *v, void *object, size_t from, size_t to) {
  list *l = object;
  for (size_t i = from; i < to && i < l->capacity; i++) ebb_visit_weak(v, &l->items[i]);
}
static const ebb_type weak_list_type = {EBB_LAYOUT(list), .trace_elements = trace_weak_list,
                                        .destructor = free_list};

TEST(weak_slots_in_malloc_memory_may_be_reallocated_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    list *l = ebb_new(t, &weak_list_type);
    node **nodes = NULL;
    EBB_ROOTS(t, l, nodes);
    nodes = new_numbered_nodes(t, 8);
    for (size_t i = 0; i < 8; i++) list_append(t, l, nodes[i]);
    ebb_collect(t, EBB_YOUNG);
    keep_every(t, nodes, 2);
    ebb_run_to(t, phase);
    append_nodes(t, l, 500);
    finish_and_churn(t);
    for (size_t i = 0; i < l->count; i++)
      assert_ptr_equal(ebb_weak_load(t, &l->items[i]), i < 8 ? nodes[i] : NULL);
  }
}

TEST_IN_EVERY_MODE("", a_chain_of_properties_lives_exactly_as_long_as_its_first_key) {
  enum { LENGTH = 100 };
  property *all = ebb_new_array(t, &properties_type, LENGTH);
  node *key = NULL;
  EBB_ROOTS(t, all, key);
  key = new_node(t, 0);
  // Each value is the key of the entry before it, the worst order for one pass.
  for (size_t i = 0; i < LENGTH; i++) {
    node *next = new_node(t, i + 1);
    ebb_store(t, &key->left, next);  // A path from the value to its key does not count.
    property_set(t, all, i, next, key);
    key = next;
  }
  collect_fully(t);
  for (size_t i = 0; i < LENGTH; i++) assert_int_equal(number_of(property_get(t, all, i)), i);
  key = NULL;
  collect_fully(t);
  for (size_t i = 0; i < LENGTH; i++) {
    assert_null(property_get(t, all, i));
    assert_null(all[i].value);
  }
}

TEST(a_property_that_is_read_in_any_phase_is_whole_or_gone) {
  FOR_EACH_PHASE(phase) {
    property *all = ebb_new_array(t, &properties_type, 1);
    node *key = NULL, *got = NULL;
    EBB_ROOTS(t, all, key, got);
    ebb_collect(t, EBB_YOUNG);
    key = new_node(t, 1);
    got = new_node(t, 2);
    property_set(t, all, 0, key, got);
    ebb_collect(t, EBB_YOUNG);
    key = got = NULL;
    ebb_run_to(t, phase);
    got = property_get(t, all, 0);
    finish_and_churn(t);
    assert_int_equal(got ? got->number : 0, phase < EBB_MARK_ENDED ? 2 : 0);
    assert_null(property_get(t, all, 0));
  }
}

TEST_IN_EVERY_MODE("", an_open_object_takes_plain_stores_across_safepoints) {
  fiber *running = ebb_new(t, &fiber_type);
  EBB_ROOTS(t, running);
  fiber_switch(t, NULL, running);
  for (size_t i = 0; i < 24; i++) {
    node *item = new_node(t, i);
    push(running, item);
    i % 4 ? ebb_collect(t, EBB_YOUNG) : collect_fully(t);
  }
  for (size_t i = 0; i < 24; i++) assert_int_equal(number_of(running->stack[i]), i);
}

TEST(fibers_may_be_switched_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    fiber *a = ebb_new(t, &fiber_type), *b = NULL;
    EBB_ROOTS(t, a, b);
    b = ebb_new(t, &fiber_type);
    fiber_switch(t, NULL, b);
    node *item = new_node(t, 1);
    push(b, item);
    fiber_switch(t, b, a);
    ebb_collect(t, EBB_YOUNG);
    ebb_run_to(t, phase);

    item = new_node(t, 2);
    push(a, item);  // Young, in an object that is closed before the next pause.
    fiber_switch(t, a, b);
    node *popped = b->stack[--b->depth];  // Old, from an object that was closed at the snapshot.
    EBB_ROOTS(t, popped);
    fiber_switch(t, b, NULL);
    ebb_collect(t, EBB_YOUNG);
    finish_and_churn(t);
    assert_int_equal(popped->number, 1);
    assert_int_equal(number_of(a->stack[0]), 2);
  }
}

TEST(an_object_is_a_root_until_its_last_close) {
  ebb_handle *weak = watch(t, new_node(t, 1));
  for (int i = 0; i < 2; i++) assert_ok(ebb_open(t, ebb_handle_get(t, weak)));
  for (int i = 0; i < 2; i++) {
    compact_everything(t);
    assert_false(is_gone(t, weak));
    assert_ok(ebb_close(t, ebb_handle_get(t, weak)));
  }
  assert_int_equal(ebb_close(t, ebb_handle_get(t, weak)), EBB_ESTATE);
  ebb_collect(t, EBB_FULL);
  assert_true(is_gone(t, weak));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
