#include "client.h"

#include <dlfcn.h>

static void *volatile globals[4];
static void **outside;  // From malloc.

static void *holding(void **holder, void *held) {
  *holder = held;
  return holder;
}

static void point_inside(void) {
  globals[0] = (char *)watch('a', GC_malloc(32)) + 32;
  globals[1] = (char *)watch('b', GC_malloc(MIB)) + MIB - 1;
  globals[2] = holding(GC_malloc(8), (char *)watch('c', GC_malloc_atomic(5000)) + 4001);
  globals[3] = holding(GC_malloc_atomic(8), watch('d', GC_malloc(8)));
  watch('e', GC_malloc(32));
}

CLIENT_TEST(any_pointer_into_an_object_keeps_it_unless_its_holder_is_atomic) {
  leave_no_trace(point_inside);
  assert_string_equal(survivors(), "abc");
}

static void hold_from_outside(void) {
  require((outside = calloc(4, sizeof *outside)));
  for (int i = 0; i < 4; i++) outside[i] = watch((char)('a' + i), GC_malloc(8));
}

CLIENT_TEST(malloc_memory_is_a_root_only_while_it_is_added_and_not_excluded) {
  leave_no_trace(hold_from_outside);
  GC_add_roots(outside, outside + 1);
  GC_add_roots(outside + 1, outside + 3);
  assert_string_equal(survivors(), "abc");
  GC_remove_roots(outside, outside + 2);
  assert_string_equal(survivors(), "bc");
  GC_exclude_static_roots(outside + 1, outside + 2);
  assert_string_equal(survivors(), "c");
  GC_clear_roots();
  assert_string_equal(survivors(), "");
}

static void hold_from_plugin(void) {
  void **global = dlsym(dlopen(PLUGIN, RTLD_NOW), "plugin_global");
  require(global);
  *global = watch('p', GC_malloc(8));
}

CLIENT_TEST(a_library_opened_later_is_scanned_unless_no_dls_is_set) {
  leave_no_trace(hold_from_plugin);
  assert_string_equal(survivors(), "p");
  GC_set_no_dls(1);
  assert_string_equal(survivors(), "");
}

static GC_hidden_pointer hidden;
static void hold_from_uncollectable(void) {
  hidden =
      GC_HIDE_POINTER(holding(watch('u', GC_malloc_uncollectable(8)), watch('v', GC_malloc(8))));
}
static void free_hidden(void) { GC_free(GC_REVEAL_POINTER(hidden)); }

CLIENT_TEST(an_uncollectable_object_is_a_root_until_it_is_freed) {
  leave_no_trace(hold_from_uncollectable);
  assert_string_equal(survivors(), "uv");
  leave_no_trace(free_hidden);
  assert_string_equal(survivors(), "");
}

static void drop_a_pair(void) {
  hidden = GC_HIDE_POINTER(holding(GC_malloc(8), GC_malloc(8)));
  globals[1] = GC_malloc(8);  // Keeps their page in use.
}

CLIENT_TEST(a_stale_root_does_not_revive_a_dead_object) {
  leave_no_trace(drop_a_pair);
  GC_gcollect();
  globals[0] = GC_REVEAL_POINTER(hidden);
  GC_gcollect();
  assert_true(GC_is_marked(globals[1]));
  assert_false(GC_is_marked(globals[0]));
}

static void make_typed(void) {
  GC_word bits[2] = {0};
  GC_set_bit(bits, 1);
  GC_set_bit(bits, 99);
  void **small = GC_malloc_explicitly_typed(32, GC_make_descriptor(bits, 4));
  void **array = GC_calloc_explicitly_typed(1000, 24, GC_make_descriptor(bits, 3));
  void **wide = GC_malloc_explicitly_typed(800, GC_make_descriptor(bits, 100));
  void **slots[] = {small + 1, array + 2998, wide + 99, small, array + 2997, wide + 98};
  for (int i = 0; i < 6; i++) *slots[i] = watch((char)('a' + i), GC_malloc(8));
  for (int i = 0; i < 3; i++) globals[i] = slots[i];
}

