// One graph of named objects per test, drawn as text. Names keep nothing alive, so a test holds no
// address across a move.
//
//   root -> A -> B, A -> C    nodes, with two slots each; `root` makes a root
//   F*                        has a finalizer
//   s(A), w2(A), p(A)         soft, weak and phantom references, by first letter, on one queue
//   g(A), c(A), e(K, V)       a weak handle, a cleaner and an ephemeron
//   stale s(A)                unread for so long that it is not retained
//   unqueued w(A)             has no queue
//   unrooted w(A)             one that begins a chain is otherwise rooted
//
// Lists of names are in the order of strcmp, split by spaces.
#ifndef SUPPORT_GRAPH_H
#define SUPPORT_GRAPH_H

#include "support/objects.h"

// A test in every mode, whose finalizers run only when it says so.
#define SCENARIO(name) TEST_IN_EVERY_MODE("finalizers=manual", name)

// Each adds to the graph. The first leaves new objects young, unless the mode ages graphs.
void build_graph(ebb_thread *t, const char *picture);
void build_old_graph(ebb_thread *t, const char *picture);
void forget_graph(void);

// The object's address, or NULL if it is dead; for a weak handle, the ebb_handle. In a held marking
// this shades nothing, as long as the object was old when it was built.
void *named(const char *name);
void *weak_get(const char *name);  // ebb_ref_get or ebb_handle_get.
bool refers_to(const char *name, const void *object);
node **slot_between(const char *from, const char *to);  // With `to` NULL, an empty slot.
ebb_queue *graph_queue(void);

// Through ebb_store. None is a safepoint.
void add_edge(const char *picture);
void remove_edge(const char *picture);
void root_object(const char *name, void *object);

// collect_fully; in the compacting mode, the first after a build must move the graph.
void collect_graph(void);
// A second action for a finalizer.
void when_finalized(const char *name, void (*action)(ebb_thread *t, node *object));
void finalize_again(const char *name);

// The nodes named are alive and intact, with these edges and no others.
void expect_graph(const char *picture);
#define expect_dead(names) assert_string_equal(dead_names(), names)
// Since the last check, exactly these were cleared and, where there is a queue, delivered once.
// One that got only half-way is listed as "w:cleared" or "w:delivered".
#define expect_fired(names) assert_string_equal(newly_fired(), names)
// Runs pending finalizers and cleaners; since the last check, exactly these ran, once each.
#define expect_run(names) assert_string_equal(newly_run(), names)
const char *dead_names(void);
const char *newly_fired(void);
const char *newly_run(void);

#endif
