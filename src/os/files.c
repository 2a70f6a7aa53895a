// Files that diagnostics are written to, and the names that go in them.
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// Every heap of a process, and every program that it starts, reads the same EBB_OPTIONS.
static int open_unshared(const char *path) {
  char numbered[PATH_MAX + 16];
  const char *name = path;
  for (unsigned number = 1;; number++) {
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return file;
    bool is_shared = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_shared && ftruncate(file, 0) == 0) return file;
    close(file);
    if (!is_shared) return -1;
    (void)snprintf(numbered, sizeof numbered, "%s.%u", path, number);
    name = numbered;
  }
}

FILE *os_create_file(const char *path) {
  int file =
      strcmp(path, "stderr") == 0 ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : open_unshared(path);
  FILE *stream = file < 0 ? NULL : fdopen(file, "w");
  if (stream) (void)setvbuf(stream, NULL, _IOFBF, BUFSIZ);
  if (!stream && file >= 0) close(file);
  return stream;
}

void os_thread_name(int id, char name[THREAD_NAME_BYTES]) {
  char path[48];
  (void)snprintf(path, sizeof path, "/proc/self/task/%d/comm", id);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, name, THREAD_NAME_BYTES);
  name[length > 0 ? length - 1 : 0] = 0;  // In place of the newline.
  if (file >= 0) close(file);
}

int os_process_id(void) { return getpid(); }
