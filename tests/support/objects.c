#include "support/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const ebb_type node_type = EBB_TYPE(node, left, right);

node *new_node(ebb_thread *t, size_t number) {
  node *made = ebb_new(t, &node_type);
  require(made);
  made->number = number;
  return made;
}

node *new_old_node(ebb_thread *t, size_t number) {
  node *made = new_node(t, number);
  EBB_ROOTS(t, made);
  ebb_collect(t, EBB_YOUNG);
  return made;
}

void *new_refs(ebb_thread *t, size_t length) {
  void *made = ebb_new_array(t, &ebb_refs_type, length);
  require(made);
  return made;
}

void *new_bytes(ebb_thread *t, size_t length) {
  void *made = ebb_new_array(t, &ebb_bytes_type, length);
  require(made);
  return made;
}

void **new_byte_arrays(ebb_thread *t, size_t count, size_t length) {
  void **arrays = new_refs(t, count);
  EBB_ROOTS(t, arrays);
  for (size_t i = 0; i < count; i++) ebb_store(t, &arrays[i], new_bytes(t, length));
  return arrays;
}

node *new_list(ebb_thread *t, size_t length) {
  node *list = NULL;
  EBB_ROOTS(t, list);
  for (size_t i = 0; i < length; i++) {
    node *head = new_node(t, i);
    head->left = list;
    list = head;
  }
  return list;
}

bool is_whole_list(const node *list, size_t length) {
  for (; list; list = list->left, length--)
    if (length == 0 || list->number != length - 1) return false;
  return length == 0;
}

node **new_numbered_nodes(ebb_thread *t, size_t length) {
  node **nodes = new_refs(t, length);
  EBB_ROOTS(t, nodes);
  for (size_t i = 0; i < length; i++) ebb_store(t, &nodes[i], new_node(t, i));
  return nodes;
}

bool has_numbered_nodes(node *const *nodes, size_t count) {
  size_t found = 0;
  for (size_t i = 0; i < ebb_length(nodes); i++) {
    if (!nodes[i]) continue;
    if (ebb_type_of(nodes[i]) != &node_type || nodes[i]->number != i) return false;
    found++;
  }
  return found == count;
}

void keep_every(ebb_thread *t, void *refs, size_t stride) {
  void **slots = refs;
  for (size_t i = 0; i < ebb_length(refs); i++)
    if (i % stride != 0) ebb_store(t, &slots[i], NULL);
}

static uint8_t pattern_byte(size_t place, size_t seed) { return (uint8_t)(place * 7 + seed * 13); }

void fill_pattern(void *bytes, size_t length, size_t seed) {
  for (size_t i = 0; i < length; i++) ((uint8_t *)bytes)[i] = pattern_byte(i, seed);
}

bool has_pattern(const void *bytes, size_t length, size_t seed) {
  for (size_t i = 0; i < length; i++)
    if (((const uint8_t *)bytes)[i] != pattern_byte(i, seed)) return false;
  return true;
}

void make_garbage(ebb_thread *t, size_t bytes) {
  for (size_t i = 0; i < bytes / NODE_BYTES; i++) new_node(t, SIZE_MAX);
}

uintptr_t disguised(const void *object) { return ~(uintptr_t)object; }

bool is_gone(ebb_thread *t, ebb_handle *weak) { return ebb_handle_refers_to(t, weak, NULL); }
