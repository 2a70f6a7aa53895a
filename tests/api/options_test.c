// Options as text, as a struct and from the environment.
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

static ebb_options parsed(const char *text) {
  ebb_options options = {0};
  assert_ok(ebb_options_parse(&options, text));
  return options;
}

TEST_WITHOUT_HEAP(sizes_take_every_usual_spelling) {
  assert_int_equal(parsed("heap_max=512M").heap_max, 512 * MIB);
  assert_int_equal(parsed("heap_max=512MB").heap_max, 512 * MIB);
  assert_int_equal(parsed("heap_max=512mib").heap_max, 512 * MIB);
  assert_int_equal(parsed("heap_max=512Mi").heap_max, 512 * MIB);
  assert_int_equal(parsed("heap_max = 2 Gi").heap_max, 2048 * MIB);
  assert_int_equal(parsed("heap_max=50 %").heap_max, parsed("heap_max=100%").heap_max / 2);
  assert_int_equal(parsed("heap_max=1.5GiB").heap_max, 1536 * MIB);
  assert_int_equal(parsed("heap_max=8192k").heap_max, 8 * MIB);
  assert_int_equal(parsed("heap_max=16777216").heap_max, 16 * MIB);
}

TEST_WITHOUT_HEAP(a_pause_goal_is_a_time_or_none) {
  assert_int_equal(parsed("pause=1ms").pause_ns, 1000000);
  assert_int_equal(parsed("pause=500us").pause_ns, 500000);
  assert_int_equal(parsed("pause=0.5ms").pause_ns, 500000);
  assert_int_equal(parsed("pause=1s").pause_ns, 1000000000);
  assert_int_equal(parsed("pause=none").pause_ns, EBB_NONE);
  assert_int_equal(parsed("pause=Off").pause_ns, EBB_NONE);
}

TEST_WITHOUT_HEAP(a_word_that_turns_a_file_on_or_off_is_not_taken_for_its_name) {
  assert_string_equal(parsed("log=a log=off").log, "off");
  assert_string_equal(parsed("log=none").log, "off");
  assert_string_equal(parsed("log=0").log, "off");
  assert_string_equal(parsed("log=on").log, "stderr");
  assert_string_equal(parsed("log=./on").log, "./on");
  assert_string_equal(parsed("log=run=1.log").log, "run=1.log");
}

TEST_WITHOUT_HEAP(every_key_reaches_its_field_in_any_letter_case) {
  ebb_options options = parsed(
      "MOVING=Off,stacks=CONSERVATIVE finalizers=manual, gc_threads=3 Verify=ON stress=7 "
      "soft_ms_per_mib=20 log=Some/Path.log");
  assert_int_equal(options.moving, EBB_OFF);
  assert_int_equal(options.stacks, EBB_STACKS_CONSERVATIVE);
  assert_int_equal(options.finalizers, EBB_FINALIZERS_MANUAL);
  assert_int_equal(options.gc_threads, 3);
  assert_int_equal(options.verify, EBB_ON);
  assert_int_equal(options.stress, 7);
  assert_int_equal(options.soft_ms_per_mib, 20);
  assert_string_equal(options.log, "Some/Path.log");
  assert_int_equal(parsed("gc_threads=0").gc_threads, EBB_NONE);
}

TEST_WITHOUT_HEAP(text_may_be_empty_or_come_from_a_file_as_people_save_it) {
  assert_int_equal(parsed("").heap_max, 0);
  assert_int_equal(parsed(" ,, ").heap_max, 0);
  ebb_options options = parsed("\xef\xbb\xbfheap_max=8M\r\n\r\n\tpause=2ms\r\n");
  assert_int_equal(options.heap_max, 8 * MIB);
  assert_int_equal(options.pause_ns, 2000000);
}

TEST_WITHOUT_HEAP(text_changes_only_what_it_names_and_the_last_word_wins) {
  ebb_options options = {.heap_max = 8 * MIB};
  assert_ok(ebb_options_parse(&options, "stress=1 stress=2"));
  assert_int_equal(options.heap_max, 8 * MIB);
  assert_int_equal(options.stress, 2);
}

