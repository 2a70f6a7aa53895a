// Preloaded into every test, it makes pages seem to be 16 KiB, as on Apple's processors: mappings
// begin on such pages, and a call about part of one ends the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 16384, REAL_PAGE = 4096 };

static uintptr_t whole_pages(uintptr_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

static void *page_checked(void *start) {
  if ((uintptr_t)start % PAGE) abort();
  return start;
}

long sysconf(int name) {
  long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
  return name == _SC_PAGESIZE ? PAGE : real(name) / (name == _SC_PHYS_PAGES ? PAGE / REAL_PAGE : 1);
}

int munmap(void *start, size_t bytes) {
  return (int)syscall(SYS_munmap, page_checked(start), whole_pages(bytes));
}

int mprotect(void *start, size_t bytes, int access) {
  return (int)syscall(SYS_mprotect, page_checked(start), whole_pages(bytes), access);
}

int madvise(void *, size_t, int) { abort(); }  // Systems disagree on what it does.

void *mmap(void *hint, size_t bytes, int access, int flags, int file, off_t offset) {
  bytes = whole_pages(bytes);
  char *given = (char *)syscall(SYS_mmap, page_checked(hint), bytes, access, flags, file, offset);
  if (given == MAP_FAILED || (uintptr_t)given % PAGE == 0) return given;
  syscall(SYS_munmap, given, bytes);
  char *room =
      (char *)syscall(SYS_mmap, NULL, bytes + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return room;
  char *start = (char *)whole_pages((uintptr_t)room + 1);
  syscall(SYS_munmap, room, start - room);
  if (start < room + PAGE) syscall(SYS_munmap, start + bytes, room + PAGE - start);
  return (void *)syscall(SYS_mmap, start, bytes, access, flags | MAP_FIXED, file, offset);
}
