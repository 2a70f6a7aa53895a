// Presents the cells to the engine's snapshot writer. That uses malloc, whose lock a stopped thread
// may hold, so the edges are recorded during a stop and written after it.
#include "collect.h"

#include <stdio.h>
#include <sys/mman.h>

#include "record/recorder.h"

typedef struct {
  word source, target;
} edge;

bool records_edges;
word edge_source;

// Those of the roots come first, and the rest are sorted by source.
static edge *edges;
static size_t edge_count, root_count, mapped_bytes;

void edge_record(word address) {
  word cell = cell_at(address);
  if (!cell || !cell_is_used(cell)) return;
  if (edge_count * sizeof(edge) == mapped_bytes) {
    size_t bytes = 2 * mapped_bytes + MIB;
    edges = edges ? mremap(edges, mapped_bytes, bytes, MREMAP_MAYMOVE)
                  : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (edges == MAP_FAILED) abort_with("no memory for the edges of a snapshot");
    mapped_bytes = bytes;
  }
  edges[edge_count++] = (edge){edge_source, cell};
}

static void stop_and_record(void) {
  mutators_stop();
  records_edges = true;
  roots_shade();
  root_count = edge_count;
  FOR_EACH_PAGE(p, cells.space) {
    FOR_EACH_CELL(cell, cells.space, p) {
      edge_source = cell;
      if (cell_is_used(cell)) shade_children(collector, cell);
    }
  }
  records_edges = false;
  mutators_resume();
}

static void record_edges(pause_record *) { with_roots_held(stop_and_record); }

static void find_cell_roots(graph *g) {
  for (root_kind kind = 0; kind < ROOT_KINDS; kind++) {
    for (const edge *e = edges; e < edges + root_count; e++)
      if (e->source == kind) graph_add_root(g, (graph_root){kind, .target = e->target});
    graph_follow(g);
  }
}

static void each_edge_of_cell(ebb_heap *, word cell, edge_fn each, void *context) {
  size_t first = root_count;
  for (size_t end = edge_count; first < end;) {
    size_t middle = (first + end) / 2;
    if (edges[middle].source < cell)
      first = middle + 1;
    else
      end = middle;
  }
  for (size_t i = first; i < edge_count && edges[i].source == cell; i++)
    each(context, (graph_edge){.target = edges[i].target});
}

// A type for each kind and size class, and one for all of a kind's larger cells.
static graph_node describe_cell(word cell) {
  static const char *const kind_names[] = {
      "atomic", "normal", "uncollectable", "atomic uncollectable", "typed", "typed array"};
  static struct {
    _Alignas(16) ebb_type type;
    char name[48];
  }(*types)[SIZE_CLASSES];
  if (!types) types = must_have(calloc(KINDS_MOST, sizeof *types));
  const page *home = page_around(cell);
  unsigned size_class = home->cell_bytes > CLASS_BYTES_MOST ? 0 : class_of(home->cell_bytes);
  ebb_type *type = &types[home->kind][size_class].type;
  char *name = types[home->kind][size_class].name;
  if (!*name) {
    int length = home->kind <= KIND_TYPED_ARRAY ? sprintf(name, "%s", kind_names[home->kind])
                                                : sprintf(name, "kind %d", home->kind);
    (void)sprintf(name + length, size_class ? ", %zu bytes" : ", large", home->cell_bytes);
  }
  type->name = name;
  return (graph_node){type, home->cell_bytes};
}

static const graph_source cell_graph = {record_edges, find_cell_roots, each_edge_of_cell,
                                        describe_cell, pause_release};

static void end_snapshot(void) {
  if (edges) munmap(edges, mapped_bytes);
  edges = NULL;
  edge_count = mapped_bytes = 0;
  unlock();
}

// Not Boehm's: for a debugger, or a program that looks it up. 0 on success.
EXPORT int GC_ebb_snapshot(const char *path) {
  mutator_current();
  lock();
  beside_wind_up();
  prepare_to_stop();
  ebb_status status = snapshot_write(collector, &cell_graph, path);
  end_snapshot();
  if (status != EBB_OK) warn("ebb: no snapshot: %s\n", (word)ebb_error_message());
  return status != EBB_OK;
}

void snapshot_for_full_heap(void) {
  lock();
  bool is_wanted = *heap->recorder->oom_snapshot;
  if (is_wanted) beside_wind_up();
  if (is_wanted) prepare_to_stop();
  fail(EBB_ENOMEM, "the heap is full");
  snapshot_on_running_out(collector, &cell_graph);
  end_snapshot();
  if (is_wanted) warn("ebb: %s\n", (word)ebb_error_message());
}
