// A heap snapshot in V8's format, streamed in one pause. The counts come before the data, so the
// objects are passed over three times: to count, for the nodes and for the edges.
//
// The nodes are the root, "(GC roots)", one for each kind of root, and then the objects by address.
// An object's place among them is therefore a count of the bits before its own.
#include "base/types.h"
#include "record/graph.h"
#include "record/recorder.h"

#include <inttypes.h>

// Indices into the lists in snapshot_head.
enum { NODE_OBJECT = 3, NODE_SYNTHETIC = 9, NODE_FIELDS = 7 };
enum { EDGE_ELEMENT = 1, EDGE_PROPERTY = 2, EDGE_INTERNAL = 3, EDGE_WEAK = 6 };
enum { FIRST_KIND_NODE = 2, FIRST_OBJECT_NODE = FIRST_KIND_NODE + ROOT_KINDS, NAME_CACHE = 1024 };

// Written with single quotes, for which put_head puts double ones.
static const char snapshot_head[] =
    "{'snapshot':{'meta':{"
    "'node_fields':['type','name','id','self_size','edge_count','trace_node_id','detachedness'],"
    "'node_types':[['hidden','array','string','object','code','closure','regexp','number',"
    "'native','synthetic','concatenated string','sliced string','symbol','bigint','object shape'],"
    "'string','number','number','number','number','number'],"
    "'edge_fields':['type','name_or_index','to_node'],"
    "'edge_types':[['context','element','property','internal','hidden','shortcut','weak'],"
    "'string_or_number','node'],"
    "'trace_function_info_fields':['function_id','name','script_name','script_id','line','column'],"
    "'trace_node_fields':['id','function_info_index','count','size','children'],"
    "'sample_fields':['timestamp_us','last_assigned_id'],"
    "'location_fields':['object_index','script_id','line','column']},";

#define TYPE_ITSELF SIZE_MAX
typedef struct {
  const ebb_type *type;
  size_t offset, name;
} cached_name;

typedef struct {
  output out;
  graph graph;
  intern_table strings;
  uint32_t *ranks;  // For each word of `reached`, how many objects come before it.
  size_t object_count, edge_count;
  word object;      // Whose edges are being written,
  graph_node node;  // what it is,
  size_t outside;   // and how many of its slots so far lay outside it.
  bool has_rows;
  cached_name names[NAME_CACHE];
} snapshot;

// printf would take most of the time.
static void put_numbers(snapshot *s, const size_t *numbers, size_t count) {
  char text[NODE_FIELDS * 21 + 1], *end = text + sizeof text, *start = end;
  *--start = '\n';
  while (count--) {
    size_t number = numbers[count];
    do *--start = (char)('0' + number % 10);
    while (number /= 10);
    *--start = ',';
  }
  start += !s->has_rows;
  s->has_rows = true;
  put_bytes(&s->out, start, (size_t)(end - start));
}

static void begin_rows(snapshot *s, const char *text) {
  put(&s->out, "%s", text);
  s->has_rows = false;
}

static size_t node_of(const snapshot *s, word object) {
  size_t index = granule_at(&s->graph.heap->space, object);
  return FIRST_OBJECT_NODE + s->ranks[index / 64] +
         count_ones(s->graph.reached[index / 64] & ~bits_from(index));
}

// All elements of an array of structs share their fields' names.
static size_t name_in_type(snapshot *s, const ebb_type *type, size_t offset) {
  cached_name *cached = &s->names[scramble((word)type + offset) % NAME_CACHE];
  if (cached->type == type && cached->offset == offset) return cached->name;
  char field[256];
  const char *name = type_name(type);
  if (offset != TYPE_ITSELF) {
    type_name_slot(type, offset, field, sizeof field);
    name = strncmp(field, "[0].", 4) == 0 ? field + 4 : field;
  }
  *cached = (cached_name){type, offset, intern_text(&s->strings, name)};
  return cached->name;
}

// ---- Nodes

static void count_edge(void *context, graph_edge edge) {
  snapshot *s = context;
  s->edge_count += graph_has(&s->graph, edge.target);
}

