// The primitives for pairs, vectors, strings, characters and symbols.
#include <stdlib.h>
#include <string.h>

#include "scheme.h"

static value store(value *slot, value content) {
  ebb_store(thread, slot, content);
  return UNSPECIFIED;
}

// Whether each neighbouring pair of arguments compares as one of the two accepted orders.
value in_order(const value *args, int count, int (*compare)(value, value), int one, int other) {
  for (int i = 1; i < count; i++) {
    int order = compare(args[i - 1], args[i]);
    if (order != one && order != other) return FALSE;
  }
  return TRUE;
}

static int compare_bits(value a, value b) { return ORDER((uintptr_t)a, (uintptr_t)b); }

bool is_eqv(value a, value b) {
  return a == b || (is(a, &flonum_type) && is(b, &flonum_type) && !memcmp(a, b, sizeof(double)));
}

PREDICATE("eq?", "..", args[0] == args[1])
PREDICATE("eqv?", "..", is_eqv(args[0], args[1]))
PREDICATE("equal?", "..", is_equal(args[0], args[1]))
PREDICATE("not", ".", args[0] == FALSE)
PREDICATE("boolean?", ".", args[0] == FALSE || args[0] == TRUE)
PRIMITIVE("boolean=?", "..*") { return in_order(args, count, compare_bits, 0, 0); }

// ---- Pairs and lists

intptr_t list_length(value list) {
  intptr_t length = 0;
  for (value slow = list; is_pair(list);) {
    list = cdr(list);
    if (++length % 2 == 0) slow = cdr(slow);
    if (list == slow) return -1;
  }
  return list == NIL ? length : -1;
}

PREDICATE("pair?", ".", is_pair(args[0]))
PREDICATE("null?", ".", args[0] == NIL)
PREDICATE("list?", ".", list_length(args[0]) >= 0)
PRIMITIVE("cons", "..") { return cons(args[0], args[1]); }
PRIMITIVE("car", "p") { return car(args[0]); }
PRIMITIVE("cdr", "p") { return cdr(args[0]); }
PRIMITIVE("set-car!", "p.") { return store(&((pair *)args[0])->car, args[1]); }
PRIMITIVE("set-cdr!", "p.") { return store(&((pair *)args[0])->cdr, args[1]); }
PRIMITIVE("list", ".*") { return make_list(args, (size_t)count, NIL); }
PRIMITIVE("length", "l") { return fixnum(list_length(args[0])); }

// cadr and its kin follow their own names, from the right.
static value follow_name(value v) {
  const char *name = vm.primitive->name;
  for (size_t i = strlen(name) - 2; i > 0; i--) {
    check_kind(v, 'p');
    v = name[i] == 'a' ? car(v) : cdr(v);
  }
  return v;
}

#define ACCESSOR(path) \
  PRIMITIVE("c" path "r", ".") { return follow_name(args[0]); }
#define ACCESSORS(path) ACCESSOR("a" path) ACCESSOR("d" path)
#define TWO_DEEPER(path) ACCESSORS("a" path) ACCESSORS("d" path)
TWO_DEEPER("")
TWO_DEEPER("a")
TWO_DEEPER("d")
TWO_DEEPER("aa")
TWO_DEEPER("ad")
TWO_DEEPER("da")
TWO_DEEPER("dd")

// An argument's slot is a root, so it can serve as the cursor of a loop that allocates.
PRIMITIVE("reverse", "l") {
  value result = NIL;
  for (; args[0] != NIL; args[0] = cdr(args[0])) result = cons(car(args[0]), result);
  return result;
}

PRIMITIVE("append", ".*") {
  value head = NIL, last = NIL;
  EBB_ROOTS(thread, head, last);
  for (int i = 0; i < count - 1; i++)
    for (check_kind(args[i], 'l'); args[i] != NIL; args[i] = cdr(args[i]))
      add_last(&head, &last, car(args[i]));
  if (head == NIL) return count ? args[count - 1] : NIL;
  store(&((pair *)last)->cdr, args[count - 1]);
  return head;
}

// Finds args[0] in the list args[1], by its elements or by their keys.
static value search(value *args, bool (*same)(value, value), bool by_key) {
  for (; args[1] != NIL; args[1] = cdr(args[1])) {
    if (!is_pair(args[1])) check_kind(args[1], 'l');
    if (by_key) check_kind(car(args[1]), 'p');
    if (same(args[0], by_key ? car(car(args[1])) : car(args[1])))
      return by_key ? car(args[1]) : args[1];
  }
  return FALSE;
}

static bool is_eq(value a, value b) { return a == b; }

