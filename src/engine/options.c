// Options as text. One table says what each key accepts and where it goes.
#include "engine/heap.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define SEPARATORS ", \t\r\n;"
#define BLANKS " \t"

enum { HEADROOM_PERCENT_MOST = 10000 };

typedef struct {
  const char *name;
  uint64_t value;
} named_value;

typedef struct option {
  const char *key;
  size_t offset, size;
  bool (*parse)(const struct option *option, const char *text, void *field);
  const char *accepted;
  const named_value *words;
} option;

static const named_value *unit_named(const named_value *units, const char *name) {
  while (units->name && strcasecmp(units->name, name) != 0) units++;
  return units->name ? units : NULL;
}

// A decimal, whatever the locale, times a unit.
static bool parse_quantity(const char *text, const named_value *units, uint64_t most,
                           uint64_t *result) {
  double number = 0, scale = 1;
  const char *start = text;
  for (; isdigit((unsigned char)*text); text++) number = number * 10 + (*text - '0');
  if (*text == '.' && isdigit((unsigned char)text[1]))
    for (text++; isdigit((unsigned char)*text); text++, scale *= 10)
      number = number * 10 + (*text - '0');
  const named_value *suffix = unit_named(units, text + strspn(text, BLANKS));
  if (text == start || !suffix) return false;
  number = number * (double)suffix->value / scale;
  if (!(number < (double)most)) return false;
  *result = (uint64_t)number;
  return suffix->value > 1 || (double)*result == number;
}

// Each is a power of two, however it is spelled.
#define SPELLINGS(letter, bytes) \
  {letter, bytes}, {letter "b", bytes}, {letter "i", bytes}, { letter "ib", bytes }
static const named_value size_units[] = {{"", 1},
                                         {"b", 1},
                                         SPELLINGS("k", KIB),
                                         SPELLINGS("m", MIB),
                                         SPELLINGS("g", MIB *KIB),
                                         SPELLINGS("t", MIB *MIB),
                                         {0}};
static const named_value time_units[] = {{"ns", 1},
                                         {"us", MICROSECOND},
                                         {"\xc2\xb5s", MICROSECOND},
                                         {"\xce\xbcs", MICROSECOND},
                                         {"ms", MILLISECOND},
                                         {"s", SECOND},
                                         {0}};
static const named_value no_unit[] = {{"", 1}, {0}};
static const named_value switches[] = {
    {"on", EBB_ON},     {"true", EBB_ON}, {"yes", EBB_ON}, {"1", EBB_ON},     {"off", EBB_OFF},
    {"false", EBB_OFF}, {"no", EBB_OFF},  {"0", EBB_OFF},  {"none", EBB_OFF}, {0}};
static const named_value stack_kinds[] = {
    {"precise", EBB_STACKS_PRECISE}, {"conservative", EBB_STACKS_CONSERVATIVE}, {0}};
static const named_value finalizer_kinds[] = {
    {"thread", EBB_FINALIZERS_THREAD}, {"manual", EBB_FINALIZERS_MANUAL}, {0}};

static ebb_switch switch_named(const char *text) {
  const named_value *choice = unit_named(switches, text);
  return choice ? (ebb_switch)choice->value : EBB_UNSET;
}

// "0" is left out, since it could as well mean the least as no limit.
static bool means_none(const char *text) { return switch_named(text) == EBB_OFF && *text != '0'; }

static bool store_number(const option *o, void *field, uint64_t value) {
  uint32_t narrow = (uint32_t)value;
  memcpy(field, o->size == sizeof narrow ? (void *)&narrow : (void *)&value, o->size);
  return true;
}

static bool parse_word(const option *o, const char *text, void *field) {
  const named_value *choice = unit_named(o->words, text);
  return choice && store_number(o, field, choice->value);
}

static bool parse_size(const option *o, const char *text, void *field) {
  uint64_t bytes = 0;
  return parse_quantity(text, size_units, INT64_MAX, &bytes) && bytes &&
         store_number(o, field, bytes);
}

static bool parse_share(const char *text, uint64_t *bytes) {
  enum { WHOLE = 1000000 };
  static const named_value percent[] = {{"%", WHOLE / 100}, {0}};
  uint64_t share = 0;
  if (!parse_quantity(text, percent, WHOLE + 1, &share)) return false;
  *bytes = (uint64_t)((double)os_memory_limit() * (double)share / WHOLE);
  return *bytes;
}

static bool parse_limit(const option *o, const char *text, void *field) {
  uint64_t bytes = 0;
  return parse_share(text, &bytes) ? store_number(o, field, bytes) : parse_size(o, text, field);
}

static bool parse_headroom(const option *o, const char *text, void *field) {
  static const named_value percent[] = {{"%", 1}, {0}};
  uint64_t share = 0;
  return parse_quantity(text, percent, HEADROOM_PERCENT_MOST + 1, &share) && share &&
         store_number(o, field, share);
}

static bool parse_pause(const option *o, const char *text, void *field) {
  uint64_t ns = (uint64_t)EBB_NONE;
  return (means_none(text) || parse_quantity(text, time_units, INT64_MAX, &ns)) && ns &&
         store_number(o, field, ns);
}

