// Usage: workloads NAME [SCALE [ARGUMENT]]
#include "workload.h"

static const struct {
  const char *name;
  Workload *run;
  int argument;
} workloads[] = {
    {"trees", trees, 0},
    {"gcbench", gcbench, 0},
    {"ring", ring, 0},
    {"cache", cache, 0},
    {"persistent", persistent, 0},
    {"rewire", rewire, 0},
    {"buffers", buffers, 0},
    {"parse", parse, 0},
    {"pipeline", pipeline, 0},
    {"phases", phases, 0},
    {"tables", tables, 0},
    {"lists", lists, 0},
    {"timers", timers, 0},
    {"threads", threads, 2},
    {"array", array, 0},
    {"fragment", fragment, 60},
    {"beside", beside, 60},
    {"documents", documents, 0},
    {"server", server, 0},
    {"hamt", hamt, 0},
};

static Job job;

int main(int argc, char **argv) {
  for (size_t i = 0; argc > 1 && i < sizeof workloads / sizeof *workloads; i++) {
    if (strcmp(argv[1], workloads[i].name) != 0) continue;
    job.scale = positive_argument(argc, argv, 2, 1);
    job.argument = positive_argument(argc, argv, 3, workloads[i].argument);
    Thread *t = peer_init();
    int64_t start = job.gaps.last = now_ns();
    int64_t checksum = workloads[i].run(t, &job);
    figure("wall_ms", (double)(now_ns() - start) / 1e6);
    gap_figures(&job.gaps);
    peer_figures(t);
    report(argv[1], checksum);
    return 0;
  }
  fail("usage: workloads NAME [SCALE [ARGUMENT]]; bench/README.md lists the names");
}
