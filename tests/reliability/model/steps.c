// What a thread may do next, and how often.
#include <unistd.h>

#include "reliability/model/model.h"

// ---- Roots

static root_sort sort_of(size_t root) { return (root_sort)(root / ROOTS_PER_SORT); }

static void **root_slot(territory *land, size_t root) {
  switch (sort_of(root)) {
    case ROOT_IN_OBJECT: return land->range.keep + root % ROOTS_PER_SORT;
    case ROOT_IN_OPEN_OBJECT: return land->range.open + root % ROOTS_PER_SORT;
    case ROOT_IN_RANGE: return land->range.slots + root % ROOTS_PER_SORT;
    default: return land->places + root;
  }
}

void *root_read(actor *a, size_t root) {
  void *place = *root_slot(a->land, root);
  return meet(a, sort_of(root) == ROOT_BY_HANDLE ? ebb_handle_get(a->t, place) : place,
              a->land->roots[root]);
}

void root_write(actor *a, size_t root, size_t hand) {
  void **slot = root_slot(a->land, root), *place = a->hands[hand];
  if (sort_of(root) == ROOT_BY_HANDLE) {
    ebb_handle_free(a->t, *slot);
    if (place) place = ebb_handle_new(a->t, place);
  } else if (sort_of(root) == ROOT_BY_PIN) {
    if (*slot) require(ebb_unpin(a->t, *slot) == EBB_OK);
    if (place && ebb_pin(a->t, place) != EBB_OK) place = NULL;
  }
  if (sort_of(root) == ROOT_IN_OBJECT)
    ebb_store(a->t, slot, place);
  else
    store_plainly(slot, place);
  a->land->roots[root] = place ? a->held[hand] : 0;
}

// ---- Steps. `one` is a hand that holds a cell, and `other` is any hand.

static void create(actor *a, size_t one, size_t other) {
  if (cell_create(a, other) && roll(a, 2)) edge_write(a, one, roll(a, EDGES), other);
}

static void follow(actor *a, size_t one, size_t other) {
  size_t edge = roll(a, EDGES);
  cell_id id = held_record(a, one)->edges[edge];
  void *object = edge_read(a, one, edge);
  if (object) hold(a, other, object, id);
}

static void attach_edge(actor *a, size_t one, size_t other) {
  edge_write(a, one, roll(a, EDGES), other);
}

// Leaves the hand as the only path, which is how an object hides from a marker.
static void take_edge(actor *a, size_t one, size_t other) {
  if (one == other) return;
  size_t edge = roll(a, EDGES);
  hold(a, other, edge_read(a, one, edge), held_record(a, one)->edges[edge]);
  edge_write(a, one, edge, HANDS);
}

static void copy_edges(actor *a, size_t one, size_t other) {
  if (a->held[other]) edges_copy(a, one, other);
}

static void clone_cell(actor *a, size_t one, size_t other) { cell_clone(a, other, one); }

static void swap_with_root(actor *a, size_t one, size_t other) {
  size_t root = roll(a, ROOTS);
  cell_id id = a->land->roots[root];
  void *object = root_read(a, root);
  root_write(a, root, one);
  hold(a, other, object, id);
}

// A new target in a rooted holder is the likeliest to die while the holder lives.
static void write_weak(actor *a, size_t one, size_t other) {
  record *r = held_record(a, one);
  if (is_traced(r) && one != other && cell_create(a, other)) root_write(a, roll(a, ROOTS), one);
  cell *c = a->hands[one];
  if (r->kind == KIND_REFERENCE && roll(a, 4) == 0) {
    r->weak = 0;
    ebb_ref_clear(a->t, a->hands[one]);
    if (r->is_queued) ebb_ref_enqueue(a->t, a->hands[one]);
  }
  if (!is_traced(r)) return;
  cell_will_change(a, one, r->kind == KIND_SPLIT ? r->length - 1 : SIZE_MAX);
  if (roll(a, 2)) {
    c->weak = a->hands[other];
    r->weak = a->held[other];
  } else if (a->held[other]) {
    size_t value = roll(a, HANDS);
    c->key = a->hands[other];
    c->value = a->hands[value];
    r->key = a->held[other];
    r->value = a->held[value];
  }
}

