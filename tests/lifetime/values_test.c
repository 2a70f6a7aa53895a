// Value objects have no identity: they are compared, hashed and kept alive by their fields.
#include <math.h>
#include <string.h>

#include "support/support.h"

typedef struct point {
  char kind;
  void *label;
  struct {
    double x;
  } place;
} point;
static const ebb_type point_type = {EBB_VALUE_LAYOUT(point, label), EBB_DATA(point, kind, place)};
static const ebb_type twin_type = {EBB_VALUE_LAYOUT(point, label), EBB_DATA(point, kind, place)};

typedef struct segment {
  point from, to;
} segment;
static const ebb_type segment_type = EBB_TYPE(segment, from.label, to.label);
static const ebb_type points_type = EBB_ARRAY_TYPE(point, label);

static void set_point(point *p, void *label, double x, int padding) {
  memset(p, padding, sizeof *p);
  p->kind = 1;
  p->label = label;
  p->place.x = x;
}

static point *box_as(ebb_thread *t, const ebb_type *type, void *label, double x) {
  EBB_ROOTS(t, label);
  point *boxed = ebb_new(t, type);
  require(boxed);
  set_point(boxed, label, x, 0);
  return boxed;
}

static point *box(ebb_thread *t, void *label, double x) { return box_as(t, &point_type, label, x); }

static size_t callbacks_run;
static void count_finalizer(ebb_thread *, void *, void *) { callbacks_run++; }
static void count_cleaner(ebb_thread *t, void *data) { count_finalizer(t, NULL, data); }
static void count_release(void *data) { count_finalizer(NULL, NULL, data); }

#define assert_identity_error(result)     \
  do {                                    \
    assert_null(result);                  \
    assert_error(EBB_EIDENTITY, "point"); \
  } while (0)

SCENARIO(a_value_is_refused_wherever_identity_is_needed) {
  callbacks_run = 0;
  point *value = box(t, NULL, 1);
  EBB_ROOTS(t, value);
  ebb_weak_map *map = ebb_weak_map_new(t);
  EBB_ROOTS(t, map);
  ebb_side_table *table = ebb_side_table_create(t, count_release);

  for (ebb_strength strength = EBB_SOFT; strength <= EBB_PHANTOM; strength++)
    assert_identity_error(ebb_ref_new(t, strength, value, NULL));
  assert_identity_error(ebb_cleaner_add(t, value, count_cleaner, NULL));
  assert_identity_error(ebb_weak_handle_new(t, value));
  assert_identity_error(ebb_ephemeron_new(t, value, map));
  assert_int_equal(ebb_finalizer_add(t, value, count_finalizer, NULL), EBB_EIDENTITY);
  assert_int_equal(ebb_monitor_enter(t, value), EBB_EIDENTITY);
  assert_int_equal(ebb_monitor_try_enter(t, value), EBB_EIDENTITY);
  assert_int_equal(ebb_monitor_wait(t, value, 0), EBB_EIDENTITY);
  assert_int_equal(ebb_weak_map_put(t, map, value, map), EBB_EIDENTITY);
  assert_int_equal(ebb_side_table_put(t, table, value, &callbacks_run), EBB_EIDENTITY);
  assert_int_equal(ebb_weak_map_count(t, map), 0);

  ebb_ephemeron *holder = ebb_ephemeron_new(t, map, value);
  EBB_ROOTS(t, holder);
  value = NULL;
  collect_fully(t);
  assert_true(((point *)ebb_ephemeron_value(t, holder))->place.x == 1);
  ebb_finalize_all(t);
  ebb_side_table_destroy(t, table);
  assert_int_equal(callbacks_run, 0);
}

SCENARIO(the_finalizer_of_a_value_type_never_runs) {
  static const ebb_type type = {EBB_VALUE_LAYOUT(point, label), .finalizer = count_finalizer};
  callbacks_run = 0;
  for (int i = 0; i < 100; i++) assert_non_null(ebb_new(t, &type));
  for (int round = 0; round < 2; round++) {
    collect_fully(t);
    ebb_run_finalizers(t);
  }
  assert_int_equal(callbacks_run, 0);
}

SCENARIO(boxed_and_flattened_values_stay_substitutable_when_everything_moves) {
  make_garbage(t, KIB);
  node *label = new_node(t, 5);
  point *boxed = NULL, *other = NULL, *array = NULL;
  segment *holder = NULL;
  EBB_ROOTS(t, label, boxed, other, array, holder);
  boxed = box(t, label, 2);
  other = box(t, label, 2);
  holder = ebb_new(t, &segment_type);
  set_point(&holder->to, label, 2, 0x55);
  array = ebb_new_array(t, &points_type, 3);
  set_point(&array[2], label, 2, 0xaa);
  uint32_t hash = ebb_hash(t, boxed);
  uintptr_t label_before = disguised(label);

  for (int round = 0; round < 2; round++) {
    assert_true(ebb_same(t, boxed, other));
    assert_true(ebb_value_same(t, &point_type, boxed, &holder->to));
    assert_true(ebb_value_same(t, &point_type, &array[2], &holder->to));
    assert_int_equal(ebb_hash(t, other), hash);
    assert_int_equal(ebb_value_hash(t, &point_type, &holder->to), hash);
    assert_int_equal(ebb_value_hash(t, &point_type, &array[2]), hash);
    collect_fully(t);
  }
  assert_moved_as_the_mode_says(disguised(label) != label_before);
}

