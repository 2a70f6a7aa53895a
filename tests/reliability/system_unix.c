// The calls that Linux's and the POSIX layer make.
#define _GNU_SOURCE
#include "reliability/system.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reliability/wrap.h"

// ---- Mappings

size_t count_mappings(void) {
  char text[4096];
  size_t lines = 0;
  int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  for (ssize_t length; (length = read(maps, text, sizeof text)) > 0;)
    while (length--) lines += text[length] == '\n';
  close(maps);
  return lines;
}

// Each of these calls may split a mapping in three.
static bool is_out_of_mappings(void) {
  return simulated.map_limit && count_mappings() + 2 > simulated.map_limit && refuse();
}

static struct {
  char *start;
  size_t bytes;
} committed[4096];
static size_t committed_count;

static bool is_over_committed(void *start, size_t bytes) {
  if (!simulated.commit_limit) return false;
  size_t total = bytes;
  for (size_t i = 0; i < committed_count; i++) total += committed[i].bytes;
  if (total > simulated.commit_limit) return refuse();
  if (committed_count == sizeof committed / sizeof *committed) abort();
  committed[committed_count].start = start;
  committed[committed_count++].bytes = bytes;
  return false;
}

static void uncommit(const char *start, size_t bytes) {
  for (size_t i = committed_count; i-- > 0;)
    if ((size_t)(committed[i].start - start) < bytes) committed[i] = committed[--committed_count];
}

WRAP(void *, mmap, (void *hint, size_t bytes, int access, int flags, int file, off_t offset)) {
  if (is_refused(CALL_MMAP) || is_out_of_mappings()) return MAP_FAILED;
  void *start = REAL(mmap)(simulated.ignores_hints && !(flags & MAP_FIXED) ? NULL : hint, bytes,
                           access, flags, file, offset);
  if (start != MAP_FAILED && !(flags & MAP_FIXED)) counted.mapped_bytes += (long)bytes;
  return start;
}

WRAP(int, munmap, (void *start, size_t bytes)) {
  counted.mapped_bytes -= (long)bytes;
  uncommit(start, bytes);
  return REAL(munmap)(start, bytes);
}

WRAP(int, mprotect, (void *start, size_t bytes, int access)) {
  return is_refused(CALL_MPROTECT) || is_out_of_mappings() || is_over_committed(start, bytes)
             ? -1
             : REAL(mprotect)(start, bytes, access);
}

WRAP(int, madvise, (void *start, size_t bytes, int advice)) {
  return is_refused(CALL_MADVISE) ? -1 : REAL(madvise)(start, bytes, advice);
}

// ---- malloc

WRAP(int, posix_memalign, (void **block, size_t alignment, size_t bytes)) {
  int error = is_refused(CALL_MALLOC) ? ENOMEM : REAL(posix_memalign)(block, alignment, bytes);
  counted.blocks += !error;
  return error;
}

// ---- Threads and files

WRAP(int, pthread_create,
     (pthread_t * id, const pthread_attr_t *attributes, void *(*run)(void *), void *argument)) {
  if (is_refused(CALL_PTHREAD_CREATE) || is_out_of_mappings()) return EAGAIN;
  int error = REAL(pthread_create)(id, attributes, run, argument);
  counted.threads += !error;
  return error;
}

WRAP(int, pthread_join, (pthread_t id, void **result)) {
  counted.threads--;
  return REAL(pthread_join)(id, result);
}

WRAP(int, pthread_getattr_np, (pthread_t id, pthread_attr_t *attributes)) {
  return is_refused(CALL_OTHER) ? ENOMEM : REAL(pthread_getattr_np)(id, attributes);
}

#ifndef EBB_PLAIN_POSIX  // That layer keeps its thread-local storage there, which cannot fail
                         // cleanly.
WRAP(int, pthread_setspecific, (pthread_key_t key, const void *value)) {
  return is_refused(CALL_OTHER) ? ENOMEM : REAL(pthread_setspecific)(key, value);
}
#endif

WRAP(FILE *, fopen, (const char *path, const char *mode)) {
  if (is_refused(CALL_OTHER)) return NULL;
  if (!simulated.files || !strstr(path, "cgroup")) return REAL(fopen)(path, mode);
  for (const simulated_file *file = simulated.files; file->path; file++)
    if (strcmp(file->path, path) == 0) return fmemopen((void *)file->text, strlen(file->text), "r");
  errno = ENOENT;
  return NULL;
}

WRAP(long, sysconf, (int name)) {
  return name == _SC_PHYS_PAGES && simulated.physical_bytes
             ? (long)simulated.physical_bytes / REAL(sysconf)(_SC_PAGESIZE)
             : REAL(sysconf)(name);
}

WRAP(unsigned long, getauxval, (unsigned long name)) {
  return name == AT_RANDOM && simulated.address_bits ? (1UL << simulated.address_bits) - 4096
                                                     : REAL(getauxval)(name);
}

WRAP(int, sched_getaffinity, (pid_t process, size_t size, cpu_set_t *usable)) {
  if (!simulated.cores) return REAL(sched_getaffinity)(process, size, usable);
  CPU_ZERO_S(size, usable);
  for (size_t i = 0; i < simulated.cores; i++) CPU_SET_S(i, size, usable);
  return 0;
}
