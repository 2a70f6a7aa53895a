// Objects whose elements are traced a piece at a time.
#include "precise/collect.h"

#include "embedding/common.h"
#include "support/by_hand.h"

#include "guide/list.h"

enum { LENGTH = 20 * PIECE_ELEMENTS + 5 };

typedef struct row {
  node *head;
  node *items[];
} row;

static size_t visits;

static void trace_head(ebb_visitor *v, void *object) { ebb_visit(v, &((row *)object)->head); }
static void trace_row(ebb_visitor *v, void *object, size_t from, size_t to) {
  COUNT(visits, to - from);
  for (size_t i = from; i < to; i++) ebb_visit(v, &((row *)object)->items[i]);
}
static const ebb_type row_type = {EBB_FLEX_DATA_LAYOUT(row, items), .trace = trace_head,
                                  .trace_elements = trace_row};

static void renew(ebb_thread *t, row *r, size_t i) {
  EBB_ROOTS(t, r);
  node *made = new_node(t, i);
  ebb_will_change_elements(t, r, i, 1);
  r->items[i] = made;
}

static row *new_row(ebb_thread *t, size_t length) {
  node **nodes = new_numbered_nodes(t, length);
  EBB_ROOTS(t, nodes);
  row *r = ebb_new_flex(t, &row_type, length);
  memcpy(r->items, nodes, length * sizeof(node *));
  return r;
}

static bool is_numbered(node *const *items, size_t length) {
  for (size_t i = 0; i < length; i++)
    if (items[i]->number != i) return false;
  return true;
}

TEST_WITH(BY_HAND, a_store_has_as_much_traced_again_at_any_length) {
  for (size_t length = 1000; length <= 100000; length *= 10) {
    row *r = new_row(t, length);
    EBB_ROOTS(t, r);
    ebb_collect(t, EBB_FULL);
    visits = 0;
    renew(t, r, length / 2);
    ebb_collect(t, EBB_YOUNG);
    assert_int_equal(visits, PIECE_ELEMENTS);
    ebb_run_to(t, EBB_MARK_STARTED);
    visits = 0;
    renew(t, r, length / 2);
    assert_int_equal(visits, PIECE_ELEMENTS);
    finish_and_churn(t);
    assert_true(is_numbered(r->items, length));
  }
}

TEST_IN_EVERY_MODE("", elements_follow_their_objects_at_every_length) {
  static const size_t lengths[] = {1, EBB_WHOLE_ELEMENTS, EBB_WHOLE_ELEMENTS + 1,
                                   3 * (size_t)PIECE_ELEMENTS, LENGTH};
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    row *r = new_row(t, lengths[i]);
    EBB_ROOTS(t, r);
    ebb_will_change_elements(t, r, lengths[i] - 1, 1);
    uintptr_t before = disguised(r->items[lengths[i] - 1]), place = disguised(r);
    collect_fully(t);
    assert_true(!object_is_split((word)r) || disguised(r) == place);
    assert_moved_as_the_mode_says(disguised(r->items[lengths[i] - 1]) != before);
    for (size_t at = lengths[i] - 1; at < lengths[i]; at -= 100) renew(t, r, at);
    ebb_collect(t, EBB_YOUNG);
    finish_and_churn(t);
    assert_true(is_numbered(r->items, lengths[i]));
  }
}

static void reverse(node **items, size_t count) {
  for (size_t i = 0; i < count / 2; i++) {
    node *first = items[i];
    items[i] = items[count - 1 - i];
    items[count - 1 - i] = first;
  }
}

typedef enum { BY_RANGE, BY_WHOLE, BY_OPENING, WAYS } way;

// Takes an element out, so that only the barrier keeps it, and puts a young one in its place.
static node *exchange_last(ebb_thread *t, row *r, way how) {
  EBB_ROOTS(t, r);
  node *made = new_node(t, LENGTH - 1);
  if (how == BY_RANGE) ebb_will_change_elements(t, r, 100, LENGTH - 100);
  if (how == BY_WHOLE) ebb_will_change(t, r);
  if (how == BY_OPENING) assert_ok(ebb_open(t, r));
  reverse(r->items + 100, LENGTH - 100);
  node *taken = r->items[100];
  r->items[100] = made;
  reverse(r->items + 100, LENGTH - 100);
  if (how == BY_OPENING) assert_ok(ebb_close(t, r));
  return taken;
}

