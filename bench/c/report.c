#include "report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_FIGURES = 256 };

static struct {
  const char *name;
  double value;
} figures[MAX_FIGURES];
static int figure_count;

void figure(const char *name, double value) {
  if (figure_count == MAX_FIGURES) fail("too many figures");
  figures[figure_count].name = name;
  figures[figure_count++].value = value;
}

void gap_figures(const Gaps *gaps) {
  if (!gaps->total) return;
  figure("p50_us", gaps_quantile(gaps, 0.5));
  figure("p99_us", gaps_quantile(gaps, 0.99));
  figure("p999_us", gaps_quantile(gaps, 0.999));
  figure("p9999_us", gaps_quantile(gaps, 0.9999));
  figure("max_gap_us", (double)gaps->max / 1e3);
}

void report(const char *name, int64_t checksum) {
  printf("%s checksum %" PRId64 "\n{", name, checksum);
  for (int i = 0; i < figure_count; i++)
    printf("%s\"%s\":%.10g", i ? "," : "", figures[i].name, figures[i].value);
  puts("}");
}

void fail(const char *why) {
  fprintf(stderr, "%s\n", why);
  _Exit(1);
}

int positive_argument(int argc, char **argv, int index, int otherwise) {
  if (index >= argc) return otherwise;
  char *end;
  long value = strtol(argv[index], &end, 10);
  if (*end || value < 1 || value > INT_MAX) {
    fprintf(stderr, "'%s' is ", argv[index]);
    fail("not a positive whole number");
  }
  return (int)value;
}
