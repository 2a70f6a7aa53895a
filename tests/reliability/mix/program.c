// A program fills its places with items and replaces them a few times over. Then it drops them all,
// and makes plain garbage until they have gone.
#include <stdio.h>
#include <stdlib.h>

#include "engine/heap.h"
#include "reliability/mix/mix.h"

enum {
  SCALE = 10,
  TURNOVERS = 4,
  IDLE_FRAMES = 200,
  // A small heap has more headroom for its size, which saves it up to two thirds of the marking.
  WORK_RATIO_MOST = 4,
  FREE_WORK_PER_KIB = 128,  // One look at each word that is allocated.
  // A full cycle is due after 32 heapfuls, and what a finalizer keeps needs a second.
  HEAPFULS_MOST = 2 * 32 + 8,
};
#define SPARE_BYTES (40 * MIB)

typedef struct {
  size_t weights[FEATURES], total_weight, item_bytes;
  size_t width, young_deaths;  // For each item that is kept.
  size_t table_percent, idle_threads;
  bool is_queue;  // The oldest item is replaced, and not any.
  char options[128];
} recipe;

typedef struct {
  size_t work_per_kib, live, peak, heapfuls, left;
} outcome;

// Nothing, or any power of four up to the last.
static size_t unusual_amount(uint64_t *random, size_t powers) {
  return random_below(random, 2) ? (size_t)1 << 2 * random_below(random, powers) : 0;
}

static recipe recipe_for(uint64_t seed, const char *options) {
  uint64_t random = seed * UINT64_C(0x9e3779b97f4a7c15) | 1;
  recipe r = {.width = 1 + unusual_amount(&random, 5)};
  for (size_t i = 0; i < FEATURES; i++) {
    r.weights[i] = i == seed % FEATURES ? 1024 : unusual_amount(&random, 6);
    r.total_weight += r.weights[i];
    r.item_bytes += r.weights[i] * (features[i].bytes + r.width * features[i].bytes_per_width);
  }
  r.item_bytes = r.item_bytes / r.total_weight + sizeof(void *);
  r.young_deaths = unusual_amount(&random, 2);
  r.table_percent = unusual_amount(&random, 4);
  r.idle_threads = unusual_amount(&random, 3);
  r.is_queue = random_below(&random, 2);
  (void)snprintf(r.options, sizeof r.options, "pause=1ms gc_threads=%zu %s",
                 random_below(&random, 2), options);
  return r;
}

static void print_recipe(uint64_t seed, const recipe *r) {
  printf("seed %llu: %s; width %zu, %zu die young, tables %zu%%, %zu idle threads, %s;",
         (unsigned long long)seed, r->options, r->width, r->young_deaths, r->table_percent,
         r->idle_threads, r->is_queue ? "in order" : "at random");
  for (size_t i = 0; i < FEATURES; i++)
    if (r->weights[i]) printf(" %s %zu", features[i].name, r->weights[i]);
  printf("\n");
}

// ---- One run

static void stand_idle(ebb_thread *t, void *turns) {
  void *frames[IDLE_FRAMES][3];
  ebb_roots_mark mark = ebb_roots_save(t);
  for (size_t i = 0; i < IDLE_FRAMES; i++) {
    void **slot = ebb_roots_push(t, frames[i], 1);
    *slot = new_node(t, i);
  }
  sem_post(&((baton *)turns)->to_test);
  await(t, &((baton *)turns)->to_worker);
  for (size_t i = 0; i < IDLE_FRAMES; i++) require(((node *)frames[i][2])->number == i);
  ebb_roots_restore(t, mark);
}

static void let_go(job *j, outside_hold *hold) {
  ebb_handle_free(j->t, hold->handle);
  if (hold->pinned) require(ebb_unpin(j->t, hold->pinned) == EBB_OK);
  *hold = (outside_hold){0};
}

static void *make_item(job *j, const recipe *r, outside_hold *hold) {
  size_t i = 0;
  for (size_t roll = random_below(&j->random, r->total_weight); roll >= r->weights[i];)
    roll -= r->weights[i++];
  void *item = features[i].make(j, hold);
  require(item);
  return item;
}

static size_t memory_in_use(const job *j) {
  return stats_of(j->t).committed_bytes + tally.native_bytes;
}

// Returns the most memory that it saw in use.
static size_t replace_items(job *j, const recipe *r, size_t count, bool is_in_order) {
  size_t peak = 0;
  for (size_t i = 0; i < count; i++) {
    size_t place = is_in_order ? i % j->places : random_below(&j->random, j->places);
    for (size_t tries = 0; tries <= r->young_deaths; tries++) {
      let_go(j, &j->holds[place]);
      ebb_store(j->t, &j->roots.items[place], make_item(j, r, &j->holds[place]));
    }
    if (i % (count / 1000 + 1) == 0 && memory_in_use(j) > peak) peak = memory_in_use(j);
  }
  return peak;
}

