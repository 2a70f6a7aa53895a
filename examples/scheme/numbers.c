// Fixnums of 63 bits, whose overflow is an error, and flonums. There are no exact fractions: a
// division that leaves a remainder gives a flonum.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "scheme.h"

#define FIXNUM_LIMIT ((intptr_t)1 << 62)
typedef __int128 wide;  // Holds the sum or product of any two fixnums.

static value checked_fixnum(wide n) {
  if (n < -FIXNUM_LIMIT || n >= FIXNUM_LIMIT) fail(NULL, "integer overflow");
  return fixnum((intptr_t)n);
}

static double real(value v) { return is_fixnum(v) ? (double)fixnum_of(v) : *(double *)v; }

bool is_integer(value v) {
  return is_fixnum(v) || (is_number(v) && isfinite(real(v)) && real(v) == floor(real(v)));
}

static value exact(value v) {
  if (!is_integer(v)) fail(v, "no exact integer equals this number");
  return is_fixnum(v) ? v : checked_fixnum((wide)fmax(-1e19, fmin(1e19, real(v))));
}

static int compare_numbers(value a, value b) {
  if (is_fixnum(a) && is_fixnum(b)) return ORDER(fixnum_of(a), fixnum_of(b));
  double x = real(a), y = real(b);
  if (isunordered(x, y)) return UNORDERED;
  // A large fixnum may have been rounded to the flonum, so a tie is settled between integers.
  if (x == y && is_fixnum(a)) return ORDER(fixnum_of(a), (intptr_t)y);
  if (x == y && is_fixnum(b)) return ORDER((intptr_t)x, fixnum_of(b));
  return ORDER(x, y);
}

// ---- Arithmetic. Each operation reads its operands before it allocates, so none needs a root.

static value arithmetic(char operation, value a, value b) {
  if (operation == '/' && b == fixnum(0)) fail(NULL, "division by zero");
  if (is_fixnum(a) && is_fixnum(b)) {
    wide x = fixnum_of(a), y = fixnum_of(b);
    if (operation != '/')
      return checked_fixnum(operation == '+' ? x + y : operation == '-' ? x - y : x * y);
    if (x % y == 0) return checked_fixnum(x / y);
  }
  double x = real(a), y = real(b);
  if (operation == '/') return make_flonum(x / y);
  return make_flonum(operation == '+' ? x + y : operation == '-' ? x - y : x * y);
}

static value fold(char operation, const value *args, int count) {
  value result = args[0];
  for (int i = 1; i < count; i++) result = arithmetic(operation, result, args[i]);
  return result;
}

static value negate(value v) { return arithmetic('*', fixnum(-1), v); }

PRIMITIVE("+", "n*") { return count ? fold('+', args, count) : fixnum(0); }
PRIMITIVE("*", "n*") { return count ? fold('*', args, count) : fixnum(1); }
PRIMITIVE("-", "nn*") { return count > 1 ? fold('-', args, count) : negate(args[0]); }
PRIMITIVE("/", "nn*") {
  return count > 1 ? fold('/', args, count) : arithmetic('/', fixnum(1), args[0]);
}
PRIMITIVE("abs", "n") { return signbit(real(args[0])) ? negate(args[0]) : args[0]; }
PRIMITIVE("square", "n") { return arithmetic('*', args[0], args[0]); }

enum { QUOTIENT = 0, REMAINDER = 1, FLOOR = 2 };

static value divide(const value *args, int wanted) {
  if (real(args[1]) == 0) fail(NULL, "division by zero");
  if (is_fixnum(args[0]) && is_fixnum(args[1])) {
    intptr_t x = fixnum_of(args[0]), y = fixnum_of(args[1]);
    intptr_t borrow = (wanted & FLOOR) && x % y != 0 && (x < 0) != (y < 0);
    return checked_fixnum(wanted & REMAINDER ? x % y + borrow * y : x / y - borrow);
  }
  double x = real(args[0]), y = real(args[1]), rest = fmod(x, y) + 0.0;
  if ((wanted & FLOOR) && rest != 0 && (x < 0) != (y < 0)) rest += y;
  return make_flonum(wanted & REMAINDER ? rest : (x - rest) / y);
}

