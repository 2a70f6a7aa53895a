// Finds what is reachable. Precise roots go first, then conservative stacks, then objects that only
// await their finalizers, so that a path begins at the most telling root.
#include "inspect/graph.h"

const char *root_kind_name(root_kind kind) {
  static const char *const names[ROOT_KINDS] = {"root frames",
                                                "registered slots",
                                                "root callbacks",
                                                "open objects",
                                                "handles",
                                                "pins",
                                                "finalizers and cleaners",
                                                "conservative stacks",
                                                "awaiting finalization"};
  return names[kind];
}

static void graph_append(graph *g, word_list *list, const void *record, size_t bytes) {
  g->has_failed |= !word_list_reserve(list, bytes / sizeof(word));
  if (g->has_failed) return;
  memcpy(list->items + list->count, record, bytes);
  list->count += bytes / sizeof(word);
}

// ---- Edges

typedef struct {
  ebb_visitor visitor;
  graph *graph;
  word object, last_guess;
  edge_fn each;
  void *context;
  void (*on_pair)(void *context, word key, word value);
} edge_visitor;

static word report_edge(ebb_visitor *v, graph_edge edge) {
  edge_visitor *e = (edge_visitor *)v;
  if (edge.target) e->each(e->context, edge);
  return edge.target;
}

static const char *role_of_slot(word object, const word *slot) {
  const ebb_type *type = object_type(object);
  const reference *ref = (const reference *)object;
  if ((type->flags & EBB_TYPE_REF_) && slot == &ref->queue) return "queue";
  if ((type->flags & EBB_TYPE_REF_) && slot == &ref->next) return "next in queue";
  bool is_owner = type->owner && *slot == (word)type->owner &&
                  !edge_is_inside(object, (graph_edge){.slot = slot});
  return is_owner ? "type owner" : NULL;
}

static word edge_of_slot(ebb_visitor *v, word *slot) {
  word target = object_in(v->space, *slot), object = ((edge_visitor *)v)->object;
  const char *role = target && object ? role_of_slot(object, slot) : NULL;
  return report_edge(v, (graph_edge){target, false, role, slot});
}

static word edge_of_interior(ebb_visitor *v, word *slot) {
  report_edge(v, (graph_edge){object_around(v->space, *slot - 1), .slot = slot});
  return *slot;
}

static void edge_of_weak(ebb_visitor *v, word *slot) {
  report_edge(v, (graph_edge){object_in(v->space, *slot), true, NULL, slot});
}

static void edge_of_reference(ebb_visitor *v, reference *ref) {
  bool is_soft = reference_strength(ref) == EBB_SOFT;
  report_edge(v, (graph_edge){object_in(v->space, ref->referent), !is_soft,
                              .role = is_soft ? "soft referent" : "referent"});
}

static void edges_of_pair(ebb_visitor *v, word *key_slot, word *value_slot) {
  edge_visitor *e = (edge_visitor *)v;
  word key = object_in(v->space, *key_slot), value = object_in(v->space, *value_slot);
  report_edge(v, (graph_edge){key, true, .role = "key"});
  report_edge(v, (graph_edge){value, key != 0, .role = "value"});
  if (key && value && e->on_pair) e->on_pair(e->context, key, value);
}

static void edge_of_guess(ebb_visitor *v, word address) {
  edge_visitor *e = (edge_visitor *)v;
  word target = object_around(v->space, address);
  if (target && target != e->last_guess && !cell_is_condemned(v->space, target))
    e->last_guess = report_edge(v, (graph_edge){target, .role = "conservative word"});
}

static edge_visitor edge_visitor_new(graph *g, word object, edge_fn each, void *context) {
  return (edge_visitor){{.space = &g->heap->space,
                         .slot = edge_of_slot,
                         .interior = edge_of_interior,
                         .weak = edge_of_weak,
                         .pair = edges_of_pair,
                         .reference = edge_of_reference,
                         .ambiguous = edge_of_guess},
                        .graph = g,
                        .object = object,
                        .each = each,
                        .context = context};
}

static void visit_edges(edge_visitor *e) {
  if (CELL_HEAP) {
    for (size_t i = 0;
         report_edge(&e->visitor, (graph_edge){.target = cells_next_target(e->object, &i)});) {
    }
    return;
  }
  const graph *g = e->graph;
  const interned *key = intern_find(&g->keys, &e->object, sizeof e->object);
  for (size_t end = key ? key->values[0] : 0; end; end = g->values.items[end - 1])
    report_edge(&e->visitor, (graph_edge){g->values.items[end - 2], .role = "ephemeron value"});
  scan_object(&e->visitor, e->object);
}

void graph_each_edge(graph *g, word object, edge_fn each, void *context) {
  edge_visitor e = edge_visitor_new(g, object, each, context);
  visit_edges(&e);
}

// ---- The search

typedef struct {
  edge_visitor edges;
  graph_root root;  // The kind and thread of those being listed.
  size_t next;      // In the queue.
} graph_search;

static void reach(graph *g, word object, word parent) {
  if (graph_has(g, object)) return;
  bit_set(g->reached, granule_at(&g->heap->space, object));
  graph_append(g, &g->queue, &object, sizeof object);
  if (g->goal) graph_append(g, &g->parents, &parent, sizeof parent);
}