static void count_node(void *context, word object) {
  snapshot *s = context;
  graph_each_edge(&s->graph, object, count_edge, s);
}

// V8 gives its objects odd ids.
static void put_node(snapshot *s, size_t type, size_t name, size_t number, size_t bytes,
                     size_t edges) {
  put_numbers(s, (size_t[NODE_FIELDS]){type, name, 2 * number + 1, bytes, edges}, NODE_FIELDS);
}

static void put_object_node(void *context, word object) {
  snapshot *s = context;
  ebb_heap *h = s->graph.heap;
  uint32_t unkept = 0, *id = id_slot(&h->space, object);
  if (!id) id = &unkept;
  if (!*id) *id = FIRST_OBJECT_NODE + h->recorder->ids_given++;
  s->edge_count = 0;
  count_node(s, object);
  graph_node node = s->graph.source->describe(object);
  put_node(s, NODE_OBJECT, name_in_type(s, node.type, TYPE_ITSELF), *id, node.bytes, s->edge_count);
}

static void put_nodes(snapshot *s) {
  size_t roots[ROOT_KINDS] = {0};
  FOR_EACH_ROOT(root, &s->graph) roots[root->kind]++;
  put_node(s, NODE_SYNTHETIC, intern_text(&s->strings, ""), 0, 0, 1);
  put_node(s, NODE_SYNTHETIC, intern_text(&s->strings, "(GC roots)"), 1, 0, ROOT_KINDS);
  for (root_kind kind = 0; kind < ROOT_KINDS; kind++) {
    char name[64];
    (void)snprintf(name, sizeof name, "(%s)", root_kind_name(kind));
    put_node(s, NODE_SYNTHETIC, intern_text(&s->strings, name), FIRST_KIND_NODE + kind, 0,
             roots[kind]);
  }
  graph_each_object(&s->graph, put_object_node, s);
}

// ---- Edges

static void put_edge(snapshot *s, size_t type, size_t name, size_t node) {
  put_numbers(s, (size_t[]){type, name, node * NODE_FIELDS}, 3);
}

static void put_object_edge(void *context, graph_edge edge) {
  snapshot *s = context;
  if (!graph_has(&s->graph, edge.target)) return;
  const ebb_type *type = s->node.type;
  size_t node = node_of(s, edge.target), offset = (word)edge.slot - s->object;
  bool is_inside = edge_is_inside(s->object, s->node, edge),
       is_element = is_inside && type->element_size && offset >= type->size,
       is_in_struct =
           is_element && type->element_size > WORD_BYTES && (type->flags & EBB_TYPE_ARRAY_);
  if (edge.role || (edge.is_weak && (is_element || !is_inside)))
    put_edge(s, edge.is_weak ? EDGE_WEAK : EDGE_INTERNAL,
             intern_text(&s->strings, edge.role ? edge.role : "weak slot"), node);
  else if (!is_inside)
    put_edge(s, EDGE_ELEMENT, s->outside++, node);
  else if (is_element && !is_in_struct)
    put_edge(s, EDGE_ELEMENT, (offset - type->size) / type->element_size, node);
  else
    put_edge(s, edge.is_weak ? EDGE_WEAK : EDGE_PROPERTY,
             name_in_type(s, type, is_element ? offset % type->element_size : offset), node);
}

static void put_object_edges(void *context, word object) {
  snapshot *s = context;
  s->object = object;
  s->node = s->graph.source->describe(object);
  s->outside = 0;
  graph_each_edge(&s->graph, object, put_object_edge, s);
}

static void put_root_edges(snapshot *s, root_kind kind) {
  size_t index = 0;
  FOR_EACH_ROOT(root, &s->graph) {
    if (root->kind != kind) continue;
    if (root->thread) {
      char name[32];
      (void)snprintf(name, sizeof name, "thread %d", root->thread);
      put_edge(s, EDGE_INTERNAL, intern_text(&s->strings, name), node_of(s, root->target));
    } else {
      put_edge(s, EDGE_ELEMENT, index++, node_of(s, root->target));
    }
  }
}

