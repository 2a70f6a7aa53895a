// The precise heap as a graph, for snapshots and reports. The threads' holes are closed.
#include "precise/collect.h"
#include "record/graph.h"

static graph_node describe_object(word object) {
  return (graph_node){object_type(object), object_bytes(object, header_load(object))};
}

// ---- Edges

typedef struct {
  ebb_visitor visitor;
  word object, last_guess;
  edge_fn each;
  void *context;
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
                  !edge_is_inside(object, describe_object(object), (graph_edge){.slot = slot});
  return is_owner ? "type owner" : NULL;
}

static word edge_of_slot(ebb_visitor *v, word *slot) {
  word target = object_in(v->space, *slot), object = ((edge_visitor *)v)->object;
  const char *role = target && object ? role_of_slot(object, slot) : NULL;
  return report_edge(v, (graph_edge){target, .role = role, .slot = slot});
}

static word edge_of_interior(ebb_visitor *v, word *slot) {
  report_edge(v, (graph_edge){object_around(v->space, *slot - 1), .slot = slot});
  return *slot;
}

static bool edge_of_weak(ebb_visitor *v, word *slot) {
  report_edge(v, (graph_edge){object_in(v->space, *slot), true, .slot = slot});
  return false;
}

static void edge_of_reference(ebb_visitor *v, reference *ref) {
  bool is_soft = reference_strength(ref) == EBB_SOFT;
  report_edge(v, (graph_edge){object_in(v->space, ref->referent), !is_soft,
                              .role = is_soft ? "soft referent" : "referent"});
}

static bool edges_of_pair(ebb_visitor *v, word *key_slot, word *value_slot) {
  word key = object_in(v->space, *key_slot), value = object_in(v->space, *value_slot);
  report_edge(v, (graph_edge){key, true, .role = "key"});
  report_edge(v, (graph_edge){value, key != 0, .role = "value", .key = key});
  return false;
}

static void edge_of_guess(ebb_visitor *v, word address) {
  edge_visitor *e = (edge_visitor *)v;
  word target = object_around(v->space, address);
  if (target && target != e->last_guess && !cell_is_condemned(v->space, target))
    e->last_guess = report_edge(v, (graph_edge){target, .role = "conservative word"});
}

static edge_visitor edge_visitor_new(ebb_heap *h, word object, edge_fn each, void *context) {
  return (edge_visitor){{.space = &h->space,
                         .slot = edge_of_slot,
                         .interior = edge_of_interior,
                         .weak = edge_of_weak,
                         .pair = edges_of_pair,
                         .reference = edge_of_reference,
                         .ambiguous = edge_of_guess},
                        .object = object,
                        .each = each,
                        .context = context};
}

static void each_edge_of(ebb_heap *h, word object, edge_fn each, void *context) {
  edge_visitor e = edge_visitor_new(h, object, each, context);
  scan_object(&e.visitor, object);
}

// ---- Roots

typedef struct {
  edge_visitor edges;
  graph *graph;
  graph_root root;  // The kind and thread of those being listed.
} root_lister;

static void add_root(void *context, graph_edge edge) {
  root_lister *s = context;
  const word_list *open = &precise_of(s->graph->heap)->roots.open;
  graph_root root = {s->root.kind, s->root.thread, edge.slot, edge.target};
  if ((word)edge.slot - (word)open->items < open->count * sizeof(word)) root.kind = ROOT_OPEN;
  graph_add_root(s->graph, root);
}

// Of what the heap lists, only registered slots are visited as roots that may come twice.
static word add_registered_root(ebb_visitor *v, word *slot) {
  root_lister *s = (root_lister *)v;
  s->root.kind = ROOT_REGISTERED;
  word target = edge_of_slot(v, slot);
  s->root.kind = ROOT_CALLBACK;
  return target;
}

static bool add_value_as_root(ebb_visitor *v, word *, word *value) {
  v->slot(v, value);
  return false;
}

static void add_entry_roots(void *context, entry *e) {
  root_lister *s = context;
  s->root.kind = e->kind == ENTRY_HANDLE ? ROOT_HANDLE
                 : e->kind == ENTRY_PIN  ? ROOT_PIN
                                         : ROOT_FINALIZATION;
  entry_visit_roots(e, &s->edges.visitor);
}

static void add_if_unreached(void *context, entry *e) {
  root_lister *s = context;
  if (e->kind == ENTRY_FINALIZER && !graph_has(s->graph, e->object))
    add_root(s, (graph_edge){.target = e->object});
}

// Precise roots go first, then conservative stacks, then objects that only await their finalizers.
static void find_precise_roots(graph *g) {
  ebb_heap *h = g->heap;
  root_lister s = {.edges = edge_visitor_new(h, 0, add_root, &s), .graph = g};
  ebb_visitor *v = &s.edges.visitor;
  v->weak = skip_weak;
  v->pair = add_value_as_root;
  for (thread *t = h->world.threads; t; t = t->next) {
    s.root = (graph_root){.kind = ROOT_FRAME, .thread = t->os_id};
    thread_visit_roots(t, v);
  }
  s.root = (graph_root){.kind = ROOT_CALLBACK};
  v->root = add_registered_root;
  heap_visit_registered(h, v);
  entries_each(&h->entries, add_entry_roots, &s);
  graph_follow(g);
  s.root.kind = ROOT_STACK;
  heap_visit_ambiguous(h, v);
  graph_follow(g);
  s.root.kind = ROOT_UNREACHABLE;
  entries_each(&h->entries, add_if_unreached, &s);
  graph_follow(g);
}

const graph_source *precise_graph(void) {
  static const graph_source source = {collect_young_in_pause, find_precise_roots, each_edge_of,
                                      describe_object, pause_end};
  return &source;
}
