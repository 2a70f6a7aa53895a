// Which of the heap's pages have been written. Since Linux 6.7 a userfaultfd can protect pages and
// lift the protection by itself at the first write, even one by a system call, with no signal. The
// PAGEMAP_SCAN request reports such pages and protects them again in one step.
//
// Invariant: either every page written since it was last reported is reported again, or writes_lost
// says why not. A page may be reported though it was not written.
#include "collect.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The kernel's interface, which older headers lack: see its admin-guide/mm/pagemap.
enum { PROTECTS_UNPOPULATED = 1 << 13, PROTECTS_ASYNCHRONOUSLY = 1 << 15 };
enum { SCAN_PROTECTS = 1, SCAN_FAILS_IF_UNTRACKED = 2, CATEGORY_WRITTEN = 2 };
typedef struct {
  uint64_t from, to, categories;
} scanned_run;
typedef struct {
  uint64_t size, flags, from, to, reached, runs, run_count, most_pages;
  uint64_t inverted, required, any_of, reported;
} scan_request;
#define SCAN_REQUEST _IOWR('f', 16, scan_request)

enum { RUNS_PER_REQUEST = 256 };
enum { LOWEST_DESCRIPTOR = 100 };  // Out of the way of those that programs and shells count on.

// The program may close one, and open another file under its number.
typedef struct {
  int number;
  dev_t device;
  ino_t inode;
} descriptor;

static descriptor protector = {.number = -1}, page_map = {.number = -1};
static word registered_end;
// In static data or on a stack, their addresses would keep objects alive.
static scanned_run *runs;
static const char *loss;  // Atomic.

static bool descriptor_keep(descriptor *d, int opened) {
  struct stat file;
  int number = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
  if (opened >= 0) close(opened);
  if (number < 0 || fstat(number, &file) != 0) return false;
  *d = (descriptor){number, file.st_dev, file.st_ino};
  return true;
}

static bool descriptor_is_ours(const descriptor *d) {
  struct stat file;
  return d->number >= 0 && fstat(d->number, &file) == 0 && file.st_dev == d->device &&
         file.st_ino == d->inode;
}

static void stop_tracking(void) {
  if (descriptor_is_ours(&protector)) close(protector.number);
  if (descriptor_is_ours(&page_map)) close(page_map.number);
  protector.number = page_map.number = -1;
}

static bool open_descriptors(void) {
  struct uffdio_api api = {.api = UFFD_API,
                           .features = PROTECTS_ASYNCHRONOUSLY | PROTECTS_UNPOPULATED};
  return descriptor_keep(&protector,
                         (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)) &&
         ioctl(protector.number, UFFDIO_API, &api) == 0 &&
         descriptor_keep(&page_map, open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC));
}

// A loss is given as the answer once, so that the log can tell of it.
const char *writes_begin_tracking(void) {
  const char *lost = SEQ_SWAP(loss, NULL);
  int saved = errno;
  WITHOUT_CANCELLATION;
  if (!lost && protector.number < 0) {
    registered_end = cells.space->base;
    if (!runs) runs = must_have(calloc(RUNS_PER_REQUEST, sizeof *runs));
    if (!open_descriptors()) lost = "the kernel refuses to track writes with a userfaultfd";
  }
  if (lost) stop_tracking();
  errno = saved;
  return lost;
}

const char *writes_lost(void) { return SEQ_LOAD(loss); }

// The child's mappings are not tracked, and its descriptors are about its parent's.
void writes_after_fork(void) {
  if (protector.number >= 0) loss = "writes have not been tracked since a fork";
  stop_tracking();
}

static bool register_new_memory(void) {
  word end = cells.space->base + space_words(cells.space) * WORD_BYTES;
  struct uffdio_register added = {{registered_end, end - registered_end},
                                  .mode = UFFDIO_REGISTER_MODE_WP};
  registered_end = end;
  return !added.range.len || ioctl(protector.number, UFFDIO_REGISTER, &added) == 0;
}

static bool scan(word from, word to, void (*each)(word from, word to)) {
  scan_request request = {.size = sizeof request,
                          .flags = SCAN_PROTECTS | SCAN_FAILS_IF_UNTRACKED,
                          .to = round_up(to, os_page_bytes()),
                          .runs = (word)runs,
                          .run_count = RUNS_PER_REQUEST,
                          .required = CATEGORY_WRITTEN,
                          .reported = CATEGORY_WRITTEN};
  for (request.from = from; request.from < to; request.from = request.reached) {
    int count = ioctl(page_map.number, SCAN_REQUEST, &request);
    if (count < 0) return false;
    for (int i = 0; i < count; i++) each(runs[i].from, runs[i].to);
  }
  return true;
}

void writes_take(word from, word to, void (*each)(word from, word to)) {
  int saved = errno;
  if (SEQ_LOAD(loss)) return;
  if (!descriptor_is_ours(&protector) || !descriptor_is_ours(&page_map))
    SEQ_STORE(loss, "the program has closed the descriptor that tracks writes");
  else if (!register_new_memory() || !scan(from, to, each))
    SEQ_STORE(loss, "the kernel refuses to report written pages");
  errno = saved;
}

void writes_expect(word from, size_t bytes) {
  if (protector.number < 0) return;
  int saved = errno;
  word low = from & -os_page_bytes();
  struct uffdio_writeprotect lifted = {{low, round_up(from + bytes, os_page_bytes()) - low},
                                       .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  if (descriptor_is_ours(&protector)) ioctl(protector.number, UFFDIO_WRITEPROTECT, &lifted);
  errno = saved;
}
