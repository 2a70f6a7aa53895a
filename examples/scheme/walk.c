// equal?, display and write, which walk data of any depth, cycles included, without recursion.
//
// A walk reaches no safepoint until it is over, so its worklist may hold plain addresses. A long
// one keeps a note for each object in a side table: the objects have no room for it themselves.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "scheme.h"

enum { SHORT_WALK = 10000, BRIEF_ITEMS = 50 };

typedef struct task {
  value item, other;
  size_t next;  // The index of the next part to visit.
} task;

static task *tasks;
static size_t task_count;
static ebb_side_table *notes;

static void push_task(value item, value other) {
  APPEND(tasks, task_count, (task){item, other, 0});
}
static void *note_of(value v) { return notes ? ebb_side_table_get(thread, notes, v) : NULL; }

static void set_note(value v, void *note) {
  if (!notes) notes = or_fail(ebb_side_table_create(thread, NULL));
  if (ebb_side_table_put(thread, notes, v, note) != EBB_OK) fail(NULL, "%s", ebb_error_message());
}

static void end_walk(void) {
  task_count = 0;
  if (notes) ebb_side_table_destroy(thread, notes);
  notes = NULL;
}

static bool has_parts(value v) { return is_pair(v) || is(v, &vector_type) || is(v, &record_type); }
static size_t part_count(value v) { return is_pair(v) ? 2 : ebb_length(v); }

static value part(value v, size_t i) {
  if (is_pair(v)) return i ? cdr(v) : car(v);
  return is(v, &vector_type) ? ((value *)v)[i] : ((record *)v)->fields[i];
}

// ---- equal?

// Notes are a union-find forest of the objects that are taken to be equal so far.
static value representative(value v) {
  for (value parent = note_of(v); parent; v = parent, parent = note_of(v))
    if (note_of(parent)) set_note(v, note_of(parent));
  return v;
}

// Compares the objects themselves, and leaves a task for their parts.
static bool begin_comparing(value a, value b, bool takes_notes) {
  if (is_eqv(a, b)) return true;
  if (!is_object(a) || !is(b, ebb_type_of(a))) return false;
  if (is(a, &string_type)) return compare_strings(a, b) == 0;
  if (!has_parts(a) || part_count(a) != part_count(b)) return false;
  if (is(a, &record_type) && ((record *)a)->type != ((record *)b)->type) return false;
  if (takes_notes) {
    if (representative(a) == representative(b)) return true;
    set_note(representative(a), representative(b));
  }
  if (part_count(a) > 0) push_task(a, b);
  return true;
}

// Notes are slow, so they begin only once the walk is longer than any tree that fits the heap.
bool is_equal(value a, value b) {
  bool same = begin_comparing(a, b, false);
  for (size_t steps = 0, limit = SHORT_WALK; same && task_count > 0; steps++) {
    if (steps == SHORT_WALK) limit = ebb_heap_stats(ebb_heap_of(thread)).committed_bytes / 8;
    task top = tasks[task_count - 1];
    if (++tasks[task_count - 1].next == part_count(top.item)) task_count--;
    same = begin_comparing(part(top.item, top.next), part(top.other, top.next), steps > limit);
  }
  end_walk();
  return same;
}

// ---- Atoms

static const named_char *find_named(character code) {
  const named_char *named = named_chars;
  while (named->name && named->code != code) named++;
  return named;
}

// With a `quote`, as the reader would want it between two of those.
static void print_char(FILE *out, character c, char quote) {
  if (quote && (c == (character)quote || c == '\\')) fputc('\\', out);
  if (quote && is_control(c)) {
    char escape = find_named(c)->escape;
    escape ? fprintf(out, "\\%c", escape) : fprintf(out, "\\x%x;", c);
  } else {
    char bytes[UTF8_MAX];
    for (size_t i = 0, size = encode_char(bytes, c); i < size; i++) fputc(bytes[i], out);
  }
}

static void print_string(FILE *out, value string, char quote) {
  if (quote) fputc(quote, out);
  for (size_t i = 0; i < ebb_length(string); i++) print_char(out, ((character *)string)[i], quote);
  if (quote) fputc(quote, out);
}

static void print_symbol(FILE *out, value name, char quote) {
  if (quote) fputc(quote, out);
  for (size_t i = 0; i < ebb_length(name) - 1;) {
    character c = 0;
    i += decode_char(&c, name_of(name) + i);
    print_char(out, c, quote);
  }
  if (quote) fputc(quote, out);
}

static bool needs_bars(const char *name) {
  const char *digits = name + (*name == '+' || *name == '-');
  digits += *digits == '.';
  bool is_numeric = isdigit((unsigned char)*digits) && !digits[strspn(digits, "0123456789.e")];
  return !*name || *name == '#' || is_numeric || !strcmp(name, ".") ||
         strpbrk(name, " \t\r\n()\";'`,|");
}

