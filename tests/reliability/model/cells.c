// Each kind of cell: how it is made, and how its edges are read and written.
#include <stdlib.h>
#include <string.h>

#include "reliability/model/model.h"

enum { INTERIOR = 12, DISTANT_WORD = 70, HUGE_LENGTH = 140000 };

typedef struct {
  ebb_ref ref;
  cell_id id;
  void *extra, *slots[EDGES];
} reference_cell;

typedef struct {
  void *frame[2 + EDGES];
  record *record;
} coroutine_stack;

static void trace_weak_edges(ebb_visitor *v, cell *c) {
  ebb_visit_weak(v, &c->weak);
  ebb_visit_ephemeron(v, &c->key, &c->value);
}

static void trace_inline(ebb_visitor *v, void *object) {
  cell *c = object;
  ebb_visit_interior(v, &c->extra);
  for (size_t i = 0; i < EDGES; i++) ebb_visit_interior(v, &c->slots[i]);
  trace_weak_edges(v, c);
}

static void trace_native(ebb_visitor *v, void *object) { trace_weak_edges(v, object); }

// The elements before its edges take no memory.
static void trace_native_elements(ebb_visitor *v, void *object, size_t from, size_t to) {
  cell *c = object;
  for (size_t i = 0; c->extra && i < EDGES; i++)
    if (c->record->first + i - from < to - from) ebb_visit(v, (void **)c->extra + i);
}

static void trace_split(ebb_visitor *v, void *object, size_t from, size_t to) {
  cell *c = object;
  for (size_t i = from; i < to; i++) ebb_visit(v, &c->elements[i]);
  if (to < ebb_length(c)) return;
  ebb_visit_short_weak(v, &c->weak);
  ebb_visit_ephemeron(v, &c->key, &c->value);
}

void give_notice(void *dead_record) {
  record *r = dead_record;
  r->is_mourned = true;
  require(r->notices_owed-- > 0);
}

static void destroy_native(void *object) {
  cell *c = object;
  free(c->extra);
  if (c->record) give_notice(c->record);
}

static void release_stack(void *data) {
  give_notice(((coroutine_stack *)data)->record);
  free(data);
}

#define FIELDS extra, slots[0], slots[1], slots[2], slots[3]
static const ebb_type plain_type = EBB_FLEX_TYPE(cell, elements, FIELDS);
static const ebb_type aligned_type = {EBB_LAYOUT(cell, FIELDS), .alignment = 16};
static const ebb_type traced_type = {EBB_LAYOUT(cell), .trace = trace_inline};
static const ebb_type native_type = {EBB_LAYOUT(cell), .trace = trace_native,
                                     .trace_elements = trace_native_elements,
                                     .destructor = destroy_native};
static const ebb_type split_type = {EBB_FLEX_DATA_LAYOUT(cell, elements),
                                    .trace_elements = trace_split};
static const ebb_type reference_type = EBB_REF_TYPE(reference_cell, FIELDS);

cell *body_of(const record *r, void *object) {
  return (cell *)((char *)object + (r->kind == KIND_REFERENCE ? sizeof(ebb_ref) : 0));
}

bool is_traced(const record *r) { return r->kind >= KIND_TRACED && r->kind <= KIND_SPLIT; }

void cell_will_change(actor *a, size_t hand, size_t element) {
  cell_kind kind = held_record(a, hand)->kind;
  if (kind < KIND_NATIVE || element == SIZE_MAX || roll(a, 8) == 0)
    ebb_will_change(a->t, a->hands[hand]);
  else
    ebb_will_change_elements(a->t, a->hands[hand], element, 1);
}

// ---- Making

static void *new_owned(actor *a, record *r, size_t owner) {
  size_t fields[EDGES];
  for (size_t i = 0; i < EDGES; i++) fields[i] = sizeof(cell) + (DISTANT_WORD + i) * sizeof(void *);
  ebb_type_spec spec = {
      .name = "owned", .size = fields[EDGES - 1] + 8, .field_count = EDGES, .fields = fields};
  const ebb_type *type = ebb_type_new(a->t, &spec, a->hands[owner]);
  r->first = DISTANT_WORD;
  r->owner = a->held[owner];
  if (type && r->owner) held_record(a, owner)->fixed_address = disguised(a->hands[owner]);
  return type ? ebb_new(a->t, type) : NULL;
}

