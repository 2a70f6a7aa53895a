// Colours, and the tri-colour checker, which shares only the scan with the marker.
#include "inspect/inspect.h"

#include "ebb_debug.h"

ebb_status ebb_verify(ebb_thread *t) {
  pause_record p;
  if (!pause_begin(&p, thread_of(t), CAUSE_INSPECTION)) return EBB_ETIMEOUT;
  ebb_status status = verify_heap(thread_of(t)->heap);
  pause_end(&p);
  return status;
}

int ebb_is_young(ebb_thread *t, const void *pointer) {
  word object = object_in(thread_of(t)->space, (word)pointer);
  return object && cell_is_young(thread_of(t)->space, object);
}

// ---- Colours

static word begin_inspecting(pause_record *p, ebb_thread *t, const void *pointer) {
  void *frame[3], **root = ebb_roots_push(t, frame, 1);
  *root = (void *)pointer;
  require_stop(pause_begin(p, thread_of(t), CAUSE_INSPECTION));
  t->roots = frame[0];  // ebb_roots_restore would wait for this very pause to end.
  pointer = *root;
  word object = object_in(thread_of(t)->space, (word)pointer);
  if (!object) die("%p is not an object of this heap, so it has no colour", pointer);
  return object;
}

// A marked object is gray while it waits to be traced.
static word *gray_item_for(ebb_heap *h, word object) {
  FOR_EACH_ITEM(item, h->progress[CYCLE_FULL].gray.chunks)
  if (gray_address(*item) == object) return item;
  return NULL;
}

static ebb_color color_of(ebb_heap *h, word object) {
  const space *s = &h->space;
  if (cell_is_dead(s, object)) return EBB_WHITE;
  if (gray_item_for(h, object)) return EBB_GRAY;
  return cell_is_live(s, object) ? EBB_BLACK : EBB_KEPT;
}

ebb_color ebb_color_of(ebb_thread *t, const void *pointer) {
  pause_record p;
  word object = begin_inspecting(&p, t, pointer);
  ebb_color color = color_of(thread_of(t)->heap, object);
  pause_end(&p);
  return color;
}

static void make_white(thread *t, word object) {
  space *s = t->space;
  chunk_list *gray = &t->heap->progress[CYCLE_FULL].gray;
  bit_clear(s->mark, granule_at(s, object));
  bit_clear(s->kept, granule_at(s, object));
  for (chunk *c; (c = chunk_list_take(gray)); pool_give(&s->pool, c))
    for (size_t i = 0; i < c->count; i++)
      if (gray_address(c->items[i]) != object) gray_push(t, CYCLE_FULL, c->items[i]);
}

void ebb_set_color(ebb_thread *self, void *pointer, ebb_color color) {
  thread *t = thread_of(self);
  space *s = t->space;
  pause_record p;
  word object = begin_inspecting(&p, self, pointer);
  if (!space_has_marks(s) || cell_is_young(s, object) ||
      (color == EBB_GRAY && s->phase != PHASE_MARKING))
    die("ebb_set_color needs an old object and a collection that is held before its sweep");
  make_white(t, object);
  s->has_kept |= color == EBB_KEPT;
  if (color != EBB_WHITE) bit_set(color == EBB_KEPT ? s->kept : s->mark, granule_at(s, object));
  if (color == EBB_GRAY) gray_push(t, CYCLE_FULL, object);
  pause_end(&p);
}

void ebb_scan_object(ebb_thread *self, void *pointer) {
  thread *t = thread_of(self);
  pause_record p;
  word object = begin_inspecting(&p, self, pointer);
  if (t->space->phase != PHASE_MARKING)
    die("ebb_scan_object needs a collection that is held in marking");
  if (color_of(t->heap, object) != EBB_BLACK) {
    make_white(t, object);
    bit_set(t->space->mark, granule_at(t->space, object));
    mark_one(t, object);
  }
  pause_end(&p);
}

// ---- The checker

typedef struct {
  ebb_visitor visitor;
  ebb_heap *heap;
  word source;
  bool holds;
} tricolor_checker;

static word check_colors(ebb_visitor *v, word *slot) {
  tricolor_checker *c = (tricolor_checker *)v;
  word target = object_in(v->space, *slot);
  if (!target || !c->holds || cell_is_live(v->space, target)) return target;
  ebb_color color = color_of(c->heap, target);
  bool source_is_live = cell_is_live(v->space, c->source);
  if (color == EBB_GRAY || (color == EBB_KEPT && !source_is_live)) return target;
  char place[256];
  describe_slot(c->source, slot, place, sizeof place);
  fail(EBB_ECORRUPT, "%s is %s, and holds %s %p, which is %s", place,
       source_is_live ? "black" : "kept", type_name(object_type(target)), (void *)target,
       color == EBB_KEPT ? "only kept" : "white");
  c->holds = false;
  return target;
}

static bool ignore_pair(ebb_visitor *, word *, word *) { return false; }

static void check_source(void *context, word object) {
  tricolor_checker *c = context;
  const space *s = c->visitor.space;
  if (!cell_is_young(s, object) && !cell_is_dead(s, object) && !gray_item_for(c->heap, object))
    scan_object(&c->visitor, c->source = object);
}

int ebb_no_black_to_white(ebb_thread *self) {
  thread *t = thread_of(self);
  pause_record p;
  require_stop(pause_begin(&p, t, CAUSE_INSPECTION));
  for (thread *other = t->world->threads; other; other = other->next) buffers_close_holes(other);
  if (precise_of(t->heap)->is_drained) drain_in_pause(t);  // What the barriers have shaded since.
  tricolor_checker c = {{.space = t->space,
                         .slot = check_colors,
                         .interior = leave_interior,
                         .weak = skip_weak,
                         .pair = ignore_pair,
                         .reference = skip_reference},
                        .heap = t->heap,
                        .holds = true};
  if (space_has_marks(t->space)) space_each_object(t->space, check_source, &c);
  pause_end(&p);
  return c.holds;
}
