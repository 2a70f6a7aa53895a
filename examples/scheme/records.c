// (define-record-type name (constructor field ...) predicate (field getter [setter]) ...)
#include "code.h"

// ---- Primitives. Each takes the type first, and a field's index last.

static bool is_instance(const value *args) {
  return is(args[1], &record_type) && ((record *)args[1])->type == args[0];
}

static value *field_slot(const value *args, int count) {
  if (!is_instance(args)) fail(args[1], "not a record of type %s", name_of(car(args[0])));
  return &((record *)args[1])->fields[fixnum_of(args[count - 1])];
}

PRIMITIVE("#record", "..*") {
  record *fresh = make_array(&record_type, (size_t)count - 1);
  fresh->type = args[0];
  for (int i = 1; i < count; i++) fresh->fields[i - 1] = args[i];
  return fresh;
}
PREDICATE("#record?", "...", is_instance(args))
PRIMITIVE("#record-ref", "...") { return *field_slot(args, count); }
PRIMITIVE("#record-set!", "....") {
  ebb_store(thread, field_slot(args, count), args[2]);
  return UNSPECIFIED;
}

// ---- Syntax

static value field_specs(value form) { return after_two(after_two(form)); }

void declare_record(value form) {
  declare(second(form));
  declare(car(checked_list(car(after_two(form)), 1, ANY_COUNT)));
  declare(second(after_two(form)));
  FOR_EACH(specs, field_specs(form)) {
    checked_name(car(checked_list(car(specs), 2, 3)));
    FOR_EACH(names, cdr(car(specs))) declare(car(names));
  }
}

// Defines `name` as a call of a primitive on the type, its own arguments and a field's index.
static void define_accessor(value form, value name, const char *primitive, int count, int field) {
  function inner;
  begin_function(&inner, name, count, false);
  emit_load(form);
  for (int i = 1; i <= count; i++) emit(OP_LOCAL, i, 1);
  emit_constant(fixnum(field));
  emit_primitive(find_primitive(primitive), count + 2);
  end_function();
  emit_store(name);
}

static void define_constructor(value form, value name, value formals) {
  function inner;
  int unused = (int)list_length(formals);
  begin_function(&inner, name, unused, false);
  bind_formals(formals, 1);
  emit_load(form);
  FOR_EACH(specs, field_specs(form)) {
    value field = car(car(specs));
    bool is_given = find_variable(current, field).load == OP_LOCAL;
    is_given ? emit_load(field) : emit_constant(FALSE);
    unused -= is_given;
  }
  if (unused) fail(formals, "bad syntax: the constructor takes a field that the record lacks");
  emit_primitive(find_primitive("#record"), 1 + (int)list_length(field_specs(form)));
  end_function();
  emit_store(name);
}

void compile_record(value form, int) {
  scope opened = open_scope();
  emit_constant(second(form));
  emit_constant(field_specs(form));
  emit_primitive(find_primitive("cons"), 2);
  bind(form, opened.depth, false);  // The type, under a name that no program can write.
  emit_load(form);
  emit_store(second(form));
  define_constructor(form, car(car(after_two(form))), cdr(car(after_two(form))));
  define_accessor(form, second(after_two(form)), "#record?", 1, 0);
  int field = 0;
  FOR_EACH(specs, field_specs(form)) {
    value names = cdr(car(specs));
    define_accessor(form, car(names), "#record-ref", 1, field);
    if (cdr(names) != NIL) define_accessor(form, second(names), "#record-set!", 2, field);
    field++;
  }
  close_scope(opened);
}
