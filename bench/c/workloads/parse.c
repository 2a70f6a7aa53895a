// Parses generated source files into syntax trees, through short-lived tokens, and keeps the
// latest trees. Each is walked once, when it is replaced.
//
//   file = {sum ";"}    sum = product {"+" product}    product = atom {"*" atom}
//   atom = number | name | name "(" {sum ","} ")" | "(" sum ")"
#include "text.h"

enum { SOURCES = 32, STATEMENTS = 500, NESTING = 5, SOURCE_MAX = 1 << 20 };
enum { FILES = 1600, KEPT = 64 };
enum { END = 0, NUMBER = '0', NAME = 'a', CALL = '(', LIST = ',' };

typedef struct {
  Text *name;
  int32_t kind, number;
} Token;
TYPE(Token, name);

typedef struct Syntax {
  struct Syntax *left, *right;
  Text *name;
  int32_t kind, number;
} Syntax;
TYPE(Syntax, left, right, name);

typedef struct {
  const char *at;
  Token *token;
  Gaps *gaps;
} Parser;

// ---- Making the input

static char *write_run(char *out, uint64_t *state, char first, int alphabet, int longest) {
  for (int64_t n = below(next_random(state), longest); n >= 0; n--)
    *out++ = (char)(first + below(next_random(state), alphabet));
  return out;
}

static char *write_expression(char *out, uint64_t *state, int depth) {
  int64_t choice = below(next_random(state), depth ? 8 : 2);
  if (choice == 0) return write_run(out, state, '0', 10, 4);
  if (choice == 1) return write_run(out, state, 'a', 26, 10);
  if (choice < 6) {
    out = write_expression(out, state, depth - 1);
    *out++ = choice < 4 ? '+' : '*';
    return write_expression(out, state, depth - 1);
  }
  if (choice == 6) {
    *out++ = '(';
    out = write_expression(out, state, depth - 1);
  } else {
    out = write_run(out, state, 'a', 26, 10);
    *out++ = '(';
    for (int64_t n = below(next_random(state), 4); n > 0; n--) {
      out = write_expression(out, state, depth - 1);
      *out++ = ',';
    }
  }
  *out++ = ')';
  return out;
}

static char *write_source(uint64_t *state) {
  char *source = must(malloc(SOURCE_MAX)), *out = source;
  for (int i = 0; i < STATEMENTS; i++) {
    out = write_expression(out, state, NESTING);
    *out++ = ';';
  }
  *out++ = END;
  return must(realloc(source, (size_t)(out - source)));
}

// ---- Parsing it

static void advance(Thread *t, Parser *p) {
  const char *start = p->at;
  int32_t kind = (uint8_t)*p->at, number = 0;
  Text *name = NULL;
  ROOTS(t, name);
  if (kind >= 'a') {
    while (*p->at >= 'a') p->at++;
    name = new_text(t, (size_t)(p->at - start));
    memcpy(name->bytes, start, name->length);
    kind = NAME;
  } else if (kind >= '0' && kind <= '9') {
    while (*p->at >= '0' && *p->at <= '9') number = number * 10 + *p->at++ - '0';
    kind = NUMBER;
  } else {
    p->at++;
  }
  release(p->token);
  p->token = NEW(t, Token);
  *p->token = (Token){name, kind, number};
}

static Syntax *branch(Thread *t, int32_t kind, Syntax *left, Syntax *right) {
  ROOTS(t, left, right);
  Syntax *n = NEW(t, Syntax);
  *n = (Syntax){left, right, NULL, kind, 0};
  return n;
}

static Syntax *parse_chain(Thread *t, Parser *p, int32_t sign);

// Sums, each followed by one separator, up to the token `end`.
static Syntax *parse_list(Thread *t, Parser *p, int32_t end) {
  Syntax *first = NULL, *last = NULL;
  ROOTS(t, first, last);
  while (p->token->kind != end) {
    Syntax *cell = branch(t, LIST, parse_chain(t, p, '+'), NULL);
    if (last)
      STORE(t, &last->right, cell);
    else
      first = cell;
    last = cell;
    advance(t, p);
    if (end == END) gaps_tick(p->gaps);
  }
  return first;
}

static Syntax *parse_atom(Thread *t, Parser *p) {
  Syntax *n = NULL;
  ROOTS(t, n);
  if (p->token->kind == '(') {
    advance(t, p);
    n = parse_chain(t, p, '+');
  } else {
    n = NEW(t, Syntax);
    *n = (Syntax){NULL, NULL, p->token->name, p->token->kind, p->token->number};
    advance(t, p);
    if (p->token->kind != '(') return n;
    advance(t, p);
    n->kind = CALL;
    STORE(t, &n->left, parse_list(t, p, ')'));
  }
  advance(t, p);
  return n;
}

static Syntax *parse_operand(Thread *t, Parser *p, int32_t sign) {
  return sign == '+' ? parse_chain(t, p, '*') : parse_atom(t, p);
}

static Syntax *parse_chain(Thread *t, Parser *p, int32_t sign) {
  Syntax *left = parse_operand(t, p, sign);
  while (p->token->kind == sign) {
    ROOTS(t, left);
    advance(t, p);
    Syntax *right = parse_operand(t, p, sign);
    left = branch(t, sign, left, right);
  }
  return left;
}

// Sums a tree and lets go of it.
static int64_t consume(Syntax *n) {
  int64_t sum = 0;
  while (n) {
    Syntax *next = n->right;
    sum += n->kind + n->number + (n->name ? n->name->bytes[0] : 0) + consume(n->left);
    if (n->name) release(n->name);
    release(n);
    n = next;
  }
  return sum;
}

int64_t parse(Thread *t, Job *job) {
  int64_t files = steps_of(job, FILES), kept = KEPT * job->scale, sum = 0;
  uint64_t state = RANDOM_SEED;
  char *sources[SOURCES];
  for (int i = 0; i < SOURCES; i++) sources[i] = write_source(&state);
  gaps_resume(&job->gaps);
  Parser p = {.gaps = &job->gaps};
  Syntax **latest = new_refs(t, (size_t)kept);
  ROOTS(t, latest, p.token);
  for (int64_t i = 0; i < files; i++) {
    p.at = sources[i % SOURCES];
    advance(t, &p);
    Syntax *tree = parse_list(t, &p, END);
    sum += consume(latest[i % kept]);
    STORE(t, &latest[i % kept], tree);
  }
  if (frees_at_end(job)) {
    for (int64_t i = 0; i < kept; i++) consume(latest[i]);
    release(latest);
    release(p.token);
  }
  for (int i = 0; i < SOURCES; i++) free(sources[i]);
  return sum;
}
