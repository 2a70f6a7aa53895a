// Fails the Nth system call of a program that uses every part of ebb, for every N. Each of its
// calls must succeed or say EBB_ENOMEM, the heap must verify and work afterwards, and nothing may
// be left behind.
#include "engine/heap.h"
#include "reliability/system.h"
#include "support/support.h"

enum { LIST_LENGTH = 20000, ENTRIES = 1500, ROOT_SLOTS = 20 };

typedef struct {
  ebb_thread *t;
  node *list;
  size_t length;
  atomic_long callbacks_owed;
  void *slots[ROOT_SLOTS];
} program;

static program run;

static bool worked(bool success) {
  require(success || ebb_error() == EBB_ENOMEM || ebb_error() == EBB_EIO);
  return success;
}

static void pay(void *) { run.callbacks_owed--; }
static void clean(ebb_thread *t, void *data) { (void)t, pay(data); }
static void finalize(ebb_thread *t, void *object, void *data) { (void)object, clean(t, data); }
static void visit_nothing(ebb_visitor *, void *) {}

typedef struct box {
  struct box *inner;
} box;
static const ebb_type box_type = EBB_VALUE_TYPE(box, inner);
static const ebb_type mortal_type = {EBB_LAYOUT(node), .finalizer = finalize, .destructor = pay};

// Grows the heap enough to start its threads and to commit several times.
static void build_list(ebb_thread *t) {
  for (node *head; run.length < LIST_LENGTH && worked((head = ebb_new(t, &node_type)));) {
    *head = (node){.left = run.list, .number = run.length++};
    run.list = head;
  }
  for (size_t i = 0; i < ROOT_SLOTS; i++)
    if (worked(ebb_root_add(t, &run.slots[i]) == EBB_OK) && i < 4)
      worked((run.slots[i] = ebb_new_array(t, &ebb_bytes_type, (50 * KIB) << 2 * i)));
}

static void use_entries(ebb_thread *t, node *object) {
  EBB_ROOTS(t, object);
  ebb_side_table *table = ebb_side_table_create(t, pay);
  uint32_t hash = ebb_hash(t, object);
  for (size_t i = 0; i < ENTRIES; i++) worked(ebb_weak_handle_new(t, object));
  if (worked(table)) run.callbacks_owed += worked(!ebb_side_table_put(t, table, object, table));
  run.callbacks_owed += worked(ebb_finalizer_add(t, object, finalize, NULL) == EBB_OK);
  run.callbacks_owed += worked(ebb_cleaner_add(t, object, clean, NULL));
  run.callbacks_owed += 2 * worked(ebb_new(t, &mortal_type));
  ebb_coroutine *coroutine = ebb_coroutine_new(t, &run, 0, pay, NULL);
  run.callbacks_owed += worked(coroutine);
  ebb_handle *handle = ebb_handle_new(t, object);
  bool is_pinned = worked(ebb_pin(t, object) == EBB_OK);
  ebb_collect(t, EBB_YOUNG);
  require(ebb_hash(t, object) == hash && (!worked(handle) || ebb_handle_get(t, handle) == object));
  require((ebb_unpin(t, object) == EBB_OK) == is_pinned);
  ebb_handle_free(t, handle);
}

static void use_weak_objects(ebb_thread *t, node *object) {
  ebb_weak_map *map = NULL;
  ebb_queue *queue = NULL;
  EBB_ROOTS(t, object, map, queue);
  if (worked((queue = ebb_queue_new(t))) && worked(ebb_ref_new(t, EBB_WEAK, object, queue)))
    require(!ebb_queue_wait(t, queue, 1000) && ebb_error() == EBB_ETIMEOUT);
  bool is_mapped = worked((map = ebb_weak_map_new(t))) &&
                   worked(ebb_weak_map_put(t, map, object, object) == EBB_OK);
  ebb_collect(t, EBB_FULL);
  require(!map || ebb_weak_map_get(t, map, object) == (is_mapped ? object : NULL));
}

static void use_types_and_values(ebb_thread *t, node *object) {
  box *a = NULL, *b = NULL;
  EBB_ROOTS(t, object, a, b);
  const ebb_type *type = ebb_type_new(t, &(ebb_type_spec){.name = "made", .size = 8}, object);
  if (worked(type)) worked(ebb_new(t, type));
  for (size_t i = 0; i < 6; i++) {
    box *outer = ebb_new(t, &box_type);
    if (!worked(outer)) return;
    outer->inner = i % 2 ? a : b;
    *(i % 2 ? &a : &b) = outer;
  }
  require(ebb_same(t, a, b));
}

static void use_thread(ebb_thread *t, node *object) {
  EBB_ROOTS(t, object);
  worked(ebb_root_callback_add(t, visit_nothing, NULL) == EBB_OK);
  if (worked(ebb_open(t, object) == EBB_OK)) require(ebb_close(t, object) == EBB_OK);
  if (worked(ebb_monitor_enter(t, object) == EBB_OK)) {
    worked(ebb_monitor_wait(t, object, 1000) == EBB_ETIMEOUT);
    require(ebb_monitor_exit(t, object) == EBB_OK);
  }
  ebb_blocking_enter(t);
  if (worked(ebb_attach(ebb_heap_of(t)))) ebb_detach(t);
  ebb_blocking_leave(t);
}

static void use_everything(ebb_thread *t) {
  static void (*const parts[])(ebb_thread *, node *) = {use_entries, use_weak_objects,
                                                        use_types_and_values, use_thread};
  if (!worked(ebb_root_add(t, &run.list) == EBB_OK)) return;
  build_list(t);
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    node *object = ebb_new(t, &node_type);
    if (worked(object)) parts[i](t, object);
  }
  worked(ebb_verify(t) == EBB_OK);
  run.slots[1] = run.slots[3] = NULL;
  ebb_collect(t, EBB_LAST_RESORT);
  ebb_run_finalizers(t);
}

