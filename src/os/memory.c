// Virtual memory. A reservation is inaccessible, so strict overcommit charges only what is
// committed.
#include "os/os.h"

#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

size_t os_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static word os_page_below(word address) { return address & -os_page_bytes(); }
static word os_page_above(word address) { return -os_page_below(-address); }

word os_reserve(size_t bytes) {
  void *start = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return start == MAP_FAILED ? 0 : (word)start;
}

void os_unreserve(word start, size_t bytes) { munmap((void *)start, bytes); }

bool os_commit(word start, size_t bytes) {
  word low = os_page_below(start);
  return mprotect((void *)low, os_page_above(start + bytes) - low, PROT_READ | PROT_WRITE) == 0;
}

bool os_release(word start, size_t bytes) {
  word low = os_page_above(start), high = os_page_below(start + bytes);
  return low >= high || madvise((void *)low, high - low, MADV_DONTNEED) == 0;
}

// This and the next are hints: where the kernel refuses, first touch does the work.
void os_prefault(word start, size_t bytes) {
  word low = os_page_below(start);
  madvise((void *)low, start + bytes - low, MADV_POPULATE_WRITE);
}

void os_advise_huge_pages(word start, size_t bytes, bool wants_them) {
  madvise((void *)start, bytes, wants_them ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}
