// The program's code: where a thread is in it, and which files it came from.
#include "os/os.h"

#include <inttypes.h>

#if __has_include(<execinfo.h>)
#include <execinfo.h>
#else
#define backtrace(addresses, most) ((void)(addresses), (void)(most), 0)
#endif

size_t os_backtrace(word *addresses, size_t most) {
  return (size_t)backtrace((void **)addresses, (int)most);
}

void os_each_code_mapping(void (*each)(void *context, const code_mapping *mapping), void *context) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return;
  char *line = NULL;
  for (size_t size = 0; getline(&line, &size, maps) > 0;) {
    code_mapping m = {.path = strchr(line, '/')};
    line[strcspn(line, "\n")] = 0;
    if (m.path && sscanf(line, "%" SCNxPTR "-%" SCNxPTR " r-x%*c %" SCNxPTR, &m.start, &m.end,
                         &m.offset) == 3)
      each(context, &m);
  }
  free(line);
  (void)fclose(maps);
}
