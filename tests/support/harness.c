// The list of tests, the modes, and the heap that each test is given.
#include "precise/collect.h"

#include "support/harness.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/graph.h"

enum { MAX_CASES = 1024, MAX_TEXT = 256, WATCHDOG_SECONDS = 240 };

// On a busy machine a real goal would now and then put off a move that a test counts on.
#define NO_HURRY "pause=100s"

static const test_mode plain_mode = {"", NO_HURRY, .moves = true};
static const test_mode modes[] = {
    {"stopped", "pause=none", .moves = true},
    {"concurrent", "pause=1ms gc_threads=2", .moves = true},
    {"incremental", "pause=1ms gc_threads=0", .moves = true, .ages_graphs = true},
    {"held", NO_HURRY, .moves = true, .ages_graphs = true, .holds = true},
    {"compacting", NO_HURRY, .moves = true, .ages_graphs = true, .compacts = true},
    {"unmoving", "moving=off", .moves = false},
};

typedef struct test_case {
  char name[MAX_TEXT];
  test_body *body;
  const char *options;
  const test_mode *mode;
  int line;
  ebb_thread *thread;
  ebb_roots_mark no_roots;
} test_case;

static test_case cases[MAX_CASES];
static size_t case_count;
static const test_mode *running_mode = &plain_mode;
static const char *running_test;
static _Atomic int64_t soft_clock_ms;

// In the order of the file, though MinGW runs constructors backwards.
static void add_case(const char *name, test_case added) {
  require(case_count < MAX_CASES);
  (void)snprintf(added.name, MAX_TEXT, "%s%s%s", name, *added.mode->name ? "/" : "",
                 added.mode->name);
  size_t place = case_count++;
  for (; place && cases[place - 1].line > added.line; place--) cases[place] = cases[place - 1];
  cases[place] = added;
}

void register_test(const char *name, test_body *body, const char *options, bool in_every_mode,
                   int line) {
  for (size_t i = 0; i < (in_every_mode ? COUNT_OF(modes) : 1); i++)
    add_case(name, (test_case){.body = body,
                               .options = options,
                               .mode = in_every_mode ? &modes[i] : &plain_mode,
                               .line = line});
}

static int set_up(void **state) {
  test_case *test = *state;
  start_watchdog(WATCHDOG_SECONDS);
  running_mode = test->mode;
  running_test = test->name;
  if (!test->options) return 0;
  char options[MAX_TEXT];
  (void)snprintf(options, sizeof options, "%s %s", test->mode->options, test->options);
  test->thread = open_heap(options);
  test->no_roots = ebb_roots_save(test->thread);
  return 0;
}

static void run_case(void **state) {
  test_case *test = *state;
  test->body(test->thread);
}

static int tear_down(void **state) {
  test_case *test = *state;
  if (!test->thread) return 0;
  ebb_roots_restore(test->thread, test->no_roots);  // A failed assertion jumps over root frames.
  ebb_status verdict = ebb_verify(test->thread);
  if (verdict != EBB_OK) print_error("%s\n", ebb_error_message());
  close_heap(test->thread);
  return verdict != EBB_OK;
}

int run_all_tests(int argc, char **argv) {
  static struct CMUnitTest tests[MAX_CASES];
  for (size_t i = 0; i < case_count; i++)
    tests[i] = (struct CMUnitTest){cases[i].name, run_case, set_up, tear_down, &cases[i]};
  (void)setvbuf(stdout, NULL, _IOLBF, BUFSIZ);  // A crash then shows which test it was in.
  if (argc > 1) cmocka_set_test_filter(argv[1]);
  return _cmocka_run_group_tests(argv[0], tests, case_count, NULL, NULL) != 0;
}

const char *current_test(void) { return running_test; }
const test_mode *current_mode(void) { return running_mode; }

void move_everything(ebb_thread *t) {
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_run_to(t, EBB_IDLE);
}

// As `stress` does. EBB_COMPACT moves only what it gains by.
void compact_everything(ebb_thread *t) {
  pause_record p;
  pause_begin(&p, thread_of(t), CAUSE_STRESS);
  collect_and_compact(&p, false);
  pause_end(&p);
}

// Another thread may begin a new cycle meanwhile, and black may hold white until that has marked.
static void check_final_marks(ebb_thread *t) {
  const ebb_heap *h = ebb_heap_of(t);
  uint64_t cycle = h->full.started;
  bool had_ended = h->space.phase == PHASE_PROCESSING;
  bool holds = ebb_no_black_to_white(t);
  require(holds || !had_ended || h->full.started != cycle);
}

void collect_fully(ebb_thread *t) {
  if (running_mode->compacts) compact_everything(t);
  if (!running_mode->compacts && !running_mode->holds) ebb_collect(t, EBB_FULL);
  if (!running_mode->holds) return;
  for (ebb_phase phase = EBB_MARK_STARTED; phase <= EBB_EVACUATING; phase++) {
    ebb_run_to(t, phase);
    if (phase == EBB_MARK_ENDED) check_final_marks(t);
  }
  ebb_run_to(t, EBB_IDLE);
}

bool suits_the_mode(bool has_moved) {
  return has_moved ? running_mode->moves : !running_mode->holds && !running_mode->compacts;
}

ebb_stats stats_of(ebb_thread *t) { return ebb_heap_stats(ebb_heap_of(t)); }

static int64_t read_soft_clock(void) { return soft_clock_ms; }

void advance_soft_clock(int64_t milliseconds) { soft_clock_ms += milliseconds; }

ebb_thread *open_heap(const char *options) {
  ebb_options parsed = {.soft_clock = read_soft_clock};
  require(ebb_options_parse(&parsed, options) == EBB_OK);
  ebb_heap *heap = ebb_heap_create(&parsed);
  require(heap);
  ebb_thread *t = ebb_attach(heap);
  require(t);
  return t;
}

void close_heap(ebb_thread *t) {
  ebb_heap *heap = ebb_heap_of(t);
  ebb_detach(t);
  ebb_heap_destroy(heap);
  forget_graph();
}

#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(bugprone-reserved-identifier)
#endif

bool is_sanitized(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||   \
    defined(TESTS_ARE_EMULATED) || __has_feature(address_sanitizer) || \
    __has_feature(thread_sanitizer)
  return true;
#else
  return false;
#endif
}

void skip_if_sanitized(void) {
  if (is_sanitized()) skip();
}

size_t scaled(size_t count) { return is_sanitized() ? count / 10 : count; }

size_t random_below(uint64_t *state, size_t bound) {
  *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (size_t)(*state >> 32) % bound;
}

_Noreturn void abort_test(const char *condition, const char *file, int line) {
  (void)fprintf(stderr, "%s:%d: required: %s (last error: %s)\n", file, line, condition,
                ebb_error_message());
  (void)fflush(stderr);
  abort();
}

const char *message_unless_ok(ebb_status status) {
  if (status == EBB_OK) return "";
  return *ebb_error_message() ? ebb_error_message() : "a failure with no message";
}

const char *part_or_whole(const char *text, const char *part) {
  return strstr(text, part) ? part : text;
}
