// In C++, cancellation runs destructors on its way up the stack, and they may use the heap.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>

extern "C" {
#include <cmocka.h>
}

#include "ebb.h"

struct box {
  box *inner;
  long number;
};
static const ebb_type box_type = EBB_TYPE(box, inner);

static sem_t to_test, to_victim;
static long number_seen;

static void let_the_test_collect() {
  sem_post(&to_test);
  sem_wait(&to_victim);
}

struct region {
  ebb_thread *t;
  explicit region(ebb_thread *own) : t(own) { ebb_blocking_enter(t); }
  ~region() {
    let_the_test_collect();
    ebb_blocking_leave(t);
  }
};

struct reader {
  ebb_thread *t;
  box *&read;
  reader(ebb_thread *own, box *&root) : t(own), read(root) {}
  ~reader() {
    ebb_collect(t, EBB_COMPACT);
    number_seen = read->inner->number;
  }
};

static void *wait_to_be_cancelled(void *heap) {
  ebb_thread *t = ebb_attach(static_cast<ebb_heap *>(heap));
  box *outer = ebb_new(t, &box_type);
  EBB_ROOTS(t, outer);
  ebb_store(t, &outer->inner, ebb_new(t, &box_type));
  outer->inner->number = 7;
  reader last(t, outer);
  region blocked(t);
  sem_post(&to_test);
  for (;;) pause();
}

static void await_victim(ebb_thread *t) {
  ebb_blocking_enter(t);
  sem_wait(&to_test);
  ebb_blocking_leave(t);
}

static void destructors_find_rooted_objects_whole_after_a_cancellation(void **) {
  ebb_heap *heap = ebb_heap_create_from_text("stress=1 verify=on");
  ebb_thread *t = ebb_attach(heap);
  sem_init(&to_test, 0, 0);
  sem_init(&to_victim, 0, 0);
  pthread_t id;
  assert_int_equal(pthread_create(&id, nullptr, wait_to_be_cancelled, heap), 0);
  await_victim(t);
  pthread_cancel(id);
  await_victim(t);
  uint64_t moved = ebb_heap_stats(heap).moved_bytes;
  ebb_collect(t, EBB_COMPACT);
  sem_post(&to_victim);
  ebb_blocking_enter(t);
  pthread_join(id, nullptr);
  assert_true(moved > 0);
  assert_int_equal(number_seen, 7);
  ebb_heap_destroy(heap);
}

int main() {
  const CMUnitTest tests[] = {
      cmocka_unit_test(destructors_find_rooted_objects_whole_after_a_cancellation)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
