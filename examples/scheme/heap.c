// Where the interpreter meets the collector: types, roots, constructors and ephemerons.
#include <ebb_debug.h>
#include <stdlib.h>

#include "scheme.h"

enum { STACK_BYTES = 128 << 20 };  // Address space; only what is used takes memory.

machine vm;
ebb_thread *thread;

// ---- Types: a struct, then the fields that hold values

typedef double flonum;
typedef box multiple_values;

const ebb_type pair_type = EBB_TYPE(pair, car, cdr);
const ebb_type flonum_type = EBB_TYPE(flonum);
const ebb_type values_type = EBB_TYPE(multiple_values, content);
const ebb_type string_type = EBB_ARRAY_TYPE(character);
const ebb_type symbol_type = EBB_FLEX_TYPE(symbol, name);
const ebb_type closure_type = EBB_FLEX_TYPE(closure, captured);
const ebb_type record_type = EBB_FLEX_TYPE(record, fields, type);
const ebb_type box_type = EBB_TYPE(box, content);

// ---- Roots

// Both arrays take plain stores. In return, ebb scans them in every pause.
static void visit_roots(ebb_visitor *visitor, void *data) {
  machine *roots = data;
  for (value *slot = roots->stack; slot < roots->top; slot++) ebb_visit(visitor, slot);
  for (int i = 0; i < roots->static_count; i++) ebb_visit(visitor, &roots->statics[i]);
}

int add_static(value v) {
  APPEND(vm.statics, vm.static_count, v);
  return vm.static_count - 1;
}

// With EBB_OPTIONS=profile=FILE, allocations are charged to Scheme's procedures and not to C's.
static size_t name_frames(ebb_thread *, ebb_frame *frames, size_t most, void *) {
  const char *names[most];
  size_t count = procedure_names(names, most);
  for (size_t i = 0; i < count; i++) frames[i].function = names[i];
  return count;
}

void start_heap(void) {
  vm.top = vm.stack = or_fail(malloc(STACK_BYTES));
  vm.frame = vm.frames_end = (frame *)vm.stack + STACK_BYTES / sizeof(frame);
  ebb_heap *heap = ebb_heap_create(NULL);
  thread = heap ? ebb_attach(heap) : NULL;
  if (!thread || ebb_root_callback_add(thread, visit_roots, &vm) != EBB_OK)
    fail(NULL, "cannot make a heap: %s", ebb_error_message());
  ebb_profile_frames(heap, name_frames, NULL);
}

// ---- Allocation

void *or_fail(void *memory) {
  if (!memory) fail(NULL, "out of memory");
  return memory;
}

// Doubles a malloc array whenever its count reaches a power of two.
void *make_room(void *array, size_t count, size_t item_size) {
  return count & (count - 1) ? array : or_fail(realloc(array, (2 * count + 1) * item_size));
}

// The pattern of every constructor: root the arguments, allocate, fill in. An object takes plain
// stores until the next allocation.
value cons(value first, value rest) {
  EBB_ROOTS(thread, first, rest);
  pair *fresh = or_fail(ebb_new(thread, &pair_type));
  fresh->car = first;
  fresh->cdr = rest;
  return fresh;
}

// `tail` needs no root: it is only ever passed to cons, or has just come from it.
value make_list(const value *rooted_items, size_t count, value tail) {
  while (count > 0) tail = cons(rooted_items[--count], tail);
  return tail;
}

// Grows a list at its end. The last pair is no longer fresh, so the store needs the barrier.
void add_last(value *rooted_head, value *rooted_last, value item) {
  value fresh = cons(item, NIL);
  if (*rooted_head == NIL)
    *rooted_head = fresh;
  else
    ebb_store(thread, &((pair *)*rooted_last)->cdr, fresh);
  *rooted_last = fresh;
}

value make_flonum(double number) {
  flonum *fresh = or_fail(ebb_new(thread, &flonum_type));
  *fresh = number;
  return fresh;
}

value make_array(const ebb_type *type, size_t length) {
  return or_fail(ebb_new_array(thread, type, length));
}

value make_string(const char *text, size_t size) {
  character *fresh = make_array(&string_type, decode_text(NULL, text, size));
  decode_text(fresh, text, size);
  return fresh;
}

value make_box(const ebb_type *type, value content) {
  EBB_ROOTS(thread, content);
  box *fresh = or_fail(ebb_new(thread, type));
  fresh->content = content;
  return fresh;
}

value make_closure(const procedure *code, const value *rooted_captures, size_t count) {
  closure *fresh = or_fail(ebb_new_flex(thread, &closure_type, count));
  fresh->procedure = code;
  for (size_t i = 0; i < count; i++) fresh->captured[i] = rooted_captures[i];
  return fresh;
}

// ---- Ephemerons (SRFI 124): the datum lives only as long as the key does

// A trace function describes what a list of fields cannot.
static void trace_ephemeron(ebb_visitor *visitor, void *object) {
  ephemeron *entry = object;
  ebb_visit_ephemeron(visitor, &entry->key, &entry->datum);
}

const ebb_type ephemeron_type = {EBB_LAYOUT(ephemeron), .trace = trace_ephemeron};

// NULL once the key is dead. A plain load could hand the program a key that is being collected.
static value key_of(ephemeron *entry) { return ebb_weak_load(thread, &entry->key); }

PRIMITIVE("make-ephemeron", "..") {
  ephemeron *fresh = or_fail(ebb_new(thread, &ephemeron_type));
  *fresh = (ephemeron){args[0], args[1]};
  return fresh;
}
PREDICATE("ephemeron?", ".", is(args[0], &ephemeron_type))
PREDICATE("ephemeron-broken?", "e", !key_of(args[0]))
PRIMITIVE("ephemeron-key", "e") {
  value key = key_of(args[0]);
  return key ? key : FALSE;
}
PRIMITIVE("ephemeron-datum", "e") {
  return key_of(args[0]) ? ((ephemeron *)args[0])->datum : FALSE;
}
// Being an argument has kept the key on the stack until now, which is all that is asked.
PRIMITIVE("reference-barrier", ".") { return UNSPECIFIED; }
PRIMITIVE("gc", "") {
  ebb_collect(thread, EBB_FULL);
  return UNSPECIFIED;
}
