// Reads a program's text, in UTF-8, into a list of forms.
#include <stdlib.h>
#include <wctype.h>

#include "scheme.h"

enum { MAX_NESTING = 2000, BYTE_ORDER_MARK = 0xfeff };  // The reader and the compiler recurse.

// The first name of a character is the one that is written.
const named_char named_chars[] = {
    {L"space", ' ', 0},    {L"newline", '\n', 'n'},   {L"tab", '\t', 't'}, {L"return", '\r', 'r'},
    {L"alarm", '\a', 'a'}, {L"backspace", '\b', 'b'}, {L"delete", 127, 0}, {L"nul", 0, 0},
    {L"null", 0, 0},       {L"esc", 27, 0},           {L"escape", 27, 0},  {NULL, 0, 0},
};

typedef struct reader {
  const char *path;
  character *text, *at;  // The text ends with a zero.
  character *token;      // As long as the text.
  int nesting;
} reader;

static _Noreturn void fail_at(const reader *in, const character *place, const char *problem) {
  int line = 1;
  for (const character *c = in->text; c < place; c++) line += *c == '\n';
  int shown = (int)wcscspn(place, L"\n");
  fail(NULL, "%s:%d: %s%s%.*ls", in->path, line, problem, shown ? ": " : "",
       shown < 40 ? shown : 40, place);
}

// Drops a byte order mark, and turns CRLF into LF.
static void decode(reader *in, const char *bytes, size_t size) {
  character *to = in->text;
  for (const char *end = bytes + size; bytes < end; to[0] = 0) {
    int length = mbtowc(to, bytes, (size_t)(end - bytes));
    if (length <= 0) fail_at(in, to, "the text is not UTF-8");
    bytes += length;
    bool is_crlf = *to == '\r' && bytes < end && *bytes == '\n';
    if (!is_crlf && !(*to == BYTE_ORDER_MARK && to == in->text)) to++;
  }
}

static bool accept(reader *in, const character *prefix) {
  bool is_there = !wcsncmp(in->at, prefix, wcslen(prefix));
  if (is_there) in->at += wcslen(prefix);
  return is_there;
}

static bool is_delimiter(character c) { return iswspace((wint_t)c) || wcschr(L"()[]\";|", c); }

static value read_datum(reader *in);

static void skip_blanks(reader *in) {
  for (const character *start = NULL; start != in->at;) {
    start = in->at;
    if (iswspace((wint_t)*in->at)) {
      in->at++;
    } else if (*in->at == ';' || (in->at == in->text && accept(in, L"#!/"))) {
      in->at += wcscspn(in->at, L"\n");
    } else if (accept(in, L"#;")) {
      read_datum(in);
    } else if (accept(in, L"#|")) {
      for (int depth = 1; depth > 0;) {
        if (!*in->at) fail_at(in, start, "this comment never ends");
        int change = accept(in, L"#|") ? 1 : -accept(in, L"|#");
        depth += change;
        in->at += !change;
      }
    }
  }
}

// Reads the rest of a string or a |symbol| into the token, and returns its length.
static size_t read_quoted(reader *in, character quote) {
  const character *start = in->at - 1;
  size_t length = 0;
  for (; *in->at != quote; in->at++) {
    character c = *in->at, *escape = in->at;
    if (!c || (c == '\\' && !*++in->at)) fail_at(in, start, "the closing quote is missing");
    if (c == '\\' && *in->at == 'x') {
      long code = wcstol(in->at + 1, &in->at, 16);
      if (*in->at != ';' || !is_unicode(code)) fail_at(in, escape, "bad escape");
      c = (character)code;
    } else if (c == '\\' && in->at[wcsspn(in->at, L" \t")] == '\n') {
      in->at += wcsspn(in->at, L" \t");
      in->at += wcsspn(in->at + 1, L" \t");
      continue;
    } else if (c == '\\') {
      const named_char *named = named_chars;
      while (named->name && named->escape != *in->at) named++;
      if (!named->name && !wcschr(L"\"\\|", *in->at)) fail_at(in, escape, "bad escape");
      c = named->name ? (character)named->code : *in->at;
    }
    in->token[length++] = c;
  }
  in->at++;
  return length;
}

