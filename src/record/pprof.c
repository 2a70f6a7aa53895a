// Writes a profile as pprof's protocol buffer, inside gzip. Each of its fields is one stored block,
// so nothing is compressed and nothing large is held.
#include "record/profile.h"

// The field numbers of pprof's profile.proto.
enum {
  PROFILE_SAMPLE_TYPE = 1,
  PROFILE_SAMPLE,
  PROFILE_MAPPING,
  PROFILE_LOCATION,
  PROFILE_FUNCTION,
  PROFILE_STRING,
  PROFILE_DROP_FRAMES,
  PROFILE_PERIOD_TYPE = 11,
  PROFILE_PERIOD,
};
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

// The longest is a string, or a sample with a full stack.
typedef struct {
  size_t length;
  uint8_t bytes[PROFILE_TEXT_BYTES + 16];
} proto;
_Static_assert(FRAMES_MOST * 10 + 128 < PROFILE_TEXT_BYTES, "a sample fits");

typedef struct {
  profile *profile;
  output *out;
  uint32_t crc, length;
  uint64_t function_count, mapping_count;
} pprof_writer;

// ---- Encoding

static void add_varint(proto *m, uint64_t number) {
  for (; number >= 0x80; number >>= 7) m->bytes[m->length++] = (uint8_t)(number | 0x80);
  m->bytes[m->length++] = (uint8_t)number;
}

static void add_number(proto *m, unsigned field, uint64_t number) {
  add_varint(m, field << 3 | WIRE_NUMBER);
  add_varint(m, number);
}

static void add_bytes(proto *m, unsigned field, const void *bytes, size_t length) {
  add_varint(m, field << 3 | WIRE_BYTES);
  add_varint(m, length);
  memcpy(m->bytes + m->length, bytes, length);
  m->length += length;
}

// A message whose fields are numbers, counted from 1.
static void add_record(proto *m, unsigned field, const uint64_t *numbers, unsigned count) {
  proto record = {0};
  for (unsigned i = 0; i < count; i++)
    if (numbers[i]) add_number(&record, i + 1, numbers[i]);
  add_bytes(m, field, record.bytes, record.length);
}

static void put_little_endian(output *o, uint32_t number, int bytes) {
  for (; bytes--; number >>= 8) put(o, "%c", (int)(number & 0xff));
}

static void put_block(pprof_writer *w, const proto *m, bool is_last) {
  put_little_endian(w->out, is_last, 1);
  put_little_endian(w->out, (uint32_t)(m->length | ~m->length << 16), 4);
  put_bytes(w->out, m->bytes, m->length);
  w->length += (uint32_t)m->length;
  for (size_t i = 0; i < m->length; i++) {
    w->crc ^= m->bytes[i];
    for (int bit = 0; bit < 8; bit++) w->crc = w->crc >> 1 ^ (w->crc & 1 ? 0xedb88320 : 0);
  }
}

static void put_field(pprof_writer *w, unsigned field, const void *bytes, size_t length) {
  proto m = {0};
  add_bytes(&m, field, bytes, length);
  put_block(w, &m, false);
}

// ---- The parts

// pprof may find more functions in the files, and numbers them on from the count of these.
static void put_location(pprof_writer *w, interned *item, const code_mapping *mapping) {
  profile_location place;
  memcpy(&place, item->key, sizeof place);
  if (mapping && (place.address < mapping->start || place.address >= mapping->end)) return;
  if (item->values[LAST_WRITTEN] == w->profile->times_written) return;
  item->values[LAST_WRITTEN] = w->profile->times_written;
  if (mapping) place.function = profile_text(w->profile, os_function_at(mapping, place.address));
  proto m = {0}, function = {0};
  add_number(&m, LOCATION_ID, item->index + 1);
  add_number(&m, LOCATION_MAPPING, mapping ? w->mapping_count : 0);
  add_number(&m, LOCATION_ADDRESS, place.address);
  if (place.function || !place.address) {
    add_record(&m, LOCATION_LINE, (uint64_t[]){++w->function_count, place.line}, 2);
    add_number(&function, FUNCTION_ID, w->function_count);
    add_number(&function, FUNCTION_NAME, place.function);
    add_number(&function, FUNCTION_FILE, place.file);
    put_field(w, PROFILE_FUNCTION, function.bytes, function.length);
  }
  put_field(w, PROFILE_LOCATION, m.bytes, m.length);
}