// In the struct, zero means unset.
static bool parse_count(const option *o, const char *text, void *field) {
  uint64_t count = 0,
           most = o->offset == offsetof(ebb_options, gc_threads) ? WORKERS_MOST + 1 : INT32_MAX;
  return (means_none(text) || parse_quantity(text, no_unit, most, &count)) &&
         store_number(o, field, count ? count : (uint64_t)EBB_NONE);
}

static bool parse_stress(const option *o, const char *text, void *field) {
  uint64_t count = switch_named(text) == EBB_ON;
  return (switch_named(text) || parse_quantity(text, no_unit, UINT32_MAX, &count)) &&
         store_number(o, field, count);
}

// "on" names no file, and nobody who writes it wants one of that name.
static bool parse_path(const option *o, const char *text, void *field) {
  return *text && switch_named(text) != EBB_ON &&
         snprintf(field, o->size, "%s", switch_named(text) ? "off" : text) < (int)o->size;
}

static bool parse_log(const option *o, const char *text, void *field) {
  return parse_path(o, switch_named(text) == EBB_ON ? "stderr" : text, field);
}

static bool is_path(const option *o) { return o->size == EBB_PATH_MAX; }

#define OPTION(key, field, ...) \
  {key, offsetof(ebb_options, field), sizeof(((ebb_options *)0)->field), __VA_ARGS__}
static const option option_table[] = {
    OPTION("heap_max", heap_max, parse_limit,
           "a size such as 512M or 1.5GiB, a number of bytes, or a share of memory such as 50%",
           NULL),
    OPTION("pause", pause_ns, parse_pause, "a time with its unit, such as 1ms or 500us, or none",
           NULL),
    OPTION("headroom", headroom_percent, parse_headroom,
           "a whole percentage of the live data, from 1% to 10000%", NULL),
    OPTION("count_external", count_external, parse_word, "on or off", switches),
    OPTION("moving", moving, parse_word, "on or off", switches),
    OPTION("stacks", stacks, parse_word, "precise or conservative", stack_kinds),
    OPTION("finalizers", finalizers, parse_word, "thread or manual", finalizer_kinds),
    OPTION("gc_threads", gc_threads, parse_count, "a whole number from 0 to 64", NULL),
    OPTION("verify", verify, parse_word, "on or off", switches),
    OPTION("stress", stress, parse_stress, "a whole number of safepoints, or off", NULL),
    OPTION("soft_ms_per_mib", soft_ms_per_mib, parse_count, "a whole number", NULL),
    OPTION("log", log, parse_log, "stderr, stdout, off or a path of under 512 bytes", NULL),
    OPTION("timeline", timeline, parse_path, "off or a path of under 512 bytes", NULL),
    OPTION("oom_snapshot", oom_snapshot, parse_path, "off or a path of under 512 bytes", NULL),
    OPTION("profile", profile, parse_path, "off or a path of under 512 bytes", NULL),
    OPTION("profile_rate", profile_rate, parse_size, "a size such as 512K or a number of bytes",
           NULL),
};
enum {
  OPTION_COUNT = sizeof option_table / sizeof *option_table,
  LIVE_OPTIONS = 3,  // The first, which ebb_heap_configure takes.
};

static bool key_matches(const char *key, const char *text, size_t length) {
  size_t i = 0;
  while (i < length && key[i] == (text[i] == '-' ? '_' : tolower((unsigned char)text[i]))) i++;
  return i == length && !key[i];
}

static ebb_status unknown_key(const char *key, size_t length) {
  char keys[256] = "";
  for (size_t i = 0, used = 0; i < OPTION_COUNT; i++)
    used += (size_t)snprintf(keys + used, sizeof keys - used, "%s%s", i ? ", " : "",
                             option_table[i].key);
  return fail(EBB_EINVAL, "unknown option \"%.*s\"; the options are %s", (int)size_min(length, 64),
              key, keys);
}

// A value may be quoted, and a number may stand apart from its unit.
static const char *value_end(const option *o, const char **start) {
  const char *text = *start,
             *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
  if (close) return ++*start, close;
  const char *end = text + strcspn(text, SEPARATORS), *next = end + strspn(end, BLANKS);
  if (is_path(o)) return end;
  const char *after = next + strcspn(next, SEPARATORS "=");
  bool has_unit = end > text && isdigit((unsigned char)end[-1]) && after > next &&
                  after - next <= 3 && !isdigit((unsigned char)*next) &&
                  after[strspn(after, BLANKS)] != '=';
  // A comma between digits may be a decimal point or a thousands mark, so it is refused whole.
  if (*end == ',' && end > text && isdigit((unsigned char)end[-1]) &&
      isdigit((unsigned char)end[1]))
    return end + 1 + strcspn(end + 1, SEPARATORS);
  return has_unit ? after : end;
}

// NULL if `text` does not begin with a key and its equals sign.
static const char *after_key(const char *text) {
  size_t length = strcspn(text, SEPARATORS "=");
  const char *sign = text + length + strspn(text + length, BLANKS);
  return *sign == '=' ? sign + 1 : NULL;
}

