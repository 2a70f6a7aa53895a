// The tri-colour checker passes a sound marking and names the edge that breaks an unsound one.
#include <stdio.h>

#include "support/support.h"

static void expect_complaint(ebb_thread *t, const void *source, const void *target) {
  char address[32];
  assert_int_equal(ebb_no_black_to_white(t), 0);
  assert_error(EBB_ECORRUPT, "left");
  (void)snprintf(address, sizeof address, "%p", target);
  assert_error(EBB_ECORRUPT, address);
  (void)snprintf(address, sizeof address, "%p", source);
  if (source) assert_error(EBB_ECORRUPT, address);
}

SCENARIO(the_checker_passes_a_diamond_scanned_once_and_fails_when_its_tip_is_unmarked) {
  build_old_graph(t, "root -> R");
  ebb_collect(t, EBB_FULL);
  uint64_t before = stats_of(t).marked_objects;
  ebb_collect(t, EBB_FULL);
  uint64_t with_only_the_root = stats_of(t).marked_objects - before;
  build_old_graph(t, "R -> A -> S, R -> B -> S");
  before = stats_of(t).marked_objects;

  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(ebb_no_black_to_white(t), 1);
  static const char *const names[] = {"R", "A", "B", "S"};
  for (size_t i = 0; i < 4; i++) assert_int_equal(ebb_color_of(t, named(names[i])), EBB_BLACK);
  node *tip = named("S");
  ebb_set_color(t, tip, EBB_WHITE);
  expect_complaint(t, NULL, tip);
  ebb_set_color(t, tip, EBB_BLACK);
  ebb_run_to(t, EBB_IDLE);
  assert_int_equal(stats_of(t).marked_objects - before, with_only_the_root + 3);
}

SCENARIO(the_checker_names_an_edge_made_without_a_barrier) {
  build_old_graph(t, "root -> R, F*");
  build_old_graph(t, "root -> A -> X");
  node *scanned = named("R"), *unscanned = named("A"), *hidden = named("X");
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_scan_object(t, scanned);
  scanned->left = hidden;
  unscanned->left = NULL;
  ebb_run_to(t, EBB_MARK_DRAINED);
  expect_complaint(t, scanned, hidden);
  scanned->left = NULL;
  assert_int_equal(ebb_no_black_to_white(t), 1);
}

SCENARIO(the_checker_names_an_edge_from_a_live_object_to_one_merely_kept) {
  build_old_graph(t, "root -> R -> A -> X, F* -> X");
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(ebb_no_black_to_white(t), 1);
  ebb_set_color(t, named("A"), EBB_KEPT);
  expect_complaint(t, named("R"), named("A"));
  ebb_set_color(t, named("A"), EBB_BLACK);
  assert_int_equal(ebb_no_black_to_white(t), 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
