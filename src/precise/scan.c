// The uncommon ways to find slots, and the calls that trace functions make.
#include "precise/scan.h"

word leave_slot(ebb_visitor *v, word *slot) { return object_in(v->space, *slot); }

word leave_interior(ebb_visitor *, word *slot) { return *slot; }

bool skip_weak(ebb_visitor *, word *) { return false; }

void scan_fields(ebb_visitor *v, const ebb_type *type, word start, slot_fn visit) {
  const uint32_t *fields = type_fields(type);
  for (uint32_t i = 0; i < type->field_count; i++) visit(v, (word *)(start + fields[i]));
}

static void scan_reference(ebb_visitor *v, reference *ref) {
  v->slot(v, &ref->queue);
  v->slot(v, &ref->next);
  if (v->reference)
    v->reference(v, ref);
  else
    v->slot(v, &ref->referent);
}

void call_tracers(ebb_visitor *v, word object, bool goes_by_pieces) {
  const ebb_type *type = object_type(object);
  if (type->trace) type->trace(v, (void *)object);
  if (!type->trace_elements) return;
  word pieces = goes_by_pieces && object_is_split(object) ? directory_of(v->space, object) : 0;
  if (pieces)
    v->slot(v, &pieces);  // It never moves.
  else
    type->trace_elements(v, (void *)object, 0, elements_end(object));
}

void scan_special(ebb_visitor *v, word object, const ebb_type *type) {
  if (type->owner || type_has_tracer(type)) {
    word owner = (word)type->owner, outer = v->holder;  // An owner never moves.
    v->holder = object + RECORD_OBJECT;
    if (owner) v->slot(v, &owner);
    call_tracers(v, object, true);
    v->holder = outer;
  }
  if (type->slot_mask & EBB_MASK_FAR_)
    scan_fields(v, type, object, v->slot);
  else
    scan_mask(v, (word *)object, type->slot_mask, v->slot);
  if (type->flags & EBB_TYPE_REF_) scan_reference(v, (reference *)object);
  if (type->flags & EBB_TYPE_EPHEMERON_) {
    ebb_ephemeron *e = (ebb_ephemeron *)object;
    if (v->ephemeron)
      v->ephemeron(v, e);
    else
      ebb_visit_ephemeron(v, &e->key, &e->value);
  }
}

void scan_object(ebb_visitor *v, word object) {
  word header = header_load(object);
  const ebb_type *type = header_type(header);
  scan_struct(v, object, header, v->slot);
  if (type->element_mask) scan_elements(v, object, type, 0, object_length(object, header), v->slot);
}

// seq_cst: pairs with trace_end, so that a writer comes after the last tracer.
bool trace_begin(space *s, word object) {
  if (UNLIKELY(!PEEK(s->uses_tracing))) POKE(s->uses_tracing, true);
  for (unsigned attempt = 0; !bit_claim(s->tracing, granule_at(s, object));) os_back_off(attempt++);
  if (!(SEQ_LOAD(*header_of(object)) & HEADER_CHANGING)) return true;
  trace_end(s, object);
  return false;
}

void *ebb_visit_slow(ebb_visitor *v, void *slot) {
  word object = v->slot(v, slot);
  return (void *)(object ? object : *(word *)slot);
}

void *ebb_visit_result(const ebb_visitor *v, const void *slot) {
  word bits = *(const word *)slot, object = object_in(v->space, bits);
  return (void *)(object ? object : bits);
}

void *ebb_visit_interior(ebb_visitor *v, void *slot) {
  word address = *(word *)slot;
  return (void *)(space_contains(v->space, address) ? v->interior(v, slot) : address);
}

int ebb_visit_weak_slow(ebb_visitor *v, void *slot) {
  if (v->weak) return v->weak(v, slot);
  v->slot(v, slot);
  return 0;
}

int ebb_visit_short_weak_slow(ebb_visitor *v, void *slot) {
  return v->short_weak ? v->short_weak(v, slot) : ebb_visit_weak_slow(v, slot);
}

int ebb_visit_ephemeron(ebb_visitor *v, void *key_slot, void *value_slot) {
  if (v->pair) return v->pair(v, key_slot, value_slot);
  v->slot(v, key_slot);
  v->slot(v, value_slot);
  return 0;
}
