// Seeded random programs, run on the heap and on a plain model of it.
//
// The model divides its objects as a full collection must. LIVE is what the roots reach through
// slots, soft references and the values of ephemerons with live keys. KEPT is what finalizable
// objects then reach, through references of every strength too. The rest is DEAD. After each exact
// collection the heap must agree on who died, what was cleared and delivered, and what was run.
//
// Between those, young and held collections fall anywhere. They change no outcome, because every
// object is rooted until the round ends.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/support.h"

enum { OBJECTS = 300, ROOTS = 24, SLOTS = 3, ROUNDS = 12, STEPS = 250, NONE = -1 };

typedef enum kind { SOFT, WEAK, PHANTOM, EPHEMERON, PLAIN, TRACED, UNUSED } kind;
typedef enum set { DEAD, KEPT, LIVE } set;

// Any object but an ephemeron. Only a reference uses `ref`.
typedef struct cell {
  ebb_ref ref;
  void *slots[SLOTS];
  size_t id;
  char filler[];
} cell;

static void trace_cell(ebb_visitor *v, void *object) {
  for (size_t i = 0; i < SLOTS; i++) ebb_visit(v, &((cell *)object)->slots[i]);
}

static const ebb_type plain_type = EBB_FLEX_TYPE(cell, filler, slots[0], slots[1], slots[2]);
static const ebb_type traced_type = {EBB_FLEX_LAYOUT(cell, filler), .trace = trace_cell};
static const ebb_type reference_type = EBB_REF_TYPE(cell, slots[0], slots[1], slots[2]);

typedef struct model {
  kind kind;
  set set;
  int slots[SLOTS];
  int target, value;  // A referent or key, and an ephemeron's value.
  int pins, finalizers, cleaners, hashes;
  int pending_finalizers;
  int runs_owed, deliveries_owed;
  uint32_t hash;
  uintptr_t pinned_at;
  ebb_handle *watch;
} model;

static struct {
  ebb_thread *t;
  uint64_t seed, first_seed;
  model objects[OBJECTS];
  int roots[ROOTS];
  ebb_handle *handles[ROOTS];  // The odd roots.
  struct {
    void *slots[ROOTS];  // The even roots.
    void *this_round[OBJECTS];
    ebb_queue *queue;
  } held;
  size_t deaths, clearings, finalizations, kept_references;
} world;