static void *new_array(actor *a, record *r) {
  static const size_t lengths[] = {8, 8, 100, 100, 700, 700, 2500, 9000};
  bool is_huge = !a->trial->is_tight && roll(a, 64) == 0;
  r->length = EDGES + roll(a, is_huge ? 8 : lengths[roll(a, COUNT_OF(lengths))]);
  r->length += is_huge ? HUGE_LENGTH : 0;
  r->first = roll(a, 2) ? r->length - EDGES : roll(a, r->length - EDGES + 1);
  return ebb_new_flex(a->t, &plain_type, r->length);
}

// Its edges lie across two pieces.
static void *new_split(actor *a, record *r) {
  r->first = (1 + roll(a, 3)) * (EBB_WHOLE_ELEMENTS / 2) - EDGES / 2;
  r->length = r->first + EDGES + roll(a, EBB_WHOLE_ELEMENTS);
  return ebb_new_flex(a->t, &split_type, r->length);
}

static void *new_reference(actor *a, record *r, size_t referent) {
  r->weak = a->held[referent];
  r->strength = (ebb_strength)roll(a, 3);
  r->is_queued = roll(a, 2);
  return ebb_ref_new_as(a->t, &reference_type, r->strength, a->hands[referent],
                        r->is_queued ? a->land->range.queue : NULL);
}

// The stack that it names lies below every real one, so only its root frames are traced.
static void *new_coroutine(actor *a, record *r) {
  coroutine_stack *stack = calloc(1, sizeof *stack);
  require(stack);
  stack->record = r;
  ebb_coroutine *coroutine = ebb_coroutine_new(a->t, (void *)8, 0, release_stack, stack);
  if (!coroutine) {
    free(stack);
    return NULL;
  }
  r->notices_owed++;
  ebb_coroutine_switch(a->t, coroutine);
  ebb_roots_push(a->t, stack->frame, EDGES);
  ebb_coroutine_switch(a->t, NULL);
  return coroutine;
}

static void *new_holder(actor *a, void *held) {
  EBB_ROOTS(a->t, held);
  cell *c = held ? ebb_new(a->t, &plain_type) : NULL;
  if (c) c->extra = held;
  return c;
}

static void *new_traced(actor *a, record *r) {
  cell *c = ebb_new(a->t, r->kind == KIND_NATIVE ? &native_type : &traced_type);
  if (!c) return NULL;
  c->extra = r->kind == KIND_NATIVE ? calloc(EDGES, sizeof(void *)) : (void *)c->slots;
  require(c->extra);
  c->record = r;
  r->first = roll(a, 8) * (EBB_WHOLE_ELEMENTS / 2 - 1);
  r->notices_owed += r->kind == KIND_NATIVE;
  return c;
}

static void *new_of_kind(actor *a, record *r) {
  size_t one = roll(a, HANDS), other = roll(a, HANDS);
  r->kind = (cell_kind)roll(a, KIND_COUNT);
  if (!a->held[one] && (r->kind == KIND_REFERENCE || r->kind == KIND_EPHEMERON))
    r->kind = KIND_PLAIN;
  switch (r->kind) {
    case KIND_ALIGNED: return ebb_new(a->t, &aligned_type);
    case KIND_UNMOVING: return ebb_new_unmoving(a->t, &plain_type, 0);
    case KIND_ARRAY: return new_array(a, r);
    case KIND_SPLIT: return new_split(a, r);
    case KIND_OWNED: return new_owned(a, r, one);
    case KIND_TRACED:
    case KIND_NATIVE: return new_traced(a, r);
    case KIND_REFERENCE: return new_reference(a, r, one);
    case KIND_EPHEMERON:
      r->key = a->held[one];
      r->value = a->held[other];
      return new_holder(a, ebb_ephemeron_new(a->t, a->hands[one], a->hands[other]));
    case KIND_COROUTINE: return new_holder(a, new_coroutine(a, r));
    default: return ebb_new(a->t, &plain_type);
  }
}

static bool introduce(actor *a, record *r, void *object, size_t hand) {
  if (object) {
    require(ebb_is_young(a->t, object));
    body_of(r, object)->id = r->id;
    if (r->kind == KIND_UNMOVING) r->fixed_address = disguised(object);
    r->watch = ebb_weak_handle_new(a->t, object);
  }
  if (r->watch) {
    hold(a, hand, object, r->id);
    return true;
  }
  // A stale word may keep it, and the model could not tell what had then come to the queue.
  if (object && r->kind == KIND_REFERENCE) ebb_ref_clear(a->t, object);
  require(ebb_error() == EBB_ENOMEM && (a->trial->is_tight || a->trial->is_disturbed));
  model_tally.refusals++;
  return false;
}

