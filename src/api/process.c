// What the library asks of the process when it is loaded, and gives back when it is unloaded.
#include "api/api.h"

// Before the host's own constructors, and after its destructors.
#define EARLIEST 101

static bool has_key, is_ready;

static void prepare(void) {
  // A replacement for malloc sets up its fork handlers when it is first called. Ours should run
  // while its locks are free, and so come second.
  void *volatile first_block = malloc(1);
  free(first_block);
  has_key = exit_key_create();
  is_ready = has_key && pthread_atfork(fork_begin, fork_end, fork_end_in_child) == 0;
}

bool process_prepare(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare);
  return is_ready;
}

// Fork handlers run from the newest to the oldest, so the host's take their locks while the threads
// that hold them still run.
__attribute__((constructor(EARLIEST))) static void on_load(void) { process_prepare(); }

// The C library drops the fork handlers itself. With a heap left, this is the process's exit, which
// other threads may still be running through.
__attribute__((destructor(EARLIEST))) static void on_unload(void) {
  if (!has_key || PEEK(registry_get()->first)) return;
  exit_unwatch_if_unused(carrier_current());
  exit_key_delete();
}
