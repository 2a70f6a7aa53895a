// Usage: loading LIBRARY. Loads it, uses it on two threads and unloads it, again and again.
// The library is libebb.so, or a plugin with ebb inside. Nothing may pile up or be called
// afterwards.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ebb.h"

#ifdef _WIN32
#include <windows.h>
#define dlopen(path, mode) LoadLibraryA(path)
#define dlsym(library, name) ((void *)GetProcAddress(library, name))
#define dlclose(library) (!FreeLibrary(library))
enum { ROUNDS = 50 };  // It stays loaded.
#else
#include <dlfcn.h>
#include <sys/wait.h>
enum { ROUNDS = PTHREAD_KEYS_MAX + 100 };
#endif

#define CALL(name) ((__typeof__(&(name)))dlsym(library, #name))

static void finalize(ebb_thread *, void *, void *runs) { ++*(int *)runs; }

// Returns NULL if all went well.
static void *load_use_and_unload(void *path) {
  void *library = dlopen(path, RTLD_NOW), *frame[3];
  ebb_heap *heap = library ? CALL(ebb_heap_create_from_text)("heap_max=16M") : NULL;
  ebb_thread *t = heap ? CALL(ebb_attach)(heap) : NULL;
  if (!t) return path;
  int runs = 0;
  // Large enough to start the collector's thread.
  for (int i = 0; i < 2; i++) CALL(ebb_new_slow)(t, dlsym(library, "ebb_bytes_type"), 1100000);
  CALL(ebb_finalizer_add)(t, CALL(ebb_queue_new)(t), finalize, &runs);
  CALL(ebb_roots_push)(t, frame, 1);
  CALL(ebb_collect)(t, EBB_FULL);
  CALL(ebb_run_finalizers)(t);
  CALL(ebb_blocking_enter)(t);
  CALL(ebb_heap_destroy)(heap);
  return dlclose(library) == 0 && runs == 1 ? NULL : path;
}

static void *exit_afterwards(void *path) {
  pthread_exit(load_use_and_unload(path));
  return NULL;  // MinGW does not say that it never comes to this.
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  for (int i = 0; i < ROUNDS; i++) {
    pthread_t id;
    void *failure = load_use_and_unload(argv[1]);
    if (failure || pthread_create(&id, NULL, exit_afterwards, argv[1]) ||
        pthread_join(id, &failure) || failure) {
      printf("round %d failed\n", i);
      return 1;
    }
  }
#ifdef _WIN32
  return 0;
#else
  int status = -1;
  if (fork() == 0) _exit(0);
  return wait(&status) < 0 || status != 0;
#endif
}
