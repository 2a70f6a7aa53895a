// The objects that most tests are made of. All of these calls may be made on any thread.
#ifndef SUPPORT_OBJECTS_H
#define SUPPORT_OBJECTS_H

#include "support/harness.h"

typedef struct node {
  struct node *left, *right;
  size_t number;
} node;
extern const ebb_type node_type;
#define NODE_BYTES (sizeof(node) + 8)  // With its header.

node *new_node(ebb_thread *t, size_t number);
node *new_old_node(ebb_thread *t, size_t number);
void *new_refs(ebb_thread *t, size_t length);
void *new_bytes(ebb_thread *t, size_t length);
void **new_byte_arrays(ebb_thread *t, size_t count, size_t length);  // An array of them.

// Linked through `left` and numbered from length - 1 down to 0.
node *new_list(ebb_thread *t, size_t length);
bool is_whole_list(const node *list, size_t length);

// An array whose element N is a node numbered N.
node **new_numbered_nodes(ebb_thread *t, size_t length);
// Whether each element is NULL or the node with its number, and `count` of them are nodes.
bool has_numbered_nodes(node *const *nodes, size_t count);
// Sets to NULL all elements but every `stride`th.
void keep_every(ebb_thread *t, void *refs, size_t stride);

// Bytes that depend on the seed and on their place.
void fill_pattern(void *bytes, size_t length, size_t seed);
bool has_pattern(const void *bytes, size_t length, size_t seed);

void make_garbage(ebb_thread *t, size_t bytes);

// An address in a form that no collector takes for a reference, to compare after a move.
uintptr_t disguised(const void *object);
// Whether a weak handle's object has been found dead. Keeps nothing alive.
bool is_gone(ebb_thread *t, ebb_handle *weak);

#endif
