// A heap maps its addresses as it grows, and leaves alone whatever else it finds there.
#include "precise/collect.h"

#include <unistd.h>

#include "support/support.h"

#define FOREIGN_BYTES (64 * KIB)

// Under TSan or Valgrind a heap may have no place, and then nothing can land in its range.
static void *map_foreign(ebb_thread *t, word address) {
  if ((is_sanitized() || checker_is_running()) && !thread_of(t)->space->has_place) skip();
  void *given = map_memory(address, FOREIGN_BYTES);
  assert_int_equal((word)given, address);
  fill_pattern(given, FOREIGN_BYTES, 7);
  return given;
}

#ifdef HAS_LINUX_LAYER
// Whether the mapping at an address has one of the kernel's VmFlags, such as " hg".
static bool has_vm_flag(word address, const char *flag) {
  FILE *maps = fopen("/proc/self/smaps", "re");
  require(maps);
  bool is_inside = false, has_flag = false;
  for (char line[512], *rest = NULL; fgets(line, sizeof line, maps);) {
    word start = strtoull(line, &rest, 16);
    if (*rest == '-') is_inside = start <= address && address < strtoull(rest + 1, NULL, 16);
    has_flag |= is_inside && strstr(line, "VmFlags:") && strstr(line, flag);
  }
  (void)fclose(maps);
  return has_flag;
}
#endif

static size_t fill_with_bytes(ebb_thread *t) {
  void **arrays = new_refs(t, 1000);
  EBB_ROOTS(t, arrays);
  size_t count = 0;
  for (void *made; (made = ebb_new_array(t, &ebb_bytes_type, 250 * KIB)); count++)
    ebb_store(t, &arrays[count], memset(made, 1, 250 * KIB));
  assert_error(EBB_ENOMEM, "out of memory");
  return count * 250 * KIB;
}

// The heap must stop short of the mapping, and do nothing to it even as it is destroyed.
static void grow_into(ebb_thread *t, void *foreign, size_t reach) {
  assert_in_range(fill_with_bytes(t), reach - 2 * MIB, reach);
  ebb_collect(t, EBB_COMPACT);
  assert_true(is_whole_list(new_list(t, 1000), 1000));
  assert_ok(ebb_verify(t));
  close_heap(t);
  assert_true(has_pattern(foreign, FOREIGN_BYTES, 7));
#ifdef HAS_LINUX_LAYER
  assert_false(has_vm_flag((word)foreign, " hg") || has_vm_flag((word)foreign, " nh"));
#endif

  unmap_memory(foreign, FOREIGN_BYTES);
}

TEST_WITHOUT_HEAP(a_heap_that_cannot_grow_uses_the_blocks_that_are_being_warmed) {
  t = open_heap("heap_max=128M gc_threads=0");
  void *foreign = map_foreign(t, t->base + 16 * MIB);
  new_bytes(t, 8 * MIB);
  word start = 0;
  size_t bytes = 0;
  thread_of(t)->space->warm_wanted = SIZE_MAX;
  assert_true(blocks_warm_some(thread_of(t)->space, &start, &bytes) && bytes > MIB);
  grow_into(t, foreign, 16 * MIB);
}

TEST_WITHOUT_HEAP(a_heap_stops_at_a_mapping_among_its_blocks) {
  t = open_heap("heap_max=128M");
  grow_into(t, map_foreign(t, t->base + 16 * MIB), 16 * MIB);
}

TEST_WITHOUT_HEAP(a_heap_stops_at_a_mapping_among_its_tables) {
  t = open_heap("heap_max=128M");
  word table = (word)thread_of(t)->space->mark;
  grow_into(t, map_foreign(t, table + 16 * MIB / BLOCK_BYTES * BLOCK_BITMAP_BYTES), 16 * MIB);
}

TEST_IN_EVERY_MODE("heap_max=128M", a_mapping_in_a_heaps_range_holds_no_objects) {
  word *foreign = map_foreign(t, t->base + 200 * MIB);
  node *holder = new_old_node(t, 0);
  EBB_ROOTS(t, holder);
  assert_false(ebb_is_heap_pointer(ebb_heap_of(t), foreign + 1));
  assert_int_equal(ebb_pin(t, foreign + 1), EBB_EINVAL);
  ebb_will_change(t, foreign);
  ebb_store(t, &holder->left, (node *)(foreign + 1));
  collect_fully(t);
  assert_ptr_equal(holder->left, foreign + 1);
  assert_true(has_pattern(foreign, FOREIGN_BYTES, 7));

  assert_ok(ebb_root_add(t, foreign));
  ebb_store(t, foreign, (word)holder);
  collect_fully(t);
  assert_int_equal(*foreign, (word)holder);
  ebb_root_remove(t, foreign);
  unmap_memory(foreign, FOREIGN_BYTES);
}

TEST_WITH("gc_threads=0", one_store_shows_the_inline_barrier_that_the_heap_has_grown) {
  void **refs = new_refs(t, MIB);
  size_t last = (word)&refs[MIB - 1] - t->base;
  assert_true(last >= t->plain_bytes);
  ebb_store(t, &refs[MIB - 1], NULL);
  assert_true(last < t->plain_bytes && last < t->heap_bytes);
}

TEST(the_pool_grows_with_the_heap) {
  const chunk_pool *pool = &thread_of(t)->space->pool;
  assert_in_range((size_t)(pool->end - pool->first) * sizeof(chunk), 64 * KIB, MIB);
  new_bytes(t, 16 * MIB);
  assert_in_range((size_t)(pool->end - pool->first) * sizeof(chunk), 3 * MIB, 8 * MIB);
}

#ifdef HAS_LINUX_LAYER
TEST_WITH("gc_threads=0", new_blocks_have_huge_pages_until_memory_is_given_back) {
  skip_if_sanitized();
  if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0) skip();
  new_bytes(t, 16 * MIB);
  assert_false(has_vm_flag(t->base, " hg"));
  assert_true(has_vm_flag(t->base + 15 * MIB, " hg"));
  ebb_collect(t, EBB_COMPACT);
  assert_true(has_vm_flag(t->base + 15 * MIB, " nh"));
}
#endif

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