static void reach_by_edge(void *context, graph_edge edge) {
  edge_visitor *e = context;
  if (!edge.is_weak) reach(e->graph, edge.target, e->object);
}

static void hang_from_key(void *context, word key, word value) {
  graph *g = ((edge_visitor *)context)->graph;
  interned *chain = intern_bytes(&g->keys, &key, sizeof key);
  if (chain) graph_append(g, &g->values, (word[]){value, chain->values[0]}, 2 * sizeof(word));
  g->has_failed |= !chain;
  if (g->has_failed) return;
  chain->values[0] = g->values.count;
  if (graph_has(g, key)) reach(g, value, key);
}

// With no goal the queue is used as a stack, which stays small.
static void follow_edges(graph *g, size_t *next) {
  edge_visitor e = edge_visitor_new(g, 0, reach_by_edge, &e);
  e.on_pair = hang_from_key;
  while (!g->has_failed && *next < g->queue.count && !(g->goal && graph_has(g, g->goal))) {
    e.object = g->queue.items[g->goal ? (*next)++ : --g->queue.count];
    e.last_guess = 0;
    visit_edges(&e);
  }
}

static void add_root(void *context, graph_edge edge) {
  graph_search *s = context;
  graph *g = s->edges.graph;
  const word_list *open = &g->heap->world.open;
  graph_root root = {s->root.kind, s->root.thread, edge.slot, edge.target};
  if ((word)edge.slot - (word)open->items < open->count * sizeof(word)) root.kind = ROOT_OPEN;
  graph_append(g, &g->roots, &root, sizeof root);
  reach(g, edge.target, 0);
}

// Of what the world lists, only registered slots are visited as roots that may come twice.
static word add_registered_root(ebb_visitor *v, word *slot) {
  graph_search *s = (graph_search *)v;
  s->root.kind = ROOT_REGISTERED;
  word target = edge_of_slot(v, slot);
  s->root.kind = ROOT_CALLBACK;
  return target;
}

static void add_entry_roots(void *context, entry *e) {
  graph_search *s = context;
  s->root.kind = e->kind == ENTRY_HANDLE ? ROOT_HANDLE
                 : e->kind == ENTRY_PIN  ? ROOT_PIN
                                         : ROOT_FINALIZATION;
  entry_visit_roots(e, &s->edges.visitor);
}

static void add_if_unreached(void *context, entry *e) {
  graph_search *s = context;
  if (e->kind == ENTRY_FINALIZER && !graph_has(s->edges.graph, e->object))
    add_root(s, (graph_edge){.target = e->object});
}

static void search_from_roots(graph *g) {
  graph_search s = {.edges = edge_visitor_new(g, 0, add_root, &s)};
  for (; CELL_HEAP && s.root.kind < ROOT_KINDS; s.root.kind++) {
    s.edges.object = s.root.kind;
    visit_edges(&s.edges);
    follow_edges(g, &s.next);
  }
  if (CELL_HEAP) return;
  world *w = &g->heap->world;
  ebb_visitor *v = &s.edges.visitor;
  v->weak = NULL;
  v->pair = NULL;
  for (thread *t = w->threads; t; t = t->next) {
    s.root = (graph_root){.kind = ROOT_FRAME, .thread = t->os_id};
    thread_visit_roots(t, v);
  }
  s.root = (graph_root){.kind = ROOT_CALLBACK};
  v->root = add_registered_root;
  world_visit_registered(w, v);
  entries_each(&g->heap->lifetime, add_entry_roots, &s);
  follow_edges(g, &s.next);
  s.root.kind = ROOT_STACK;
  world_visit_ambiguous(w, v);
  follow_edges(g, &s.next);
  s.root.kind = ROOT_UNREACHABLE;
  entries_each(&g->heap->lifetime, add_if_unreached, &s);
  follow_edges(g, &s.next);
}

ebb_status graph_build(graph *g, ebb_heap *h, word goal) {
  *g = (graph){.heap = h, .goal = goal};
  g->reached = calloc(h->space.top * BLOCK_BITMAP_WORDS + 1, sizeof *g->reached);
  if (g->reached) search_from_roots(g);
  return g->reached && !g->has_failed ? EBB_OK
                                      : fail(EBB_ENOMEM, "malloc failed while walking the heap");
}

void graph_destroy(graph *g) {
  free(g->reached);
  free(g->roots.items);
  free(g->values.items);
  free(g->queue.items);
  free(g->parents.items);
  intern_destroy(&g->keys);
}

// The graph names a cell with no header by its second word, which is in the same granule.
static word object_in_granule(const space *s, size_t granule) {
  word cell = cell_around(s, s->base + granule * GRANULE + WORD_BYTES - s->header_bytes);
  return cell + WORD_BYTES - s->header_bytes;
}

void graph_each_object(const graph *g, object_fn each, void *context) {
  const space *s = &g->heap->space;
  for (size_t i = 0; i < s->top * BLOCK_BITMAP_WORDS; i++)
    for (uint64_t bits = g->reached[i]; bits; bits &= bits - 1)
      each(context, object_in_granule(s, i * 64 + lowest_bit(bits)));
}
