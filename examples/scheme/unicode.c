// UTF-8, and the classes and cases of characters. The C library's would differ from one system and
// locale to the next, and on Windows would stop at U+FFFF.
#include <stdlib.h>

#include "scheme.h"

// ---- UTF-8

// The first character that takes more than 0, 1, 2 and 3 bytes.
static const character size_limits[UTF8_MAX] = {0, 0x80, 0x800, 0x10000};

size_t encode_char(char *bytes, character c) {
  static const unsigned char first_marks[UTF8_MAX] = {0, 0xc0, 0xe0, 0xf0};
  size_t size = 1;
  while (size < UTF8_MAX && c >= size_limits[size]) size++;
  for (size_t i = size - 1; i > 0; i--, c >>= 6) bytes[i] = (char)(0x80 | (c & 0x3f));
  bytes[0] = (char)(first_marks[size - 1] | c);
  return size;
}

size_t decode_char(character *c, const char *text) {
  const unsigned char *bytes = (const unsigned char *)text;
  *c = bytes[0];
  if (*c < 0x80) return 1;
  if (*c < 0xc0 || *c >= 0xf8) return 0;
  size_t size = *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : 4;
  *c &= 0x7f >> size;
  for (size_t i = 1; i < size; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    *c = *c << 6 | (bytes[i] & 0x3f);
  }
  return *c >= size_limits[size - 1] && is_unicode(*c) ? size : 0;
}

size_t decode_text(character *characters, const char *text, size_t size) {
  size_t length = 0;
  for (const char *end = text + size; text < end; length++) {
    character c = 0;
    text += decode_char(&c, text);
    if (characters) characters[length] = c;
  }
  return length;
}

// ---- Classes and cases

// Every step-th character from first to last, which suits alphabets whose two cases alternate.
typedef struct char_run {
  character first, last, step;
  int shift;  // What to add for the other case.
} char_run;

#include "unicode_tables.inc"

static int compare_to_run(const void *key, const void *item) {
  character c = *(const character *)key;
  const char_run *run = item;
  return (c > run->last) - (c < run->first);
}

static const char_run *find_run(const char_run *runs, size_t count, character c) {
  const char_run *run = bsearch(&c, runs, count, sizeof *runs, compare_to_run);
  return run && (c - run->first) % run->step == 0 ? run : NULL;
}
#define FIND_RUN(table, c) find_run(table, sizeof(table) / sizeof *(table), c)

bool is_alphabetic(character c) { return FIND_RUN(letters, c); }
bool is_upper_case(character c) { return FIND_RUN(upper_case, c); }
bool is_lower_case(character c) { return FIND_RUN(lower_case, c); }
bool is_whitespace(character c) { return FIND_RUN(whitespace, c); }
bool is_control(character c) { return FIND_RUN(controls, c); }

static character shifted(character c, const char_run *run) { return run ? c + run->shift : c; }
character to_upper_case(character c) { return shifted(c, FIND_RUN(upward, c)); }
character to_lower_case(character c) { return shifted(c, FIND_RUN(downward, c)); }
