// C++ exceptions through root frames and through a finalizer.
#include <csetjmp>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

extern "C" {
#include <cmocka.h>
}

#include "ebb.h"

#include "guide/exceptions.hh"

static int set_up(void **state) {
  *state = ebb_attach(ebb_heap_create_from_text("stress=1 verify=on finalizers=manual"));
  return 0;
}

static int tear_down(void **state) {
  auto *t = static_cast<ebb_thread *>(*state);
  ebb_heap *heap = ebb_heap_of(t);
  ebb_detach(t);
  ebb_heap_destroy(heap);
  return 0;
}

template <class Call>
static bool throws(Call call) {
  try {
    call();
  } catch (const std::length_error &) {
    return true;
  }
  return false;
}

static void an_exception_unwinds_root_frames(void **state) {
  auto *t = static_cast<ebb_thread *>(*state);
  cell *kept = chain(t, nullptr, 3, 10);
  EBB_ROOTS(t, kept);
  void *frame = ebb_roots_save(t).frame;
  assert_true(throws([&] { chain(t, kept, 20, 10); }));
  assert_ptr_equal(ebb_roots_save(t).frame, frame);
  ebb_collect(t, EBB_COMPACT);
  assert_null(kept->next->next->next);
  assert_true(ebb_heap_stats(ebb_heap_of(t)).moved_bytes > 0);
}

static void a_finalizer_may_throw_and_the_rest_stay_pending(void **state) {
  auto *t = static_cast<ebb_thread *>(*state);
  auto overflow = [](ebb_thread *thread, void *, void *) { chain(thread, nullptr, 2, 1); };
  for (int i = 0; i < 2; i++) ebb_finalizer_add(t, chain(t, nullptr, 1, 1), overflow, nullptr);
  ebb_collect(t, EBB_FULL);
  for (int i = 0; i < 3; i++) {
    assert_int_equal(finalizers_all_returned(t), i == 2);
    assert_null(ebb_roots_save(t).frame);
    ebb_collect(t, EBB_COMPACT);
  }
}

int main() {
  const CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(an_exception_unwinds_root_frames, set_up, tear_down),
      cmocka_unit_test_setup_teardown(a_finalizer_may_throw_and_the_rest_stay_pending, set_up,
                                      tear_down),
  };
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
