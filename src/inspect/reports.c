// What a program may ask to have written about its heap. Why an object is alive, and the census,
// are no safepoints: the caller is kept still as for a fork, so a debugger may ask at any line.
#include "precise/collect.h"
#include "record/graph.h"
#include "record/recorder.h"

#include <inttypes.h>

#include "ebb_debug.h"

typedef ebb_status (*report_fn)(output *o, ebb_heap *h, word address);

static bool stop_for_reading(world *w) {
  for (;; world_await_turn(w, CLAIM_READ, EBB_FOREVER)) {
    claim_take(&w->claim);
    if (world_stop(w, CLAIM_READ, EBB_FOREVER)) return true;
    claim_release(&w->claim);
    if (stop_was_jammed()) return false;
  }
}

static ebb_status write_report(ebb_heap *h, const char *path, report_fn report, word address) {
  WITHOUT_CANCELLATION;
  world *w = &h->world;
  output o;
  if (output_open(&o, path) != EBB_OK) return ebb_error();
  carrier_hold_still(carrier_current());
  ebb_status status = EBB_ETIMEOUT;
  if (stop_for_reading(w)) {
    for (thread *t = w->threads; t; t = t->next) buffers_close_holes(t);
    status = report(&o, h, address);
    claim_release(&w->claim);
  }
  carrier_move_on(carrier_current());
  return output_close(&o) == EBB_OK ? status : EBB_EIO;
}

// ---- Why it is alive

typedef struct {
  word from, to;
  char label[128];
} path_step;

static void label_step(void *context, graph_edge edge) {
  path_step *step = context;
  if (edge.is_weak || edge.target != step->to || *step->label) return;
  if (edge.role || !edge_is_inside(step->from, precise_graph()->describe(step->from), edge)) {
    (void)snprintf(step->label, sizeof step->label, "%s",
                   edge.role ? edge.role : "a slot that its trace function visits");
  } else {
    size_t used = (size_t)snprintf(step->label, sizeof step->label, "field ");
    type_name_slot(object_type(step->from), (word)edge.slot - step->from, step->label + used,
                   sizeof step->label - used);
  }
}

static void put_object(output *o, word object) {
  put_name(o, type_name(object_type(object)));
  put(o, " %#" PRIxPTR, (uintptr_t)object);
}

static void put_root(output *o, const graph *g, word target) {
  FOR_EACH_ROOT(root, g) {
    if (root->target != target) continue;
    put(o, "  %s", root_kind_name(root->kind));
    if (root->thread) put(o, " of thread %d", root->thread);
    if (root->kind <= ROOT_CALLBACK && root->slot) put(o, ", at %#" PRIxPTR, (uintptr_t)root->slot);
    put(o, "\n");
    return;
  }
}

// A parent is earlier in the queue than its child. The path overwrites the queue's end, root first.
static size_t gather_path(graph *g) {
  size_t start = g->queue.count;
  word wanted = g->goal;
  for (size_t i = start; wanted && i-- > 0;) {
    if (g->queue.items[i] != wanted) continue;
    g->queue.items[--start] = wanted;
    wanted = g->parents.items[i];
  }
  return start;
}

// A walk down a list takes two lines.
static void put_steps(output *o, graph *g, const word *path, size_t count) {
  path_step last = {0};
  size_t repeats = 0;
  for (size_t i = 0; i < count; i++) {
    path_step step = {path[i], i + 1 < count ? path[i + 1] : 0, ""};
    if (step.to) graph_each_edge(g, step.from, label_step, &step);
    if (i && object_type(step.from) == object_type(last.from) &&
        strcmp(step.label, last.label) == 0) {
      repeats++;
      continue;
    }
    if (repeats) put(o, "     and %zu more like it\n", repeats);
    repeats = 0;
    last = step;
    put(o, "  -> ");
    put_object(o, step.from);
    put(o, "%s", step.to ? ", " : "");
    put_name(o, step.label);
    put(o, "\n");
  }
}

static ebb_status refuse_address(word address) {
  return fail(EBB_EINVAL, "%p is in no object of any heap", (void *)address);
}

