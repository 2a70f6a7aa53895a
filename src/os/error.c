// Each OS thread's last failure.
#include "os/os.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local ebb_status last_status;
static _Thread_local char last_message[768];

ebb_status ebb_error(void) { return last_status; }
const char *ebb_error_message(void) { return last_message; }

ebb_status fail(ebb_status status, const char *format, ...) {
  char message[sizeof last_message];  // An argument may be the last message itself.
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  memcpy(last_message, message, strlen(message) + 1);
  return last_status = status;
}

void die(const char *format, ...) {
  char message[sizeof last_message];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  os_forbid_cancellation();
  (void)fprintf(stderr, "ebb: %s\n", message);
  abort();
}
