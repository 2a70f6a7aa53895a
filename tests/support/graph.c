// Reads the pictures of graph.h, and follows their objects with weak handles.
#include "support/graph.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRIES = 32, MAX_NAME = 16, NODE = 'n' };
#define AN_AGE_MS (INT64_C(1) << 40)

typedef struct entry {
  char name[MAX_NAME];
  char kind;  // NODE, or the first letter of the name.
  bool is_stale, has_queue, was_cleared;
  size_t runs, deliveries, edges_expected;
  ebb_handle *tracker;
  void *last_address;
  void (*action)(ebb_thread *t, node *object);
} entry;

static struct {
  ebb_thread *thread;
  entry entries[MAX_ENTRIES];
  size_t count;
  bool must_move;
  struct {
    void *named[MAX_ENTRIES];
    void *while_building[MAX_ENTRIES];
    ebb_queue *queue;
    void *ballast;  // Garbage in front of the graph, which gives compaction a reason to move it.
  } roots;
} graph;

// ---- Names

static size_t index_of(const entry *e) { return (size_t)(e - graph.entries); }
static bool is_reference(const entry *e) { return strchr("swp", e->kind) != NULL; }

static entry *find(const char *name) {
  for (size_t i = 0; i < graph.count; i++)
    if (strcmp(graph.entries[i].name, name) == 0) return &graph.entries[i];
  return NULL;
}

static entry *entry_named(const char *name) {
  entry *e = find(name);
  require(e);
  return e;
}

// Loading a weak handle would shade its object, so the last address serves while it is right.
static void *address_of(entry *e) {
  if (e->kind == 'g') return e->tracker;
  if (!ebb_handle_refers_to(graph.thread, e->tracker, e->last_address))
    e->last_address = ebb_handle_get(graph.thread, e->tracker);
  return e->last_address;
}

static void update_addresses(void) {
  for (size_t i = 0; i < graph.count; i++) address_of(&graph.entries[i]);
}

void *named(const char *name) { return address_of(entry_named(name)); }
ebb_queue *graph_queue(void) { return graph.roots.queue; }
void forget_graph(void) { memset(&graph, 0, sizeof graph); }

void *weak_get(const char *name) {
  return *name == 'g' ? ebb_handle_get(graph.thread, named(name))
                      : ebb_ref_get(graph.thread, named(name));
}

bool refers_to(const char *name, const void *object) {
  return *name == 'g' ? ebb_handle_refers_to(graph.thread, named(name), object)
                      : ebb_ref_refers_to(graph.thread, named(name), object);
}

void root_object(const char *name, void *object) {
  graph.roots.named[index_of(entry_named(name))] = object;
}

// ---- Finalizers and cleaners

static void note_cleaning(ebb_thread *, void *data) { ((entry *)data)->runs++; }

static void note_finalization(ebb_thread *t, void *object, void *data) {
  entry *e = data;
  require(((node *)object)->number == index_of(e));
  e->runs++;
  if (e->action) e->action(t, object);
}

void when_finalized(const char *name, void (*action)(ebb_thread *t, node *object)) {
  entry_named(name)->action = action;
}

void finalize_again(const char *name) {
  require(ebb_finalizer_add(graph.thread, named(name), note_finalization, find(name)) == EBB_OK);
}

// ---- Reading a picture

static bool take(const char **text, const char *token) {
  *text += strspn(*text, " ");
  if (strncmp(*text, token, strlen(token)) != 0) return false;
  *text += strlen(token);
  return true;
}

static void read_name(const char **text, char *name) {
  size_t length = 0;
  while (isalnum((unsigned char)**text) && length < MAX_NAME - 1) name[length++] = *(*text)++;
  name[length] = '\0';
  require(length > 0);
}

static void *make_object(entry *e, entry *target, entry *value) {
  ebb_thread *t = graph.thread;
  ebb_queue *queue = e->has_queue ? graph.roots.queue : NULL;
  if (!target) return new_node(t, index_of(e));
  switch (e->kind) {
    case 's': return ebb_ref_new(t, EBB_SOFT, address_of(target), queue);
    case 'w': return ebb_ref_new(t, EBB_WEAK, address_of(target), queue);
    case 'p': return ebb_ref_new(t, EBB_PHANTOM, address_of(target), queue);
    case 'c': return ebb_cleaner_add(t, address_of(target), note_cleaning, e);
    case 'g': return address_of(target);
    default:
      require(e->kind == 'e' && value);
      return ebb_ephemeron_new(t, address_of(target), address_of(value));
  }
}

