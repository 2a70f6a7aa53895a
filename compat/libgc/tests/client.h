// What the tests of libgc.so.1 share. The library starts once per process, so each test runs in a
// child of its own, where it has not started yet.
#ifndef LIBGC_TESTS_CLIENT_H
#define LIBGC_TESTS_CLIENT_H

#define _GNU_SOURCE
#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc.h>
#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_pthread_redirects.h>
#include <gc/gc_typed.h>
#include <gc/javaxfc.h>
#include <stdlib.h>
#include <string.h>

#include "support/child.h"

// The child must succeed, and print nothing or `part`.
#define CLIENT_TEST(name) \
  CHILD_TEST(name, assert_string_equal(output_of_succeeding(NULL, name##_child), ""))
#define CLIENT_TEST_PRINTING(part, name)                                          \
  CHILD_TEST(name, const char *output = output_of_succeeding(NULL, name##_child); \
             assert_contains(output, part))
#define CLIENT_TEST_ABORTING(part, name) CHILD_TEST(name, expect_abort(NULL, name##_child, part))
#define CHILD_TEST(name, check)      \
  static test_body name##_child;     \
  TEST_WITHOUT_HEAP(name) { check; } \
  static void name##_child(ebb_thread *t __attribute__((unused)))

// Runs `make` on a thread of its own, so that no stale word on this stack keeps what it makes.
void leave_no_trace(void (*make)(void));

// Watches an object through a disappearing link, under a letter. Returns the object.
void *watch(char letter, void *object);
const char *watched(void);    // Spells the letters of those that are left.
const char *survivors(void);  // The same, after a collection.

void *churn(size_t bytes);  // Allocates that much garbage, of several sizes and kinds.

#endif
