// mixes SEED COUNT [MIB]: the long form of the mixed programs, with default options.
#include <stdio.h>
#include <stdlib.h>

#include "reliability/mix/mix.h"

int main(int argc, char **argv) {
  if (argc < 3) return (void)fprintf(stderr, "usage: mixes SEED COUNT [MIB]\n"), 2;
  uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
  size_t bytes = (argc > 3 ? strtoul(argv[3], NULL, 10) : 16) * MIB, faults = 0;
  for (uint64_t seed = first; seed < first + count; seed++)
    faults += mix_find_fault(seed, bytes, "", true) != NULL;
  printf("%zu faults in %llu programs\n", faults, (unsigned long long)count);
  return faults != 0;
}
