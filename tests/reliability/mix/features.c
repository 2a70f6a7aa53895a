// One kind of item for each feature. An item holds others only weakly, so the live data is steady.
#include <stdlib.h>

#include "reliability/mix/mix.h"

tallies tally;

static void *any_item(job *j) { return j->roots.items[random_below(&j->random, j->places)]; }

static void *some_key(job *j) {
  void *item = any_item(j);
  return item ? item : new_node(j->t, 0);
}

static size_t some_width(job *j) { return 1 + random_below(&j->random, 2 * j->width); }

static void *begin_duty(void *object) {
  require(object);
  tally_add(&tally.duties, 1);
  return object;
}

static void end_duty(void *) { tally_add(&tally.duties, SIZE_MAX); }

// ---- Objects that own native memory

typedef struct {
  ebb_heap *heap;
  void **slots;
  size_t bytes;
  bool is_weak;
} owner;

static void free_owned(void *object) {
  owner *o = object;
  free(o->slots);
  ebb_heap_external_bytes(o->heap, -(int64_t)o->bytes);
  tally_add(&tally.native_bytes, -o->bytes);
  end_duty(object);
}

static void trace_slots(ebb_visitor *v, void *object, size_t from, size_t to) {
  owner *table = object;
  size_t i = from;
  for (; i < to && i < table->bytes / sizeof(void *); i++) {
    if (table->is_weak)
      ebb_visit_weak(v, &table->slots[i]);
    else
      ebb_visit(v, &table->slots[i]);
  }
  tally_add(&tally.work, i - from);
}

static void trace_table(ebb_visitor *v, void *object) { trace_slots(v, object, 0, SIZE_MAX); }

static owner *new_owner(job *j, const ebb_type *type, size_t bytes, bool is_weak) {
  owner *made = begin_duty(ebb_new(j->t, type));
  *made = (owner){ebb_heap_of(j->t), calloc(bytes, 1), bytes, is_weak};
  require(made->slots);
  ebb_external_bytes(j->t, (int64_t)bytes);
  tally_add(&tally.native_bytes, bytes);
  return made;
}

// A strong one has nodes of its own.
void *table_of_items(job *j, size_t length, bool is_weak) {
  static const ebb_type table_type = {EBB_LAYOUT(owner), .trace = trace_table,
                                      .destructor = free_owned},
                        split_type = {EBB_LAYOUT(owner), .trace_elements = trace_slots,
                                      .destructor = free_owned};
  node **own = is_weak ? NULL : new_numbered_nodes(j->t, length);
  EBB_ROOTS(j->t, own);
  owner *table = new_owner(j, random_below(&j->random, 2) ? &split_type : &table_type,
                           length * sizeof(void *), is_weak);
  ebb_will_change_elements(j->t, table, 0, length);
  for (size_t i = 0; i < length; i++) table->slots[i] = own ? own[i] : any_item(j);
  return table;
}

#define MAKER(name) static void *name(job *j, outside_hold *hold __attribute__((unused)))

MAKER(make_traced) { return table_of_items(j, some_width(j), false); }
MAKER(make_weak_slots) { return table_of_items(j, some_width(j), true); }

MAKER(make_external) {
  static const ebb_type buffer_type = {EBB_LAYOUT(owner), .destructor = free_owned};
  return new_owner(j, &buffer_type, 256 * some_width(j), false);
}

// It never runs, so a stack that is not there will do.
MAKER(make_coroutine) {
  static char stack[4096];
  return begin_duty(ebb_coroutine_new(j->t, stack, sizeof stack, end_duty, NULL));
}

// ---- The rest

MAKER(make_list) { return new_list(j->t, some_width(j)); }
MAKER(make_bytes) { return new_bytes(j->t, 32 * some_width(j)); }
MAKER(make_large_array) { return new_refs(j->t, 800 + 128 * some_width(j)); }

MAKER(make_reference) {
  (void)ebb_queue_poll(j->t, j->roots.queue);
  void *referent = some_key(j);
  return ebb_ref_new(j->t, random_below(&j->random, 2) ? EBB_WEAK : EBB_PHANTOM, referent,
                     j->roots.queue);
}

// Each value is the key of the one that was made before.
MAKER(make_ephemerons) {
  size_t length = some_width(j);
  void **chain = new_refs(j->t, length), *value = NULL, *key = NULL;
  EBB_ROOTS(j->t, chain, value, key);
  for (size_t i = 0; i < length; i++, value = key) {
    key = i + 1 < length ? new_node(j->t, i) : some_key(j);
    ebb_store(j->t, &chain[i], ebb_ephemeron_new(j->t, key, value));
  }
  return chain;
}

MAKER(make_map_entry) {
  node *key = new_node(j->t, 0);
  EBB_ROOTS(j->t, key);
  node *value = new_node(j->t, 1);
  value->left = key;
  require(ebb_weak_map_put(j->t, j->roots.map, key, value) == EBB_OK);
  return key;
}

static void finalize(ebb_thread *, void *object, void *) { end_duty(object); }

static void clean(ebb_thread *t, void *data) { finalize(t, NULL, data); }

MAKER(make_finalized) {
  node *list = begin_duty(new_list(j->t, some_width(j)));
  EBB_ROOTS(j->t, list);
  require(ebb_finalizer_add(j->t, list, finalize, NULL) == EBB_OK);
  return list;
}

MAKER(make_cleaned) {
  node *object = begin_duty(new_node(j->t, 0));
  EBB_ROOTS(j->t, object);
  require(ebb_cleaner_add(j->t, object, clean, NULL));
  return object;
}

MAKER(make_side_data) {
  if (!j->side_table) j->side_table = ebb_side_table_create(j->t, end_duty);
  node *object = begin_duty(new_node(j->t, 0));
  require(ebb_side_table_put(j->t, j->side_table, object, &tally) == EBB_OK);
  (void)ebb_hash(j->t, object);
  return object;
}

MAKER(make_type) {
  node *class = new_node(j->t, 0);
  EBB_ROOTS(j->t, class);
  const ebb_type *type =
      ebb_type_new(j->t, &(ebb_type_spec){.name = "made", .size = 8 * some_width(j)}, class);
  require(type);
  return ebb_new(j->t, type);
}

MAKER(make_pinned) {
  hold->pinned = new_bytes(j->t, 8 * some_width(j));
  require(ebb_pin(j->t, hold->pinned) == EBB_OK);
  return hold->pinned;
}

MAKER(make_handle) {
  node *object = new_node(j->t, 0);
  hold->handle = (random_below(&j->random, 2) ? ebb_handle_new : ebb_weak_handle_new)(j->t, object);
  require(hold->handle);
  return object;
}

const feature features[FEATURES] = {
    {"lists", make_list, 0, 32},
    {"bytes", make_bytes, 16, 32},
    {"large arrays", make_large_array, 6400, 1024},
    {"traced", make_traced, 100, 40},
    {"weak slots", make_weak_slots, 100, 8},
    {"external", make_external, 100, 256},
    {"coroutines", make_coroutine, 140, 0},
    {"references", make_reference, 48, 0},
    {"ephemerons", make_ephemerons, 16, 56},
    {"map entries", make_map_entry, 180, 0},
    {"finalizers", make_finalized, 48, 32},
    {"cleaners", make_cleaned, 112, 0},
    {"side data", make_side_data, 128, 0},
    {"types", make_type, 300, 8},
    {"pins", make_pinned, 64, 8},
    {"handles", make_handle, 88, 0},
};