PRIMITIVE("quotient", "ii") { return divide(args, QUOTIENT); }
PRIMITIVE("remainder", "ii") { return divide(args, REMAINDER); }
PRIMITIVE("floor-quotient", "ii") { return divide(args, FLOOR | QUOTIENT); }
PRIMITIVE("modulo", "ii") { return divide(args, FLOOR | REMAINDER); }

static value extreme(const value *args, int count, int order) {
  value best = args[0];
  bool is_exact = true;
  for (int i = 0; i < count; i++) {
    if (compare_numbers(args[i], best) == order || isnan(real(args[i]))) best = args[i];
    is_exact &= is_fixnum(args[i]);
  }
  return is_exact ? best : make_flonum(real(best));
}

PRIMITIVE("min", "nn*") { return extreme(args, count, -1); }
PRIMITIVE("max", "nn*") { return extreme(args, count, 1); }

PRIMITIVE("expt", "nn") {
  if (args[1] == fixnum(0)) return fixnum(1);
  if (!is_fixnum(args[0]) || !is_fixnum(args[1]))
    return make_flonum(pow(real(args[0]), real(args[1])));
  value result = fixnum(1), base = args[0];
  for (intptr_t n = imaxabs(fixnum_of(args[1])); n > 0; n /= 2) {
    if (n % 2) result = arithmetic('*', result, base);
    if (n > 1) base = arithmetic('*', base, base);
  }
  return fixnum_of(args[1]) < 0 ? arithmetic('/', fixnum(1), result) : result;
}

PRIMITIVE("sqrt", "n") {
  if (real(args[0]) < 0) fail(args[0], "complex numbers are not supported");
  double root = sqrt(real(args[0]));
  bool is_exact = is_fixnum(args[0]) && (intptr_t)root * (intptr_t)root == fixnum_of(args[0]);
  return is_exact ? fixnum((intptr_t)root) : make_flonum(root);
}

// An exact argument is returned as it is when `keeps_exact` holds.
#define MATH(name, function, keeps_exact)                                                        \
  PRIMITIVE(name, "n") {                                                                         \
    return is_fixnum(args[0]) && (keeps_exact) ? args[0] : make_flonum(function(real(args[0]))); \
  }
MATH("floor", floor, true)
MATH("ceiling", ceil, true)
MATH("truncate", trunc, true)
MATH("round", rint, true)
MATH("exp", exp, false)
MATH("sin", sin, args[0] == fixnum(0))
MATH("cos", cos, false)
MATH("tan", tan, args[0] == fixnum(0))
MATH("asin", asin, args[0] == fixnum(0))
MATH("acos", acos, false)
PRIMITIVE("log", "n[n") {
  return make_flonum(log(real(args[0])) / (count > 1 ? log(real(args[1])) : 1));
}
PRIMITIVE("atan", "n[n") {
  if (count > 1) return make_flonum(atan2(real(args[0]), real(args[1])));
  return args[0] == fixnum(0) ? args[0] : make_flonum(atan(real(args[0])));
}
PRIMITIVE("exact", "n") { return exact(args[0]); }
PRIMITIVE("inexact", "n") { return make_flonum(real(args[0])); }

static bool is_odd(value v) { return is_fixnum(v) ? fixnum_of(v) % 2 : fmod(real(v), 2) != 0; }

COMPARISONS("", "", "nn*", compare_numbers)
PREDICATE("number?", ".", is_number(args[0]))
PREDICATE("rational?", ".", is_number(args[0]) && isfinite(real(args[0])))
PREDICATE("integer?", ".", is_integer(args[0]))
PREDICATE("exact-integer?", ".", is_fixnum(args[0]))
PREDICATE("exact?", "n", is_fixnum(args[0]))
PREDICATE("inexact?", "n", !is_fixnum(args[0]))
PREDICATE("nan?", "n", isnan(real(args[0])))
PREDICATE("finite?", "n", isfinite(real(args[0])))
PREDICATE("infinite?", "n", isinf(real(args[0])))
PREDICATE("zero?", "n", real(args[0]) == 0)
PREDICATE("positive?", "n", real(args[0]) > 0)
PREDICATE("negative?", "n", real(args[0]) < 0)
PREDICATE("odd?", "i", is_odd(args[0]))
PREDICATE("even?", "i", !is_odd(args[0]))

