// The quick form of the mixed programs. Less headroom lets small heaps show what large ones would.
#include "reliability/mix/mix.h"

TEST_WITHOUT_HEAP(nothing_grows_faster_than_the_job_whichever_feature_leads) {
  for (uint64_t seed = 0; seed < (is_sanitized() ? 1 : FEATURES); seed++)
    assert_null(mix_find_fault(seed, is_sanitized() ? 128 * KIB : 2 * MIB, "headroom=50%", false));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