static void read_weakly(actor *a, size_t one, size_t other) {
  note_lapses(a);
  const record *r = &a->land->records[roll(a, RECORDS)];
  while (r < a->land->records + RECORDS && !(r->is_reached && (r->weak || r->key))) r++;
  if (r < a->land->records + RECORDS) hold(a, one, ebb_handle_get(a->t, r->watch), r->id);
  read_weak_edges(a, one, other);
}

static void use_weak_map(actor *a, size_t one, size_t other) {
  record *r = held_record(a, one);
  size_t choice = roll(a, 4);
  if (choice == 0) {
    bool was_there = ebb_weak_map_remove(a->t, a->land->range.map, a->hands[one]);
    require(was_there == (r->mapped != 0));
    r->mapped = 0;
  } else if (choice == 1 && a->held[other]) {
    if (ebb_weak_map_put(a->t, a->land->range.map, a->hands[one], a->hands[other]) == EBB_OK)
      r->mapped = a->held[other];
  } else if (r->mapped) {
    read_mapped(a, one, other);
  }
}

static void use_identity(actor *a, size_t one, size_t other) {
  record *r = held_record(a, one);
  ebb_side_table *table = a->trial->side_table;
  uint32_t hash = ebb_hash(a->t, a->hands[one]);
  require(!r->has_hash || hash == r->hash);
  r->hash = hash;
  r->has_hash = true;
  uint64_t id = ebb_object_id(a->t, a->hands[one]);
  require(!r->object_id || id == r->object_id);
  r->object_id = id;
  require(ebb_side_table_get(a->t, table, a->hands[one]) == (r->has_side_entry ? r : NULL));
  if (r->has_side_entry || other) return;
  r->has_side_entry = ebb_side_table_put(a->t, table, a->hands[one], r) == EBB_OK;
  r->notices_owed += r->has_side_entry;
}

static void rise(ebb_thread *t, void *object, void *data) {
  record *r = data;
  require(body_of(r, object)->id == r->id && !r->is_mourned && !r->is_finalized);
  r->risen = ebb_handle_new(t, object);
  r->is_finalized = true;
}

static void clean(ebb_thread *, void *data) { give_notice(data); }

static void register_callback(actor *a, size_t one, size_t other) {
  record *r = held_record(a, one);
  if (other % 2)
    r->notices_owed += ebb_cleaner_add(a->t, a->hands[one], clean, r) != NULL;
  else if (!r->awaits_finalizer)
    r->awaits_finalizer = ebb_finalizer_add(a->t, a->hands[one], rise, r) == EBB_OK;
}

void run_finalizers(actor *a) {
  require(ebb_monitor_enter(a->t, a->trial->mailboxes) == EBB_OK);
  ebb_run_finalizers(a->t);
  require(ebb_monitor_exit(a->t, a->trial->mailboxes) == EBB_OK);
}

static void receive(actor *a, size_t one, size_t other) {
  if (one == 0 && ebb_finalizers_pending(a->t)) run_finalizers(a);
  for (size_t i = 0; i < RECORDS; i++) adopt_risen(a, &a->land->records[i], other);
  receive_reference(a, other);
}

static void revive(actor *a, size_t one, size_t other) {
  const record *r = &a->land->records[roll(a, RECORDS)];
  if (!r->watch) return;
  note_lapses(a);
  void *object = ebb_handle_get(a->t, r->watch);
  if (object) hold(a, other, object, r->id);
  if (object && roll(a, 2)) attach_edge(a, one, other);
}

// For a while the cell has no root but a monitor, or a word on the stack.
static void grip(actor *a, size_t one, size_t other) {
  const record *r = held_record(a, one);
  bool by_stack = a->trial->is_conservative && other % 2;
  char *volatile inside = by_stack ? (char *)a->hands[one] + 2 * other : NULL;
  if (!by_stack) require(ebb_monitor_enter(a->t, a->hands[one]) == EBB_OK);
  a->hands[one] = NULL;
  drop_litter(a, 64 * KIB);
  hold(a, one, by_stack ? inside - 2 * other : ebb_handle_get(a->t, r->watch), r->id);
  if (!by_stack) require(ebb_monitor_exit(a->t, a->hands[one]) == EBB_OK);
}

