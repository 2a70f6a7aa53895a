// A chain of ephemerons, each one's value the next one's key, held by the first key alone. A full
// collection is timed at a quarter of the length and at all of it: in linear time, the cost of a
// link is the same.
#include "../random.h"
#include "feature.h"

typedef enum { FORWARD, BACKWARD, SHUFFLED } Order;

// Which link is made, and stored, at each position.
static int64_t *new_order(int64_t length, Order order) {
  int64_t *links = must(calloc((size_t)length, sizeof *links));
  uint64_t state = RANDOM_SEED;
  for (int64_t i = 0; i < length; i++) {
    int64_t other = order == SHUFFLED ? below(next_random(&state), i + 1) : i;
    links[i] = links[other];
    links[other] = order == BACKWARD ? length - 1 - i : i;
  }
  return links;
}

static int64_t time_chain(Thread *t, int64_t length, Order order, const char *name) {
  void **keys = new_targets(t, length + 1), *first = keys[0];
  ebb_ephemeron **chain = NULL;
  EBB_ROOTS(t, keys, first, chain);
  chain = new_refs(t, (size_t)length);
  int64_t *links = new_order(length, order), alive = 0;
  for (int64_t i = 0; i < length; i++)
    ebb_store(t, &chain[i], must(ebb_ephemeron_new(t, keys[links[i]], keys[links[i] + 1])));
  free(links);
  ebb_collect(t, EBB_FULL);
  keys = NULL;
  int64_t start = now_ns();
  ebb_collect(t, EBB_FULL);
  figure(name, (double)(now_ns() - start) / (double)length);
  for (int64_t i = 0; i < length; i++) alive += ebb_ephemeron_value(t, chain[i]) != NULL;
  if (alive != length) fail("the chain broke");
  return alive;
}

static int64_t time_chains(Thread *t, int64_t length, Order order) {
  time_chain(t, length / 4, order, "quarter_link_ns");
  return time_chain(t, length, order, "link_ns");
}

static int64_t forward(Thread *t, int64_t count) { return time_chains(t, count, FORWARD); }
static int64_t backward(Thread *t, int64_t count) { return time_chains(t, count, BACKWARD); }
static int64_t shuffled(Thread *t, int64_t count) { return time_chains(t, count, SHUFFLED); }

const Feature ephemeron_features[] = {{"ephemerons-forward", forward},
                                      {"ephemerons-backward", backward},
                                      {"ephemerons-shuffled", shuffled},
                                      {NULL, NULL}};
