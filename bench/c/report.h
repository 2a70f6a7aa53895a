// What every benchmark program prints: a checksum line, then one JSON line of figures.
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "gaps.h"

void figure(const char *name, double value);  // Keeps `name`, until report.
void gap_figures(const Gaps *gaps);           // None if the clock was never read.
void report(const char *name, int64_t checksum);

_Noreturn void fail(const char *why);
int positive_argument(int argc, char **argv, int index, int otherwise);

#endif
