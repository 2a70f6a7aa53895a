// soak SEED SECONDS: runs the model test from that seed on, and says how often each rare path ran.
// A seed fixes the options and each thread's choices, but not the schedule, so a failure may take
// several tries to replay: with negative SECONDS the one seed is run again and again.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "reliability/model/model.h"

enum { TURNS = 384 };

int main(int argc, char **argv) {
  char *seed_end = NULL, *seconds_end = NULL;
  uint64_t seed = argc == 3 ? strtoull(argv[1], &seed_end, 10) : 0, runs = 0;
  long seconds = argc == 3 ? strtol(argv[2], &seconds_end, 10) : 0;
  if (!seconds || *seed_end || *seconds_end) {
    (void)fprintf(stderr, "usage: soak SEED SECONDS, both whole numbers\n");
    return 2;
  }
  ebb_stats total = {0};
  time_t start = time(NULL);
  for (; time(NULL) < start + labs(seconds); runs++, seed += seconds > 0)
    run_trial(seed, TURNS, &total);
  printf("seconds=%ld runs=%" PRIu64 " next_seed=%" PRIu64, (long)(time(NULL) - start), runs, seed);
#define TALLY(name) printf(" " #name "=%zu", (size_t)model_tally.name)
#define STAT(name) printf(" " #name "=%" PRIu64, total.name)
  TALLY(steps), TALLY(deaths), TALLY(clearings), TALLY(deliveries), TALLY(resurrections);
  TALLY(refusals), TALLY(settlings), TALLY(forks);
  STAT(young_collections), STAT(full_collections), STAT(evacuated_pages);
  STAT(failed_evacuations), STAT(mark_overflows), STAT(compactions);
  STAT(last_resorts), STAT(pacing_slices);
  printf("\n");
  return 0;
}