static bool is_same_as(ebb_thread *t, point *a, const ebb_type *type, void *label, double x) {
  EBB_ROOTS(t, a);
  point *b = box_as(t, type, label, x);
  return ebb_same(t, a, b);
}

SCENARIO(values_differ_by_type_by_bits_and_by_the_identity_of_what_they_hold) {
  node *a = new_node(t, 5), *b = NULL;
  point *zero = NULL, *nan = NULL;
  EBB_ROOTS(t, a, b, zero, nan);
  b = new_node(t, 5);
  zero = box(t, a, 0.0);
  nan = box(t, a, NAN);
  for (int round = 0; round < 2; round++) {
    assert_true(is_same_as(t, zero, &point_type, a, 0.0));
    assert_false(is_same_as(t, zero, &point_type, b, 0.0));
    assert_false(is_same_as(t, zero, &point_type, NULL, 0.0));
    assert_false(is_same_as(t, zero, &twin_type, a, 0.0));
    assert_false(is_same_as(t, zero, &point_type, a, -0.0));
    assert_true(is_same_as(t, nan, &point_type, a, NAN));
    assert_false(ebb_same(t, a, b));
    assert_false(ebb_same(t, zero, NULL));
    assert_true(ebb_same(t, NULL, NULL));
    collect_fully(t);
  }
}

static point *nest(ebb_thread *t, size_t depth, double innermost) {
  point *value = box(t, NULL, innermost);
  for (size_t i = 0; i < depth; i++) value = box(t, value, 0);
  return value;
}

TEST(values_nested_to_any_depth_are_compared_and_hashed_on_a_bounded_stack) {
  size_t depth = scaled(500000);
  point *a = nest(t, depth, 1), *b = NULL, *c = NULL;
  EBB_ROOTS(t, a, b, c);
  b = nest(t, depth, 1);
  c = nest(t, depth, 2);
  assert_true(ebb_same(t, a, b));
  assert_false(ebb_same(t, a, c));
  assert_int_equal(ebb_hash(t, a), ebb_hash(t, b));
}

TEST(storing_a_value_into_an_old_object_remembers_its_references) {
  segment *holder = ebb_new(t, &segment_type);
  EBB_ROOTS(t, holder);
  ebb_collect(t, EBB_YOUNG);
  point value;
  set_point(&value, new_node(t, 9), 3, 0);
  ebb_store_value(t, &point_type, &holder->to, &value);
  ebb_collect(t, EBB_YOUNG);
  assert_false(ebb_is_young(t, holder->to.label));
  make_garbage(t, 64 * KIB);
  assert_int_equal(((node *)holder->to.label)->number, 9);
  assert_true(holder->to.place.x == 3);
}

typedef struct mixed {
  node *direct;
  point flattened;
  uintptr_t integer;
} mixed;

SCENARIO(a_fence_on_a_value_reaches_exactly_its_reference_fields) {
  static const ebb_type mixed_type = EBB_VALUE_TYPE(mixed, direct, flattened.label);
  typedef struct plain {
    size_t bits;
  } plain;
  static const ebb_type plain_type = EBB_VALUE_TYPE(plain);
  build_graph(t, "w1(A), w2(B), w3(C), w4(D), B -> D");
  {
    mixed value = {named("A"), {.label = named("B")}, (uintptr_t)named("C")};
    plain no_slots = {value.integer};
    EBB_ROOT_VALUE(t, &mixed_type, &value);
    EBB_ROOT_VALUE(t, &plain_type, &no_slots);
    collect_graph();
    ebb_keep_alive_value(&mixed_type, &value);
    ebb_keep_alive_value(&plain_type, &no_slots);
    expect_fired("w3");
    assert_ptr_equal(value.direct, named("A"));
    assert_ptr_equal(value.flattened.label, named("B"));
    assert_int_equal(value.integer, no_slots.bits);
  }
  collect_graph();
  expect_fired("w1 w2 w4");
}

SCENARIO(a_fence_keeps_an_object_and_what_it_reaches_until_it_is_passed) {
  build_graph(t, "A -> B, w(B)");
  {
    node *object = named("A");
    EBB_ROOTS(t, object);
    collect_graph();
    ebb_keep_alive(object);
  }
  expect_fired("");
  collect_graph();
  expect_fired("w");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