static ebb_status report_path(output *o, ebb_heap *h, word address) {
  word object = object_around(&h->space, address);
  if (!object) return refuse_address(address);
  graph g;
  ebb_status status = graph_build(&g, h, precise_graph(), object);
  if (status == EBB_OK) put_object(o, object);
  if (status == EBB_OK && !graph_has(&g, object)) {
    put(o, " is not alive: no strong path leads to it\n");
  } else if (status == EBB_OK) {
    size_t start = gather_path(&g);
    put(o, " is kept alive by:\n");
    put_root(o, &g, g.queue.items[start]);
    put_steps(o, &g, g.queue.items + start, g.queue.count - start);
  }
  graph_destroy(&g);
  return status;
}

ebb_status ebb_why_alive_write(const void *object, const char *path) {
  world *w = registry_find((word)object, NULL);
  return w ? write_report(heap_of_world(w), path, report_path, (word)object)
           : refuse_address((word)object);
}

ebb_status ebb_why_alive(const void *object) {
  WITHOUT_CANCELLATION;
  ebb_status status = ebb_why_alive_write(object, "stderr");
  if (status != EBB_OK) (void)fprintf(stderr, "ebb: %s\n", ebb_error_message());
  return status;
}

// ---- The census

enum { CENSUS_COUNT, CENSUS_BYTES };

static void count_by_type(void *types, word object) {
  const ebb_type *type = object_type(object);
  interned *row = intern_bytes(types, &type, sizeof type);
  if (!row) return;
  row->values[CENSUS_COUNT]++;
  row->values[CENSUS_BYTES] += object_bytes(object, header_load(object));
}

static int most_bytes_first(const void *a, const void *b) {
  uint64_t x = (*(interned *const *)a)->values[CENSUS_BYTES],
           y = (*(interned *const *)b)->values[CENSUS_BYTES];
  return (x < y) - (x > y);
}

static void put_row(output *o, const uint64_t *values, const char *name) {
  put(o, "%12" PRIu64 " %14" PRIu64 "  ", values[CENSUS_COUNT], values[CENSUS_BYTES]);
  put_name(o, name);
  put(o, "\n");
}

static void put_census(output *o, intern_table *types) {
  uint64_t total[2] = {0};
  if (types->items.count)
    qsort(types->items.items, types->items.count, sizeof(word), most_bytes_first);
  put(o, "%12s %14s  type\n", "count", "bytes");
  for (size_t i = 0; i < types->items.count; i++) {
    const interned *row = intern_at(types, i);
    put_row(o, row->values, type_name((const ebb_type *)*(const word *)row->key));
    total[CENSUS_COUNT] += row->values[CENSUS_COUNT];
    total[CENSUS_BYTES] += row->values[CENSUS_BYTES];
  }
  put_row(o, total, "(all)");
}

static ebb_status report_census(output *o, ebb_heap *h, word) {
  graph g;
  intern_table types = {0};
  ebb_status status = graph_build(&g, h, precise_graph(), 0);
  if (status == EBB_OK) graph_each_object(&g, count_by_type, &types);
  if (types.has_failed) status = fail(EBB_ENOMEM, "malloc failed while counting types");
  if (status == EBB_OK) put_census(o, &types);
  intern_destroy(&types);
  graph_destroy(&g);
  return status;
}

ebb_status ebb_census_write(ebb_heap *h, const char *path) {
  return write_report(h, path, report_census, 0);
}

// ---- Files for other tools

ebb_status ebb_snapshot_write(ebb_thread *t, const char *path) {
  check_call(thread_of(t), NULL, __func__);
  return snapshot_write(thread_of(t), precise_graph(), path);
}

ebb_status ebb_profile_write(ebb_thread *t, const char *path) {
  profile *p = &thread_of(t)->heap->recorder->profile;
  output o;
  check_call(thread_of(t), NULL, __func__);
  if (!PEEK(p->was_started))
    return fail(EBB_ESTATE,
                "there is no profile: set the option profile, or call ebb_profile_sample");
  if (output_open(&o, path) != EBB_OK) return ebb_error();
  if (cycle_run(thread_of(t), CAUSE_REQUEST, EBB_FOREVER)) return pprof_write(p, &o);
  output_close(&o);
  return EBB_ETIMEOUT;
}
