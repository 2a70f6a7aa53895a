// Files of diagnostics, and the text that goes in them.
#include "record/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>

#define OUTPUT_BUFFER_BYTES (32 * KIB)

ebb_status output_open(output *o, const char *path) {
  *o = (output){0};
  if (!path) return fail(EBB_EINVAL, "the path to write to is NULL");
  (void)snprintf(o->path, sizeof o->path, "%s", path);
  if ((o->buffer = malloc(OUTPUT_BUFFER_BYTES)) && (o->file = os_create_file(path))) return EBB_OK;
  fail(EBB_EIO, "cannot write to \"%s\": %s", o->path, strerror(errno));
  free(o->buffer);
  return EBB_EIO;
}

bool output_flush(output *o) {
  if (o->buffered && !o->error) o->error = os_write_file(o->file, o->buffer, o->buffered);
  o->buffered = 0;
  return !o->error;
}

static void close_without_flushing(output *o) {
  int error = os_close_file(o->file);
  if (!o->error) o->error = error;
  free(o->buffer);
  o->file = NULL;
}

ebb_status output_close(output *o) {
  if (!o->file) return EBB_OK;
  output_flush(o);
  close_without_flushing(o);
  return o->error ? fail(EBB_EIO, "\"%s\" is incomplete: %s", o->path, strerror(o->error)) : EBB_OK;
}

void output_abandon(output *o, bool closes) {
  o->error = ECANCELED;
  if (o->file && closes) close_without_flushing(o);
  o->file = NULL;
}

void put_bytes(output *o, const void *bytes, size_t count) {
  for (size_t done = 0, part; done < count; done += part) {
    if (o->buffered == OUTPUT_BUFFER_BYTES) output_flush(o);
    part = size_min(count - done, OUTPUT_BUFFER_BYTES - o->buffered);
    memcpy(o->buffer + o->buffered, (const char *)bytes + done, part);
    o->buffered += part;
  }
}

void put(output *o, const char *format, ...) {
  if (o->buffered > OUTPUT_BUFFER_BYTES / 2) output_flush(o);
  size_t room = OUTPUT_BUFFER_BYTES - o->buffered;
  va_list arguments;
  va_start(arguments, format);
  size_t length = (size_t)vsnprintf(o->buffer + o->buffered, room, format, arguments);
  va_end(arguments);
  if (length < room)
    o->buffered += length;
  else if (!o->error)
    o->error = EOVERFLOW;
}

size_t utf8_length(const char *text) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const uint8_t *bytes = (const uint8_t *)text;
  if (*bytes < 0x80) return 1;
  if (*bytes < 0xc0 || *bytes >= 0xf8) return 0;
  size_t length = *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : 4;
  uint32_t code = *bytes & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if (bytes[i] >> 6 != 2) return 0;
    code = code << 6 | (bytes[i] & 0x3fU);
  }
  bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= least[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

static void put_escaped(output *o, const char *text, const char *special) {
  for (size_t length; *text; text += size_max(length, 1)) {
    length = utf8_length(text);
    if (!length)
      put(o, "?");
    else if (*text == '\n')
      put(o, "\\n");
    else if ((uint8_t)*text < ' ' || *text == 0x7f)
      put(o, "\\u%04x", (unsigned)*text);
    else
      put(o, "%s%.*s", strchr(special, *text) ? "\\" : "", (int)length, text);
  }
}

void put_name(output *o, const char *name) { put_escaped(o, name, ""); }

void put_quoted(output *o, const char *name) {
  put(o, "\"");
  put_escaped(o, name, "\"\\");
  put(o, "\"");
}

quantity size_text(uint64_t bytes) {
  quantity q;
  unsigned power = bytes < KIB ? 0 : (unsigned)size_min(highest_bit(bytes) / 10, 4);
  uint64_t tenths = (uint64_t)((double)bytes * 10 / (double)(UINT64_C(1) << 10 * power) + 0.5);
  if (power)
    (void)snprintf(q.text, sizeof q.text, "%" PRIu64 ".%u %ciB", tenths / 10,
                   (unsigned)(tenths % 10), " KMGT"[power]);
  else
    (void)snprintf(q.text, sizeof q.text, "%" PRIu64 " B", bytes);
  return q;
}

quantity time_text(int64_t ns) {
  quantity q;
  uint64_t us = (uint64_t)ns / MICROSECOND;
  (void)snprintf(q.text, sizeof q.text, "%" PRIu64 ".%03u ms", us / 1000, (unsigned)(us % 1000));
  return q;
}
