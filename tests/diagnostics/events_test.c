// The callback and the log.
#include "precise/collect.h"
#include "record/recorder.h"
#undef KIB
#undef MIB

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/support.h"
#include "text_file.h"

#define LOG "events_test.log"

typedef struct {
  size_t counts[EBB_EVENT_LATE + 1];
  ebb_event last[EBB_EVENT_LATE + 1];
  int64_t held_up_ns;
} tally;

static void count_event(const ebb_event *e, void *data) {
  tally *seen = data;
  __atomic_add_fetch(&seen->counts[e->kind], 1, __ATOMIC_RELAXED);
  seen->last[e->kind] = *e;
  if (e->kind <= EBB_EVENT_DELAY) seen->held_up_ns += e->duration_ns;
}

static const char *end_log(ebb_thread *t) {
  assert_ok(ebb_log_to(ebb_heap_of(t), NULL));
  return take_text(LOG);
}

TEST_WITH("pause=none gc_threads=0 log=" LOG, a_young_line_says_what_was_allocated_and_survived) {
  node *list = new_list(t, 64);
  EBB_ROOTS(t, list);
  new_list(t, 3 * 1024 - 64);
  ebb_collect(t, EBB_YOUNG);
  assert_contains(end_log(t),
                  "young 1 (request): 96.0 KiB allocated, 2.0 KiB survived, in one pause; heap ");
}

TEST_WITH("pause=none gc_threads=0 log=" LOG, a_full_line_says_what_is_live) {
  node *list = new_list(t, 4096);
  EBB_ROOTS(t, list);
  ebb_collect(t, EBB_FULL);
  const char *log = end_log(t);
  assert_contains(log, "full 1 (request): marked in ");
  assert_contains(log, " 128.0 KiB live, goal ");
  assert_int_equal(count_in(log, "OVER"), 0);
}

TEST_WITH("gc_threads=0 log=" LOG, young_cycles_that_end_in_one_pause_are_reported_as_one) {
  node *list = new_list(t, 64);
  EBB_ROOTS(t, list);
  pause_record p;
  pause_begin(&p, thread_of(t), CAUSE_REQUEST);
  young_start(&p, CAUSE_REQUEST);
  pause_end(&p);
  new_list(t, 64);
  pause_begin(&p, thread_of(t), CAUSE_REQUEST);
  collect_young_in_pause(&p);
  pause_end(&p);
  const char *log = end_log(t);
  assert_int_equal(count_in(log, "] young "), stats_of(t).young_collections);
  assert_contains(log,
                  "young 1 (request): 4.0 KiB allocated, 2.0 KiB survived, beside the program");
}

static void churn(ebb_thread *t, void *) {
  node *list = NULL;
  EBB_ROOTS(t, list);
  for (int round = 0; round < 8; round++) {
    list = new_list(t, scaled(100000));
    ebb_collect(t, (ebb_collection)(round % 3));
  }
}

TEST_WITH("pause=200us gc_threads=0 log=" LOG, the_log_and_the_callback_agree_with_the_statistics) {
  tally seen = {0};
  ebb_on_event(ebb_heap_of(t), count_event, &seen);
  run_workers(t, 3, churn, NULL);
  ebb_collect(t, EBB_FULL);
  ebb_on_event(ebb_heap_of(t), NULL, NULL);
  ebb_stats stats = stats_of(t);
  const char *log = end_log(t);
  assert_int_equal(seen.counts[EBB_EVENT_PAUSE] + seen.counts[EBB_EVENT_DELAY], stats.pause_count);
  assert_int_equal(seen.held_up_ns, stats.pause_total_ns);
  assert_int_equal(seen.counts[EBB_EVENT_FULL], stats.full_collections);
  assert_int_equal(seen.last[EBB_EVENT_FULL].live_bytes, stats.live_bytes);
  assert_int_equal(count_in(log, "] young "), stats.young_collections);
  assert_int_equal(count_in(log, "] full "), stats.full_collections);
  assert_int_equal(count_in(log, "OVER"), stats.pauses_over_goal);
}

static size_t events_while[2];  // The world runs, or is stopped.

static void note_world(const ebb_event *, void *heap) {
  events_while[claim_read(&((ebb_heap *)heap)->world.claim) >= CLAIM_MOVE]++;
}

TEST_WITH("gc_threads=0", events_come_after_the_world_has_resumed) {
  ebb_on_event(ebb_heap_of(t), note_world, ebb_heap_of(t));
  ebb_collect(t, EBB_FULL);
  ebb_on_event(ebb_heap_of(t), NULL, NULL);
  assert_true(events_while[false] > 0);
  assert_int_equal(events_while[true], 0);
}

TEST_WITH("pause=1ns gc_threads=0 log=" LOG, a_missed_goal_is_explained) {
  ebb_collect(t, EBB_YOUNG);
  assert_contains(end_log(t), "; OVER the goal of 0.000 ms: ");
}

TEST_WITH("pause=10ms log=" LOG, the_summary_has_percentiles) {
  ebb_heap *h = ebb_heap_of(t);
  for (int i = 1; i <= 1000; i++) h->observer->delayed(h, DELAY_BY_PACING, i * 20 * MICROSECOND);
  assert_contains(end_log(t),
                  "pauses: 1000, 10010.000 ms in all; median 10.223 ms, 90% 18.350 ms, "
                  "99% 19.922 ms, 99.9% 20.000 ms, longest 20.000 ms; 500 over the goal");
}