TEST_WITH(BY_HAND, elements_may_be_exchanged_in_every_phase_and_every_way) {
  for (way how = 0; how < WAYS; how++) {
    FOR_EACH_PHASE(phase) {
      row *r = new_row(t, LENGTH);
      node *taken = NULL;
      EBB_ROOTS(t, r, taken);
      ebb_collect(t, EBB_YOUNG);
      ebb_run_to(t, phase);
      taken = exchange_last(t, r, how);
      ebb_collect(t, EBB_YOUNG);
      finish_and_churn(t);
      assert_int_equal(taken->number, LENGTH - 1);
      assert_true(is_numbered(r->items, LENGTH));
    }
  }
}

TEST_IN_EVERY_MODE("", an_open_row_takes_plain_stores_across_collections) {
  row *r = new_row(t, LENGTH);
  EBB_ROOTS(t, r);
  assert_ok(ebb_open(t, r));
  for (size_t i = 0; i < LENGTH; i += 200) {
    node *made = new_node(t, i);
    r->head = r->items[i] = made;
    i % 600 ? ebb_collect(t, EBB_YOUNG) : collect_fully(t);
  }
  assert_ok(ebb_close(t, r));
  finish_and_churn(t);
  assert_true(is_numbered(r->items, LENGTH));
  assert_ptr_equal(r->head, r->items[r->head->number]);
}

TEST(a_clone_has_pieces_of_its_own_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    row *r = new_row(t, LENGTH);
    EBB_ROOTS(t, r);
    ebb_handle *original = watch(t, r);
    ebb_run_to(t, phase);
    r = ebb_clone(t, r);
    ebb_collect(t, EBB_YOUNG);
    renew(t, r, 1000);
    finish_and_churn(t);
    assert_true(is_gone(t, original));
    assert_true(is_numbered(r->items, LENGTH));
  }
}

// It has all its room and all its items, of which ebb has been told only `told`.
static list *new_untold_list(ebb_thread *t, size_t told) {
  node **nodes = new_numbered_nodes(t, LENGTH);
  EBB_ROOTS(t, nodes);
  list *l = ebb_new(t, &list_type);
  list_append(t, l, NULL);
  list_grow(t, l, told);
  free(l->items);
  *l = (list){memcpy(malloc(LENGTH * sizeof(node *)), nodes, LENGTH * sizeof(node *)), LENGTH,
              LENGTH};
  return l;
}

static node *take_and_replace(ebb_thread *t, list *l, size_t i) {
  EBB_ROOTS(t, l);
  node *made = new_node(t, i), *taken = l->items[i];
  ebb_will_change_elements(t, l, i, 1);
  l->items[i] = made;
  return taken;
}

TEST_WITH(BY_HAND, native_elements_get_their_pieces_in_any_phase) {
  for (size_t told = 1; told < 1000; told += 500) {
    FOR_EACH_PHASE(phase) {
      list *l = new_untold_list(t, told);
      node *taken = NULL;
      EBB_ROOTS(t, l, taken);
      ebb_collect(t, EBB_YOUNG);
      ebb_run_to(t, phase);
      taken = take_and_replace(t, l, LENGTH - 200);
      ebb_collect(t, EBB_YOUNG);
      finish_and_churn(t);
      assert_int_equal(taken->number, LENGTH - 200);
      assert_true(is_numbered((node **)l->items, LENGTH));
    }
  }
}

TEST_WITH(BY_HAND, native_elements_get_their_pieces_during_a_young_cycle) {
  for (size_t told = 1; told < 1000; told += 500) {
    list *l = new_untold_list(t, told);
    node *taken = NULL;
    EBB_ROOTS(t, l, taken);
    begin_young_cycle(t);
    taken = take_and_replace(t, l, LENGTH - 200);
    end_young_cycle(t);
    finish_and_churn(t);
    assert_int_equal(taken->number, LENGTH - 200);
    assert_true(is_numbered((node **)l->items, LENGTH));
  }
}

