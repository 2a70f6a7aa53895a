// Each OS thread's last failure.
#include "os/os.h"

#include <stdarg.h>
#include <stdio.h>

enum { MESSAGE_BYTES = 768 };
typedef struct {
  ebb_status status;
  char message[MESSAGE_BYTES];
} failure;
static THREAD_LOCAL(failure, last_failure, LOCAL_FAILURE)

    ebb_status ebb_error(void) {
  return last_failure()->status;
}
const char *ebb_error_message(void) { return last_failure()->message; }

ebb_status fail(ebb_status status, const char *format, ...) {
  char message[MESSAGE_BYTES];  // An argument may be the last message itself.
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  memcpy(last_failure()->message, message, strlen(message) + 1);
  return last_failure()->status = status;
}

void die(const char *format, ...) {
  char message[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  os_forbid_cancellation();
  (void)fprintf(stderr, "ebb: %s\n", message);
  (void)fflush(stderr);  // Windows buffers it, unless it is a console.
  abort();
}
