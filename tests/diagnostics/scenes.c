// scenes NAME: does something known to a heap, for a reader to find in what ebb writes. Files go in
// the working folder, and EBB_OPTIONS says which others are wanted.
#define _GNU_SOURCE
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ebb_debug.h"

#ifdef _WIN32
#include <windows.h>
WINBASEAPI HRESULT WINAPI SetThreadDescription(HANDLE thread, PCWSTR name);
#else
#include <sys/wait.h>
#endif

#define ODD_NAME "a \"b\"\\\n\xc3\xa9\xf0\x9f\x8c\x8a\xff"
#define OUT_OF_LINE __attribute__((noinline))
#define MIB ((size_t)1 << 20)

typedef struct link {
  struct link *next;
  void *payload;
  size_t number;
} chain;
typedef struct {
  void *name, *value;
} binding;
typedef struct {
  void *strong, *weak;
} traced;

static void trace(ebb_visitor *v, void *object) {
  ebb_visit(v, &((traced *)object)->strong);
  ebb_visit_weak(v, &((traced *)object)->weak);
}

static const ebb_type chain_type = EBB_TYPE(chain, next, payload);
static const ebb_type bindings_type = EBB_ARRAY_TYPE(binding, name, value);
static const ebb_type traced_type = {EBB_LAYOUT(traced), .trace = trace};

static ebb_heap *heap;
static ebb_thread *t;
static void **globals;

static void need(bool condition, const char *what) {
  if (condition) return;
  (void)fprintf(stderr, "scenes: expected that %s (%s)\n", what, ebb_error_message());
  exit(1);
}

static void set_global(size_t index, void *object) { ebb_store(t, &globals[index], object); }
static void snapshot(const char *path) { need(ebb_snapshot_write(t, path) == EBB_OK, path); }

// Each link is 32 bytes.
static inline __attribute__((always_inline)) chain *new_chain(size_t length) {
  chain *head = NULL;
  EBB_ROOTS(t, head);
  for (chain *fresh; length-- && (fresh = ebb_new(t, &chain_type)); head = fresh)
    fresh->next = head;
  return head;
}

static const ebb_type *new_odd_type(void *owner) {
  return ebb_type_new(t,
                      &(ebb_type_spec){ODD_NAME, .size = 8, .field_count = 1,
                                       .fields = (size_t[]){0}, .field_names = ODD_NAME},
                      owner);
}

// ---- Snapshots

static void visit_extra(ebb_visitor *v, void *slot) { ebb_visit(v, slot); }
static void finalize(ebb_thread *, void *, void *) {}

// A chain's length says which kind of root holds it.
static void roots(void) {
  static void *extra;
  chain *local = new_chain(1);
  EBB_ROOTS(t, local);
  extra = new_chain(2);
  ebb_root_callback_add(t, visit_extra, &extra);
  ebb_open(t, new_chain(3));
  ebb_handle_new(t, new_chain(4));
  ebb_pin(t, new_chain(5));
  ebb_handle *until_old = ebb_handle_new(t, new_chain(6));
  ebb_finalizer_add(t, ebb_handle_get(t, until_old), finalize, NULL);
  ebb_collect(t, EBB_YOUNG);
  ebb_handle_free(t, until_old);
  new_chain(100);
  snapshot("roots.heapsnapshot");
}

static void shapes(void) {
  set_global(0, new_chain(1000));
  set_global(1, ebb_ref_new(t, EBB_WEAK, globals[0], NULL));
  set_global(2, ebb_ref_new(t, EBB_SOFT, new_chain(10), NULL));
  set_global(3, new_chain(1));
  chain *value = new_chain(20);
  set_global(4, ebb_ephemeron_new(t, globals[3], value));
  set_global(5, ebb_new(t, new_odd_type(new_chain(7))));
  value = new_chain(30);
  ebb_store(t, (void **)globals[5], (void *)value);
  set_global(6, ebb_new_array(t, &bindings_type, 1000));
  value = new_chain(40);
  ebb_store(t, &((binding *)globals[6])[999].value, (void *)value);
  set_global(7, ebb_new(t, &traced_type));
  value = new_chain(50);
  ebb_will_change(t, globals[7]);
  *(traced *)globals[7] = (traced){value, globals[0]};
  snapshot("shapes.heapsnapshot");
}

enum { CROWD = 6000 };

static void *crowd_member(size_t index) { return ((void **)globals[0])[index]; }

// Fills the empty places with objects of several sizes, a few of them large.
static void fill_crowd(void) {
  for (size_t i = 0; i < CROWD; i++) {
    if (crowd_member(i)) continue;
    void *member = ebb_new_array(t, &ebb_bytes_type, i % 100 == 99 ? 8000 : i % 5 * 8);
    ebb_store(t, (void **)globals[0] + i, member);
  }
}

static void keep_one_in(size_t stride) {
  for (size_t i = 0; i < CROWD; i++)
    if (i % stride) ebb_store(t, (void **)globals[0] + i, (void *)NULL);
}

