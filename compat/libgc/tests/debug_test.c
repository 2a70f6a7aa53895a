// What a program that is built with GC_DEBUG gets, and the finding of leaks.
#define GC_DEBUG
#include "client.h"

#include <unistd.h>

static void finalize_nothing(void *, void *) {}

CLIENT_TEST(objects_keep_their_contents_kind_and_finalizers) {
  char *text = GC_REALLOC(GC_STRDUP("some words"), 5000);
  assert_string_equal(text, "some words");
  assert_ptr_equal(GC_USR_PTR_FROM_BASE(GC_base(text)), text);
  assert_int_equal(GC_get_kind_and_size(text, NULL), GC_I_PTRFREE);
  GC_finalization_proc before = NULL;
  GC_REGISTER_FINALIZER(text, finalize_nothing, NULL, NULL, NULL);
  GC_REGISTER_FINALIZER(text, NULL, NULL, &before, NULL);
  assert_non_null(before);
  GC_gcollect();
  GC_FREE(text);
}

CLIENT_TEST_PRINTING("written past its end", a_collection_finds_an_overwritten_guard) {
  static char *volatile object;
  object = GC_MALLOC(40);
  object[41] = 0;
  GC_gcollect();
}

CLIENT_TEST_PRINTING("freed twice", a_second_free_is_reported_and_does_no_harm) {
  void *volatile object = GC_MALLOC(40);
  GC_FREE(object);
  GC_FREE(object);
  assert_ptr_not_equal(GC_MALLOC(40), GC_MALLOC(40));
}

static void leak_one_and_free_one(void) {
  require(GC_debug_malloc(13, "careless.c", 7));
  GC_FREE(GC_debug_malloc(14, "careful.c", 8));
}

static void find_leaks(ebb_thread *) {
  GC_set_find_leak(1);
  leave_no_trace(leak_one_and_free_one);
  GC_gcollect();
  GC_gcollect();
}

TEST_WITHOUT_HEAP(a_leak_is_reported_once_with_its_place) {
  const char *output = output_of_succeeding(NULL, find_leaks);
  assert_contains(output, "13 bytes, allocated at careless.c:7\n");
  assert_ptr_equal(strchr(output, '\n') + 1, output + strlen(output));
}

CLIENT_TEST_ABORTING("are not in the same object", arithmetic_that_leaves_its_object_is_refused) {
  void *pointer = GC_malloc(32);
  void *before = GC_post_incr(&pointer, 32);
  assert_ptr_equal(before, GC_base(pointer));
  GC_pre_incr(&pointer, 64);
}

static void say_last_words(const char *message) {
  require(write(STDERR_FILENO, "mine: ", 6) + write(STDERR_FILENO, message, 7) == 13);
}

CLIENT_TEST_ABORTING("mine: GC_free", the_abort_function_gets_the_message) {
  GC_set_abort_func(say_last_words);
  GC_free(&t);
}
