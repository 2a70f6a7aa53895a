// scale [JOB]: runs each large job at a quarter of its size and in full, and fails if its cost
// grows twice as fast as the job. The largest needs 16 GiB of memory.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "reliability/jobs.h"

static const struct {
  const char *name, *unit;
  void (*run)(ebb_thread *t, size_t size);
  size_t size, unit_size;
} jobs[] = {
    {"pins", "pins", pin_many, 1000000, 1},
    {"threads", "threads", run_many_threads, 500, 1},
    {"array", "MiB", hold_one_array, 5120, MIB},
    {"heap", "MiB", hold_small_objects, 12288, MIB},
};

static double processor_seconds(void (*run)(ebb_thread *t, size_t size), size_t size) {
  clock_t start = clock();
  ebb_thread *t = open_heap("heap_max=14G");
  run(t, size);
  close_heap(t);
  return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(int argc, char **argv) {
  size_t ran = 0, too_steep = 0;
  for (size_t i = 0; i < COUNT_OF(jobs); i++) {
    if (argc > 1 && strcmp(argv[1], jobs[i].name) != 0) continue;
    double quarter = processor_seconds(jobs[i].run, jobs[i].size / 4 * jobs[i].unit_size);
    double full = processor_seconds(jobs[i].run, jobs[i].size * jobs[i].unit_size);
    printf("%s: %.2f s of processor time for %zu %s, and %.2f s for a quarter of that\n",
           jobs[i].name, full, jobs[i].size, jobs[i].unit, quarter);
    ran++;
    too_steep += full > 8 * quarter;
  }
  if (!ran) (void)fprintf(stderr, "usage: scale [pins|threads|array|heap]\n");
  return !ran || too_steep;
}