// False if the program ended before its Nth call.
static bool run_with_fault(const char *options, unsigned calls, size_t n, bool onward) {
  ebb_error();  // The first call may make the thread's own storage.
  long long blocks = counted.blocks;
  size_t refusals = counted.refusals;
  run = (program){0};
  fail_nth(calls, n, onward);
  ebb_heap *heap = ebb_heap_create_from_text(options);
  ebb_thread *t = worked(heap) ? ebb_attach(heap) : NULL;
  if (worked(t)) use_everything(t);
  stop_failing();
  if (t) {
    require(ebb_verify(t) == EBB_OK && is_whole_list(run.list, run.length));
    require(is_whole_list(new_list(t, 1000), 1000));
    ebb_finalize_all(t);
  }
  ebb_heap_destroy(heap);
  require(!run.callbacks_owed);
  require(counted.blocks == blocks && !counted.mapped_bytes && !counted.threads);
  return counted.refusals != refusals;
}

static void fail_each(const char *name, unsigned calls) {
  static const char *const options[] = {
      "heap_max=64M gc_threads=2",
      "heap_max=64M gc_threads=0 stacks=conservative log=" NULL_DEVICE};
  for (size_t i = 0; i < 2 * COUNT_OF(options); i++) {
    size_t n = 1, stride = is_sanitized() ? 5 : 1;
    while (run_with_fault(options[i / 2], calls, n, i % 2)) n += stride;
    assert_true(n > 1);
    print_message("%s: %u calls\n", name, (unsigned)n - 1);
  }
}

TEST_WITHOUT_HEAP(any_mmap_may_fail) { fail_each("mmap", CALL_MMAP); }
TEST_WITHOUT_HEAP(any_mprotect_may_fail) { fail_each("mprotect", CALL_MPROTECT); }
#if defined(HAS_LINUX_LAYER) || defined(_WIN32)
TEST_WITHOUT_HEAP(any_madvise_may_fail) { fail_each("madvise", CALL_MADVISE); }
#endif

TEST_WITHOUT_HEAP(any_malloc_may_fail) { fail_each("malloc", CALL_MALLOC); }
TEST_WITHOUT_HEAP(any_pthread_create_may_fail) { fail_each("pthread_create", CALL_PTHREAD_CREATE); }
TEST_WITHOUT_HEAP(any_other_call_may_fail) { fail_each("others", CALL_OTHER); }

TEST_IN_EVERY_MODE("", a_collection_needs_no_memory_from_the_system) {
  node **nodes = new_numbered_nodes(t, scaled(100000));
  ebb_weak_map *map = NULL;
  EBB_ROOTS(t, nodes, map);
  map = ebb_weak_map_new(t);
  for (size_t i = 0; i < 4000; i += 4) assert_ok(ebb_weak_map_put(t, map, nodes[i], nodes[i + 2]));
  ebb_handle *doomed = ebb_weak_handle_new(t, nodes[1]);
  keep_every(t, nodes, 4);
  fail_nth(EVERY_CALL, 1, true);
  ebb_collect(t, EBB_YOUNG);
  collect_fully(t);
  ebb_collect(t, EBB_LAST_RESORT);
  stop_failing();
  assert_true(is_gone(t, doomed));
  assert_true(has_numbered_nodes(nodes, scaled(100000) / 4));
  for (size_t i = 0; i < 4000; i += 4)
    assert_int_equal(((node *)ebb_weak_map_get(t, map, nodes[i]))->number, i + 2);
}

// Between a helper's saying that it is absent and its finding more work, another thread may try
// to start one.
static atomic_int turns_served;
static atomic_bool seemed_to_have_failed;
static helper returning;

static void serve_a_turn(thread *) {
  seemed_to_have_failed = returning.has_failed;
  turns_served++;
}

static bool has_work_after_a_failed_start(const ebb_heap *heap) {
  if (turns_served > 1) return false;
  fail_nth(CALL_MALLOC, 1, false);
  require(!helper_start((ebb_heap *)heap, &returning));
  return true;
}

TEST_WITH("gc_threads=0", a_helper_that_comes_back_has_not_failed) {
  static const helper_job job = {"returning", false, MIB, serve_a_turn,
                                 has_work_after_a_failed_start};
  returning = (helper){.job = &job};
  assert_true(helper_start(ebb_heap_of(t), &returning));
  ebb_blocking_enter(t);
  while (turns_served < 2) sched_yield();
  helper_close(&returning);
  ebb_blocking_leave(t);
  stop_failing();
  assert_false(seemed_to_have_failed);
}

#ifndef _WIN32
static pthread_key_t host_key;

static void visit_heap(void *heap) { require(ebb_attach(heap)); }

static void *leave_a_visit_for_the_end(void *heap) {
  require(pthread_setspecific(host_key, heap) == 0);
  return NULL;
}

TEST_WITH("gc_threads=0", threads_that_first_come_in_a_key_destructor_leave_no_more_and_more) {
  enum { VISITORS = 100 };
  assert_int_equal(pthread_key_create(&host_key, visit_heap), 0);
  long long before = counted.blocks;
  ebb_blocking_enter(t);
  for (int i = 0; i < VISITORS; i++) {
    pthread_t visitor;
    require(pthread_create(&visitor, NULL, leave_a_visit_for_the_end, ebb_heap_of(t)) == 0);
    pthread_join(visitor, NULL);
  }
  ebb_blocking_leave(t);
  assert_true(counted.blocks - before < VISITORS / 10);
  pthread_key_delete(host_key);
}
#endif

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
