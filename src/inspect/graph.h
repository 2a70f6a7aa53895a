// The heap as a graph of reachable objects, with named roots and edges. It is read with the world
// stopped and the threads' holes closed, and uses malloc but nothing of the heap.
#ifndef EBB_INSPECT_GRAPH_H
#define EBB_INSPECT_GRAPH_H

#include "collect/heap.h"
#include "inspect/intern.h"

typedef enum {
  ROOT_FRAME,
  ROOT_REGISTERED,
  ROOT_CALLBACK,
  ROOT_OPEN,
  ROOT_HANDLE,
  ROOT_PIN,
  ROOT_FINALIZATION,
  ROOT_STACK,
  ROOT_UNREACHABLE,  // Found by nothing else, and kept for its finalizer.
  ROOT_KINDS,
} root_kind;

typedef struct {
  root_kind kind;
  int thread;  // For a frame.
  const word *slot;
  word target;
} graph_root;

typedef struct {
  word target;
  bool is_weak;
  const char *role;  // Its name, if it is not a field of the host's.
  const word *slot;  // Otherwise. A trace function's may lie outside the object.
} graph_edge;

typedef void (*edge_fn)(void *context, graph_edge edge);

typedef struct {
  ebb_heap *heap;
  uint64_t *reached;  // A bit for each object.
  word_list roots;
  intern_table keys;  // Of ephemerons. Each has the end of its chain in `values`.
  word_list values;   // Pairs: a value, and the end of the pair before it with that key.
  word goal;
  word_list queue, parents;  // With a goal, all that was reached and from where, nearest first.
  bool has_failed;
} graph;

// With a `goal` it stops once that is reached. Fails with a message; either way, destroy it.
INTERNAL ebb_status graph_build(graph *g, ebb_heap *h, word goal);
INTERNAL void graph_destroy(graph *g);
INTERNAL void graph_each_object(const graph *g, object_fn each, void *context);  // By address.
// An ephemeron's value hangs strongly from its key. Weak edges may lead to what was not reached.
INTERNAL void graph_each_edge(graph *g, word object, edge_fn each, void *context);
INTERNAL const char *root_kind_name(root_kind kind);

static inline bool graph_has(const graph *g, word object) {
  return bit_test(g->reached, granule_at(&g->heap->space, object));
}

enum { ROOT_WORDS = sizeof(graph_root) / sizeof(word) };
#define FOR_EACH_ROOT(root, g)                                        \
  for (const graph_root *root = (const graph_root *)(g)->roots.items; \
       (word)root < (word)(g)->roots.items + (g)->roots.count * sizeof(word); root++)

static inline bool edge_is_inside(word object, graph_edge edge) {
  return (word)edge.slot - object < object_bytes(object, header_load(object)) - WORD_BYTES;
}

#endif
