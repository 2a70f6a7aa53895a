// A forked worker goes on sharing its parent's pages. Here a write to one of them faults.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

enum { COUNT = 40000 };

static void trace_node(ebb_visitor *v, void *object) { ebb_visit(v, &((node *)object)->left); }
static const ebb_type traced_type = {EBB_LAYOUT(node), .trace = trace_node};

static void forbid_writes_around(const void *object) {
  uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
  require(mprotect((void *)((uintptr_t)object & -page), page, PROT_READ) == 0);
}

static void serve_in_a_child(ebb_thread *t, node **shared) {
  pid_t child = fork();
  if (child == 0) {
    for (size_t i = COUNT / 4 + 1; i < COUNT / 4 * 3; i += 5) forbid_writes_around(shared[i]);
    for (int round = 0; round < 3; round++) {
      make_garbage(t, 4 * MIB);
      ebb_collect(t, EBB_FULL);
    }
    _exit(0);
  }
  int status = -1;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void share_pages(ebb_thread *t, size_t live_in_five) {
  node **shared = new_refs(t, COUNT);
  EBB_ROOTS(t, shared);
  for (size_t i = 0; i < COUNT; i++) {
    node *made = ebb_new(t, &traced_type);
    if (i % 5 && i % 5 <= live_in_five) ebb_store(t, &shared[i], made);
  }
  ebb_collect(t, EBB_FULL);
  serve_in_a_child(t, shared);
}

TEST_WITH("gc_threads=0", a_child_neither_fills_nor_marks_its_parents_pages) {
  skip_if_sanitized();
  share_pages(t, 4);
}

TEST_WITH("gc_threads=0", nor_does_it_fill_or_empty_those_that_are_sparse) {
  skip_if_sanitized();
  share_pages(t, 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