#define agree(condition, id)                                                              \
  do {                                                                                    \
    if (!(condition))                                                                     \
      fail_msg("seed %d, object %d: expected %s", (int)world.first_seed, id, #condition); \
  } while (0)

static int pick(size_t bound) { return (int)random_below(&world.seed, bound); }
static model *model_of(int id) { return &world.objects[id]; }
static bool is_reference(const model *m) { return m->kind <= PHANTOM; }

static void *address_of(int id) {
  return id == NONE ? NULL : ebb_handle_get(world.t, model_of(id)->watch);
}

// ---- The model's collector

static bool add_to(set wanted, int id) {
  if (id == NONE || model_of(id)->set != DEAD) return false;
  model_of(id)->set = wanted;
  return true;
}

static void close_set(set wanted, bool retains_soft) {
  for (bool grew = true; grew;) {
    grew = false;
    for (model *m = world.objects; m < world.objects + OBJECTS; m++) {
      if (m->kind == UNUSED || m->set == DEAD) continue;
      if (m->kind == EPHEMERON && m->target != NONE && model_of(m->target)->set != DEAD)
        grew |= add_to(wanted, m->value);
      if (m->set != wanted) continue;
      for (size_t i = 0; i < SLOTS; i++) grew |= add_to(wanted, m->slots[i]);
      if (is_reference(m) && (wanted == KEPT || (m->kind == SOFT && retains_soft)))
        grew |= add_to(wanted, m->target);
    }
  }
}

static void divide(bool retains_soft) {
  for (int id = 0; id < OBJECTS; id++) {
    model *m = model_of(id);
    m->set = m->pins || m->pending_finalizers ? LIVE : DEAD;
  }
  for (size_t i = 0; i < ROOTS; i++) add_to(LIVE, world.roots[i]);
  close_set(LIVE, retains_soft);
  for (int id = 0; id < OBJECTS; id++)
    if (model_of(id)->finalizers) add_to(KEPT, id);
  close_set(KEPT, retains_soft);
}

static bool is_to_be_cleared(const model *m) {
  if (m->target == NONE || m->set == DEAD) return false;
  set target = model_of(m->target)->set;
  if (m->kind == EPHEMERON) return target == DEAD;
  return m->set == LIVE && (m->kind == PHANTOM ? target == DEAD : target != LIVE);
}

static void collect_model(bool retains_soft) {
  divide(retains_soft);
  for (model *m = world.objects; m < world.objects + OBJECTS; m++) {
    if (m->kind == UNUSED) continue;
    world.kept_references += is_reference(m) && m->set == KEPT;
    if (is_to_be_cleared(m)) {
      m->target = m->value = NONE;
      m->deliveries_owed += is_reference(m);
      world.clearings++;
    }
    if (m->set != LIVE) {
      m->pending_finalizers += m->finalizers;
      m->runs_owed += m->finalizers;
      m->finalizers = 0;
    }
    if (m->set == DEAD) {
      m->runs_owed += m->cleaners;
      m->cleaners = 0;
    }
  }
}

// ---- Comparing

static void note_cleaning(ebb_thread *, void *data) { require(((model *)data)->runs_owed-- > 0); }

static void note_finalization(ebb_thread *t, void *object, void *data) {
  model *m = data;
  require(m->pending_finalizers-- > 0 && object == ebb_handle_get(t, m->watch));
  note_cleaning(t, m);
  world.finalizations++;
}

static void compare_object(int id) {
  const model *m = model_of(id);
  ebb_thread *t = world.t;
  cell *object = address_of(id);
  agree(object, id);
  agree(!m->pins || disguised(object) == m->pinned_at, id);
  agree(!m->hashes || ebb_hash(t, object) == m->hash, id);
  if (m->kind == EPHEMERON) {
    agree(ebb_ephemeron_key(t, (void *)object) == address_of(m->target), id);
    agree(ebb_ephemeron_value(t, (void *)object) == address_of(m->value), id);
    return;
  }
  require(object);
  agree(object->id == (size_t)id, id);
  for (size_t i = 0; i < SLOTS; i++) agree(object->slots[i] == address_of(m->slots[i]), id);
  if (is_reference(m))
    agree(ebb_ref_refers_to(t, &object->ref, address_of(m->target)), id);
  else
    agree(has_pattern(object->filler, ebb_length(object), (size_t)id), id);
}

static void compare_with_model(void) {
  for (cell *ref; (ref = (cell *)ebb_queue_poll(world.t, world.held.queue));)
    model_of((int)ref->id)->deliveries_owed--;
  for (int id = 0; id < OBJECTS; id++) {
    model *m = model_of(id);
    if (m->kind == UNUSED) continue;
    agree(m->deliveries_owed == 0, id);
    agree(is_gone(world.t, m->watch) == (m->set == DEAD), id);
  }
  for (int id = 0; id < OBJECTS; id++)
    if (model_of(id)->kind != UNUSED && model_of(id)->set != DEAD) compare_object(id);
  for (int i = 0; i < ROOTS; i++) {
    void *root = i % 2 ? ebb_handle_get(world.t, world.handles[i]) : world.held.slots[i];
    agree(root == address_of(world.roots[i]), world.roots[i]);
  }
}

static void bury_the_dead(void) {
  for (model *m = world.objects; m < world.objects + OBJECTS; m++) {
    if (m->kind == UNUSED || m->set != DEAD) continue;
    ebb_handle_free(world.t, m->watch);
    m->kind = UNUSED;
    world.deaths++;
  }
}

static void run_finalizers(void) {
  ebb_run_finalizers(world.t);
  for (int id = 0; id < OBJECTS; id++) agree(model_of(id)->runs_owed == 0, id);
}

// ---- The program

// Any object will do, even one that only a finalizer reaches, since a weak handle yields it.
static int pick_object(void) {
  int id = pick(OBJECTS);
  return model_of(id)->kind == UNUSED ? NONE : id;
}

static void *make(kind wanted, int target, int value) {
  ebb_thread *t = world.t;
  if (wanted == EPHEMERON) return ebb_ephemeron_new(t, address_of(target), address_of(value));
  if (wanted <= PHANTOM)
    return ebb_ref_new_as(t, &reference_type, (ebb_strength)wanted, address_of(target),
                          world.held.queue);
  size_t length = (size_t)pick(pick(16) ? 100 : pick(4) ? 8000 : 100000);
  return ebb_new_flex(t, wanted == TRACED ? &traced_type : &plain_type, length);
}

static void set_slot(int id, int slot, int value) {
  model *m = model_of(id);
  cell *object = address_of(id);
  void *address = address_of(value), **place = &object->slots[slot];
  m->slots[slot] = value;
  switch (m->kind == TRACED ? 0 : pick(5)) {
    case 0:
      ebb_will_change(world.t, object);
      *place = address;
      break;
    case 1: require(ebb_cas(world.t, place, *place, address)); break;
    case 2: ebb_copy_refs(world.t, place, &address, 1); break;
    default: ebb_store(world.t, place, address);
  }
}

static void create(int id) {
  int target = pick_object(), value = pick_object();
  kind wanted = target == NONE || pick(3) == 0 ? PLAIN : (kind)pick(UNUSED);
  model *m = model_of(id);
  cell *object = make(wanted, target, value);
  require(object);
  *m = (model){wanted,
               LIVE,
               {NONE, NONE, NONE},
               wanted <= EPHEMERON ? target : NONE,
               wanted == EPHEMERON ? value : NONE,
               .runs_owed = m->runs_owed,
               .watch = ebb_weak_handle_new(world.t, object)};
  world.held.this_round[id] = object;
  if (wanted != EPHEMERON) object->id = (size_t)id;
  if (wanted > EPHEMERON) fill_pattern(object->filler, ebb_length(object), (size_t)id);
}

static void set_root(int root, int id) {
  world.roots[root] = id;
  if (root % 2 == 0) {
    world.held.slots[root] = address_of(id);
    return;
  }
  if (world.handles[root]) ebb_handle_free(world.t, world.handles[root]);
  world.handles[root] = ebb_handle_new(world.t, address_of(id));
}

static void toggle_pin(model *m, void *object) {
  m->pinned_at = disguised(object);
  m->pins = !m->pins;
  require((m->pins ? ebb_pin : ebb_unpin)(world.t, object) == EBB_OK);
}

static void act_on(int id) {
  model *m = model_of(id);
  ebb_thread *t = world.t;
  int action = pick(40);
  if (action < (m->pins ? 20 : 1)) {
    toggle_pin(m, address_of(id));
  } else if (action <= 3) {
    m->finalizers++;
    assert_ok(ebb_finalizer_add(t, address_of(id), note_finalization, m));
  } else if (action <= 5) {
    m->cleaners++;
    assert_non_null(ebb_cleaner_add(t, address_of(id), note_cleaning, m));
  } else if (action <= 7) {
    if (!m->hashes++) m->hash = ebb_hash(t, address_of(id));
  } else if (action == 8 && is_reference(m)) {
    m->target = NONE;
    ebb_ref_clear(t, address_of(id));
  } else if (action <= 12) {
    set_root(pick(ROOTS), id);
  } else if (m->kind != EPHEMERON) {
    set_slot(id, pick(SLOTS), pick_object());
  }
}

static void step(void) {
  int id = pick(OBJECTS), chance = pick(200);
  if (chance == 0)
    ebb_collect(world.t, EBB_YOUNG);
  else if (chance <= 2)
    ebb_run_to(world.t, (ebb_phase)pick(EBB_EVACUATING + 1));
  else if (chance <= 10)
    make_garbage(world.t, 2 * KIB);
  else if (model_of(id)->kind == UNUSED)
    create(id);
  else
    act_on(id);
}

static void collect_exactly(void) {
  bool retains_soft = pick(4) != 0;
  collect_model(retains_soft);
  if (retains_soft)
    collect_fully(world.t);
  else
    ebb_collect(world.t, EBB_LAST_RESORT);
  compare_with_model();
  bury_the_dead();
  if (pick(3)) run_finalizers();
}

static void play_round(void) {
  for (int id = 0; id < OBJECTS; id++)
    world.held.this_round[id] = model_of(id)->kind == UNUSED ? NULL : address_of(id);
  for (size_t i = 0; i < STEPS; i++) step();
  ebb_run_to(world.t, EBB_IDLE);
  assert_ok(ebb_verify(world.t));
  memset(world.held.this_round, 0, sizeof world.held.this_round);
  do collect_exactly();
  while (pick(3) == 0);
}

static void play(ebb_thread *t, uint64_t seed) {
  memset(&world, 0, sizeof world);
  world.t = t;
  world.seed = world.first_seed = seed;
  for (int id = 0; id < OBJECTS; id++) model_of(id)->kind = UNUSED;
  for (int root = 0; root < ROOTS; root++) set_root(root, NONE);
  assert_ok(ebb_root_range_add(t, &world.held, sizeof world.held / sizeof(void *)));
  world.held.queue = ebb_queue_new(t);
  for (size_t round = 0; round < ROUNDS; round++) play_round();
  run_finalizers();
  assert_true(world.deaths && world.clearings && world.finalizations && world.kept_references);
}

// EBB_TEST_SEEDS=N plays more seeds.
static void play_seeds(const char *options, size_t count) {
  const char *wanted = getenv("EBB_TEST_SEEDS");
  if (wanted) count = strtoul(wanted, NULL, 10);
  for (uint64_t seed = 1; seed <= count; seed++) {
    char all[128];
    (void)snprintf(all, sizeof all, "%s finalizers=manual %s", current_mode()->options, options);
    ebb_thread *t = open_heap(all);
    play(t, seed);
    close_heap(t);
  }
}

TEST_IN_EVERY_MODE(NULL, random_programs_agree_with_the_model) { play_seeds("", scaled(20)); }

TEST_IN_EVERY_MODE(NULL, random_programs_agree_with_the_model_under_verify) {
  play_seeds("verify=on", 1);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