// How many times over the heap had to be filled before all duties had run, unasked.
static size_t heapfuls_until_all_have_gone(job *j, size_t heapful) {
  size_t count = 0;
  for (size_t place = 0; place < j->places; place++) let_go(j, &j->holds[place]);
  require(ebb_root_range_remove(j->t, &j->roots) == EBB_OK);
  for (; tally.duties && count <= HEAPFULS_MOST; count++) {
    for (size_t made = 0; made < heapful; made += 4 * KIB)
      new_refs(j->t, 1), new_bytes(j->t, 4 * KIB);
    ebb_run_finalizers(j->t);
  }
  return count;
}

static size_t live_after_collecting(job *j) {
  for (int i = 0; i < 2; i++) {
    ebb_collect(j->t, EBB_FULL);
    ebb_run_finalizers(j->t);
  }
  return stats_of(j->t).live_bytes + tally.native_bytes;
}

static void fill_places(job *j, const recipe *r, size_t bytes) {
  require(j->holds &&
          ebb_root_range_add(j->t, &j->roots, sizeof j->roots / sizeof(void *)) == EBB_OK);
  j->roots.items = new_refs(j->t, j->places);
  j->roots.map = ebb_weak_map_new(j->t);
  j->roots.queue = ebb_queue_new(j->t);
  replace_items(j, r, j->places, true);
  size_t length = 1 + bytes / 100 * r->table_percent / (NODE_BYTES + 2 * sizeof(void *));
  j->roots.strong_table = table_of_items(j, length, false);
  j->roots.weak_table = table_of_items(j, length, true);
}

static outcome run(uint64_t seed, const recipe *r, size_t bytes, size_t scale) {
  job j = {open_heap(r->options), seed | 1, r->width, .places = 1 + scale * bytes / r->item_bytes};
  j.holds = calloc(j.places, sizeof *j.holds);
  size_t idle_count = scale * r->idle_threads;
  worker **idle = calloc(idle_count + 1, sizeof *idle);
  baton turns;
  init_baton(&turns);
  require(idle);
  for (size_t i = 0; i < idle_count; i++) idle[i] = start_worker(j.t, stand_idle, &turns);
  for (size_t i = 0; i < idle_count; i++) await(j.t, &turns.to_test);

  tally.work = 0;
  fill_places(&j, r, scale * bytes);
  outcome seen = {.peak = replace_items(&j, r, TURNOVERS * j.places, r->is_queue)};
  seen.work_per_kib = tally.work / ((TURNOVERS + 1) * (r->young_deaths + 1) * scale * bytes / KIB);
  seen.live = live_after_collecting(&j);
  seen.live += entry_bytes(ebb_heap_of(j.t));
  seen.heapfuls = heapfuls_until_all_have_gone(&j, seen.peak + SPARE_BYTES);

  for (size_t i = 0; i < idle_count; i++) sem_post(&turns.to_worker);
  for (size_t i = 0; i < idle_count; i++) join_worker(j.t, idle[i]);
  seen.left = live_after_collecting(&j) + tally.duties;
  close_heap(j.t);
  free(j.holds);
  free(idle);
  return seen;
}

static const char *fault_in(outcome small, outcome large) {
  if (large.work_per_kib > WORK_RATIO_MOST * small.work_per_kib + FREE_WORK_PER_KIB)
    return "the collector's work grows faster than the job";
  if (large.peak / SCALE > small.peak / 4 * 5 || large.peak > 2 * large.live + SPARE_BYTES)
    return "memory grows faster than the job";
  if (small.heapfuls > HEAPFULS_MOST || large.heapfuls > HEAPFULS_MOST)
    return "garbage outlasts its bound";
  return small.left || large.left ? "garbage outlasts a full collection" : NULL;
}

const char *mix_find_fault(uint64_t seed, size_t bytes, const char *options, bool prints) {
  recipe r = recipe_for(seed, options);
  outcome seen[] = {run(seed, &r, bytes, 1), run(seed, &r, bytes, SCALE)};
  const char *fault = fault_in(seen[0], seen[1]);
  if (!fault && !prints) return NULL;
  print_recipe(seed, &r);
  for (size_t i = 0; i < COUNT_OF(seen); i++)
    printf("  work %zu a KiB, peak %zu MiB for %zu live, gone after %zu heapfuls, %zu left\n",
           seen[i].work_per_kib, seen[i].peak / MIB, seen[i].live / MIB, seen[i].heapfuls,
           seen[i].left);
  if (fault) printf("  FAULT: %s\n", fault);
  (void)fflush(stdout);
  return fault;
}