// Takes one character, whatever it is, and then all up to a delimiter.
static size_t read_token(reader *in) {
  size_t length = 0;
  while (*in->at && (length == 0 || !is_delimiter(*in->at))) in->token[length++] = *in->at++;
  in->token[length] = 0;
  return length;
}

static value read_character(reader *in) {
  const character *start = in->at - 2;
  if (read_token(in) == 1) return make_char((wint_t)in->token[0]);
  for (const named_char *named = named_chars; named->name; named++)
    if (!wcscmp(in->token, named->name)) return make_char(named->code);
  character *end = NULL;
  long code = in->token[0] == 'x' ? wcstol(in->token + 1, &end, 16) : -1;
  if (!end || *end || !is_unicode(code)) fail_at(in, start, "unknown character");
  return make_char((wint_t)code);
}

static value read_atom(reader *in) {
  const character *start = in->at;
  size_t length = read_token(in);
  if (!wcscmp(in->token, L"#t") || !wcscmp(in->token, L"#true")) return TRUE;
  if (!wcscmp(in->token, L"#f") || !wcscmp(in->token, L"#false")) return FALSE;
  value number = parse_number(in->token, 10);
  if (number != FALSE) return number;
  if (*start == '#' || is_delimiter(*start) || (*start == '.' && length == 1))
    fail_at(in, start, *start ? "unexpected text" : "unexpected end of file");
  return intern(in->token, length);
}

// Reads up to `closer`, which for a whole program is the zero at its end.
static value read_list(reader *in, const character *start, character closer) {
  value head = NIL, last = NIL;
  EBB_ROOTS(thread, head, last);
  for (skip_blanks(in); *in->at != closer; skip_blanks(in)) {
    if (!*in->at) fail_at(in, start, "this list never ends");
    if (*start != '#' && closer && head != NIL && *in->at == '.' && is_delimiter(in->at[1])) {
      in->at++;
      ebb_store(thread, &((pair *)last)->cdr, read_datum(in));  // The macro reads `last` second.
      skip_blanks(in);
      if (*in->at != closer) fail_at(in, start, "a dot must be followed by exactly one datum");
    } else {
      add_last(&head, &last, read_datum(in));
    }
  }
  in->at++;
  return head;
}

static value read_abbreviation(reader *in, const character *name) {
  value rest = cons(read_datum(in), NIL);
  EBB_ROOTS(thread, rest);
  // Not cons(intern(...), rest): C may read `rest` before intern moves it.
  value keyword = intern(name, wcslen(name));
  return cons(keyword, rest);
}

static value read_unnested(reader *in) {
  const character *start = in->at;
  if (accept(in, L"(")) return read_list(in, start, ')');
  if (accept(in, L"[")) return read_list(in, start, ']');
  if (accept(in, L"#(")) return from_list(&vector_type, read_list(in, start, ')'));
  if (accept(in, L"'")) return read_abbreviation(in, L"quote");
  if (accept(in, L"`")) return read_abbreviation(in, L"quasiquote");
  if (accept(in, L",@")) return read_abbreviation(in, L"unquote-splicing");
  if (accept(in, L",")) return read_abbreviation(in, L"unquote");
  if (accept(in, L"\"")) return make_string(in->token, read_quoted(in, '"'));
  if (accept(in, L"|")) return intern(in->token, read_quoted(in, '|'));
  return accept(in, L"#\\") ? read_character(in) : read_atom(in);
}

static value read_datum(reader *in) {
  if (++in->nesting > MAX_NESTING) fail_at(in, in->at, "nested too deeply");
  skip_blanks(in);
  value datum = read_unnested(in);
  in->nesting--;
  return datum;
}

value read_program(const char *path, const char *bytes, size_t size) {
  character *text = or_fail(calloc(2 * (size + 2), sizeof *text));
  reader in = {.path = path, .text = text, .at = text, .token = text + size + 2};
  decode(&in, bytes, size);
  value forms = read_list(&in, text, 0);
  free(text);
  return forms;
}
