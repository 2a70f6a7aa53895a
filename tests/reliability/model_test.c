// The short form of the model test: see model/model.h. soak.c is the long one.
#include "reliability/model/model.h"

enum { TURNS = 96 };

TEST_WITHOUT_HEAP(threads_see_what_a_plain_model_says_in_every_combination_of_options) {
  ebb_stats total = {0};
  for (uint64_t seed = 0; seed < COMBINATIONS; seed++)
    run_trial(seed, is_sanitized() ? TURNS * 2 / 3 : TURNS, &total);
  assert_true(total.moved_bytes && total.evacuated_pages && total.compactions);
  assert_true(total.last_resorts && total.memory_stalls);
#ifndef __APPLE__  // These come of the failures that wrap.h puts in.
  assert_true(total.failed_evacuations && total.mark_overflows);
#endif
  assert_true(model_tally.deaths && model_tally.clearings && model_tally.deliveries);
  assert_true(model_tally.resurrections && model_tally.refusals);
#ifdef HAS_FORK
  assert_true(model_tally.forks || is_sanitized());
#endif
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
