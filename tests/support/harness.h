// Runs each test under cmocka on a heap of its own, and verifies that heap afterwards.
//
//   TEST(name) { ... }                        `t` is attached to a heap whose pause goal is very
//   long TEST_WITH("heap_max=8M", name) { ... }    the same, with options TEST_IN_EVERY_MODE("",
//   name) { ... }      once in each mode, with these options added TEST_WITHOUT_HEAP(name) { ... }
//   `t` is NULL
//
// A test program takes one optional argument: a pattern, with * and ?, for the tests to run.
#ifndef SUPPORT_HARNESS_H
#define SUPPORT_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ebb.h"
#include "ebb_debug.h"
#include "support/host.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef void test_body(ebb_thread *t);

// One way of running the collector, which must make no difference to a program.
typedef struct test_mode {
  const char *name;
  const char *options;
  bool moves;
  bool ages_graphs;  // A graph is old by the time that it is built.
  bool holds;        // collect_fully stops at each phase, and evacuates all that it can.
  bool compacts;     // collect_fully compacts, and moves all that it can.
} test_mode;

#define TEST(name) TEST_WITH("", name)
#define TEST_WITH(options, name) DEFINE_TEST(options, false, name)
#define TEST_IN_EVERY_MODE(options, name) DEFINE_TEST(options, true, name)
#define TEST_WITHOUT_HEAP(name) DEFINE_TEST(NULL, false, name)
#define DEFINE_TEST(options, in_every_mode, name)                  \
  static test_body name;                                           \
  __attribute__((constructor)) static void register_##name(void) { \
    register_test(#name, name, options, in_every_mode, __LINE__);  \
  }                                                                \
  static void name(ebb_thread *t __attribute__((unused)))

void register_test(const char *name, test_body *body, const char *options, bool in_every_mode,
                   int line);
int run_all_tests(int argc, char **argv);

const char *current_test(void);
const test_mode *current_mode(void);
// One full collection, in the way of the current mode.
void collect_fully(ebb_thread *t);
// Whole collections that move every object that they can: by evacuation, and by compaction.
void move_everything(ebb_thread *t);
void compact_everything(ebb_thread *t);
// Something moved if the mode is sure to move objects, and nothing did if it never does.
#define assert_moved_as_the_mode_says(has_moved) assert_true(suits_the_mode(has_moved))
bool suits_the_mode(bool has_moved);
ebb_stats stats_of(ebb_thread *t);

// A heap for a test to manage itself. Its soft clock moves only by advance_soft_clock.
ebb_thread *open_heap(const char *options);
void close_heap(ebb_thread *t);
void advance_soft_clock(int64_t milliseconds);

// Sanitizers slow a program, add to its memory and reserve terabytes. An emulator counts as one.
bool is_sanitized(void);
void skip_if_sanitized(void);
size_t scaled(size_t count);  // A tenth under sanitizers.

// The next number of a seeded sequence, in [0, bound).
size_t random_below(uint64_t *state, size_t bound);

// An assertion for any thread and for callbacks, which cmocka's may not jump out of. It aborts.
#define require(condition) ((condition) ? (void)0 : abort_test(#condition, __FILE__, __LINE__))
_Noreturn void abort_test(const char *condition, const char *file, int line);

#define assert_ok(call) assert_string_equal(message_unless_ok(call), "")
#define assert_contains(text, part) assert_string_equal(part_or_whole(text, part), part)
// The thread's last failure has this status, and a message that contains `part`.
#define assert_error(status, part)              \
  do {                                          \
    assert_int_equal(ebb_error(), status);      \
    assert_contains(ebb_error_message(), part); \
  } while (0)
const char *message_unless_ok(ebb_status status);
const char *part_or_whole(const char *text, const char *part);

#endif