TEST_WITHOUT_HEAP(bad_text_changes_nothing_and_says_what_is_wrong_and_what_is_accepted) {
  static const struct {
    const char *text, *names, *accepts;
  } cases[] = {
      {"verify=on colour=red", "colour", "heap_max"},
      {"verify=on moving=maybe", "maybe", "off"},
      {"stacks=fuzzy", "fuzzy", "conservative"},
      {"finalizers=never", "never", "manual"},
      {"pause=10", "pause", "ms"},
      {"pause=-1ms", "pause", "ms"},
      {"pause=1e99s", "pause", "ms"},
      {"heap_max=lots", "lots", "M"},
      {"heap_max=12Q", "12Q", "M"},
      {"heap_max=-1", "heap_max", "M"},
      {"heap_max=nan", "heap_max", "M"},
      {"heap_max=99999999999999999999G", "heap_max", "M"},
      {"heap_max=", "heap_max", "M"},
      {"heap_max=101%", "101%", "50%"},
      {"heap_max=0%", "0%", "50%"},
      {"log= heap_max=1G", "log has no value", "stderr"},
      {"log=\nheap_max=1G", "log has no value", "stderr"},
      {"log = heap_max = 1G", "log has no value", "stderr"},
      {"log=run1 off", "unknown option", "heap_max"},
      {"timeline=on", "timeline", "path"},
      {"pause=0", "pause", "none"},
      {"gc_threads=-2", "gc_threads", ""},
      {"gc_threads=1.5", "gc_threads", ""},
      {"stress=99999999999", "stress", ""},
      {"verify", "verify", ""},
      {"=on", "unknown option", "heap_max"},
  };
  static const ebb_options untouched;
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    ebb_options options = untouched;
    if (ebb_options_parse(&options, cases[i].text) == EBB_OK) fail_msg("took %s", cases[i].text);
    assert_error(EBB_EINVAL, cases[i].names);
    assert_error(EBB_EINVAL, cases[i].accepts);
    assert_int_equal(options.verify, EBB_UNSET);
    assert_int_equal(options.heap_max, 0);
  }
}

TEST_WITHOUT_HEAP(a_path_that_is_too_long_is_refused) {
  char text[2 * EBB_PATH_MAX] = "log=";
  memset(text + 4, 'x', EBB_PATH_MAX);
  assert_int_equal(ebb_options_parse(&(ebb_options){0}, text), EBB_EINVAL);
  assert_error(EBB_EINVAL, "log");
}

TEST_WITHOUT_HEAP(a_bad_struct_is_refused_by_the_name_of_its_field) {
  static const struct {
    ebb_options options;
    const char *names;
  } cases[] = {
      {{.heap_max = 100}, "heap_max"},       {{.pause_ns = -5}, "pause"},
      {{.gc_threads = -7}, "gc_threads"},    {{.moving = (ebb_switch)9}, "moving"},
      {{.stacks = (ebb_stacks)9}, "stacks"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    assert_null(ebb_heap_create(&cases[i].options));
    assert_error(EBB_EINVAL, cases[i].names);
  }
}

static uint64_t limit_of(ebb_heap *heap) {
  require(heap);
  uint64_t limit = ebb_heap_stats(heap).heap_max;
  ebb_heap_destroy(heap);
  return limit;
}

TEST_WITHOUT_HEAP(a_heap_can_be_made_from_text_or_from_nothing) {
  assert_int_equal(limit_of(ebb_heap_create_from_text("heap_max=24M")), 24 * MIB);
  assert_true(limit_of(ebb_heap_create(NULL)) > 24 * MIB);
  assert_true(limit_of(ebb_heap_create(&(ebb_options){0})) > 24 * MIB);
  assert_null(ebb_heap_create_from_text("heap_max=big"));
  assert_error(EBB_EINVAL, "big");
}

static void post(ebb_thread *, void *, void *semaphore) { sem_post(semaphore); }

static void use_the_environment(ebb_thread *t) {
  set_variable("EBB_OPTIONS", "heap_max=24M finalizers=manual");
  assert_int_equal(limit_of(ebb_heap_create(NULL)), 24 * MIB);
  assert_int_equal(limit_of(ebb_heap_create_from_text("heap_max=32M")), 32 * MIB);

  baton turns;
  init_baton(&turns);
  t = open_heap("");
  assert_ok(ebb_finalizer_add(t, new_node(t, 0), post, &turns.to_test));
  ebb_collect(t, EBB_FULL);
  await(t, &turns.to_test);
  close_heap(t);

  set_variable("EBB_OPTIONS", "pause=soon");
  assert_null(ebb_heap_create(NULL));
  assert_error(EBB_EINVAL, "EBB_OPTIONS");
  assert_error(EBB_EINVAL, "soon");
}

TEST_WITHOUT_HEAP(the_environment_fills_what_is_unset_except_finalizers) {
  output_of_succeeding(NULL, use_the_environment);
}

static void work_and_fail(ebb_thread *t) {
  make_garbage(t, 20 * MIB);
  ebb_collect(t, EBB_LAST_RESORT);
  assert_null(ebb_new_array(t, &ebb_bytes_type, SIZE_MAX));
}

TEST_WITHOUT_HEAP(the_library_prints_nothing_unasked) {
  assert_string_equal(output_of_succeeding("", work_and_fail), "");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