static void print_atom(FILE *out, value v, bool quotes) {
  static const char *const constants[] = {"#f", "#t", "()", "#<unspecified>", "#<port>", "#<port>"};
  if (is_number(v)) {
    char text[NUMBER_TEXT_MAX];
    format_number(text, v, 10);
    fputs(text, out);
  } else if (is_char(v)) {
    character c = char_of(v);
    if (quotes) fputs("#\\", out);
    if (quotes && find_named(c)->name)
      fputs(find_named(c)->name, out);
    else if (quotes && is_control(c))
      fprintf(out, "x%x", c);
    else
      print_char(out, c, 0);
  } else if (!is_object(v)) {
    fputs(constants[(uintptr_t)v / 8], out);
  } else if (is(v, &string_type)) {
    print_string(out, v, quotes ? '"' : 0);
  } else if (is(v, &symbol_type)) {
    print_symbol(out, v, quotes && needs_bars(name_of(v)) ? '|' : 0);
  } else if (is(v, &closure_type)) {
    fprintf(out, "#<procedure %s>", ((closure *)v)->procedure->name);
  } else {
    fprintf(out, "#<%s>", ebb_type_of(v)->name);
  }
}

// ---- Structures. One that contains itself is labelled, as in #0=(a . #0#).

enum { OPEN = -3, CLOSED, CYCLIC };  // Notes. One that is not negative is a label.

static bool has_label(value v) { return note_of(v) && fixnum_of(note_of(v)) >= CYCLIC; }

// Without notes it only counts, and gives up on a long walk.
static bool find_cycles(value v, bool takes_notes) {
  task_count = 0;
  for (size_t steps = 0; takes_notes || steps < SHORT_WALK; steps++) {
    if (has_parts(v) && note_of(v) == fixnum(OPEN)) set_note(v, fixnum(CYCLIC));
    if (has_parts(v) && !note_of(v)) {
      if (takes_notes) set_note(v, fixnum(OPEN));
      push_task(v, NULL);
    }
    for (task *top = NULL; task_count > 0; task_count--) {
      top = &tasks[task_count - 1];
      if (top->next < part_count(top->item)) break;
      if (note_of(top->item) == fixnum(OPEN)) set_note(top->item, fixnum(CLOSED));
    }
    if (task_count == 0) return true;
    v = part(tasks[task_count - 1].item, tasks[task_count - 1].next++);
  }
  return false;
}

static void begin_printing(FILE *out, value v, bool quotes, intptr_t *label_count) {
  if (!has_parts(v)) {
    print_atom(out, v, quotes);
  } else if (has_label(v) && note_of(v) != fixnum(CYCLIC)) {
    fprintf(out, "#%" PRIdPTR "#", fixnum_of(note_of(v)));
  } else {
    if (has_label(v)) {
      fprintf(out, "#%" PRIdPTR "=", *label_count);
      set_note(v, fixnum((*label_count)++));
    }
    value type = is(v, &record_type) ? ((record *)v)->type : NULL;
    type ? fprintf(out, "#<%s", name_of(car(type))) : fputs(is_pair(v) ? "(" : "#(", out);
    push_task(v, type ? cdr(type) : NULL);
  }
}

// Prints what comes before the task's next part and returns that, or closes the task with NULL.
static value next_part(FILE *out, task *top) {
  value v = top->item;
  size_t i = top->next++;
  if (i == part_count(v) || (is_pair(v) && i == 1 && cdr(v) == NIL)) {
    fputc(top->other ? '>' : ')', out);
    task_count--;
    return NULL;
  }
  if (is_pair(v) && i == 1 && is_pair(cdr(v)) && !has_label(cdr(v))) {
    *top = (task){cdr(v), NULL, 1};
    fputc(' ', out);
    return car(cdr(v));
  }
  if (top->other) {
    fprintf(out, " %s: ", name_of(car(car(top->other))));
    top->other = cdr(top->other);
  } else if (i > 0) {
    fputs(is_pair(v) ? " . " : " ", out);
  }
  return part(v, i);
}

void print(FILE *out, value v, print_style style) {
  if (style != WRITE_BRIEFLY && !find_cycles(v, false)) find_cycles(v, true);
  intptr_t label_count = 0;
  begin_printing(out, v, style != DISPLAY, &label_count);
  for (size_t items = 0; task_count > 0 && (style != WRITE_BRIEFLY || items < BRIEF_ITEMS);
       items++) {
    bool quotes = style != DISPLAY || tasks[task_count - 1].other;
    v = next_part(out, &tasks[task_count - 1]);
    if (v) begin_printing(out, v, quotes, &label_count);
  }
  if (task_count > 0) fputs(" ...", out);
  end_walk();
}

static FILE *port_at(const value *args, int count, int index) {
  return count > index && args[index] == ERROR_PORT ? stderr : stdout;
}

static value output(FILE *out, value v, print_style style) {
  print(out, v, style);
  return UNSPECIFIED;
}

PRIMITIVE("display", ".[o") { return output(port_at(args, count, 1), args[0], DISPLAY); }
PRIMITIVE("write", ".[o") { return output(port_at(args, count, 1), args[0], WRITE); }
PRIMITIVE("write-char", "c[o") { return output(port_at(args, count, 1), args[0], DISPLAY); }
PRIMITIVE("write-string", "s[o") { return output(port_at(args, count, 1), args[0], DISPLAY); }
PRIMITIVE("newline", "[o") { return output(port_at(args, count, 0), make_char('\n'), DISPLAY); }
PRIMITIVE("current-output-port", "") { return OUTPUT_PORT; }
PRIMITIVE("current-error-port", "") { return ERROR_PORT; }
PRIMITIVE("flush-output-port", "[o") {
  fflush(port_at(args, count, 0));
  return UNSPECIFIED;
}