typedef struct {
  sem_t is_running;
  tally seen;
  int id;
  sem_t may_end;
  char log_meanwhile[512];
} latecomer;

// It reaches no safepoint until it has read its own name in the log.
static void dawdle(ebb_thread *t, void *data) {
  latecomer *late = data;
  late->id = thread_of(t)->os_id;
  name_this_thread("slow \"one\"\n");
  sem_post(&late->is_running);
  while (!PEEK(late->seen.counts[EBB_EVENT_LATE])) sched_yield();
  FILE *log = fopen(LOG, "r");
  require(log && fgets(late->log_meanwhile, sizeof late->log_meanwhile, log) && fclose(log) == 0);
  await(t, &late->may_end);  // A thread that has ended has no name.
}

TEST_WITH("pause=10ms gc_threads=0 log=" LOG,
          a_late_thread_is_named_while_it_is_awaited_and_afterwards) {
  latecomer late = {0};
  sem_init(&late.is_running, 0, 0);
  sem_init(&late.may_end, 0, 0);
  ebb_on_event(ebb_heap_of(t), count_event, &late.seen);
  worker *other = start_worker(t, dawdle, &late);
  await(t, &late.is_running);
  ebb_collect(t, EBB_YOUNG);
  sem_post(&late.may_end);
  join_worker(t, other);
  ebb_on_event(ebb_heap_of(t), NULL, NULL);
  char named[128];
  (void)snprintf(named, sizeof named, "waiting: thread %d \"slow \\\"one\\\"\\n\" has not",
                 late.id);
  assert_contains(late.log_meanwhile, THREADS_HAVE_NAMES ? named : "waiting: thread ");
  (void)snprintf(named, sizeof named, "waiting for a thread; thread %d %s", late.id,
                 THREADS_HAVE_NAMES ? "\"slow " : "");
  assert_contains(end_log(t), named);
  assert_int_equal(late.seen.last[EBB_EVENT_PAUSE].late_thread, late.id);
}

TEST_WITH("log=" LOG, a_second_heap_with_the_same_path_gets_a_file_of_its_own) {
  ebb_thread *second = open_heap("log=" LOG);
  ebb_collect(second, EBB_YOUNG);
  close_heap(second);
  assert_contains(take_text(LOG ".1"), "summary: 1 young");
  assert_contains(end_log(t), "summary: 0 young");
}

static bool has_full_device(void) { return access("/dev/full", F_OK) == 0; }

static void exit_with_the_heap_open(ebb_thread *t) {
  ebb_collect(t, EBB_YOUNG);
  exit(0);
}

TEST_WITHOUT_HEAP(exit_writes_the_summary_or_says_why_not) {
  assert_contains(output_of_succeeding("log=stderr", exit_with_the_heap_open), "summary: 1 young");
  if (has_full_device())
    assert_contains(output_of_succeeding("log=/dev/full", exit_with_the_heap_open),
                    "\"/dev/full\" is incomplete: No space left");
}

TEST_WITHOUT_HEAP(an_option_with_a_path_that_cannot_be_written_is_refused) {
  static const char *const options[] = {"log=no/such", "timeline=no/such", "profile=no/such"};
  for (size_t i = 0; i < COUNT_OF(options); i++) {
    assert_null(ebb_heap_create_from_text(options[i]));
    assert_error(EBB_EIO, "cannot write to \"no/such\": No such file");
  }
}

static ebb_status write_one(ebb_thread *t, int which, const char *path, const void *object) {
  ebb_heap *heap = ebb_heap_of(t);
  switch (which) {
    case 0: return ebb_timeline_to(heap, path);
    case 1: return ebb_snapshot_write(t, path);
    case 2: return ebb_census_write(heap, path);
    case 3: return ebb_why_alive_write(object, path);
    case 4: return ebb_profile_write(t, path);
    default: return ebb_log_to(heap, path) == EBB_OK ? ebb_log_to(heap, NULL) : ebb_error();
  }
}

TEST(a_bad_path_or_a_full_disk_gives_eio_and_leaves_the_heap_working) {
  ebb_profile_sample(ebb_heap_of(t), 1024);
  node *list = new_list(t, 10000);
  EBB_ROOTS(t, list);
  for (int which = 0; which < 6; which++) {
    assert_int_equal(write_one(t, which, "no/such", list), EBB_EIO);
    assert_error(EBB_EIO, "No such file");
    if (has_full_device()) {
      assert_int_equal(write_one(t, which, "/dev/full", list), EBB_EIO);
      assert_error(EBB_EIO, "No space left");
    }
    ebb_collect(t, EBB_COMPACT);
    assert_true(is_whole_list(list, 10000));
  }
}

TEST(a_profile_that_was_never_started_is_refused) {
  assert_int_equal(ebb_profile_write(t, NULL_DEVICE), EBB_ESTATE);
}

static void inspect_or_churn(ebb_thread *t, void *turns) {
  if (COUNT(*(int *)turns, 1) > 2) {
    churn(t, NULL);
    return;
  }
  node *list = new_list(t, 10);
  EBB_ROOTS(t, list);
  for (int i = 0; i < 18; i++) require(write_one(t, i % 6, NULL_DEVICE, list) == EBB_OK);
}

TEST_WITH("pause=1ms profile=" NULL_DEVICE " profile_rate=4K",
          all_of_it_works_beside_other_threads) {
  int turns = 0;
  run_workers(t, 4, inspect_or_churn, &turns);
  assert_true(stats_of(t).moved_bytes > 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