static entry *add_entry(const entry *wanted, entry *target, entry *value) {
  require(graph.count < MAX_ENTRIES);
  entry *e = &graph.entries[graph.count++];
  *e = *wanted;
  e->kind = (char)(target ? e->name[0] : NODE);
  e->has_queue = e->has_queue && is_reference(e);
  void *object = make_object(e, target, value);
  require(object);
  graph.roots.while_building[index_of(e)] = object;
  e->tracker = ebb_weak_handle_new(graph.thread, object);
  require(e->tracker);
  return e;
}

// Makes the object if its name is new. NULL stands for `root`.
static entry *read_term(const char **text, bool begins_chain) {
  bool is_rooted = !take(text, "unrooted ") && begins_chain;
  entry wanted = {.is_stale = take(text, "stale ")};
  wanted.has_queue = !take(text, "unqueued ");
  read_name(text, wanted.name);
  if (strcmp(wanted.name, "root") == 0) return NULL;
  entry *e = find(wanted.name);
  if (e) return e;

  entry *target = NULL, *value = NULL;
  if (take(text, "(")) {
    target = read_term(text, false);
    if (take(text, ",")) value = read_term(text, false);
    require(take(text, ")"));
  }
  e = add_entry(&wanted, target, value);
  if (take(text, "*")) finalize_again(e->name);
  if (is_rooted && (is_reference(e) || e->kind == 'e')) root_object(e->name, address_of(e));
  return e;
}

static void for_each_edge(const char *picture, void (*act)(entry *from, entry *to)) {
  do {
    entry *from = read_term(&picture, true);
    while (take(&picture, "->")) {
      entry *to = read_term(&picture, false);
      require(to);
      act(from, to);
      from = to;
    }
  } while (take(&picture, ","));
  require(*picture == '\0');
}

// ---- Edges

static node **slot_holding(entry *from, const void *object) {
  node *source = address_of(from);
  require(source && (source->left == object || source->right == object));
  return source->left == object ? &source->left : &source->right;
}

node **slot_between(const char *from, const char *to) {
  return slot_holding(entry_named(from), to ? named(to) : NULL);
}

static void link_entries(entry *from, entry *to) {
  if (from)
    ebb_store(graph.thread, slot_holding(from, NULL), address_of(to));
  else
    root_object(to->name, address_of(to));
}

static void unlink_entries(entry *from, entry *to) {
  if (from)
    ebb_store(graph.thread, slot_holding(from, address_of(to)), NULL);
  else
    root_object(to->name, NULL);
}

void add_edge(const char *picture) { for_each_edge(picture, link_entries); }
void remove_edge(const char *picture) { for_each_edge(picture, unlink_entries); }

// ---- Building

static void begin_graph(ebb_thread *t) {
  graph.thread = t;
  require(ebb_root_range_add(t, &graph.roots, sizeof graph.roots / sizeof(void *)) == EBB_OK);
  if (current_mode()->compacts) {
    graph.roots.ballast = new_list(t, 100);
    ebb_collect(t, EBB_COMPACT);
    graph.must_move = true;
  }
  graph.roots.queue = ebb_queue_new(t);
  require(graph.roots.queue);
}

// The soft clock is read when a collection ends; reading a reference then stamps it anew.
static void let_soft_references_go_stale(void) {
  advance_soft_clock(AN_AGE_MS);
  ebb_collect(graph.thread, EBB_FULL);
  for (entry *e = graph.entries; e < graph.entries + graph.count; e++)
    if (e->kind == 's' && !e->is_stale) weak_get(e->name);
}

static void build(ebb_thread *t, const char *picture, bool is_old) {
  if (!graph.thread) begin_graph(t);
  add_edge(picture);
  if (strstr(picture, "stale ")) let_soft_references_go_stale();
  if (is_old) ebb_collect(t, EBB_YOUNG);
  update_addresses();
  memset(graph.roots.while_building, 0, sizeof graph.roots.while_building);
}

