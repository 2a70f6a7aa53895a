// Reads a program's text, in UTF-8, into a list of forms.
#include <stdlib.h>
#include <string.h>

#include "scheme.h"

enum { MAX_NESTING = 2000 };  // The reader and the compiler recurse.
enum { BYTE_ORDER_MARK = 0xfeff, MAX_BYTES_SHOWN = 40 };

// The first name of a character is the one that is written.
const named_char named_chars[] = {
    {"space", ' ', 0},    {"newline", '\n', 'n'},   {"tab", '\t', 't'}, {"return", '\r', 'r'},
    {"alarm", '\a', 'a'}, {"backspace", '\b', 'b'}, {"delete", 127, 0}, {"nul", 0, 0},
    {"null", 0, 0},       {"esc", 27, 0},           {"escape", 27, 0},  {NULL, 0, 0},
};

typedef struct reader {
  const char *path;
  char *text, *at;  // The text ends with a zero.
  char *token;      // As long as the text.
  int nesting;
} reader;

static _Noreturn void fail_at(const reader *in, const char *place, const char *problem) {
  int line = 1;
  for (const char *c = in->text; c < place; c++) line += *c == '\n';
  size_t shown = strcspn(place, "\n");
  if (shown > MAX_BYTES_SHOWN) shown = MAX_BYTES_SHOWN;
  // The cut must not fall inside a character.
  for (character c = 0; shown > 0 && !decode_char(&c, place + shown);) shown--;
  fail(NULL, "%s:%d: %s%s%.*s", in->path, line, problem, shown ? ": " : "", (int)shown, place);
}

// Checks the text, drops a byte order mark, and turns CRLF into LF.
static void tidy_text(reader *in, size_t size) {
  char *to = in->text;
  for (const char *from = to, *end = from + size; from < end;) {
    character c = 0;
    size_t taken = decode_char(&c, from);
    if (!taken || !c) {
      *to = 0;
      fail_at(in, to, "the text is not UTF-8");
    }
    from += taken;
    bool is_crlf = c == '\r' && *from == '\n';
    if (!is_crlf && !(c == BYTE_ORDER_MARK && to == in->text)) to += encode_char(to, c);
  }
  *to = 0;
}

static bool accept(reader *in, const char *prefix) {
  bool is_there = !strncmp(in->at, prefix, strlen(prefix));
  if (is_there) in->at += strlen(prefix);
  return is_there;
}

// The size of the whitespace character at `place`, or 0 if there is none.
static size_t blank_size(const char *place) {
  character c = 0;
  size_t size = decode_char(&c, place);
  return size && is_whitespace(c) ? size : 0;
}

static bool is_delimiter(const char *place) {
  return blank_size(place) || strchr("()[]\";|", *place);
}

static value read_datum(reader *in);

static void skip_blanks(reader *in) {
  for (const char *start = NULL; start != in->at;) {
    start = in->at;
    if (blank_size(in->at)) {
      in->at += blank_size(in->at);
    } else if (*in->at == ';' || (in->at == in->text && accept(in, "#!/"))) {
      in->at += strcspn(in->at, "\n");
    } else if (accept(in, "#;")) {
      read_datum(in);
    } else if (accept(in, "#|")) {
      for (int depth = 1; depth > 0;) {
        if (!*in->at) fail_at(in, start, "this comment never ends");
        int change = accept(in, "#|") ? 1 : -accept(in, "|#");
        depth += change;
        in->at += !change;
      }
    }
  }
}

// Reads the rest of a string or a |symbol| into the token, and returns its length.
static size_t read_quoted(reader *in, char quote) {
  const char *start = in->at - 1;
  size_t length = 0;
  for (; *in->at != quote; in->at++) {
    char c = *in->at, *escape = in->at;
    if (!c || (c == '\\' && !*++in->at)) fail_at(in, start, "the closing quote is missing");
    if (c == '\\' && *in->at == 'x') {
      long long code = strtoll(in->at + 1, &in->at, 16);
      if (*in->at != ';' || !is_unicode(code)) fail_at(in, escape, "bad escape");
      length += encode_char(in->token + length, (character)code);
      continue;
    } else if (c == '\\' && in->at[strspn(in->at, " \t")] == '\n') {
      in->at += strspn(in->at, " \t");
      in->at += strspn(in->at + 1, " \t");
      continue;
    } else if (c == '\\') {
      const named_char *named = named_chars;
      while (named->name && named->escape != *in->at) named++;
      if (!named->name && !strchr("\"\\|", *in->at)) fail_at(in, escape, "bad escape");
      c = named->name ? (char)named->code : *in->at;
    }
    in->token[length++] = c;
  }
  in->at++;
  return length;
}

