// Under `verify`, every call that touches the heap names each way of misusing it.
#include "support/support.h"

typedef struct {
  node *object;
  ebb_ref *ref;
  ebb_queue *queue;
  ebb_ephemeron *ephemeron;
  ebb_weak_map *map;
  ebb_cleaner *cleaner;
  ebb_coroutine *coroutine;
  ebb_handle *handle;
  ebb_side_table *table;
} things;

static things its;

static void clean(ebb_thread *, void *) {}
static void finalize(ebb_thread *, void *, void *) {}
static void visit(ebb_visitor *, void *) {}

static void make_things(ebb_thread *t) {
  require(ebb_root_range_add(t, &its, sizeof its / sizeof(void *)) == EBB_OK);
  its.object = new_node(t, 0);
  its.queue = ebb_queue_new(t);
  its.ref = ebb_ref_new(t, EBB_WEAK, its.object, NULL);
  its.ephemeron = ebb_ephemeron_new(t, its.object, NULL);
  its.map = ebb_weak_map_new(t);
  its.cleaner = ebb_cleaner_add(t, its.object, clean, NULL);
  its.coroutine = ebb_coroutine_new(t, NULL, 0, NULL, NULL);
  its.handle = ebb_handle_new(t, its.object);
  its.table = ebb_side_table_create(t, NULL);
  require(ebb_monitor_enter(t, its.object) == EBB_OK);
  ebb_collect(t, EBB_YOUNG);
}

// OURS marks a call whose first argument after `t` must belong to the heap of `t`.
enum { ANY, OURS };
#define CALLS(X)                                                \
  X(ANY, ebb_new, &node_type)                                   \
  X(ANY, ebb_collect, EBB_YOUNG)                                \
  X(ANY, ebb_clone, its.object)                                 \
  X(ANY, ebb_type_new, &(ebb_type_spec){.size = 8}, NULL)       \
  X(ANY, ebb_root_add, &its.object)                             \
  X(ANY, ebb_root_remove, &its)                                 \
  X(ANY, ebb_root_callback_add, visit, NULL)                    \
  X(ANY, ebb_root_callback_remove, visit, NULL)                 \
  X(OURS, ebb_handle_new, its.object)                           \
  X(ANY, ebb_weak_handle_new, its.object)                       \
  X(OURS, ebb_handle_get, its.handle)                           \
  X(OURS, ebb_handle_free, its.handle)                          \
  X(ANY, ebb_pin, its.object)                                   \
  X(ANY, ebb_unpin, its.object)                                 \
  X(ANY, ebb_open, its.object)                                  \
  X(ANY, ebb_close, its.object)                                 \
  X(OURS, ebb_coroutine_switch, its.coroutine)                  \
  X(OURS, ebb_coroutine_finish, its.coroutine)                  \
  X(ANY, ebb_store, &its.object->left, NULL)                    \
  X(OURS, ebb_cas, &its.object->left, NULL, NULL)               \
  X(OURS, ebb_exchange, &its.object->left, NULL)                \
  X(OURS, ebb_copy_refs, &its.object->left, &its.object, 1)     \
  X(ANY, ebb_will_change, its.object)                           \
  X(ANY, ebb_will_change_elements, its.object, 0, 1)            \
  X(OURS, ebb_short_weak_load, &its.object->left)               \
  X(ANY, ebb_object_id, its.object)                             \
  X(ANY, ebb_step, 1)                                           \
  X(ANY, ebb_run_some_finalizers, 1)                            \
  X(ANY, ebb_external_reserve, 1)                               \
  X(OURS, ebb_weak_load, &its.object->left)                     \
  X(OURS, ebb_ref_get, its.ref)                                 \
  X(OURS, ebb_ref_refers_to, its.ref, NULL)                     \
  X(OURS, ebb_ref_enqueue, its.ref)                             \
  X(OURS, ebb_queue_poll, its.queue)                            \
  X(OURS, ebb_queue_wait, its.queue, 0)                         \
  X(OURS, ebb_ephemeron_key, its.ephemeron)                     \
  X(OURS, ebb_ephemeron_value, its.ephemeron)                   \
  X(ANY, ebb_weak_map_put, its.map, its.object, NULL)           \
  X(OURS, ebb_weak_map_get, its.map, NULL)                      \
  X(OURS, ebb_weak_map_remove, its.map, NULL)                   \
  X(OURS, ebb_weak_map_count, its.map)                          \
  X(OURS, ebb_weak_map_next, its.map, &(size_t){0}, NULL, NULL) \
  X(ANY, ebb_finalizer_add, its.object, finalize, NULL)         \
  X(ANY, ebb_cleaner_add, its.object, clean, NULL)              \
  X(OURS, ebb_cleaner_run, its.cleaner)                         \
  X(OURS, ebb_hash, its.object)                                 \
  X(OURS, ebb_same, its.object, its.ref)                        \
  X(ANY, ebb_value_hash, &node_type, its.object)                \
  X(ANY, ebb_value_same, &node_type, its.object, its.object)    \
  X(ANY, ebb_side_table_create, NULL)                           \
  X(ANY, ebb_side_table_put, its.table, its.object, NULL)       \
  X(ANY, ebb_side_table_get, its.table, its.object)             \
  X(OURS, ebb_side_table_destroy, its.table)                    \
  X(ANY, ebb_monitor_enter, its.object)                         \
  X(ANY, ebb_monitor_exit, its.object)                          \
  X(ANY, ebb_monitor_wait, its.object, 0)                       \
  X(ANY, ebb_monitor_notify, its.object)                        \
  X(ANY, ebb_monitor_is_held, its.object)                       \
  X(ANY, ebb_external_bytes, 1)                                 \
  X(ANY, ebb_run_to, EBB_MARK_STARTED)

