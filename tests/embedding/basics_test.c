// The guide's samples for types, options, threads and native memory.
#include "diagnostics/text_file.h"
#include "embedding/common.h"

#include "guide/native.h"
#include "guide/options.h"
#include "guide/threads.h"
#include "guide/types.h"

TEST_WITH("stress=1 verify=on", flat_arrays_and_flexible_members_are_traced) {
  closure *c = closure_over_entries(t, 5);
  EBB_ROOTS(t, c);
  node *key = new_node(t, 7);
  ebb_store(t, &((entry *)c->captured[0])[4].key, key);
  compact_everything(t);
  entry *entries = c->captured[0];
  assert_int_equal(ebb_length(entries), 5);
  assert_int_equal(((node *)entries[4].key)->number, 7);
}

TEST_WITHOUT_HEAP(a_flag_sets_options_and_a_bad_one_is_named) {
  FILE *errors = fopen("basics_test.log", "w");
  require(errors);
  ebb_heap *heap = heap_from_flag("heap_max=64M", errors);
  assert_int_equal(ebb_heap_stats(heap).heap_max, 64 * MIB);
  ebb_heap_destroy(heap);
  assert_null(heap_from_flag("heap_max=lots", errors));
  assert_int_equal(fclose(errors), 0);
  assert_contains(take_text("basics_test.log"), "heap_max");
}

static void compact_then_write(ebb_thread *t, void *fd) {
  compact_everything(t);  // Cannot start until the reader has blocked.
  require(write(*(int *)fd, "hello", 6) == 6);
}

TEST(a_blocked_read_fills_a_pinned_buffer_while_another_thread_compacts) {
  int ends[2];
  make_pipe(ends);
  make_garbage(t, KIB);  // Room to slide into.
  char *bytes = new_bytes(t, 16);
  EBB_ROOTS(t, bytes);
  worker *writer = start_worker(t, compact_then_write, &ends[1]);
  assert_int_equal(read_into(t, ends[0], bytes), 6);
  join_worker(t, writer);
  assert_string_equal(bytes, "hello");
  close(ends[0]);
  close(ends[1]);
}

TEST(native_bytes_alone_bring_a_collection) {
  ebb_handle *first = watch(t, blob_new(t, 1));
  for (int i = 0; i < 1000 && !is_gone(t, first); i++) blob_new(t, 4 * MIB);
  assert_true(is_gone(t, first));  // Its cycle may not have ended, and been counted, yet.
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