PRIMITIVE("memq", "..") { return search(args, is_eq, false); }
PRIMITIVE("assq", "..") { return search(args, is_eq, true); }
PRIMITIVE("memv", "..") { return search(args, is_eqv, false); }
PRIMITIVE("assv", "..") { return search(args, is_eqv, true); }
PRIMITIVE("member", "..") { return search(args, is_equal, false); }
PRIMITIVE("assoc", "..") { return search(args, is_equal, true); }

// ---- Vectors and strings, which share their code

static value item(value sequence, size_t i) {
  if (is(sequence, &vector_type)) return ((value *)sequence)[i];
  return make_char(((character *)sequence)[i]);
}

static value set_item(value sequence, size_t i, value content) {
  if (is(sequence, &vector_type)) return store((value *)sequence + i, content);
  check_kind(content, 'c');
  ((character *)sequence)[i] = char_of(content);
  return UNSPECIFIED;
}

static size_t index_below(value index, size_t limit) {
  if ((size_t)fixnum_of(index) >= limit) fail(index, "index out of range");
  return (size_t)fixnum_of(index);
}

static size_t checked_index(const value *args) { return index_below(args[1], ebb_length(args[0])); }

typedef struct range {
  size_t start, length;
} range;

// The optional start and end at args[first].
static range range_of(value sequence, const value *args, int count, int first) {
  size_t end = ebb_length(sequence);
  if (count > first + 1) end = index_below(args[first + 1], end + 1);
  size_t start = count > first ? index_below(args[first], end + 1) : 0;
  return (range){start, end - start};
}

// Like memmove, for sequences of either type.
static void copy_items(value to, size_t at, value from, range part) {
  if (ebb_type_of(to) != ebb_type_of(from))
    for (size_t i = 0; i < part.length; i++) set_item(to, at + i, item(from, part.start + i));
  else if (is(to, &vector_type))
    ebb_copy_refs(thread, (value *)to + at, (value *)from + part.start, part.length);
  else
    memmove((character *)to + at, (character *)from + part.start, part.length * sizeof(character));
}

static value copy_as(const ebb_type *type, const value *args, int count) {
  range part = range_of(args[0], args, count, 1);
  value result = make_array(type, part.length);
  copy_items(result, 0, args[0], part);
  return result;
}

static value copy_into(const value *args, int count) {
  range part = range_of(args[2], args, count, 3);
  size_t room = ebb_length(args[0]) - index_below(args[1], ebb_length(args[0]) + 1);
  if (part.length > room)
    fail(NULL, "%" PRIuPTR " items do not fit in %" PRIuPTR " places", part.length, room);
  copy_items(args[0], (size_t)fixnum_of(args[1]), args[2], part);
  return UNSPECIFIED;
}

static value join(const ebb_type *type, const value *args, int count) {
  size_t length = 0;
  for (int i = 0; i < count; i++) length += ebb_length(args[i]);
  value result = make_array(type, length);
  for (int i = count - 1; i >= 0; i--) {
    length -= ebb_length(args[i]);
    copy_items(result, length, args[i], (range){0, ebb_length(args[i])});
  }
  return result;
}

static value fill(value sequence, value content, range part) {
  for (size_t i = 0; i < part.length; i++) set_item(sequence, part.start + i, content);
  return sequence;
}

static value make_filled(const ebb_type *type, const value *args, int count, value otherwise) {
  value result = make_array(type, (size_t)fixnum_of(args[0]));
  return fill(result, count > 1 ? args[1] : otherwise, (range){0, ebb_length(result)});
}

static value from_arguments(const ebb_type *type, const value *args, int count) {
  value result = make_array(type, (size_t)count);
  for (int i = 0; i < count; i++) set_item(result, (size_t)i, args[i]);
  return result;
}

value from_list(const ebb_type *type, value list) {
  EBB_ROOTS(thread, list);
  value result = make_array(type, (size_t)list_length(list));
  for (size_t i = 0; list != NIL; list = cdr(list)) set_item(result, i++, car(list));
  return result;
}

static value to_list(const value *args, int count) {
  range part = range_of(args[0], args, count, 1);
  value result = NIL;
  while (part.length > 0) result = cons(item(args[0], part.start + --part.length), result);
  return result;
}