static void trace_weak_items(ebb_visitor *v, void *object, size_t from, size_t to) {
  list *l = object;
  COUNT(visits, 1);
  for (size_t i = from; i < to && i < l->capacity; i++) ebb_visit_weak(v, &l->items[i]);
}

TEST_WITH(BY_HAND, weak_elements_are_cleared_though_their_pieces_changed_meanwhile) {
  static const ebb_type weak_list_type = {EBB_LAYOUT(list), .trace_elements = trace_weak_items,
                                          .destructor = free_list};
  enum { UNANNOUNCED = 600 };  // It grows with no ebb_will_change first.
  static const size_t extents[] = {1, 500, UNANNOUNCED, LENGTH};
  for (size_t i = 0; i < COUNT_OF(extents); i++) {
    size_t told = extents[i];
    FOR_EACH_PHASE(phase) {
      node *dying = new_node(t, 0);
      list *l = NULL;
      EBB_ROOTS(t, dying, l);
      l = ebb_new(t, &weak_list_type);
      ebb_will_change_elements(t, l, 0, told);
      *l = (list){calloc(LENGTH, sizeof(node *)), LENGTH, LENGTH};
      l->items[LENGTH - 200] = dying;
      ebb_collect(t, EBB_YOUNG);
      dying = NULL;
      ebb_run_to(t, phase);
      if (told < UNANNOUNCED) ebb_will_change(t, l);
      if (told == LENGTH) ebb_will_shrink(t, l, 8);
      visits = 0;
      ebb_will_change_elements(t, l, 0, LENGTH);
      assert_true(told == UNANNOUNCED || !visits);  // The program may be halfway through a change.
      if (phase == EBB_IDLE) ebb_collect(t, EBB_FULL);
      ebb_run_to(t, EBB_IDLE);
      assert_null(l->items[LENGTH - 200]);
    }
  }
}

TEST_WITH(BY_HAND " heap_max=2M", a_split_that_has_no_room_takes_none) {
  list *l = new_untold_list(t, 1);
  EBB_ROOTS(t, l);
  size_t before = ebb_bytes_in_use(ebb_heap_of(t));
  ebb_will_change_elements(t, l, 8000000, 1);
  assert_int_equal(ebb_bytes_in_use(ebb_heap_of(t)), before);
}

TEST_WITH("heap_max=2M", a_list_that_can_have_no_pieces_is_still_whole) {
  list *l = new_untold_list(t, 1);
  node *filler = NULL, *made = NULL;
  EBB_ROOTS(t, l, filler, made);
  made = new_node(t, LENGTH - 1);
  for (node *next; (next = ebb_new(t, &node_type)); filler = next) next->left = filler;
  ebb_will_change_elements(t, l, LENGTH - 1, 1);
  assert_false(object_is_split((word)l));
  l->items[LENGTH - 1] = made;
  filler = made = NULL;
  finish_and_churn(t);
  assert_true(is_numbered((node **)l->items, LENGTH));
}

TEST_WITH(BY_HAND, a_list_that_has_shrunk_costs_no_more_than_a_short_one) {
  FOR_EACH_PHASE(phase) {
    list *l = new_untold_list(t, 100000);
    EBB_ROOTS(t, l);
    ebb_collect(t, EBB_FULL);
    ebb_run_to(t, phase);
    ebb_will_shrink(t, l, 8);
    l->count = l->capacity = 8;
    while (l->count < 300) {
      node *made = new_node(t, l->count);
      list_append(t, l, made);
    }
    finish_and_churn(t);
    assert_true(is_numbered((node **)l->items, l->count));
    assert_in_range(ebb_length(((node ***)directory_of(&ebb_heap_of(t)->space, (word)l))[0]), 1, 8);
  }
}

TEST(a_huge_list_is_split_though_it_is_the_first_thing_in_its_heap) {
  list *l = ebb_new(t, &list_type);
  ebb_will_change_elements(t, l, 0, 10000000);
  assert_true(object_is_split((word)l));
}

static void change_past_the_end(ebb_thread *t) {
  ebb_will_change_elements(t, new_row(t, LENGTH), LENGTH - 1, 2);
}

TEST_WITHOUT_HEAP(elements_past_the_end_are_named) {
  assert_contains(output_of_aborting("", change_past_the_end), "does not have");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