static void wait_briefly(actor *a, size_t one, size_t other) {
  require(ebb_monitor_enter(a->t, a->hands[one]) == EBB_OK);
  require(ebb_monitor_wait(a->t, a->hands[one], (int64_t)other * 10000) != EBB_OK);
  require(ebb_monitor_exit(a->t, a->hands[one]) == EBB_OK);
}

// ---- Steps that need no cell

static void litter(actor *a) { drop_litter(a, 32 * KIB); }

static void call_back_while_blocked(actor *a) {
  ebb_blocking_enter(a->t);
  require(ebb_attach(a->trial->heap) == a->t);
  litter(a);
  ebb_detach(a->t);
  ebb_blocking_leave(a->t);
}

static void collect_young(actor *a) { ebb_collect(a->t, EBB_YOUNG); }
static void step(actor *a) { ebb_step(a->t, (int64_t)roll(a, 50000)); }

static void litter_while_suspended(actor *a) {
  ebb_suspend_collection(a->trial->heap);
  litter(a);
  require(ebb_resume_collection(a->trial->heap) == EBB_OK);
}

static void collect(actor *a) { ebb_collect(a->t, (ebb_collection)roll(a, EBB_LAST_RESORT + 1)); }
static void verify(actor *a) { require(ebb_verify(a->t) == EBB_OK); }

static void hold_collection(actor *a) {
  if (a->holds_collections) ebb_run_to(a->t, (ebb_phase)roll(a, EBB_EVACUATING + 1));
}

static void fork_and_go_on(actor *a) {
  if (!a->trial->may_fork || a->is_forked) return;
#ifdef HAS_FORK
  pid_t child = fork();
  require(child >= 0);
  if (child == 0) {
    a->is_forked = true;
    alarm(60);
    for (size_t i = 0; i < 200; i++) take_step(a);
    settle(a);
    verify(a);
    _exit(0);
  }
  int status = -1;
  ebb_blocking_enter(a->t);
  require(waitpid(child, &status, 0) == child && status == 0);
  ebb_blocking_leave(a->t);
  model_tally.forks++;
#endif
}

static const struct {
  size_t weight;
  void (*with_cell)(actor *a, size_t one, size_t other);
  void (*alone)(actor *a);
} steps[] = {
    {1200, create, NULL},
    {2400, follow, NULL},
    {1000, attach_edge, NULL},
    {700, take_edge, NULL},
    {200, copy_edges, NULL},
    {100, clone_cell, NULL},
    {400, swap_with_root, NULL},
    {700, write_weak, NULL},
    {600, read_weakly, NULL},
    {400, use_weak_map, NULL},
    {200, use_identity, NULL},
    {150, register_callback, NULL},
    {150, receive, NULL},
    {100, revive, NULL},
    {60, grip, NULL},
    {4, wait_briefly, NULL},
    {300, NULL, litter},
    {300, NULL, swap_parcel},
    {150, NULL, ballast_churn},
    {20, NULL, call_back_while_blocked},
    {30, NULL, collect_young},
    {30, NULL, step},
    {30, NULL, litter_while_suspended},
    {40, NULL, hold_collection},
    {2, NULL, collect},
    {2, NULL, verify},
    {4, NULL, settle},
    {1, NULL, exhaust_heap},
    {1, NULL, fork_and_go_on},
};

void take_step(actor *a) {
  size_t total = 0, i = 0, one = roll(a, HANDS), root = roll(a, ROOTS);
  for (size_t k = 0; k < COUNT_OF(steps); k++) total += steps[k].weight;
  for (size_t left = roll(a, total); left >= steps[i].weight; i++) left -= steps[i].weight;
  model_tally.steps++;
  if (steps[i].alone) {
    steps[i].alone(a);
    return;
  }
  if (!a->held[one] || roll(a, 16) == 0) hold(a, one, root_read(a, root), a->land->roots[root]);
  if (a->held[one] || cell_create(a, one)) steps[i].with_cell(a, one, roll(a, HANDS));
}
