// The calls that few programs use.
#include "client.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile roots[4];

// ---- Abandoning a collection

static int calls_left;
static int stop_later(void) { return calls_left-- <= 0; }

static void make_long_list(void) {
  for (size_t i = 0; i < 2000000; i++) {
    void **head = GC_malloc(8);
    *head = roots[0];
    roots[0] = i ? head : watch('a', head);
  }
  roots[1] = watch('b', GC_malloc(8));
}

CLIENT_TEST_PRINTING("(request): abandoned", a_collection_that_is_abandoned_leaves_no_trace) {
  require(setenv("EBB_OPTIONS", "log=stderr", 1) == 0);
  leave_no_trace(make_long_list);
  GC_word before = GC_get_gc_no();
  calls_left = 2;
  assert_false(GC_try_to_collect(stop_later));
  assert_int_equal(GC_get_gc_no(), before);
  roots[1] = NULL;
  assert_string_equal(survivors(), "a");
}

// ---- Toggle references

static GC_ToggleRefStatus read_state(void *object) { return *(GC_ToggleRefStatus *)object; }

static void make_toggles(void) {
  for (GC_ToggleRefStatus state = GC_TOGGLE_REF_DROP; state <= GC_TOGGLE_REF_WEAK; state++) {
    GC_ToggleRefStatus *object = watch("dsw"[state], GC_malloc_atomic(sizeof *object));
    *object = state;
    require(GC_toggleref_add(object, 1) == GC_SUCCESS);
  }
}

CLIENT_TEST(a_toggle_reference_is_a_root_while_its_function_says_so) {
  GC_set_toggleref_func(read_state);
  leave_no_trace(make_toggles);
  assert_string_equal(survivors(), "s");
  assert_string_equal(survivors(), "s");
}

// ---- Disclaim procedures

static size_t disclaimed;
static int disclaiming_kind;

static int refuse_the_first_time(void *object) {
  require(**(size_t **)object == 7);
  return !disclaimed++;
}

static void make_one_to_disclaim_and_free_one(void) {
  size_t **object = roots[0] = GC_generic_malloc(16, disclaiming_kind);
  *object = GC_malloc_atomic(sizeof **object);
  **object = 7;
  GC_free(GC_generic_malloc(16, disclaiming_kind));
  roots[0] = NULL;
}

CLIENT_TEST(a_disclaim_procedure_sees_only_dead_objects_and_may_keep_one) {
  require(setenv("EBB_OPTIONS", "stress=1000000", 1) == 0);  // Which poisons the dead.
  disclaiming_kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
  GC_register_disclaim_proc(disclaiming_kind, refuse_the_first_time, 1);
  leave_no_trace(make_one_to_disclaim_and_free_one);
  for (int i = 0; i < 4; i++) GC_gcollect();
  assert_int_equal(disclaimed, 2);
}

static void add_to_total(void *object, void *total) { *(size_t *)total += *(size_t *)object; }

static void make_finalized_objects(void) {
  static const struct GC_finalizer_closure closure = {add_to_total, &disclaimed};
  for (size_t i = 1; i <= 1000; i++) *(size_t *)(roots[0] = GC_finalized_malloc(8, &closure)) = i;
}

CLIENT_TEST(a_finalized_object_has_its_closure_run_once) {
  GC_init_finalized_malloc();
  leave_no_trace(make_finalized_objects);
  GC_gcollect();
  GC_gcollect();
  assert_int_equal(disclaimed, 999 * 1000 / 2);
}

CLIENT_TEST(all_finalizers_can_be_run_at_once) {
  size_t *object = roots[0] = GC_malloc(8);
  *object = 5;
  GC_register_finalizer(object, add_to_total, &disclaimed, NULL, NULL);
  GC_finalize_all();
  GC_finalize_all();
  assert_int_equal(disclaimed, 5);
}

// ---- Types