// Takes one character, whatever it is, and then all up to a delimiter.
static size_t read_token(reader *in) {
  size_t length = 0;
  while (*in->at && (length == 0 || !is_delimiter(in->at))) in->token[length++] = *in->at++;
  in->token[length] = 0;
  return length;
}

static value read_character(reader *in) {
  const char *start = in->at - 2;
  size_t length = read_token(in);
  character first = 0;
  if (decode_char(&first, in->token) == length) return make_char(first);
  for (const named_char *named = named_chars; named->name; named++)
    if (!strcmp(in->token, named->name)) return make_char(named->code);
  char *end = NULL;
  long long code = in->token[0] == 'x' ? strtoll(in->token + 1, &end, 16) : -1;
  if (!end || *end || !is_unicode(code)) fail_at(in, start, "unknown character");
  return make_char((character)code);
}

static value read_atom(reader *in) {
  const char *start = in->at;
  size_t length = read_token(in);
  if (!strcmp(in->token, "#t") || !strcmp(in->token, "#true")) return TRUE;
  if (!strcmp(in->token, "#f") || !strcmp(in->token, "#false")) return FALSE;
  value number = parse_number(in->token, 10);
  if (number != FALSE) return number;
  if (*start == '#' || is_delimiter(start) || (*start == '.' && length == 1))
    fail_at(in, start, *start ? "unexpected text" : "unexpected end of file");
  return intern(in->token, length);
}

// Reads up to `closer`, which for a whole program is the zero at its end.
static value read_list(reader *in, const char *start, char closer) {
  value head = NIL, last = NIL;
  EBB_ROOTS(thread, head, last);
  for (skip_blanks(in); *in->at != closer; skip_blanks(in)) {
    if (!*in->at) fail_at(in, start, "this list never ends");
    if (*start != '#' && closer && head != NIL && *in->at == '.' && is_delimiter(in->at + 1)) {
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

static value read_abbreviation(reader *in, const char *name) {
  value rest = cons(read_datum(in), NIL);
  EBB_ROOTS(thread, rest);
  // Not cons(intern(...), rest): C may read `rest` before intern moves it.
  value keyword = intern(name, strlen(name));
  return cons(keyword, rest);
}

static value read_unnested(reader *in) {
  const char *start = in->at;
  if (accept(in, "(")) return read_list(in, start, ')');
  if (accept(in, "[")) return read_list(in, start, ']');
  if (accept(in, "#(")) return from_list(&vector_type, read_list(in, start, ')'));
  if (accept(in, "'")) return read_abbreviation(in, "quote");
  if (accept(in, "`")) return read_abbreviation(in, "quasiquote");
  if (accept(in, ",@")) return read_abbreviation(in, "unquote-splicing");
  if (accept(in, ",")) return read_abbreviation(in, "unquote");
  if (accept(in, "\"")) return make_string(in->token, read_quoted(in, '"'));
  if (accept(in, "|")) return intern(in->token, read_quoted(in, '|'));
  return accept(in, "#\\") ? read_character(in) : read_atom(in);
}

static value read_datum(reader *in) {
  if (++in->nesting > MAX_NESTING) fail_at(in, in->at, "nested too deeply");
  skip_blanks(in);
  value datum = read_unnested(in);
  in->nesting--;
  return datum;
}

value read_program(const char *path, const char *bytes, size_t size) {
  char *text = memcpy(or_fail(calloc(2, size + 2)), bytes, size);
  reader in = {.path = path, .text = text, .at = text, .token = text + size + 2};
  tidy_text(&in, size);
  value forms = read_list(&in, text, 0);
  free(text);
  return forms;
}
