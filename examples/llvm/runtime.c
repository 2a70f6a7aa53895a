// The runtime under program.ll: it describes the one type and hands ebb LLVM's chain of roots.
#include <ebb.h>
#include <inttypes.h>
#include <stdio.h>

typedef struct cell {
  struct cell *next;
  int64_t value;
} cell;
const ebb_type cell_type = EBB_TYPE(cell, next);

extern void *llvm_gc_root_chain;
int64_t program(ebb_thread *t, int64_t n);

int main(void) {
  // Under stress even this short program has its objects moved while it holds them.
  ebb_heap *heap = ebb_heap_create(&(ebb_options){.stress = 7, .verify = EBB_ON});
  if (!heap) {
    fprintf(stderr, "%s\n", ebb_error_message());
    return 1;
  }
  ebb_thread *t = ebb_attach(heap);
  ebb_use_shadow_stack(t, &llvm_gc_root_chain);

  int64_t n = 500, sum = program(t, n);
  uint64_t moved = ebb_heap_stats(heap).moved_bytes;
  printf("sum %" PRId64 ", %" PRIu64 " bytes moved\n", sum, moved);

  ebb_detach(t);
  ebb_heap_destroy(heap);
  return sum != n + n * (n + 1) / 2 || moved == 0;
}