void build_graph(ebb_thread *t, const char *picture) {
  build(t, picture, current_mode()->ages_graphs);
}

void build_old_graph(ebb_thread *t, const char *picture) { build(t, picture, true); }

void collect_graph(void) {
  uintptr_t queue_before = disguised(graph.roots.queue);
  graph.roots.ballast = NULL;
  collect_fully(graph.thread);
  if (graph.must_move) assert_int_not_equal(disguised(graph.roots.queue), queue_before);
  graph.must_move = false;
  update_addresses();
}

// ---- Checking

static void expect_edge(entry *from, entry *to) {
  const node *target = address_of(to);
  if (!target) {
    fail_msg("%s is dead", to->name);
    return;
  }
  if (to->kind == NODE) assert_int_equal(target->number, index_of(to));
  if (!from) {
    assert_ptr_equal(graph.roots.named[index_of(to)], target);
    return;
  }
  const node *source = address_of(from);
  if (!source || (source->left != target && source->right != target))
    fail_msg("there is no edge %s -> %s", from->name, to->name);
  from->edges_expected++;
}

void expect_graph(const char *picture) {
  for_each_edge(picture, expect_edge);
  for (entry *e = graph.entries; e < graph.entries + graph.count; e++) {
    size_t expected = e->edges_expected;
    e->edges_expected = 0;
    if (expected == 0) continue;
    const node *source = address_of(e);
    assert_int_equal(!!source->left + !!source->right, expected);
  }
}

static int compare_names(const void *a, const void *b) { return strcmp(a, b); }

// `describe` gives a suffix for the name, or NULL to leave it out.
static const char *list_names(const char *(*describe)(entry *e)) {
  static char list[MAX_ENTRIES * 2 * MAX_NAME];
  char names[MAX_ENTRIES][2 * MAX_NAME];
  size_t count = 0, length = 0;
  for (entry *e = graph.entries; e < graph.entries + graph.count; e++) {
    const char *suffix = describe(e);
    if (suffix) (void)snprintf(names[count++], sizeof *names, "%.15s%.15s", e->name, suffix);
  }
  qsort(names, count, sizeof *names, compare_names);
  list[0] = '\0';
  for (size_t i = 0; i < count; i++)
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", i ? " " : "", names[i]);
  return list;
}

static const char *describe_death(entry *e) {
  return e->kind == NODE && !address_of(e) ? "" : NULL;
}

static bool is_cleared(entry *e) {
  if (e->kind == NODE || e->kind == 'c' || !address_of(e)) return false;
  if (e->kind != 'e') return refers_to(e->name, NULL);
  bool has_key = ebb_ephemeron_key(graph.thread, address_of(e)) != NULL;
  require(has_key == (ebb_ephemeron_value(graph.thread, address_of(e)) != NULL));
  return !has_key;
}

static const char *describe_firing(entry *e) {
  size_t deliveries = e->deliveries;
  bool is_newly_cleared = is_cleared(e) && !e->was_cleared;
  if (e->was_cleared && address_of(e) && !is_cleared(e)) return ":restored";
  e->was_cleared |= is_newly_cleared;
  e->deliveries = 0;
  if (deliveries > 1) return ":repeated";
  if (!is_newly_cleared) return deliveries ? ":delivered" : NULL;
  return e->has_queue && !deliveries ? ":cleared" : "";
}

static const char *describe_running(entry *e) {
  size_t runs = e->runs;
  e->runs = 0;
  if (runs > 1) return ":repeated";
  return runs ? "" : NULL;
}

static void note_delivery(const ebb_ref *ref) {
  entry *e = graph.entries;
  while (address_of(e) != ref) require(++e < graph.entries + graph.count);
  e->deliveries++;
}

const char *dead_names(void) { return list_names(describe_death); }

const char *newly_fired(void) {
  for (ebb_ref *ref; (ref = ebb_queue_poll(graph.thread, graph.roots.queue));) note_delivery(ref);
  return list_names(describe_firing);
}

const char *newly_run(void) {
  ebb_run_finalizers(graph.thread);
  return list_names(describe_running);
}