static void make_gcj_object(void) {
  static const GC_word type[] = {0, (GC_word)1 << 62 | GC_DS_BITMAP};
  void **object = roots[0] = GC_gcj_malloc(24, (void *)type);
  object[1] = watch('a', GC_malloc(8));
  object[2] = watch('b', GC_malloc(8));
}

CLIENT_TEST(a_gcj_object_is_scanned_as_its_type_says) {
  GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, NULL);
  leave_no_trace(make_gcj_object);
  assert_string_equal(survivors(), "a");
}

static void grow_typed_array(void) {
  GC_word first = 1;
  void **array = GC_realloc(GC_calloc_explicitly_typed(2, 16, GC_make_descriptor(&first, 2)), 1600);
  array[100] = watch('a', GC_malloc(8));
  array[101] = watch('b', GC_malloc(8));
  roots[0] = array;
}

CLIENT_TEST(a_typed_object_keeps_its_type_when_it_grows) {
  leave_no_trace(grow_typed_array);
  assert_string_equal(survivors(), "a");
}

// ---- Threads

static atomic_size_t turns;
static atomic_bool must_end;

static void *take_turns(void *unused) {
  void *volatile own = watch('a', GC_malloc(8));
  while (!must_end && own) turns++;
  return unused;
}

static pthread_t start_turns(void) {
  pthread_t id;
  require(GC_pthread_create(&id, NULL, take_turns, NULL) == 0);
  while (!turns) sched_yield();
  return id;
}

static bool turns_go_on(void) {
  size_t before = turns;
  usleep(20000);  // Time to do wrong.
  return turns != before;
}

static void end_turns(pthread_t id) {
  must_end = true;
  require(GC_pthread_join(id, NULL) == 0);
}

CLIENT_TEST(the_client_can_stop_the_world) {
  pthread_t id = start_turns();
  GC_stop_world_external();
  assert_false(turns_go_on());
  GC_start_world_external();
  end_turns(id);
}

CLIENT_TEST(a_suspended_thread_stays_so_through_a_collection_and_keeps_its_objects) {
  pthread_t id = start_turns();
  GC_suspend_thread(id);
  assert_string_equal(survivors(), "a");
  assert_true(GC_is_thread_suspended(id));
  assert_false(turns_go_on());
  GC_resume_thread(id);
  end_turns(id);
}

static void *free_and_take_turns(void *unused) {
  GC_free(roots[0]);
  return take_turns(unused);
}

CLIENT_TEST(a_forks_child_knows_what_its_lost_threads_had_freed) {
  pthread_t id;
  int status = -1;
  roots[0] = GC_malloc_uncollectable(16);
  require(GC_pthread_create(&id, NULL, free_and_take_turns, NULL) == 0);
  while (!turns) sched_yield();
  pid_t child = fork();
  GC_gcollect();
  if (child == 0) _exit(GC_is_marked(roots[0]));
  require(waitpid(child, &status, 0) == child && status == 0);
  end_turns(id);
}

static void *volatile *below_the_top;

__attribute__((noinline)) static void leave_an_object_below(void) {
  below_the_top = (void *volatile *)__builtin_frame_address(0) - 8000;
  *below_the_top = roots[0];
  roots[0] = NULL;
}

static void make_one(void) { roots[0] = watch('a', GC_malloc(8)); }
static void lower_the_pointer(void **pointer, void *) { *pointer = (void *)below_the_top; }

// Debian's header is older than this call.
CLIENT_TEST(a_stack_is_scanned_from_where_the_corrector_says) {
  void (*set_corrector)(void (*)(void **, void *)) = dlsym(RTLD_DEFAULT, "GC_set_sp_corrector");
  leave_no_trace(make_one);
  leave_an_object_below();
  set_corrector(lower_the_pointer);
  assert_string_equal(survivors(), "a");
  set_corrector(NULL);
  assert_string_equal(survivors(), "");
}
