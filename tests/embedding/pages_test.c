// What depends on the size of an OS page. Under qemu this also runs with 16 and 64 KiB pages.
#include "os/os.h"

#include "embedding/common.h"

TEST_WITHOUT_HEAP(the_page_size_is_the_one_asked_for) {
  const char *expected = getenv("EXPECTED_PAGE_SIZE");
  if (!expected)
    skip();
  else
    assert_int_equal(os_page_bytes(), strtol(expected, NULL, 10));
}

TEST_IN_EVERY_MODE("", memory_that_is_given_back_is_zero_and_its_neighbours_are_whole) {
  enum { COUNT = 48 };
  char **buffers = new_refs(t, COUNT);
  EBB_ROOTS(t, buffers);
  for (size_t round = 0; round < 3; round++) {
    for (size_t i = 0; i < COUNT; i++) {
      size_t size = 1 + i * i * 83;
      if (buffers[i]) continue;
      char *bytes = new_bytes(t, size);
      assert_true(bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
      fill_pattern(bytes, size, i);
      ebb_store(t, &buffers[i], bytes);
    }
    uint64_t committed = stats_of(t).committed_bytes;
    keep_every(t, buffers, 2 + round);
    ebb_collect(t, EBB_COMPACT);
    // Under a memory checker, so little stays in quarantine.
    assert_true(stats_of(t).committed_bytes < committed || checker_is_running());
    for (size_t i = 0; i < COUNT; i++)
      assert_true(!buffers[i] || has_pattern(buffers[i], ebb_length(buffers[i]), i));
  }
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