static void ids(void) {
  set_global(0, ebb_new_array(t, &ebb_refs_type, CROWD));
  fill_crowd();
  snapshot("first.heapsnapshot");
  keep_one_in(2);
  ebb_collect(t, EBB_FULL);
  fill_crowd();
  snapshot("refilled.heapsnapshot");
  uintptr_t before = (uintptr_t)crowd_member(CROWD / 2);
  keep_one_in(4);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  need((uintptr_t)crowd_member(CROWD / 2) != before, "evacuation moves an object");
  snapshot("evacuated.heapsnapshot");
  before = (uintptr_t)crowd_member(CROWD / 2);
  keep_one_in(8);
  ebb_collect(t, EBB_COMPACT);
  need((uintptr_t)crowd_member(CROWD / 2) != before, "compaction moves an object");
  fill_crowd();
  snapshot("compacted.heapsnapshot");
}

static void phases(void) {
  set_global(0, new_chain(1000));
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    char path[32];
    ebb_run_to(t, phase);
    set_global(phase, new_chain(100));
    (void)snprintf(path, sizeof path, "%d.heapsnapshot", (int)phase);
    snapshot(path);
  }
  ebb_run_to(t, EBB_IDLE);
  need(ebb_verify(t) == EBB_OK, "the heap is sound");
}

static void run_out(void) {
  set_global(0, new_chain(SIZE_MAX));
  printf("%s\n", ebb_error_message());
  set_global(0, NULL);
  need(new_chain(1000), "the heap still works");
}

// ---- The timeline

static sem_t is_attached;
static bool was_missed, has_collected;

static void print_event(const ebb_event *e, void *) {
  if (e->kind == EBB_EVENT_LATE) __atomic_store_n(&was_missed, true, __ATOMIC_RELAXED);
  printf("%d %d %" PRId64 " %" PRId64 " %" PRIu64 "\n", (int)e->kind, e->thread, e->start_ns,
         e->duration_ns, e->bytes_after);
}

static void *dawdle(void *unused) {
#ifdef _WIN32
  SetThreadDescription(GetCurrentThread(), L"a \"b\"\\\né🌊?");
#else
  pthread_setname_np(pthread_self(), ODD_NAME);
#endif
  ebb_thread *self = ebb_attach(heap);
  sem_post(&is_attached);
  while (!__atomic_load_n(&was_missed, __ATOMIC_RELAXED)) sched_yield();
  usleep(50000);  // Except on Linux, the stop has just let everyone run for a moment.
  while (!__atomic_load_n(&has_collected, __ATOMIC_RELAXED)) ebb_safepoint(self);
  ebb_detach(self);
  return unused;
}

static void late(void) {
  pthread_t other;
  ebb_on_event(heap, print_event, NULL);
  sem_init(&is_attached, 0, 0);
  pthread_create(&other, NULL, dawdle, NULL);
  sem_wait(&is_attached);
  ebb_collect(t, EBB_YOUNG);
  __atomic_store_n(&has_collected, true, __ATOMIC_RELAXED);
  pthread_join(other, NULL);
  set_global(0, new_chain(1000));
  ebb_collect(t, EBB_FULL);
}

static void fork_and_exit(void) {
  ebb_collect(t, EBB_YOUNG);
#ifndef _WIN32
  pid_t child = fork();
  if (child) waitpid(child, NULL, 0);
#endif
  ebb_collect(t, EBB_YOUNG);
  exit(0);
}

static void crash(void) {
  ebb_collect(t, EBB_YOUNG);
  _exit(0);
}

// ---- The profile

OUT_OF_LINE void churn(void) {
  for (size_t i = 0; i < 96 * MIB / 32; i++) ebb_new(t, &chain_type);
}
OUT_OF_LINE void hoard(void) { set_global(0, new_chain(16 * MIB / 32)); }
OUT_OF_LINE void splurge(void) {
  for (size_t i = 0; i < 8; i++) set_global(1, ebb_new_array(t, &ebb_bytes_type, 4 * MIB - 8));
}

void allocate(void) {
  ebb_profile_sample(heap, 16384);
  hoard();
  churn();
  splurge();
  ebb_collect(t, EBB_COMPACT);
  ebb_profile_sample(heap, 0);
  churn();
  need(ebb_profile_write(t, "c.pprof") == EBB_OK, "the profile is written");
}

static size_t odd_frames(ebb_thread *, ebb_frame *frames, size_t, void *) {
  frames[0] = (ebb_frame){ODD_NAME, "inner.src", 12};
  frames[1].function = "outer";
  return 2;
}

static void host_frames(void) {
  const ebb_type *type = new_odd_type(NULL);
  ebb_profile_frames(heap, odd_frames, NULL);
  for (size_t i = 0; i < 100; i++) set_global(i % 8, ebb_new(t, type));
  ebb_collect(t, EBB_FULL);
}

// ---- For a debugger

OUT_OF_LINE void stop_here(chain *suspect) { ebb_keep_alive(suspect); }

static void leak(void) {
  set_global(2, new_chain(3));
  ebb_collect(t, EBB_FULL);
  stop_here(((chain *)globals[2])->next);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*play)(void);
  } scenes[] = {{"roots", roots},
                {"shapes", shapes},
                {"ids", ids},
                {"phases", phases},
                {"run_out", run_out},
                {"late", late},
                {"fork", fork_and_exit},
                {"crash", crash},
                {"allocate", allocate},
                {"host_frames", host_frames},
                {"leak", leak}};
  t = ebb_attach(heap = ebb_heap_create(NULL));
  need(t && argc == 2, "there is a heap and a scene");
  ebb_root_add(t, &globals);
  globals = ebb_new_array(t, &ebb_refs_type, 8);
  for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
    if (strcmp(argv[1], scenes[i].name) == 0) scenes[i].play();
  ebb_heap_destroy(heap);
  return 0;
}