#define SEQUENCE(name, type, kind, item_kind, default_item)                                        \
  PREDICATE(name "?", ".", is(args[0], type))                                                      \
  PRIMITIVE(name, item_kind "*") { return from_arguments(type, args, count); }                     \
  PRIMITIVE("make-" name, "k[" item_kind) { return make_filled(type, args, count, default_item); } \
  PRIMITIVE(name "-length", kind) { return fixnum((intptr_t)ebb_length(args[0])); }                \
  PRIMITIVE(name "-ref", kind "k") { return item(args[0], checked_index(args)); }                  \
  PRIMITIVE(name "-set!", kind "k.") { return set_item(args[0], checked_index(args), args[2]); }   \
  PRIMITIVE(name "-copy", kind "[kk") { return copy_as(type, args, count); }                       \
  PRIMITIVE(name "-copy!", kind "k" kind "[kk") { return copy_into(args, count); }                 \
  PRIMITIVE(name "-append", kind "*") { return join(type, args, count); }                          \
  PRIMITIVE(name "->list", kind "[kk") { return to_list(args, count); }                            \
  PRIMITIVE("list->" name, "l") { return from_list(type, args[0]); }                               \
  PRIMITIVE(name "-fill!", kind item_kind "[kk") {                                                 \
    fill(args[0], args[1], range_of(args[0], args, count, 2));                                     \
    return UNSPECIFIED;                                                                            \
  }
SEQUENCE("vector", &vector_type, "v", ".", UNSPECIFIED)
SEQUENCE("string", &string_type, "s", "c", make_char(' '))
PRIMITIVE("substring", "sk[k") { return copy_as(&string_type, args, count); }
PRIMITIVE("string->vector", "s[kk") { return copy_as(&vector_type, args, count); }
PRIMITIVE("vector->string", "v[kk") { return copy_as(&string_type, args, count); }

// ---- Characters and text

static value upcase(value c) { return make_char(to_upper_case(char_of(c))); }
static value downcase(value c) { return make_char(to_lower_case(char_of(c))); }
static int compare_folded(value a, value b) { return compare_bits(downcase(a), downcase(b)); }

static int compare_by(int (*compare)(value, value), value a, value b) {
  for (size_t i = 0; i < ebb_length(a) && i < ebb_length(b); i++) {
    int order = compare(item(a, i), item(b, i));
    if (order) return order;
  }
  return ORDER(ebb_length(a), ebb_length(b));
}

int compare_strings(value a, value b) { return compare_by(compare_bits, a, b); }
static int compare_folded_strings(value a, value b) { return compare_by(compare_folded, a, b); }

static value recase(const value *args, value (*change)(value)) {
  value result = copy_as(&string_type, args, 1);
  for (size_t i = 0; i < ebb_length(result); i++) set_item(result, i, change(item(result, i)));
  return result;
}

COMPARISONS("char", "?", "cc*", compare_bits)
COMPARISONS("char-ci", "?", "cc*", compare_folded)
COMPARISONS("string", "?", "ss*", compare_strings)
COMPARISONS("string-ci", "?", "ss*", compare_folded_strings)
PREDICATE("char?", ".", is_char(args[0]))
PREDICATE("char-alphabetic?", "c", is_alphabetic(char_of(args[0])))
PREDICATE("char-numeric?", "c", char_of(args[0]) >= '0' && char_of(args[0]) <= '9')
PREDICATE("char-whitespace?", "c", is_whitespace(char_of(args[0])))
PREDICATE("char-upper-case?", "c", is_upper_case(char_of(args[0])))
PREDICATE("char-lower-case?", "c", is_lower_case(char_of(args[0])))
PRIMITIVE("char-upcase", "c") { return upcase(args[0]); }
PRIMITIVE("char-downcase", "c") { return downcase(args[0]); }
PRIMITIVE("string-upcase", "s") { return recase(args, upcase); }
PRIMITIVE("string-downcase", "s") { return recase(args, downcase); }
PRIMITIVE("char->integer", "c") { return fixnum(char_of(args[0])); }
PRIMITIVE("integer->char", "k") {
  if (!is_unicode(fixnum_of(args[0]))) fail(args[0], "not a Unicode scalar value");
  return make_char((character)fixnum_of(args[0]));
}

// ---- Symbols

// The string in UTF-8. The copy lies outside the heap, and lasts until the next call.
const char *copy_text(value string, size_t *size) {
  static char *text;
  text = or_fail(realloc(text, ebb_length(string) * UTF8_MAX + 1));
  char *end = text;
  for (size_t i = 0; i < ebb_length(string); i++) end += encode_char(end, ((character *)string)[i]);
  *end = 0;
  if (size) *size = (size_t)(end - text);
  return text;
}

PREDICATE("symbol?", ".", is(args[0], &symbol_type))
PRIMITIVE("symbol=?", "yy*") { return in_order(args, count, compare_bits, 0, 0); }
PRIMITIVE("string->symbol", "s") {
  size_t size = 0;
  const char *name = copy_text(args[0], &size);
  return intern(name, size);
}
// Not make_string: its allocation could move the name from under it.
PRIMITIVE("symbol->string", "y") {
  size_t size = ebb_length(args[0]) - 1;
  character *result = make_array(&string_type, decode_text(NULL, name_of(args[0]), size));
  decode_text(result, name_of(args[0]), size);
  return result;
}