static bool is_pair(const char *text) { return *text != '"' && *text != '\'' && after_key(text); }

static ebb_status parse_pair(ebb_options *options, const char **cursor, bool is_live) {
  const char *key = *cursor, *after_sign = after_key(key);
  size_t length = strcspn(key, SEPARATORS "=");
  const option *o = option_table;
  while (o < option_table + OPTION_COUNT && !key_matches(o->key, key, length)) o++;
  if (o == option_table + OPTION_COUNT) return unknown_key(key, length);
  if (is_live && o >= option_table + LIVE_OPTIONS)
    return fail(EBB_EINVAL,
                "option %s is fixed once the heap is made; heap_max, pause and headroom are not",
                o->key);
  const char *start = after_sign ? after_sign + strspn(after_sign, BLANKS) : NULL;
  // In "log= heap_max=1G", as an empty shell variable leaves it, what follows is the next pair.
  if (!start || strchr(SEPARATORS, *start) || (start != after_sign && is_pair(start)))
    return fail(EBB_EINVAL, "option %s has no value; write %s=VALUE, where VALUE is %s", o->key,
                o->key, o->accepted);
  const char *unquoted = start, *end = value_end(o, &start);
  *cursor = end + (start != unquoted);
  char value[EBB_PATH_MAX + 1];
  (void)snprintf(value, sizeof value, "%.*s", (int)size_min((size_t)(end - start), EBB_PATH_MAX),
                 start);
  if (o->parse(o, value, (char *)options + o->offset)) return EBB_OK;
  return fail(EBB_EINVAL, "option %s cannot be \"%.64s\"; it takes %s", o->key, value, o->accepted);
}

static ebb_status parse_all(ebb_options *options, const char *text, bool is_live) {
  ebb_options parsed = *options;
  if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
  while (*(text += strspn(text, SEPARATORS)))
    if (parse_pair(&parsed, &text, is_live) != EBB_OK) return EBB_EINVAL;
  *options = parsed;
  return EBB_OK;
}

ebb_status ebb_options_parse(ebb_options *options, const char *text) {
  if (!options || !text)
    return fail(EBB_EINVAL, "ebb_options_parse: the %s is NULL",
                options ? "text" : "options pointer");
  return parse_all(options, text, false);
}

ebb_status options_parse_changes(ebb_options *changes, const char *text) {
  return parse_all(changes, text, true);
}

static const char *options_fault(const ebb_options *o) {
  if (o->pause_ns < EBB_NONE) return "pause_ns must be positive, 0 or EBB_NONE";
  if (o->gc_threads < EBB_NONE || o->gc_threads > WORKERS_MOST)
    return "gc_threads must be from 1 to 64, 0 or EBB_NONE";
  if (!is_all_zero(o->reserved_, sizeof o->reserved_))
    return "they set one that this release does not know, or were not zeroed";
  if (o->headroom_percent > HEADROOM_PERCENT_MOST) return "headroom_percent must be at most 10000";
  if ((unsigned)o->moving > EBB_OFF) return "moving must be EBB_ON, EBB_OFF or 0";
  if ((unsigned)o->count_external > EBB_OFF) return "count_external must be EBB_ON, EBB_OFF or 0";
  if ((unsigned)o->verify > EBB_OFF) return "verify must be EBB_ON, EBB_OFF or 0";
  if ((unsigned)o->stacks > EBB_STACKS_CONSERVATIVE) return "stacks must be an ebb_stacks or 0";
  if ((unsigned)o->finalizers > EBB_FINALIZERS_MANUAL)
    return "finalizers must be an ebb_finalizers or 0";
  if (o->box_mask << 16) return "box_mask must lie in the top 16 bits";
  if ((o->box_bits & ~o->box_mask) || (o->box_mask && !o->box_bits))
    return "box_bits must be some of the bits of box_mask";
  for (size_t i = 0; i < OPTION_COUNT; i++)
    if (is_path(&option_table[i]) &&
        !memchr((const char *)o + option_table[i].offset, 0, EBB_PATH_MAX))
      return "a path is not terminated";
  return NULL;
}

ebb_status options_resolve(ebb_options *resolved, const ebb_options *given) {
  ebb_options environment = {0};
  const char *text = os_variable("EBB_OPTIONS");  // It names files to write.
  if (text && ebb_options_parse(&environment, text) != EBB_OK)
    return fail(EBB_EINVAL, "EBB_OPTIONS: %s", ebb_error_message());
  environment.finalizers = 0;  // Only the program knows whether it calls ebb_run_finalizers.
  *resolved = given ? *given : (ebb_options){0};
  for (const option *o = option_table; o < option_table + OPTION_COUNT; o++) {
    const uint64_t unset = 0;
    char *field = (char *)resolved + o->offset;
    if (memcmp(field, &unset, is_path(o) ? 1 : o->size) == 0)
      memcpy(field, (char *)&environment + o->offset, o->size);
  }
  if (!resolved->pause_ns) resolved->pause_ns = DEFAULT_PAUSE_NS;
  const char *fault = options_fault(resolved);
  return fault ? fail(EBB_EINVAL, "bad options: %s", fault) : EBB_OK;
}