// Those in a mapping, or with none, all that are left.
static void put_locations(pprof_writer *w, const code_mapping *mapping) {
  const intern_table *locations = &w->profile->locations;
  for (size_t i = 0; i < locations->items.count; i++)
    put_location(w, intern_at(locations, i), mapping);
}

// It has no build id, and says that its functions are named: Go's pprof would lose those that GCC
// has cloned.
static void put_mapping(void *context, const code_mapping *mapping) {
  pprof_writer *w = context;
  proto m = {0};
  add_record(&m, PROFILE_MAPPING,
             (uint64_t[]){++w->mapping_count, mapping->start, mapping->end, mapping->offset,
                          profile_text(w->profile, mapping->path), 0, true},
             7);
  put_block(w, &m, false);
  put_locations(w, mapping);
}

static void put_sample(pprof_writer *w, const interned *item) {
  profile_site site;
  memcpy(&site, item->key, item->length);
  proto m = {0}, locations = {0}, values = {0};
  for (size_t i = 0; i < (item->length - offsetof(profile_site, locations)) / sizeof(word); i++)
    add_varint(&locations, site.locations[i] + 1);
  for (size_t i = SAMPLES_TAKEN; i <= SAMPLES_LIVE; i++) {
    double objects = (double)PEEK(item->values[i]) * sample_weight(&site);
    add_varint(&values, (uint64_t)(objects + 0.5));
    add_varint(&values, (uint64_t)(objects * (double)site.bytes + 0.5));
  }
  add_bytes(&m, SAMPLE_LOCATIONS, locations.bytes, locations.length);
  add_bytes(&m, SAMPLE_VALUES, values.bytes, values.length);
  add_record(&m, SAMPLE_LABEL, (uint64_t[]){profile_text(w->profile, "type"), site.type},
             LABEL_TEXT);
  add_record(&m, SAMPLE_LABEL, (uint64_t[]){profile_text(w->profile, "bytes"), 0, site.bytes},
             LABEL_NUMBER);
  put_field(w, PROFILE_SAMPLE, m.bytes, m.length);
}

static void add_value_type(proto *m, unsigned field, profile *p, const char *name,
                           const char *unit) {
  add_record(m, field, (uint64_t[]){profile_text(p, name), profile_text(p, unit)}, 2);
}

static void put_description(pprof_writer *w) {
  profile *p = w->profile;
  proto m = {0};
  add_value_type(&m, PROFILE_SAMPLE_TYPE, p, "alloc_objects", "count");
  add_value_type(&m, PROFILE_SAMPLE_TYPE, p, "alloc_space", "bytes");
  add_value_type(&m, PROFILE_SAMPLE_TYPE, p, "inuse_objects", "count");
  add_value_type(&m, PROFILE_SAMPLE_TYPE, p, "inuse_space", "bytes");
  add_value_type(&m, PROFILE_PERIOD_TYPE, p, "space", "bytes");
  add_number(&m, PROFILE_PERIOD, p->rate);
  add_number(&m, PROFILE_DROP_FRAMES, profile_text(p, "ebb_new(_array|_flex|_slow)?"));
  put_block(w, &m, false);
}

ebb_status pprof_write(profile *p, output *o) {
  static const uint8_t gzip_head[10] = {0x1f, 0x8b, 8, [9] = 3};
  pprof_writer w = {p, o, .crc = UINT32_MAX};
  mutex_lock(&p->mutex);
  put_bytes(o, gzip_head, sizeof gzip_head);
  p->times_written++;
  put_description(&w);
  os_each_code_mapping(put_mapping, &w);
  put_locations(&w, NULL);
  for (size_t i = 0; i < p->sites.items.count; i++) put_sample(&w, intern_at(&p->sites, i));
  for (size_t i = 0; i < p->strings.items.count; i++)
    put_field(&w, PROFILE_STRING, intern_at(&p->strings, i)->key,
              intern_at(&p->strings, i)->length);
  bool is_whole = !p->strings.has_failed && !p->locations.has_failed && !p->sites.has_failed;
  mutex_unlock(&p->mutex);
  put_block(&w, &(proto){0}, true);
  put_little_endian(o, ~w.crc, 4);
  put_little_endian(o, w.length, 4);
  if (output_close(o) != EBB_OK) return EBB_EIO;
  return is_whole ? EBB_OK : fail(EBB_ENOMEM, "malloc failed, so the profile lacks some samples");
}