bool cell_create(actor *a, size_t hand) {
  record *r = record_claim(a);
  return r && introduce(a, r, new_of_kind(a, r), hand);
}

void cell_clone(actor *a, size_t hand, size_t original) {
  const record *from = held_record(a, original);
  if (from->kind == KIND_NATIVE || from->kind >= KIND_REFERENCE) return;
  record *r = record_claim(a);
  if (!r) return;
  note_lapses(a);
  r->kind = from->kind == KIND_UNMOVING ? KIND_PLAIN : from->kind;
  r->length = from->length;
  r->first = from->first;
  for (size_t i = 0; i < EDGES; i++)  // A pointer into the original becomes one into the clone.
    r->edges[i] = r->kind == KIND_TRACED && from->edges[i] == from->id ? r->id : from->edges[i];
  memcpy(r->tags, from->tags, sizeof r->tags);
  r->owner = from->owner;
  r->weak = from->weak;
  r->key = from->key;
  r->value = from->value;
  introduce(a, r, ebb_clone(a->t, a->hands[original]), hand);
}

// ---- Edges

static void **slots_of(actor *a, size_t hand) {
  const record *r = held_record(a, hand);
  cell *c = body_of(r, a->hands[hand]);
  if (r->kind == KIND_ARRAY || r->kind == KIND_OWNED || r->kind == KIND_SPLIT)
    return c->elements + r->first;
  return r->kind == KIND_NATIVE ? c->extra : c->slots;
}

// The hands stay rooted, among the frames of the thread's own stack.
static void **enter_coroutine(actor *a, size_t hand) {
  ebb_coroutine_switch(a->t, ((cell *)a->hands[hand])->extra);
  if (roll(a, 8) == 0) drop_litter(a, 16 * KIB);
  return (void **)ebb_roots_save(a->t).frame + 2;
}

void *edge_read(actor *a, size_t hand, size_t edge) {
  const record *r = held_record(a, hand);
  bool switches = r->kind == KIND_COROUTINE;
  void *bits = (switches ? enter_coroutine(a, hand) : slots_of(a, hand))[edge];
  if (switches) ebb_coroutine_switch(a->t, NULL);
  if (r->kind == KIND_TRACED) require(((cell *)a->hands[hand])->extra == slots_of(a, hand));
  return meet(a, (void *)((uintptr_t)bits - r->tags[edge]), r->edges[edge]);
}

static uintptr_t choose_tag(actor *a, const record *r) {
  static const uintptr_t tags[] = {0, TAG, BOX, BOX + TAG};
  if (r->kind == KIND_TRACED) return INTERIOR;
  return a->trial->is_tagged ? tags[roll(a, COUNT_OF(tags))] : 0;
}

void edge_write(actor *a, size_t hand, size_t edge, size_t target) {
  record *r = held_record(a, hand);
  bool switches = r->kind == KIND_COROUTINE;
  void **slot = (switches ? enter_coroutine(a, hand) : slots_of(a, hand)) + edge;
  r->edges[edge] = target < HANDS ? a->held[target] : 0;
  r->tags[edge] = r->edges[edge] ? choose_tag(a, r) : 0;
  void *value = r->edges[edge] ? (void *)((uintptr_t)a->hands[target] + r->tags[edge]) : NULL;
  if (switches) {
    *slot = value;
    ebb_coroutine_switch(a->t, NULL);
    return;
  }
  switch (is_traced(r) ? 0 : roll(a, 6)) {
    case 0:
      cell_will_change(a, hand, r->first + edge);
      store_plainly(slot, value);
      break;
    case 1: require(ebb_cas(a->t, slot, *slot, value)); break;
    case 2: ebb_exchange(a->t, slot, value); break;
    default: ebb_store(a->t, slot, value);
  }
}

void edges_copy(actor *a, size_t to, size_t from) {
  record *target = held_record(a, to), *source = held_record(a, from);
  if (is_traced(target) || is_traced(source) || target->kind == KIND_COROUTINE ||
      source->kind == KIND_COROUTINE)
    return;
  size_t count = 1 + roll(a, EDGES);
  size_t i = roll(a, EDGES - count + 1), j = roll(a, EDGES - count + 1);
  ebb_copy_refs(a->t, slots_of(a, to) + i, slots_of(a, from) + j, count);
  memmove(target->edges + i, source->edges + j, count * sizeof *target->edges);
  memmove(target->tags + i, source->tags + j, count * sizeof *target->tags);
}