static void put_edges(snapshot *s) {
  put_edge(s, EDGE_ELEMENT, 1, 1);
  for (root_kind kind = 0; kind < ROOT_KINDS; kind++)
    put_edge(s, EDGE_ELEMENT, 1 + kind, FIRST_KIND_NODE + kind);
  for (root_kind kind = 0; kind < ROOT_KINDS; kind++) put_root_edges(s, kind);
  graph_each_object(&s->graph, put_object_edges, s);
}

// ---- The whole

static void put_head(output *o) {
  for (const char *c = snapshot_head; *c; c++) put_bytes(o, *c == '\'' ? "\"" : c, 1);
}

static bool rank_objects(snapshot *s) {
  size_t words = s->graph.heap->space.top * BLOCK_BITMAP_WORDS;
  if (!(s->ranks = calloc(words + 1, sizeof *s->ranks))) return false;
  for (size_t i = 0; i < words; i++) {
    s->ranks[i] = (uint32_t)s->object_count;
    s->object_count += count_ones(s->graph.reached[i]);
  }
  return true;
}

static ebb_status put_snapshot(snapshot *s, ebb_heap *h, const graph_source *source) {
  output *o = &s->out;
  if (graph_build(&s->graph, h, source, 0) != EBB_OK) return ebb_error();
  if (!rank_objects(s)) return fail(EBB_ENOMEM, "malloc failed while numbering the objects");
  if (FIRST_OBJECT_NODE + s->object_count + h->recorder->ids_given > INT32_MAX)
    return fail(EBB_ESTATE, "the format's ids are used up: it has %d", INT32_MAX);
  s->edge_count = 1 + ROOT_KINDS + s->graph.roots.count / ROOT_WORDS;
  graph_each_object(&s->graph, count_node, s);
  put_head(o);
  put(o, "\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n",
      FIRST_OBJECT_NODE + s->object_count, s->edge_count);
  begin_rows(s, "\"nodes\":[");
  if (output_flush(o)) put_nodes(s);
  begin_rows(s, "],\n\"edges\":[");
  if (output_flush(o)) put_edges(s);
  put(o,
      "],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n"
      "\"locations\":[],\n\"strings\":[");
  for (size_t i = 0; i < s->strings.items.count; i++) {
    put(o, "%s", i ? ",\n" : "");
    put_quoted(o, intern_at(&s->strings, i)->key);
  }
  put(o, "]}\n");
  return s->strings.has_failed ? fail(EBB_ENOMEM, "malloc failed for the snapshot's names")
                               : EBB_OK;
}

ebb_status snapshot_write(thread *t, const graph_source *source, const char *path) {
  snapshot *s = calloc(1, sizeof *s);
  if (!s) return fail(EBB_ENOMEM, "malloc failed for a snapshot");
  ebb_status status = output_open(&s->out, path);
  pause_record p;
  if (status == EBB_OK && !pause_begin(&p, t, CAUSE_INSPECTION)) status = EBB_ETIMEOUT;
  if (status == EBB_OK) {
    source->prepare_snapshot(&p);
    status = put_snapshot(s, t->heap, source);
    source->end_pause(&p);
  }
  if (output_close(&s->out) != EBB_OK) status = EBB_EIO;
  graph_destroy(&s->graph);
  intern_destroy(&s->strings);
  free(s->ranks);
  free(s);
  return status;
}

void snapshot_on_running_out(thread *t, const graph_source *source) {
  char path[EBB_PATH_MAX], cause[256];
  recorder_take_oom_path(t->heap, path);
  if (!*path) return;
  (void)snprintf(cause, sizeof cause, "%.255s", ebb_error_message());
  if (snapshot_write(t, source, path) == EBB_OK)
    fail(EBB_ENOMEM, "%s; a snapshot is in \"%s\"", cause, path);
  else
    fail(EBB_ENOMEM, "%s; the snapshot failed: %s", cause, ebb_error_message());
}
