// How Scheme values are laid out, and what the interpreter's files offer each other.
//
// The rule behind all of them: a function that allocates may move every object. A value that is
// needed afterwards must be in a root: the VM's stack, `vm.statics`, or a variable in EBB_ROOTS.
#ifndef SCHEME_H
#define SCHEME_H

#include <ebb.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

// ---- Values
//
// ebb follows only words whose low three bits are zero, which leaves the rest for immediates:
//
//   ...000 an object, or NULL for "no value yet"     ....1 a fixnum
//   ...010 a character                               ...100 a constant

typedef void *value;
typedef uint32_t character;  // A Unicode scalar value. Text that is not a Scheme string is UTF-8.

static inline value from_bits(uintptr_t bits) { return (value)bits; }
#define CONSTANT(n) from_bits(8 * (n) + 4)
#define FALSE CONSTANT(0)
#define TRUE CONSTANT(1)
#define NIL CONSTANT(2)
#define UNSPECIFIED CONSTANT(3)
#define OUTPUT_PORT CONSTANT(4)
#define ERROR_PORT CONSTANT(5)

static inline value boolean(bool truth) { return truth ? TRUE : FALSE; }
static inline value fixnum(intptr_t n) { return from_bits((uintptr_t)n * 2 + 1); }
static inline bool is_fixnum(value v) { return (uintptr_t)v & 1; }
static inline intptr_t fixnum_of(value v) { return (intptr_t)v >> 1; }
static inline value make_char(character c) { return from_bits((uintptr_t)c * 8 + 2); }
static inline bool is_char(value v) { return ((uintptr_t)v & 7) == 2; }
static inline bool is_unicode(intptr_t c) { return c >= 0 && c < 0x110000 && c >> 11 != 0x1b; }
static inline character char_of(value v) { return (character)((uintptr_t)v >> 3); }

typedef struct procedure procedure;

// A vector is a bare array of values, and a string one of characters.
typedef struct pair {
  value car, cdr;
} pair;

typedef struct symbol {
  const struct syntax *syntax;  // If it is a keyword.
  const procedure *primitive;   // If it names one, and the program never changes that.
  int global;                   // Its variable in vm.statics, or 0.
  int assigned_in;              // The last top-level form seen to hold a set! of this name.
  char name[];                  // Ends with a zero.
} symbol;

typedef struct closure {
  const procedure *procedure;
  value captured[];
} closure;

typedef struct record {
  value type;  // A pair of the type's name and its field specifications.
  value fields[];
} record;

// A variable that is assigned. Under `values_type`, a list of multiple values.
typedef struct box {
  value content;
} box;

typedef struct ephemeron {
  value key, datum;
} ephemeron;

extern const ebb_type pair_type, flonum_type, string_type, symbol_type, closure_type, record_type,
    box_type, values_type, ephemeron_type;
#define vector_type ebb_refs_type

// ebb's header already says what an object is and how long, so objects need no tag of their own.
static inline bool is_object(value v) { return ((uintptr_t)v & 7) == 0; }
static inline bool is(value v, const ebb_type *type) {
  return is_object(v) && ebb_type_of(v) == type;
}
static inline bool is_pair(value v) { return is(v, &pair_type); }
static inline bool is_number(value v) { return is_fixnum(v) || is(v, &flonum_type); }
static inline value car(value v) { return ((pair *)v)->car; }
static inline value cdr(value v) { return ((pair *)v)->cdr; }
static inline const char *name_of(value v) { return ((symbol *)v)->name; }

// ---- Procedures. They are made with malloc and hold no object, so ebb never sees them.

enum { ANY_COUNT = INT32_MAX };

struct procedure {
  const char *name;
  const char *signature;  // Of a primitive, with `function`.
  value (*function)(value *args, int count);
  struct instruction *code;  // Of any other, with `frame_size`.
  int frame_size;
  int min_args, max_args;
  procedure *next;
};

// Defines a procedure in C: the body follows, and sees `args` and `count`. The arguments lie on the
// VM's stack, so args[i] is up to date after an allocation where a copy of it would not be.
// A signature has a letter of `argument_kinds` for each argument. Those after [ are optional, and
// a final * repeats the last. Only the compiler can call a primitive whose name starts with #.
#define PRIMITIVE(name, signature) PRIMITIVE_EXPANDED(__COUNTER__, name, signature)
#define PRIMITIVE_EXPANDED(id, name, signature) PRIMITIVE_NUMBERED(id, name, signature)
#define PRIMITIVE_NUMBERED(id, name, signature)                    \
  static value primitive_##id(value *args, int count);             \
  __attribute__((constructor)) static void register_##id(void) {   \
    add_primitive(name, signature, primitive_##id);                \
  }                                                                \
  static value primitive_##id(__attribute__((unused)) value *args, \
                              __attribute__((unused)) int count)

