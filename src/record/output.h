// A file that diagnostics are written to. Writes are not checked one by one: the first failure is
// kept, and reported when the file is closed.
#ifndef EBB_RECORD_OUTPUT_H
#define EBB_RECORD_OUTPUT_H

#include "os/os.h"

typedef struct {
  os_file *file;  // NULL while closed.
  char *buffer;
  size_t buffered;
  int error;
  char path[EBB_PATH_MAX];
} output;

// These two fail with a message. Closing what is closed does nothing.
INTERNAL ebb_status output_open(output *o, const char *path);
INTERNAL ebb_status output_close(output *o);
INTERNAL void output_abandon(output *o, bool closes);  // Writes nothing more.
INTERNAL bool output_flush(output *o);                 // False once any write has failed.

INTERNAL void put_bytes(output *o, const void *bytes, size_t count);
INTERNAL void put(output *o, const char *format, ...) PRINTF_LIKE(2, 3);  // A few lines at most.
// A name of the host's, on one line and as valid UTF-8. In quotes it is a JSON string.
INTERNAL void put_name(output *o, const char *name);
INTERNAL void put_quoted(output *o, const char *name);

// The bytes of the character at `text`, or 0 if it is not UTF-8.
INTERNAL size_t utf8_length(const char *text);

// Such as "1.5 MiB" and "0.25 ms", whatever the locale.
typedef struct {
  char text[32];
} quantity;
INTERNAL quantity size_text(uint64_t bytes);
INTERNAL quantity time_text(int64_t ns);

#endif
