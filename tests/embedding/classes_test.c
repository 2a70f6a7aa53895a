// Types built at run time, and their unloading.
#include "embedding/common.h"

#include "guide/class.h"

TEST_IN_EVERY_MODE("", an_instance_keeps_its_class_alive_and_in_place) {
  class_object *c = class_new(t, "Wide", 200);
  uintptr_t before = disguised(c);
  ebb_handle *weak = watch(t, c);
  node **instance = NULL;
  {
    EBB_ROOTS(t, c);
    instance = ebb_new(t, c->instance_type);
  }
  EBB_ROOTS(t, instance);
  node *last = new_node(t, 7);
  ebb_store(t, &instance[199], last);
  collect_fully(t);
  finish_and_churn(t);
  assert_int_equal(disguised(class_of(instance)), before);
  assert_ptr_equal(ebb_handle_get(t, weak), class_of(instance));
  assert_string_equal(ebb_type_of(instance)->name, "Wide");
  assert_int_equal(instance[199]->number, 7);

  instance = NULL;
  collect_fully(t);
  assert_true(is_gone(t, weak));
}

TEST(an_instance_made_in_any_phase_keeps_its_class) {
  FOR_EACH_PHASE(phase) {
    class_object *c = class_new(t, "Point", 2);
    void *instance = NULL;
    EBB_ROOTS(t, c, instance);
    ebb_handle *weak = watch(t, c);
    ebb_run_to(t, phase);
    instance = ebb_new(t, c->instance_type);
    c = NULL;
    finish_and_churn(t);
    assert_ptr_equal(ebb_handle_get(t, weak), class_of(instance));
  }
}

TEST_WITH("heap_max=8M", classes_that_would_fill_the_heap_many_times_over_are_unloaded) {
  class_object *c = NULL;
  EBB_ROOTS(t, c);
  for (size_t i = 0; i < scaled(30000); i++) {
    c = class_new(t, "Passing", 100);
    assert_non_null(c->instance_type);
    assert_non_null(ebb_new(t, c->instance_type));
  }
}

static size_t destroyed;
static void count_destroyed(void *object) {
  require(strcmp(ebb_type_of(object)->name, "Owned") == 0);
  __atomic_fetch_add(&destroyed, 1, __ATOMIC_RELAXED);
}

TEST_IN_EVERY_MODE("", a_type_outlasts_the_destructors_of_its_last_instances) {
  destroyed = 0;
  {
    node *owner = new_node(t, 0);
    EBB_ROOTS(t, owner);
    ebb_type_spec spec = {.name = "Owned", .size = 8, .destructor = count_destroyed};
    const ebb_type *type = ebb_type_new(t, &spec, owner);
    ebb_store(t, &owner->left, ebb_new(t, type));
    ebb_collect(t, EBB_YOUNG);
    ebb_new(t, type);
  }
  collect_fully(t);
  collect_fully(t);
  ebb_run_finalizers(t);
  assert_int_equal(__atomic_load_n(&destroyed, __ATOMIC_RELAXED), 2);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