// ---- Text

static value parse_unprefixed(const char *text, int radix) {
  const char *digits = text + (*text == '+' || *text == '-');
  if (digits > text && !strcmp(digits, "inf.0"))
    return make_flonum(*text == '-' ? -INFINITY : INFINITY);
  if (digits > text && !strcmp(digits, "nan.0")) return make_flonum(NAN);
  if (!*digits || text[strspn(text, "0123456789abcdefABCDEF+-./")]) return FALSE;
  char *end = NULL;
  wide whole = strtoll(text, &end, radix);
  if (!*end) return checked_fixnum(whole);
  if (end > text && *end == '/' && isalnum((unsigned char)end[1])) {
    wide divisor = strtoll(end + 1, &end, radix);
    return *end || !divisor ? FALSE
                            : arithmetic('/', checked_fixnum(whole), checked_fixnum(divisor));
  }
  double number = strtod(text, &end);
  return radix != 10 || *end ? FALSE : make_flonum(number);
}

value parse_number(const char *text, int radix) {
  int exactness = 0;
  for (; text[0] == '#' && text[1] && strchr("bodxeiBODXEI", text[1]); text += 2) {
    int mark = tolower((unsigned char)text[1]);
    if (mark == 'e' || mark == 'i')
      exactness = mark;
    else
      radix = mark == 'b' ? 2 : mark == 'o' ? 8 : mark == 'd' ? 10 : 16;
  }
  value number = parse_unprefixed(text, radix);
  if (number == FALSE || !exactness) return number;
  return exactness == 'e' ? exact(number) : make_flonum(real(number));
}

// The fewest digits that read back as the same number, with an exponent where Guile has one.
static void format_flonum(char *text, double number) {
  if (!isfinite(number)) {
    sprintf(text, "%s.0", isnan(number) ? "+nan" : number < 0 ? "-inf" : "+inf");
    return;
  }
  char shortest[32];
  int decimals = 0;
  while (sprintf(shortest, "%.*e", decimals, number) && strtod(shortest, NULL) != number)
    decimals++;
  char *mark = strchr(shortest, 'e');
  int exponent = atoi(mark + 1), zeros = exponent - decimals;
  *mark = '\0';
  if (exponent < -3 || (exponent >= 7 && zeros > 3)) {
    sprintf(text, "%s%se%d", shortest, decimals ? "" : ".0", exponent);
  } else if (zeros < 0) {
    sprintf(text, "%.*f", -zeros, number);
  } else {
    for (const char *digit = shortest; *digit; digit++)
      if (*digit != '.') *text++ = *digit;
    sprintf(text, "%.*s.0", zeros, "000000");
  }
}

void format_number(char *text, value number, int radix) {
  if (!is_fixnum(number)) {
    if (radix != 10) fail(number, "a flonum has a text only in radix 10");
    format_flonum(text, real(number));
    return;
  }
  intptr_t magnitude = imaxabs(fixnum_of(number)), place = 1;
  if (fixnum_of(number) < 0) *text++ = '-';
  while (magnitude / place >= radix) place *= radix;
  for (; place > 0; place /= radix) *text++ = "0123456789abcdef"[magnitude / place % radix];
  *text = '\0';
}

static int radix_argument(const value *args, int count) {
  intptr_t radix = count > 1 ? fixnum_of(args[1]) : 10;
  if (radix < 2 || radix > 16) fail(args[1], "the radix is not from 2 to 16");
  return (int)radix;
}

PRIMITIVE("number->string", "n[k") {
  char text[NUMBER_TEXT_MAX];
  format_number(text, args[0], radix_argument(args, count));
  return make_string(text, strlen(text));
}

PRIMITIVE("string->number", "s[k") {
  return parse_number(copy_text(args[0], NULL), radix_argument(args, count));
}
