// stale HOW: reads through a pointer that a collection has left behind, or for "sound" through
// none.
#include <stdio.h>
#include <string.h>

#include "ebb_debug.h"

static void *new_bytes(ebb_thread *t, size_t length) {
  return ebb_new_array(t, &ebb_bytes_type, length);
}

// Every kind of collection, over small and large objects that come and go.
static int use_soundly(ebb_thread *t) {
  enum { KEPT = 500 };
  char **kept = ebb_new_array(t, &ebb_refs_type, KEPT);
  EBB_ROOTS(t, kept);
  int sum = 0;
  for (size_t i = 0; i < 20000; i++) {
    size_t length = i % 997 ? 1 + i % 300 : 1 + i * 70;
    char *fresh = memset(new_bytes(t, length), 1, length), *old = kept[i * i % KEPT];
    sum += old ? old[ebb_length(old) - 1] - 1 : 0;
    ebb_store(t, &kept[i * i % KEPT], fresh);
    if (i % 1000 == 0) ebb_collect(t, (ebb_collection)(i / 1000 % 3));
    if (i % 1000 == 500) ebb_run_to(t, i % 2000 == 500 ? EBB_EVACUATING : EBB_IDLE);
  }
  return sum + (ebb_snapshot_write(t, "/dev/null") != EBB_OK);
}

static int read_stale(ebb_thread *t, const char *how) {
  char *neighbour = new_bytes(t, 16), *object = new_bytes(t, strcmp(how, "large") ? 16 : 100000);
  EBB_ROOTS(t, object, neighbour);
  if (strcmp(how, "young") != 0) ebb_collect(t, EBB_YOUNG);
  const volatile char *unrooted = object;
  if (!strcmp(how, "young") || !strcmp(how, "dead") || !strcmp(how, "large")) object = NULL;
  if (!strcmp(how, "compacted")) neighbour = object = NULL;
  if (!strcmp(how, "evacuated")) ebb_run_to(t, EBB_EVACUATING);
  ebb_collect(t, !strcmp(how, "young")       ? EBB_YOUNG
                 : !strcmp(how, "compacted") ? EBB_COMPACT
                                             : EBB_FULL);
  for (int i = 0; i < 1000; i++) new_bytes(t, 16);  // Would take the place, were it free at once.
  return printf("%d\n", __LINE__) + fflush(stdout) + *unrooted < 0;
}

int main(int argc, char **argv) {
  ebb_heap *heap = ebb_heap_create_from_text("heap_max=64M pause=100s");
  ebb_thread *t = ebb_attach(heap);
  int status = argc != 2 || (strcmp(argv[1], "sound") ? read_stale(t, argv[1]) : use_soundly(t));
  ebb_heap_destroy(heap);
  return status;
}
