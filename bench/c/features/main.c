// Usage: features NAME [SCALE]
#include "feature.h"

enum { MILLION = 1000000 };

#ifdef USE_BOEHM
static const Feature *const lists[] = {lifetime_features, NULL};
#else
static const Feature *const lists[] = {lifetime_features, ephemeron_features, young_features,
                                       lock_features,     tight_features,     NULL};
#endif

static const Feature *find(const char *name) {
  for (const Feature *const *list = lists; *list; list++)
    for (const Feature *feature = *list; feature->name; feature++)
      if (strcmp(feature->name, name) == 0) return feature;
  fail("usage: features NAME [SCALE]; bench/README.md lists the names");
}

int main(int argc, char **argv) {
  const Feature *feature = find(argc > 1 ? argv[1] : "");
  int64_t count = (int64_t)MILLION * positive_argument(argc, argv, 2, 1);
  Thread *t = peer_init();
  int64_t start = now_ns(), seen = feature->run(t, count);
  figure("wall_ms", (double)(now_ns() - start) / 1e6);
  peer_figures(t);
  // In thousands, since a conservative collector may keep a few objects.
  report(feature->name, (seen + 500) / 1000);
}
