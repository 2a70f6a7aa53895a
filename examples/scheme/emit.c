// Writes instructions, and gives each variable its place: a slot of the frame, a capture of the
// closure, or a static. Closures copy what they capture, so a variable that changes is boxed.
#include <stdlib.h>
#include <string.h>

#include "code.h"

function *current;
int current_form;

instruction *emit(opcode op, int n, int growth) {
  procedure *result = current->result;
  current->depth += growth;
  if (current->depth > result->frame_size) result->frame_size = current->depth;
  APPEND(result->code, current->code_count, (instruction){.op = op, .n = n});
  return &result->code[current->code_count - 1];
}

void emit_constant(value constant) {
  if (constant && is_object(constant))
    emit(OP_STATIC, add_static(constant), 1);
  else
    emit(OP_IMMEDIATE, 0, 1)->immediate = constant;
}

void emit_call(int count, int where) { emit(where & TAIL ? OP_TAIL_CALL : OP_CALL, count, -count); }

void emit_primitive(const procedure *primitive, int count) {
  static const struct {
    const char *name;
    int count;
    opcode op;
  } shortcuts[] = {
      {"+", 2, OP_ADD},          {"-", 2, OP_SUBTRACT},
      {"<", 2, OP_LESS},         {">", 2, OP_GREATER},
      {"=", 2, OP_NUMBER_EQUAL}, {"eq?", 2, OP_EQ},
      {"not", 1, OP_NOT},        {"null?", 1, OP_NULL},
      {"pair?", 1, OP_PAIR},     {"cons", 2, OP_CONS},
      {"car", 1, OP_CAR},        {"vector-ref", 2, OP_VECTOR_REF},
      {"cdr", 1, OP_CDR},        {"#record-ref", 3, OP_RECORD_REF},
  };
  opcode op = OP_PRIMITIVE;
  for (size_t i = 0; i < sizeof shortcuts / sizeof *shortcuts; i++)
    if (count == shortcuts[i].count && !strcmp(primitive->name, shortcuts[i].name))
      op = shortcuts[i].op;
  emit(op, count, 1 - count)->procedure = primitive;
}

// Every jump counts as taking the top with it; the code at its target knows the real depth.
int emit_jump(opcode op, int others) {
  emit(op, others, -1);
  return current->code_count - 1;
}

void land_jumps(int chain) {
  while (chain != NO_JUMP) {
    instruction *jump = &current->result->code[chain];
    int next = jump->n;
    jump->n = current->code_count - chain;
    chain = next;
  }
}

// ---- Variables

// A global variable follows its name in vm.statics, which keeps the symbol alive.
int global_slot(symbol *name) {
  if (!name->global) renew_global(name);
  return name->global;
}

// Code that is already compiled keeps the old variable: a program cannot break the prelude.
void renew_global(symbol *name) {
  add_static(name);
  name->global = add_static(name->global ? vm.statics[name->global] : NULL);
  name->primitive = NULL;
}

variable find_variable(function *in, value name) {
  if (!in) return (variable){name, 0, false, OP_STATIC};
  for (int i = in->variable_count - 1; i >= 0; i--)
    if (in->variables[i].name == name) return in->variables[i];
  variable outer = find_variable(in->outer, name);
  if (outer.load == OP_STATIC) return outer;
  int slot = 0;
  while (slot < in->capture_count && in->captures[slot].name != name) slot++;
  if (slot == in->capture_count) APPEND(in->captures, in->capture_count, outer);
  return (variable){name, slot, outer.is_boxed, OP_CAPTURED};
}

void emit_load(value name) {
  variable found = find_variable(current, name);
  emit(found.load, found.load == OP_STATIC ? global_slot(name) : found.slot, 1);
  if (found.is_boxed) emit(OP_UNBOX, global_slot(name) - 1, 0);
}

// Stores the top, and leaves an unspecified value in its place.
void emit_store(value name) {
  variable found = find_variable(current, name);
  if (found.load == OP_STATIC) {
    emit(OP_DEFINE, global_slot(name), 0);
  } else {
    emit(found.load, found.slot, 1);
    emit(OP_SET_BOX, 0, -1);
  }
}

void bind(value name, int slot, bool is_boxed) {
  if (is_boxed) emit(OP_BOX, slot, 0);
  APPEND(current->variables, current->variable_count, (variable){name, slot, is_boxed, OP_LOCAL});
}

scope open_scope(void) { return (scope){current->depth, current->variable_count}; }

// Keeps the top, and drops all else that was pushed in the scope.
void close_scope(scope opened) {
  int count = current->depth - 1 - opened.depth;
  if (count > 0) emit(OP_SLIDE, count, -count);
  current->variable_count = opened.variable_count;
}

// ---- Procedures

// The name is kept as a C string, so that a backtrace needs no access to the heap.
void begin_function(function *fresh, value name, int required, bool has_rest) {
  const char *text = name ? name_of(name) : current ? "lambda" : "the top level";
  size_t size = strlen(text) + 1;
  procedure *result = or_fail(malloc(sizeof *result + size));
  memcpy(result + 1, text, size);
  *result = (procedure){.name = (char *)(result + 1),
                        .frame_size = 1 + required + has_rest,
                        .min_args = required,
                        .max_args = has_rest ? ANY_COUNT : required,
                        .next = vm.compiled};
  vm.compiled = result;
  *fresh = (function){.outer = current, .result = result, .depth = result->frame_size};
  current = fresh;
}

// Goes back to the enclosing function, if any, and has it push a closure.
const procedure *end_function(void) {
  function *done = current;
  emit(OP_RETURN, 0, 0);
  for (instruction *at = done->result->code + done->code_count - 1; at-- > done->result->code;) {
    int step = at->op == OP_JUMP ? at->n : at->op == OP_SLIDE;
    if (step > 0 && at[step].op == OP_RETURN) at->op = OP_RETURN;  // It only led to a return.
  }
  current = done->outer;
  for (int i = 0; i < done->capture_count; i++)
    emit(done->captures[i].load, done->captures[i].slot, 1);
  if (current)
    emit(OP_CLOSURE, done->capture_count, 1 - done->capture_count)->procedure = done->result;
  free(done->variables);
  free(done->captures);
  return done->result;
}
