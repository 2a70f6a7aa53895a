// Any text is accepted, or refused with a message and no change. What is accepted is not misread.
#include <stdlib.h>
#include <string.h>

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *text = strndup((const char *)bytes, size);
  ebb_options options, before;
  memset(&options, 0, sizeof options);
  options.heap_max = 7 * MIB;
  memcpy(&before, &options, sizeof before);
  if (ebb_options_parse(&options, text) != EBB_OK) {
    require(ebb_error() == EBB_EINVAL && strstr(ebb_error_message(), "option"));
    require(memcmp(&options, &before, sizeof options) == 0);
  } else {
    require(options.heap_max > 0 && options.heap_max <= INT64_MAX && options.pause_ns >= EBB_NONE);
    require(options.gc_threads >= EBB_NONE && options.gc_threads <= 64);
    require(options.moving <= EBB_OFF && options.soft_ms_per_mib >= EBB_NONE);
    require(memchr(options.log, 0, EBB_PATH_MAX) && memchr(options.profile, 0, EBB_PATH_MAX));
    // No file is written, and every other accepted value makes a heap or is refused cleanly.
    *options.log = *options.timeline = *options.oom_snapshot = *options.profile = 0;
    bool says_something = memcmp(&options, &before, sizeof options) != 0;
    ebb_heap *heap = says_something ? ebb_heap_create(&options) : NULL;
    ebb_thread *t = heap ? ebb_attach(heap) : NULL;
    if (t) require(is_whole_list(new_list(t, 3), 3));
    if (t) ebb_collect(t, EBB_FULL);
    require(t || !says_something || strstr(ebb_error_message(), "heap_max"));
    ebb_heap_destroy(heap);
  }
  free(text);
  return 0;
}