CLIENT_TEST(only_the_words_in_a_descriptor_are_scanned) {
  leave_no_trace(make_typed);
  assert_string_equal(survivors(), "abc");
}

// More than a gray stack can hold, with heap_max at 32M.
enum { MANY = 150000, ENVIRONMENT = 5 };

static struct GC_ms_entry *push_many(GC_word *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit, GC_word environment) {
  require(environment == ENVIRONMENT);
  for (GC_word i = 0; i < *object; i++) top = GC_MARK_AND_PUSH(outside[i], top, limit, NULL);
  return top;
}

static void make_with_procedure(void) {
  unsigned kind =
      GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(push_many), ENVIRONMENT), 0, 1);
  GC_word *count = globals[0] = GC_generic_malloc(8, (int)kind);
  require((outside = calloc(MANY, sizeof *outside)));
  for (int i = 0; i < MANY; *count = ++i) outside[i] = holding(GC_malloc(8), GC_malloc_atomic(8));
  watch('a', *(void **)outside[0]);
  watch('z', *(void **)outside[MANY - 1]);
}

CLIENT_TEST(a_mark_procedure_may_push_more_than_the_stack_holds) {
  require(setenv("EBB_OPTIONS", "heap_max=32M", 1) == 0);
  leave_no_trace(make_with_procedure);
  assert_string_equal(survivors(), "az");
  for (int i = 0; i < MANY; i++) assert_true(GC_is_marked(*(void **)outside[i]));
}

static void make_self_describing(void) {
  GC_word *object = globals[0] =
      GC_generic_malloc(24, (int)GC_new_kind(GC_new_free_list(), GC_DS_PER_OBJECT, 0, 1));
  object[0] = (GC_word)1 << 61 | GC_DS_BITMAP;
  object[1] = (GC_word)watch('a', GC_malloc(8));
  object[2] = (GC_word)watch('b', GC_malloc(8));
}

CLIENT_TEST(an_object_may_hold_its_own_descriptor) {
  leave_no_trace(make_self_describing);
  assert_string_equal(survivors(), "b");
}

static GC_push_other_roots_proc earlier;
static void push_roots(void) {
  GC_push_all(outside, outside + 1);
  GC_push_all_eager(outside + 1, outside + 2);
  GC_set_mark_bit(outside[2]);
  earlier();
}
static void give_children(void) {
  for (int i = 0; i < 4; i++) holding(outside[i], watch((char)('A' + i), GC_malloc(8)));
}

CLIENT_TEST(a_root_callback_pushes_ranges_and_marks_without_scanning) {
  leave_no_trace(hold_from_outside);
  leave_no_trace(give_children);
  earlier = GC_get_push_other_roots();
  GC_set_push_other_roots(push_roots);
  assert_string_equal(survivors(), "ABabc");
}

static void **tree(int depth) {
  void **node = GC_malloc(16);
  for (int i = 0; depth && i < 2; i++) node[i] = tree(depth - 1);
  return node;
}
static size_t count_marked(void **node) {
  return node ? GC_is_marked(node) + count_marked(node[0]) + count_marked(node[1]) : 0;
}

CLIENT_TEST(several_markers_find_every_object) {
  GC_set_markers_count(4);
  void **root = tree(18);
  assert_int_equal(GC_get_parallel(), 3);
  for (int i = 0; i < 5; i++) {
    GC_gcollect();
    assert_int_equal(count_marked(root), (1 << 19) - 1);
  }
}

static char events[16];
static void note_event(GC_EventType event) { events[strlen(events)] = (char)('0' + event); }
static void note_start(void) { events[0] = GC_get_total_bytes() ? 's' : '?'; }

CLIENT_TEST(callbacks_hear_of_a_collection_in_order) {
  churn(100);
  GC_set_start_callback(note_start);
  GC_set_on_collection_event(note_event);
  GC_gcollect();
  assert_string_equal(events, "s0671289345");
}
