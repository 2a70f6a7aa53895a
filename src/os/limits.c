// How much memory, address space and processor this process may use.
#include "os/os.h"

#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CGROUP_PATH_MAX = 4096 };

// SIZE_MAX if the file is missing or holds a word such as "max".
static size_t number_in_file(const char *path) {
  char text[32], *end = text;
  FILE *file = fopen(path, "re");
  if (!file) return SIZE_MAX;
  size_t number = fgets(text, sizeof text, file) ? strtoull(text, &end, 10) : 0;
  (void)fclose(file);
  return end == text ? SIZE_MAX : number;
}

// Every ancestor's limit applies too. In a container only the top of the path may be mounted.
static size_t cgroup_limit(const char *mount, char *group, const char *name) {
  size_t limit = SIZE_MAX;
  for (;;) {
    char path[CGROUP_PATH_MAX + 64];
    (void)snprintf(path, sizeof path, "%s%s/%s", mount, group, name);
    limit = size_min(limit, number_in_file(path));
    char *last = strrchr(group, '/');
    if (!last) return limit;
    *last = 0;
  }
}

size_t os_memory_limit(void) {
  size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) * os_page_bytes();
  FILE *groups = fopen("/proc/self/cgroup", "re");
  if (!groups) return limit;
  // Each line is id:controllers:path, and version 2 lists no controllers.
  for (char line[CGROUP_PATH_MAX]; fgets(line, sizeof line, groups);) {
    line[strcspn(line, "\n")] = 0;
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = 0;
    if (!*controllers)
      limit = size_min(limit, cgroup_limit("/sys/fs/cgroup", group, "memory.max"));
    else if (strstr(controllers, "memory"))
      limit =
          size_min(limit, cgroup_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
  }
  (void)fclose(groups);
  return limit;
}

size_t os_address_space_left(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  size_t pages = number_in_file("/proc/self/statm");
  return size_less(limit.rlim_cur, pages == SIZE_MAX ? 0 : pages * os_page_bytes());
}

unsigned os_core_count(void) {
  cpu_set_t usable;
  return sched_getaffinity(0, sizeof usable, &usable) == 0 ? (unsigned)CPU_COUNT(&usable) : 1;
}
