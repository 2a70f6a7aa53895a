// A program with two faults, for docs/diagnostics.md to find: it never forgets a session, and one
// of its threads computes for long stretches with no safepoint.
//
// With any argument, it writes a table of types and two snapshots, and explains one session.
#define _GNU_SOURCE
#include <ebb_debug.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

// ebb's log and timeline show a thread's name on Linux and Windows.
#if defined(__linux__)
#define NAME_THIS_THREAD(name) pthread_setname_np(pthread_self(), name)
#elif defined(_WIN32)
#include <windows.h>
WINBASEAPI HRESULT WINAPI SetThreadDescription(HANDLE thread, PCWSTR name);  // MinGW lacks it.
#define NAME_THIS_THREAD(name) SetThreadDescription(GetCurrentThread(), L"" name)
#else
#define NAME_THIS_THREAD(name) (void)0
#endif

typedef struct session {
  struct session *older;
  char *buffer;
} session;
typedef struct {
  session *current;
} server;

static const ebb_type session_type = EBB_TYPE(session, older, buffer);
static const ebb_type server_type = EBB_TYPE(server, current);

static server *the_server;
static atomic_bool is_done;

static void *checksum(void *heap) {
  NAME_THIS_THREAD("checksum");
  ebb_thread *t = ebb_attach(heap);
  for (volatile unsigned sum = 0, round = 1; !is_done; round++) {
    for (unsigned i = 0; i < (round % 4000 ? 10000 : 20000000); i++) sum = sum * 31 + i;
    ebb_safepoint(t);
  }
  ebb_detach(t);
  return NULL;
}

static void open_session(ebb_thread *t) {
  session *fresh = ebb_new(t, &session_type);
  EBB_ROOTS(t, fresh);
  ebb_store(t, &fresh->buffer, (char *)ebb_new_array(t, &ebb_bytes_type, 200));
  ebb_store(t, &fresh->older, the_server->current);
  ebb_store(t, &the_server->current, fresh);
}

static void serve(ebb_thread *t, int sessions) {
  while (sessions--) {
    open_session(t);
    for (int request = 0; request < 100; request++) ebb_new_array(t, &ebb_bytes_type, 64);
  }
}

int main(int argc, char **argv) {
  (void)argv;
  ebb_heap *heap = ebb_heap_create(NULL);
  ebb_thread *t = heap ? ebb_attach(heap) : NULL;
  pthread_t other;
  if (!t || ebb_root_add(t, &the_server) || pthread_create(&other, NULL, checksum, heap)) {
    (void)fprintf(stderr, "troubled: %s\n", ebb_error_message());
    return 1;
  }
  the_server = ebb_new(t, &server_type);
  serve(t, 50000);
  int failures = argc > 1 && ebb_snapshot_write(t, "before.heapsnapshot");
  serve(t, 50000);
  if (argc > 1)
    failures += ebb_snapshot_write(t, "after.heapsnapshot") || ebb_census_write(heap, "stderr") ||
                ebb_why_alive(the_server->current->older->older->older->buffer);
  is_done = true;
  ebb_detach(t);
  pthread_join(other, NULL);
  ebb_heap_destroy(heap);
  return failures;
}
