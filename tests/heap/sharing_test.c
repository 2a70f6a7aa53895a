// A forked worker goes on sharing its parent's pages. Here a write to one of them faults.
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "precise/collect.h"
#include "support/support.h"

enum { COUNT = 40000 };

static void trace_node(ebb_visitor *v, void *object) { ebb_visit(v, &((node *)object)->left); }
static const ebb_type traced_type = {EBB_LAYOUT(node), .trace = trace_node};

static void forbid_writes_around(const void *object) {
  uintptr_t unit = (uintptr_t)sysconf(_SC_PAGESIZE);
  require(mprotect((void *)((uintptr_t)object & -unit), unit, PROT_READ) == 0);
}

static void in_a_child(void (*work)(ebb_thread *, node **), ebb_thread *t, node **shared) {
  pid_t child = fork();
  if (child == 0) {
    work(t, shared);
    _exit(0);
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void serve_without_writing(ebb_thread *t, node **shared) {
  for (size_t i = COUNT / 4 + 1; i < COUNT / 4 * 3; i += 5) forbid_writes_around(shared[i]);
  for (int round = 0; round < 3; round++) {
    make_garbage(t, 4 * MIB);
    ebb_collect(t, EBB_FULL);
  }
}

static void serve_without_shrinking(ebb_thread *t, node **) {
  ebb_stats first = stats_of(t), last = first;
  while (last.young_collections < first.young_collections + 3) {
    make_garbage(t, 64 * KIB);
    require(stats_of(t).committed_bytes + MIB / 4 > last.committed_bytes);
    last = stats_of(t);
  }
}

static void share_pages(ebb_thread *t, size_t live_in_five) {
  node **shared = new_refs(t, COUNT);
  EBB_ROOTS(t, shared);
  for (size_t i = 0; i < COUNT; i++) {
    node *made = ebb_new(t, &traced_type);
    if (i % 5 && i % 5 <= live_in_five) ebb_store(t, &shared[i], made);
  }
  ebb_collect(t, EBB_FULL);
  in_a_child(serve_without_writing, t, shared);
}

TEST_WITH("gc_threads=0", a_child_neither_fills_nor_marks_its_parents_pages) {
  skip_if_sanitized();
  share_pages(t, 4);
}

TEST_WITH("gc_threads=0", nor_does_it_fill_or_empty_those_that_are_sparse) {
  skip_if_sanitized();
  share_pages(t, 1);
}

// The keys are reached only through their ephemerons' values, so each is waited for.
TEST_WITH("gc_threads=0", nor_does_it_write_to_keys_that_are_waited_for) {
  skip_if_sanitized();
  node **keys = new_numbered_nodes(t, COUNT), *first = keys[0];
  void **pairs = NULL;
  EBB_ROOTS(t, keys, first, pairs);
  pairs = new_refs(t, COUNT);
  for (size_t i = 1; i < COUNT; i++) {
    void *pair = ebb_ephemeron_new(t, keys[i - 1], keys[i]);
    ebb_store(t, &pairs[i], pair);
  }
  ebb_collect(t, EBB_FULL);
  static node *unrooted[COUNT];
  memcpy(unrooted, keys, sizeof unrooted);
  keys = NULL;
  in_a_child(serve_without_writing, t, unrooted);
}

// The parent's free cells are not the child's excess, so its nursery stays in memory.
TEST_WITH("gc_threads=0 moving=off", nor_does_it_give_back_the_memory_that_it_needs_instead) {
  skip_if_sanitized();
  enum { LONG_BYTES = 1000, LONG_COUNT = 128 * MIB / LONG_BYTES };
  void **shared = new_byte_arrays(t, LONG_COUNT, LONG_BYTES);
  EBB_ROOTS(t, shared);
  for (size_t i = 0; i < LONG_COUNT; i += 2) ebb_store(t, &shared[i], NULL);
  ebb_collect(t, EBB_FULL);
  in_a_child(serve_without_shrinking, t, NULL);
}

static uint64_t moved_by_an_idle_collection(ebb_thread *t) {
  for (int i = 0; i < 2; i++) assert_true(cycle_run(thread_of(t), CAUSE_IDLE, EBB_FOREVER));
  return stats_of(t).moved_bytes;
}

TEST_WITH("gc_threads=0", an_idle_parent_packs_its_heap_only_once_its_workers_have_ended) {
  node **shared = new_numbered_nodes(t, COUNT);
  EBB_ROOTS(t, shared);
  keep_every(t, shared, 5);
  pid_t child = fork();
  if (child == 0) _exit(pause());
  uint64_t moved = moved_by_an_idle_collection(t);
  kill(child, SIGKILL);
  assert_int_equal(waitpid(child, NULL, 0), child);
  assert_int_equal(moved, 0);
  assert_true(moved_by_an_idle_collection(t) > 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
