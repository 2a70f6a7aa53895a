// Seeded programs that rewire a graph while collections of every kind fall anywhere.
//
// Objects are found only by walking from the roots, as a program finds them, so nothing but the
// barriers keeps them. A plain model says what each slot on the way must hold.
#include <stdlib.h>

#include "support/support.h"

enum { ROOTS = 32, SLOTS = 4, MAX_WALK = 12 };

typedef struct cell {
  struct cell *slots[SLOTS];
  size_t id;
  char filler[];
} cell;
static const ebb_type cell_type =
    EBB_FLEX_TYPE(cell, filler, slots[0], slots[1], slots[2], slots[3]);

typedef struct walker {
  ebb_thread *t;
  uint64_t seed;
  cell **roots;
  size_t root_ids[ROOTS];  // Id 0 is NULL.
  size_t (*slot_ids)[SLOTS];
  size_t count;
} walker;

static size_t pick(walker *w, size_t bound) { return random_below(&w->seed, bound); }
static size_t id_of(const cell *c) { return c ? c->id : 0; }

static cell *walk(walker *w) {
  size_t root = pick(w, ROOTS);
  cell *at = w->roots[root];
  require(id_of(at) == w->root_ids[root]);
  for (size_t steps = pick(w, MAX_WALK); at && steps > 0; steps--) {
    size_t slot = pick(w, SLOTS);
    require(id_of(at->slots[slot]) == w->slot_ids[at->id][slot]);
    if (at->slots[slot]) at = at->slots[slot];
  }
  return at;
}

static cell *create(walker *w) {
  cell *made = ebb_new_flex(w->t, &cell_type, pick(w, pick(w, 200) ? 200 : 20000));
  require(made);
  made->id = ++w->count;
  for (size_t slot = 0; slot < SLOTS / 2; slot++) {
    made->slots[slot] = walk(w);
    w->slot_ids[made->id][slot] = id_of(made->slots[slot]);
  }
  return made;
}

static void put_anywhere(walker *w, cell *value) {
  cell *holder = walk(w);
  if (holder && pick(w, 50)) {
    size_t slot = pick(w, SLOTS);
    w->slot_ids[holder->id][slot] = id_of(value);
    ebb_store(w->t, &holder->slots[slot], value);
  } else {
    size_t root = pick(w, ROOTS);
    w->root_ids[root] = id_of(value);
    ebb_store(w->t, &w->roots[root], value);
  }
}

// Takes an object out of one slot and puts it in another, perhaps across a safepoint.
static void transplant(walker *w) {
  cell *holder = walk(w);
  if (!holder) return;
  size_t slot = pick(w, SLOTS);
  cell *taken = holder->slots[slot];
  EBB_ROOTS(w->t, taken);
  w->slot_ids[holder->id][slot] = 0;
  ebb_store(w->t, &holder->slots[slot], NULL);
  ebb_safepoint(w->t);
  put_anywhere(w, taken);
}

static void disturb(walker *w) {
  size_t choice = pick(w, 20);
  if (choice < 8)
    ebb_collect(w->t, EBB_YOUNG);
  else if (choice < 10 || !current_mode()->holds)
    collect_fully(w->t);
  else
    ebb_run_to(w->t, (ebb_phase)pick(w, EBB_EVACUATING + 1));
}

// Visits all that the roots reach, with the model's ids as the work list.
static void compare_all(const walker *w) {
  const cell **found = calloc(w->count + 1, sizeof *found);
  size_t *work = calloc(w->count + 1, sizeof *work), waiting = 0;
  require(found && work);
  cell *const *slots = w->roots;
  const size_t *ids = w->root_ids;
  for (size_t width = ROOTS;; width = SLOTS) {
    for (size_t i = 0; i < width; i++) {
      require(id_of(slots[i]) == ids[i] && (!found[ids[i]] || found[ids[i]] == slots[i]));
      if (slots[i] && !found[ids[i]]) work[waiting++] = ids[i];
      found[ids[i]] = slots[i];
    }
    if (waiting == 0) break;
    size_t id = work[--waiting];
    slots = found[id]->slots;
    ids = w->slot_ids[id];
  }
  free(found);
  free(work);
}

typedef struct plan {
  uint64_t next_seed;
  size_t steps, steps_between_collections;
} plan;

static void play(ebb_thread *t, void *data) {
  plan *p = data;
  walker w = {t, __atomic_fetch_add(&p->next_seed, 1, __ATOMIC_RELAXED),
              .roots = new_refs(t, ROOTS), .slot_ids = calloc(p->steps + 1, sizeof *w.slot_ids)};
  require(w.slot_ids);
  EBB_ROOTS(t, w.roots);
  for (size_t i = 0; i < p->steps; i++) {
    if (pick(&w, p->steps_between_collections) == 0) disturb(&w);
    if (pick(&w, 3))
      put_anywhere(&w, create(&w));
    else
      transplant(&w);
  }
  compare_all(&w);
  free(w.slot_ids);
}

TEST_IN_EVERY_MODE("", one_thread_rewires_a_graph) {
  play(t, &(plan){1, scaled(40000), 400});
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > 0);
}

TEST_IN_EVERY_MODE("", threads_rewire_graphs_under_each_others_collections) {
  run_workers(t, 3, play, &(plan){10, scaled(25000), 1000});
  assert_true(stats_of(t).full_collections > 0);
}

TEST_IN_EVERY_MODE("verify=on", threads_rewire_graphs_under_verify) {
  run_workers(t, 2, play, &(plan){20, scaled(4000), 100});
  assert_true(stats_of(t).full_collections > 0);
}

TEST_IN_EVERY_MODE("stacks=conservative", threads_rewire_graphs_with_conservative_stacks) {
  run_workers(t, 2, play, &(plan){30, scaled(15000), 300});
  assert_true(stats_of(t).full_collections > 0);
}

TEST_WITH("stress=3", threads_rewire_graphs_under_stress) {
  run_workers(t, 2, play, &(plan){40, scaled(1500), 300});
  assert_true(stats_of(t).full_collections > 50);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
