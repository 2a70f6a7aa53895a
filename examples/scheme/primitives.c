// Calls primitives, checks their arguments, and reports errors.
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "code.h"

static const char *const argument_kinds[] = {
    ['.'] = "anything",    ['c'] = "a character", ['e'] = "an ephemeron",
    ['f'] = "a procedure", ['i'] = "an integer",  ['k'] = "an exact non-negative integer",
    ['l'] = "a list",      ['n'] = "a number",    ['o'] = "an output port",
    ['p'] = "a pair",      ['s'] = "a string",    ['v'] = "a vector",
    ['y'] = "a symbol",
};

static inline __attribute__((always_inline)) bool has_kind(value v, char kind) {
  switch (kind) {
    case 'c': return is_char(v);
    case 'e': return is(v, &ephemeron_type);
    case 'f': return is(v, &closure_type);
    case 'i': return is_integer(v);
    case 'k': return is_fixnum(v) && fixnum_of(v) >= 0;
    case 'l': return list_length(v) >= 0;
    case 'n': return is_number(v);
    case 'o': return v == OUTPUT_PORT || v == ERROR_PORT;
    case 'p': return is_pair(v);
    case 's': return is(v, &string_type);
    case 'v': return is(v, &vector_type);
    case 'y': return is(v, &symbol_type);
    default: return true;
  }
}

void check_kind(value v, char kind) {
  if (!has_kind(v, kind)) fail(v, "not %s", argument_kinds[(int)kind]);
}

void check_count(const procedure *callee, int count) {
  if (count >= callee->min_args && count <= callee->max_args) return;
  bool too_few = count < callee->min_args;
  const char *bound = callee->min_args == callee->max_args ? ""
                      : too_few                            ? "at least "
                                                           : "at most ";
  fail(NULL, "wrong number of arguments to %s: expected %s%d, got %d", callee->name, bound,
       too_few ? callee->min_args : callee->max_args, count);
}

void add_primitive(const char *name, const char *signature, value (*body)(value *, int)) {
  bool repeats = strchr(signature, '*'), has_optional = strchr(signature, '[');
  procedure *fresh = or_fail(malloc(sizeof *fresh));
  *fresh = (procedure){.name = name,
                       .signature = signature,
                       .function = body,
                       .min_args = (int)strcspn(signature, "[*") - repeats,
                       .max_args = repeats ? ANY_COUNT : (int)strlen(signature) - has_optional,
                       .next = vm.primitives};
  vm.primitives = fresh;
}

const procedure *find_primitive(const char *name) {
  const procedure *found = vm.primitives;
  while (strcmp(found->name, name) != 0) found = found->next;
  return found;
}

void define_primitives(void) {
  for (const procedure *builtin = vm.primitives; builtin; builtin = builtin->next) {
    if (builtin->name[0] == '#') continue;
    symbol *name = intern(builtin->name, strlen(builtin->name));
    int slot = global_slot(name);
    name->primitive = builtin->function ? builtin : NULL;
    vm.statics[slot] = make_closure(builtin, NULL, 0);
  }
}

// The arguments are the top of the stack.
value call_primitive(const procedure *primitive, value *args, int count) {
  if (count != primitive->min_args) check_count(primitive, count);
  vm.top = args + count;
  vm.primitive = primitive;
  const char *kind = primitive->signature;
  for (int i = 0; i < count; i++, kind++) {
    kind += (*kind == '[') - (*kind == '*');
    if (!has_kind(args[i], *kind)) check_kind(args[i], *kind);
  }
  value result = primitive->function(args, count);
  vm.primitive = NULL;
  return result;
}

// The Scheme procedures that are running, the innermost first. It allocates nothing, and is right
// at any allocation, so it serves a profiler as well as an error message.
size_t procedure_names(const char **names, size_t capacity) {
  size_t count = 0;
  if (vm.primitive && vm.primitive->name[0] != '#' && capacity) names[count++] = vm.primitive->name;
  for (const frame *at = vm.frame; at < vm.frames_end && count < capacity; at++)
    names[count++] = ((closure *)*at->base)->procedure->name;
  return count;
}

static void begin_report(void) {
  fflush(stdout);
  fputs("ebb-scheme: ", stderr);
}

static _Noreturn void end_report(void) {
  const char *names[8];
  size_t count = procedure_names(names, sizeof names / sizeof *names);
  for (size_t i = 0; i < count; i++) fprintf(stderr, "\n  in %s", names[i]);
  fputc('\n', stderr);
  exit(EXIT_FAILURE);
}

void fail(value irritant, const char *format, ...) {
  begin_report();
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  if (irritant) {
    fputs(": ", stderr);
    print(stderr, irritant, WRITE_BRIEFLY);
  }
  end_report();
}

PRIMITIVE("error", "..*") {
  begin_report();
  for (int i = 0; i < count; i++) {
    if (i > 0) fputc(' ', stderr);
    print(stderr, args[i], i == 0 ? DISPLAY : WRITE_BRIEFLY);
  }
  vm.primitive = NULL;
  end_report();
}

PRIMITIVE("raise", ".") { fail(args[0], "uncaught exception"); }
PREDICATE("procedure?", ".", is(args[0], &closure_type))

PRIMITIVE("%accepts?", "fk") {
  const procedure *callee = ((closure *)args[0])->procedure;
  return boolean(fixnum_of(args[1]) >= callee->min_args && fixnum_of(args[1]) <= callee->max_args);
}

PRIMITIVE("values", ".*") {
  return count == 1 ? args[0] : make_box(&values_type, make_list(args, (size_t)count, NIL));
}
PRIMITIVE("%values->list", ".") {
  return is(args[0], &values_type) ? ((box *)args[0])->content : cons(args[0], NIL);
}