#define PREDICATE(name, signature, test) \
  PRIMITIVE(name, signature) { return boolean(test); }

// Defines =, <, >, <= and >= from a function that gives -1, 0, 1 or UNORDERED.
#define COMPARISONS(prefix, suffix, signature, compare)                                      \
  PRIMITIVE(prefix "=" suffix, signature) { return in_order(args, count, compare, 0, 0); }   \
  PRIMITIVE(prefix "<" suffix, signature) { return in_order(args, count, compare, -1, -1); } \
  PRIMITIVE(prefix ">" suffix, signature) { return in_order(args, count, compare, 1, 1); }   \
  PRIMITIVE(prefix "<=" suffix, signature) { return in_order(args, count, compare, -1, 0); } \
  PRIMITIVE(prefix ">=" suffix, signature) { return in_order(args, count, compare, 1, 0); }
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

// ---- The machine

typedef struct frame {
  const struct instruction *resume;  // In the caller.
  value *base;                       // The closure, then its arguments, locals and temporaries.
} frame;

typedef struct machine {
  value *stack, *top;          // Values grow up from one end of the stack,
  frame *frame, *frames_end;   // and frames down from the other.
  const procedure *primitive;  // The one that is running, if any.
  value *statics;              // Global variables and the program's literals.
  int static_count;
  procedure *primitives, *compiled;  // Lists of all that there are.
} machine;

extern machine vm;
extern ebb_thread *thread;

// heap.c. All that return a value allocate, and protect their own arguments.
void start_heap(void);
int add_static(value v);
void *or_fail(void *memory);
value cons(value first, value rest);
value make_list(const value *rooted_items, size_t count, value tail);
void add_last(value *rooted_head, value *rooted_last, value item);
value make_flonum(double number);
value make_array(const ebb_type *type, size_t length);
value make_string(const char *text, size_t size);
value make_box(const ebb_type *type, value content);
value make_closure(const procedure *code, const value *rooted_captures, size_t count);
void *make_room(void *array, size_t count, size_t item_size);

// Adds to an array in malloc memory.
#define APPEND(array, count, ...) \
  ((array) = make_room(array, (size_t)(count), sizeof *(array)), (array)[(count)++] = (__VA_ARGS__))

// symbols.c. `name` must lie outside the heap. find_symbol is no safepoint.
void start_symbols(void);
symbol *find_symbol(const char *name, size_t length);
symbol *intern(const char *name, size_t length);

// primitives.c
void add_primitive(const char *name, const char *signature, value (*body)(value *, int));
const procedure *find_primitive(const char *name);
void define_primitives(void);
value call_primitive(const procedure *primitive, value *args, int count);
void check_count(const procedure *callee, int count);
void check_kind(value v, char kind);
size_t procedure_names(const char **names, size_t capacity);
_Noreturn void fail(value irritant, const char *format, ...) __attribute__((format(printf, 2, 3)));

// numbers.c, data.c and walk.c
enum { NUMBER_TEXT_MAX = 72, UNORDERED = 2 };
value parse_number(const char *text, int radix);  // FALSE if it is none.
void format_number(char *text, value number, int radix);
bool is_integer(value v);
int compare_strings(value a, value b);
value in_order(const value *args, int count, int (*compare)(value, value), int one, int other);
value from_list(const ebb_type *type, value list);
intptr_t list_length(value list);  // Negative if it is dotted or circular.
const char *copy_text(value string, size_t *size);
bool is_eqv(value a, value b);
bool is_equal(value a, value b);  // A safepoint, and so is print.
typedef enum print_style { DISPLAY, WRITE, WRITE_BRIEFLY } print_style;
void print(FILE *out, value v, print_style style);

// unicode.c
enum { UTF8_MAX = 4 };
size_t encode_char(char *bytes, character c);        // Returns the number of bytes,
size_t decode_char(character *c, const char *text);  // and so does this, or 0 if it is not UTF-8.
// `text` must be valid. Returns the number of characters, and with NULL only counts them.
size_t decode_text(character *characters, const char *text, size_t size);
bool is_alphabetic(character c);
bool is_upper_case(character c);
bool is_lower_case(character c);
bool is_whitespace(character c);
bool is_control(character c);
character to_upper_case(character c);
character to_lower_case(character c);

// read.c, forms.c and vm.c
typedef struct named_char {
  const char *name;
  character code;
  char escape;  // In a string, after a backslash.
} named_char;
extern const named_char named_chars[];
value read_program(const char *path, const char *bytes, size_t size);
void define_keywords(void);
const procedure *compile_program(value forms);
void run(const procedure *program);

#endif
