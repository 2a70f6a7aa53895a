// The instructions of the stack machine, and the means by which forms.c writes them.
#ifndef SCHEME_CODE_H
#define SCHEME_CODE_H

#include "scheme.h"

typedef enum opcode {
  OP_IMMEDIATE,  // These four push: the immediate, vm.statics[n], base[n], the nth capture.
  OP_STATIC,
  OP_LOCAL,
  OP_CAPTURED,
  OP_DEFINE,      // vm.statics[n] = top
  OP_SET_LOCAL,   // base[n] = pop
  OP_BOX,         // Puts base[n] in a box.
  OP_UNBOX,       // vm.statics[n] is the variable's name.
  OP_SET_BOX,     // Pops a box, and stores the top in it.
  OP_POP,         // Drops the top.
  OP_SLIDE,       // Drops n values from under the top.
  OP_UNPACK,      // Spreads multiple values: n, then if the immediate is true a list of the rest.
  OP_JUMP,        // By n instructions.
  OP_JUMP_FALSE,  // Pops.
  OP_AND,         // Jumps if the top is false, and otherwise pops.
  OP_OR,          // Jumps if the top is true, and otherwise pops.
  OP_CLOSURE,     // Pops n captures.
  OP_CALL,        // The callee lies under its n arguments.
  OP_TAIL_CALL,
  OP_APPLY,
  OP_RETURN,
  OP_PRIMITIVE,  // With n arguments. Those below do the common case of one, or else call it.
  OP_ADD,
  OP_SUBTRACT,
  OP_LESS,
  OP_GREATER,
  OP_NUMBER_EQUAL,
  OP_EQ,
  OP_NOT,
  OP_NULL,
  OP_PAIR,
  OP_CONS,
  OP_CAR,
  OP_CDR,
  OP_VECTOR_REF,
  OP_RECORD_REF,
} opcode;

typedef struct instruction {
  opcode op;
  int n;
  union {
    value immediate;  // Never an object: nothing would update it when it moved.
    const procedure *procedure;
  };
} instruction;

// Where an expression stands. BODY, where definitions may be, can be combined with TAIL.
enum { INNER = 0, TAIL = 1, BODY = 2 };

typedef struct variable {
  value name;
  int slot;
  bool is_boxed;
  opcode load;  // OP_LOCAL, OP_CAPTURED or OP_STATIC.
} variable;

// A procedure that is being compiled.
typedef struct function {
  struct function *outer;
  procedure *result;
  variable *variables;  // Its locals in scope, the innermost last.
  variable *captures;   // As `outer` knows them.
  int variable_count, capture_count, code_count;
  int depth;  // Of its frame, at this point of the code.
} function;

typedef struct scope {
  int depth, variable_count;
} scope;

enum { NO_JUMP = -1 };

extern function *current;
extern int current_form;  // Numbers the top-level forms.

// emit.c. `growth` is what an instruction does to the depth of the stack.
instruction *emit(opcode op, int n, int growth);
void emit_constant(value constant);
void emit_call(int count, int where);
void emit_primitive(const procedure *primitive, int count);
int emit_jump(opcode op, int others);  // Returns a chain of it and the others, for land_jumps.
void land_jumps(int chain);
void emit_load(value name);
void emit_store(value name);

int global_slot(symbol *name);
void renew_global(symbol *name);
variable find_variable(function *in, value name);
void bind(value name, int slot, bool is_boxed);
scope open_scope(void);
void close_scope(scope opened);
void begin_function(function *fresh, value name, int required, bool has_rest);
const procedure *end_function(void);

// forms.c and records.c
#define FOR_EACH(rest, list) for (value rest = (list); is_pair(rest); (rest) = cdr(rest))
static inline value second(value list) { return car(cdr(list)); }
static inline value after_two(value list) { return cdr(cdr(list)); }
value checked_list(value list, int min_length, int max_length);
symbol *checked_name(value name);
void declare(value name);
int bind_formals(value formals, int slot);
void declare_record(value form);
void compile_record(value form, int where);

#endif