#define DEFINE(owner, name, ...) \
  static void call_##name(ebb_thread *t) { (void)(name)(t, __VA_ARGS__); }
CALLS(DEFINE)
static void call_verify(ebb_thread *t) { ebb_verify(t); }

#define LIST(owner, name, ...) {#name, call_##name, owner},
static const struct call {
  const char *name;
  test_body *make;
  int owner;
} calls[] = {CALLS(LIST){"ebb_run_finalizers", ebb_run_finalizers, ANY},
             {"ebb_finalize_all", ebb_finalize_all, ANY},
             {"ebb_verify", call_verify, ANY}};

static const struct call *chosen;

static void expect_each_to_name(test_body *misuse, const char *cause, int least_owner) {
  size_t silent = 0;
  for (chosen = calls; chosen < calls + COUNT_OF(calls); chosen++) {
    if (chosen->owner < least_owner) continue;
    const char *output = output_of_aborting("verify=on finalizers=manual gc_threads=0", misuse);
    if (part_or_whole(output, cause) == cause) continue;
    print_error("%s: %s", chosen->name, output);
    silent++;
  }
  assert_int_equal(silent, 0);
}

static void make_the_call(ebb_thread *t) {
  chosen->make(t);
  require(!"the call returned");
}

static void call_while_blocked(ebb_thread *t) {
  make_things(t);
  ebb_blocking_enter(t);
  make_the_call(t);
}

TEST_WITHOUT_HEAP(a_call_inside_a_blocking_region_is_named) {
  expect_each_to_name(call_while_blocked, "inside a blocking region", ANY);
}

static void *borrow(void *t) {
  make_the_call(t);
  return NULL;
}

static void call_on_another_thread(ebb_thread *t) {
  pthread_t id;
  make_things(t);
  t->may_run = 0;  // The inline allocator checks nothing until its buffer runs out.
  require(pthread_create(&id, NULL, borrow, t) == 0);
  pthread_join(id, NULL);
}

TEST_WITHOUT_HEAP(a_call_with_another_threads_ebb_thread_is_named) {
  expect_each_to_name(call_on_another_thread, "another thread's ebb_thread", ANY);
}

static void call_on_another_heap(ebb_thread *t) {
  make_things(t);
  make_the_call(open_heap("verify=on"));
}

TEST_WITHOUT_HEAP(a_call_on_what_belongs_to_another_heap_is_named) {
  expect_each_to_name(call_on_another_heap, "another heap's", OURS);
}

static void store_a_foreign_object(ebb_thread *t) {
  make_things(t);
  ebb_store(t, &its.object->left, new_node(open_heap(""), 0));
}

static void store_a_foreign_object_into_a_young_one(ebb_thread *t) {
  make_things(t);
  node *foreign = new_node(open_heap(""), 0);
  its.object = new_node(t, 0);
  ebb_store(t, &its.object->left, foreign);
  ebb_collect(t, EBB_YOUNG);
}

TEST_WITHOUT_HEAP(a_store_of_another_heaps_object_is_named) {
  expect_abort("verify=on", store_a_foreign_object, "another heap's object");
  expect_abort("verify=on", store_a_foreign_object_into_a_young_one, "another heap's object");
}

static void store_while_blocked_in_another_heap(ebb_thread *t) {
  make_things(t);
  ebb_blocking_enter(open_heap(""));
  call_ebb_store(t);
}

TEST_WITHOUT_HEAP(a_blocking_region_of_another_heap_counts_too) {
  expect_abort("verify=on", store_while_blocked_in_another_heap, "inside a blocking region");
}

static void free_a_handle_twice(ebb_thread *t) {
  make_things(t);
  call_ebb_handle_free(t);
  call_ebb_handle_free(t);
}

TEST_WITHOUT_HEAP(freeing_a_handle_twice_is_named) {
  expect_abort("", free_a_handle_twice, "has been freed");
}

static void destroy_the_heap(ebb_thread *t, void *, void *) { ebb_heap_destroy(ebb_heap_of(t)); }

static void destroy_from_a_finalizer(ebb_thread *t) {
  require(ebb_finalizer_add(t, new_node(t, 0), destroy_the_heap, NULL) == EBB_OK);
  ebb_finalize_all(t);
}

TEST_WITHOUT_HEAP(destroying_a_heap_from_its_finalizer_is_named) {
  expect_abort("", destroy_from_a_finalizer, "finalizers");
}

static void finish_the_running_coroutine(ebb_thread *t) {
  make_things(t);
  call_ebb_coroutine_switch(t);
  call_ebb_coroutine_finish(t);
}

TEST_WITHOUT_HEAP(finishing_the_running_coroutine_is_named) {
  expect_abort("", finish_the_running_coroutine, "running coroutine");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
