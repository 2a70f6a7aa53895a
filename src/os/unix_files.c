// Files that diagnostics are written to.
//
// Invariant: nothing of the host's is lost or added to by mistake. What it has open is never
// emptied, and once it has closed one of our descriptors, that number is left alone.
#include "os/os.h"

#ifndef OS_WINDOWS

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_open_on(int descriptor, const struct stat *file) {
  struct stat status;
  return fstat(descriptor, &status) == 0 && status.st_dev == file->st_dev &&
         status.st_ino == file->st_ino;
}

// The descriptor that a path stands for, or -1. To open such a path anew would start again from
// the file's beginning, and fails for a socket.
static int descriptor_named(const char *path) {
  int number = -1, length = 0;
  if (strcasecmp(path, "stdout") == 0 || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
    return STDOUT_FILENO;
  if (strcasecmp(path, "stderr") == 0 || strcmp(path, "/dev/stderr") == 0) return STDERR_FILENO;
  if ((sscanf(path, "/dev/fd/%9d%n", &number, &length) == 1 ||
       sscanf(path, "/proc/self/fd/%9d%n", &number, &length) == 1) &&
      !path[length])
    return number;
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode)) return -1;
  return is_open_on(STDERR_FILENO, &file)   ? STDERR_FILENO
         : is_open_on(STDOUT_FILENO, &file) ? STDOUT_FILENO
                                            : -1;
}

// Every heap of a process, and every program that it starts, reads the same EBB_OPTIONS.
static int open_unshared(const char *path) {
  char numbered[PATH_MAX + 16];
  const char *name = path;
  for (unsigned number = 1;; number++) {
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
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

// Never 0, 1 or 2, which a host that has closed them would still write to.
static int open_above_standard(const char *path) {
  int named = descriptor_named(path), file = named >= 0 ? named : open_unshared(path);
  if (file < 0 || (named < 0 && file > STDERR_FILENO)) return file;
  int copy = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (named < 0) close(file);
  return copy;
}

// ---- Writing

struct os_file {
  int descriptor;
  struct stat identity;
};

// A reader that has gone away gives EPIPE. The signal that comes with it would end the host.
#ifdef F_SETNOSIGPIPE  // macOS sends it to any thread of the process, so blocking it is no help.
static ssize_t write_without_signal(int descriptor, const char *bytes, size_t count) {
  // The host's own descriptor may share the flag, and so may another heap's.
  static mutex flag_lock;
  ssize_t written = send(descriptor, bytes, count, MSG_NOSIGNAL);
  if (written >= 0 || errno != ENOTSOCK) return written;
  struct stat status;
  if (fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode))
    return write(descriptor, bytes, count);
  mutex_lock(&flag_lock);
  int before = fcntl(descriptor, F_GETNOSIGPIPE);
  fcntl(descriptor, F_SETNOSIGPIPE, 1);
  written = write(descriptor, bytes, count);
  int error = errno;
  if (before == 0) fcntl(descriptor, F_SETNOSIGPIPE, 0);
  mutex_unlock(&flag_lock);
  errno = error;
  return written;
}
#else
static ssize_t write_without_signal(int descriptor, const char *bytes, size_t count) {
  sigset_t broken_pipe, before;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  ssize_t written = write(descriptor, bytes, count);
  int error = errno;
  if (written < (ssize_t)count && !sigismember(&before, SIGPIPE))
    sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  errno = error;
  return written;
}
#endif

int os_write_file(os_file *file, const char *bytes, size_t count) {
  WITHOUT_CANCELLATION;
  if (!is_open_on(file->descriptor, &file->identity)) return EBADF;
  for (size_t done = 0; done < count;) {
    ssize_t written = write_without_signal(file->descriptor, bytes + done, count - done);
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) done += (size_t)written;
  }
  return 0;
}

int os_close_file(os_file *file) {
  WITHOUT_CANCELLATION;
  bool has_failed = is_open_on(file->descriptor, &file->identity) && close(file->descriptor) != 0;
  int error = has_failed ? errno : 0;
  free(file);
  return error;
}

os_file *os_create_file(const char *path) {
  WITHOUT_CANCELLATION;
  os_file *file = malloc(sizeof *file);
  if (!file) return NULL;
  file->descriptor = open_above_standard(path);
  if (file->descriptor >= 0 && fstat(file->descriptor, &file->identity) == 0) return file;
  if (file->descriptor >= 0) close(file->descriptor);
  free(file);
  return NULL;
}

#endif
