// Tagged and NaN-boxed references.
#include "embedding/common.h"

#include "guide/boxes.h"
#include "guide/tags.h"

static const char *const settings[] = {"", "pause=none", "gc_threads=0", "stress=23 verify=on"};

static value fixnum(size_t n) { return n << 3 | FIXNUM; }

TEST_WITHOUT_HEAP(tags_are_kept_across_moves) {
  for (size_t i = 0; i < COUNT_OF(settings); i++) {
    t = open_heap_like(tagged, settings[i]);
    {
      value list = cons(t, fixnum(0), 0);
      EBB_ROOTS(t, list);
      uintptr_t before = ~list;
      for (size_t n = 1; n < 200; n++) list = cons(t, fixnum(n), list);
      finish_and_churn(t);
      for (size_t n = 199; n > 0; n--, list = as_pair(list)->cdr) {
        assert_int_equal(list & TAG_MASK, PAIR);
        assert_int_equal(as_pair(list)->car, fixnum(n));
      }
      assert_int_not_equal(~list, before);
    }
    close_heap(t);
  }
}

TEST_WITHOUT_HEAP(an_undeclared_tag_is_neither_followed_nor_changed) {
  t = open_heap_like(tagged, "");
  {
    node *object = new_node(t, 1);
    ebb_handle *weak = watch(t, object);
    value integer = (value)object + FIXNUM, holder = cons(t, integer, 0);
    EBB_ROOTS(t, holder);
    compact_everything(t);
    assert_true(is_gone(t, weak));
    assert_int_equal(as_pair(holder)->car, integer);
  }
  close_heap(t);
}

TEST_WITHOUT_HEAP(the_barrier_sees_through_tags_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    t = open_heap_like(tagged, "");
    {
      value from = cons(t, (value)new_node(t, 7) + SYMBOL, 0), to = 0;
      EBB_ROOTS(t, from, to);
      ebb_collect(t, EBB_YOUNG);
      ebb_run_to(t, phase);
      to = cons(t, as_pair(from)->car, 0);
      set_car(t, from, cons(t, fixnum(8), 0));
      ebb_collect(t, EBB_YOUNG);
      finish_and_churn(t);
      assert_int_equal(((node *)(as_pair(to)->car - SYMBOL))->number, 7);
      assert_int_equal(as_pair(as_pair(from)->car)->car, fixnum(8));
    }
    close_heap(t);
  }
}

TEST_WITHOUT_HEAP(handles_and_registered_roots_keep_tags) {
  t = open_heap_like(tagged, "");
  static value global;
  make_garbage(t, KIB);
  assert_ok(ebb_root_add(t, &global));
  global = cons(t, fixnum(1), 0);
  ebb_handle *handle = ebb_handle_new(t, (void *)cons(t, fixnum(2), 0));
  uintptr_t before = ~global;
  finish_and_churn(t);
  assert_int_not_equal(~global, before);
  assert_int_equal(as_pair(global)->car, fixnum(1));
  assert_int_equal(as_pair((value)ebb_handle_get(t, handle))->car, fixnum(2));
  close_heap(t);
}

static size_t number_in(boxed v) {
  require((v & TOP_BITS) == OBJECT_BOX);
  return ((node *)unbox_object(v))->number;
}

TEST_WITHOUT_HEAP(boxes_are_kept_across_moves_and_numbers_are_left_alone) {
  for (size_t i = 0; i < COUNT_OF(settings); i++) {
    t = open_heap_like(nan_boxed, settings[i]);
    {
      tuple *all = ebb_new_flex(t, &tuple_type, 200);
      EBB_ROOTS(t, all);
      ebb_collect(t, EBB_YOUNG);
      for (size_t n = 0; n < 200; n += 2) {
        ebb_store(t, &all->items[n], box_object(new_node(t, n)));
        ebb_store(t, &all->items[n + 1], box_number(-0.5 * (double)n));
      }
      boxed last = all->items[198];
      EBB_ROOTS(t, last);
      uintptr_t before = ~last;
      finish_and_churn(t);
      assert_int_not_equal(~last, before);
      assert_int_equal(last, all->items[198]);
      for (size_t n = 0; n < 200; n += 2) {
        assert_int_equal(number_in(all->items[n]), n);
        assert_true(unbox_number(all->items[n + 1]) == -0.5 * (double)n);
      }
    }
    close_heap(t);
  }
}

TEST_WITHOUT_HEAP(a_number_with_the_bits_of_an_address_is_no_reference) {
  t = open_heap_like(nan_boxed, "verify=on");
  {
    node *object = new_node(t, 1);
    ebb_handle *weak = watch(t, object);
    double tiny;
    memcpy(&tiny, &object, sizeof tiny);
    boxed small = box_number(tiny), large = (uintptr_t)object | UINT64_C(0x4000) << 48;
    boxed before = ~large;
    EBB_ROOTS(t, small, large);
    compact_everything(t);
    assert_true(is_gone(t, weak));
    assert_true(unbox_number(small) == tiny);
    assert_int_equal(~large, before);
  }
  close_heap(t);
}

TEST_WITHOUT_HEAP(the_barrier_sees_through_boxes_in_every_phase) {
  FOR_EACH_PHASE(phase) {
    t = open_heap_like(nan_boxed, "");
    {
      tuple *from = ebb_new_flex(t, &tuple_type, 1);
      EBB_ROOTS(t, from);
      ebb_store(t, &from->items[0], box_object(new_old_node(t, 7)));
      ebb_run_to(t, phase);
      boxed taken = from->items[0];
      EBB_ROOTS(t, taken);
      ebb_store(t, &from->items[0], box_object(new_node(t, 8)));
      ebb_collect(t, EBB_YOUNG);
      finish_and_churn(t);
      assert_int_equal(number_in(taken), 7);
      assert_int_equal(number_in(from->items[0]), 8);
    }
    close_heap(t);
  }
}

// Holds the only copy, in boxed form, in a local that is no root.
static __attribute__((noinline)) boxed new_boxed_node(ebb_thread *t) {
  return box_object(new_node(t, 7));
}

TEST_WITHOUT_HEAP(a_conservative_stack_sees_a_boxed_local) {
  t = open_heap_like(nan_boxed, "stacks=conservative stress=1");
  volatile boxed local = new_boxed_node(t);
  for (size_t i = 0; i < 10; i++) new_node(t, 0);
  compact_everything(t);
  assert_int_equal(number_in(local), 7);
  close_heap(t);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
