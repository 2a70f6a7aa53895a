// How much memory, address space and processor this process may use.
#include "os/os.h"

#ifdef OS_LINUX

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CGROUP_PATH_MAX = 4096 };

// Reads the first two numbers in a file. Each is SIZE_MAX if the file is missing, or has "max" or
// -1.
static size_t numbers_in_file(const char *folder, const char *name, size_t *second) {
  WITHOUT_CANCELLATION;
  char path[CGROUP_PATH_MAX + 128], text[64] = "", *rest = text, *end = text;
  (void)snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(text, sizeof text, file)) *text = 0;
  if (file) (void)fclose(file);
  size_t first = strtoull(text, &rest, 10), next = strtoull(rest, &end, 10);
  if (second) *second = end == rest ? SIZE_MAX : next;
  return rest == text ? SIZE_MAX : first;
}

// ---- Control groups. Each of these reads one group's limit, in either version of the interface.

typedef size_t (*limit_fn)(const char *folder, int version);

// Above memory.high the kernel does not kill the process, but slows it to a crawl.
static size_t memory_of_group(const char *folder, int version) {
  if (version == 1) return numbers_in_file(folder, "memory.limit_in_bytes", NULL);
  return size_min(numbers_in_file(folder, "memory.max", NULL),
                  numbers_in_file(folder, "memory.high", NULL));
}

// The quota is so much processor time in each period. Part of a core counts as one.
static size_t cores_of_group(const char *folder, int version) {
  size_t period = 0,
         quota = numbers_in_file(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", &period);
  if (!quota || quota == SIZE_MAX) return SIZE_MAX;
  if (version == 1) period = numbers_in_file(folder, "cpu.cfs_period_us", NULL);
  return period && period != SIZE_MAX ? (quota - 1) / period + 1 : SIZE_MAX;
}

// Every ancestor's limit applies too. In a container only the top of the path may be mounted.
static size_t least_on_path(const char *controller, const char *group, limit_fn limit_of) {
  char folder[CGROUP_PATH_MAX + 64];
  int mount =
      snprintf(folder, sizeof folder, "/sys/fs/cgroup%s%s", *controller ? "/" : "", controller);
  (void)snprintf(folder + mount, sizeof folder - (size_t)mount, "%s", group[1] ? group : "");
  for (size_t least = SIZE_MAX;;) {
    least = size_min(least, limit_of(folder, *controller ? 1 : 2));
    char *last = strrchr(folder + mount, '/');
    if (!last) return least;
    *last = 0;
  }
}

static bool list_has(char *list, const char *name) {
  for (const char *item; (item = strsep(&list, ","));)
    if (strcmp(item, name) == 0) return true;
  return false;
}

static size_t cgroup_limit(const char *controller, limit_fn limit_of) {
  WITHOUT_CANCELLATION;
  FILE *groups = fopen("/proc/self/cgroup", "re");
  // With no /proc, the group at the top of what is mounted is still above this process.
  if (!groups)
    return size_min(least_on_path("", "/", limit_of), least_on_path(controller, "/", limit_of));
  size_t least = SIZE_MAX;
  // Each line is id:controllers:path, and version 2 lists no controllers.
  for (char line[CGROUP_PATH_MAX]; fgets(line, sizeof line, groups);) {
    line[strcspn(line, "\n")] = 0;
    char *listed = strchr(line, ':'), *group = listed ? strchr(++listed, ':') : NULL;
    if (!group || group[1] != '/') continue;
    *group++ = 0;
    if (!*listed)
      least = size_min(least, least_on_path("", group, limit_of));
    else if (list_has(listed, controller))
      least = size_min(least, least_on_path(controller, group, limit_of));
  }
  (void)fclose(groups);
  return least;
}

// ---- The limits

size_t os_memory_limit(void) {
  struct rlimit data = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_DATA, &data);  // It counts all private memory that may be written.
  return size_min(size_min(os_physical_bytes(), data.rlim_cur),
                  cgroup_limit("memory", memory_of_group));
}

enum { STATM_MAPPED = 0, STATM_DATA = 5 };  // Columns of /proc/self/statm.

// 0 if it is unknown. This runs while a heap is locked, so it keeps clear of stdio and malloc.
static size_t bytes_in_statm(int column) {
  WITHOUT_CANCELLATION;
  char text[160] = "", *rest = text;
  int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  bool has_text = read(file, text, sizeof text - 1) > 0;
  close(file);
  size_t pages = 0;
  for (int i = 0; has_text && i <= column; i++) pages = strtoull(rest, &rest, 10);
  return pages * os_page_bytes();
}

static size_t left_under(int resource, int column) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return SIZE_MAX;
  return size_less(limit.rlim_cur, bytes_in_statm(column));
}

size_t os_address_space_left(void) { return left_under(RLIMIT_AS, STATM_MAPPED); }
size_t os_data_left(void) { return left_under(RLIMIT_DATA, STATM_DATA); }

unsigned os_core_count(void) {
  cpu_set_t usable;
  size_t cores = sched_getaffinity(0, sizeof usable, &usable) == 0 ? (size_t)CPU_COUNT(&usable) : 1;
  return (unsigned)size_min(cores, cgroup_limit("cpu", cores_of_group));
}

#endif
