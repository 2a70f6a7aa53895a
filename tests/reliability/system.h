// An operating system that refuses: the library's calls are sent here, and nothing outside
// the test's own process is changed.
#ifndef RELIABILITY_SYSTEM_H
#define RELIABILITY_SYSTEM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum {
  CALL_MMAP = 1,
  CALL_MPROTECT = 2,
  CALL_MADVISE = 4,
  CALL_MALLOC = 8,  // With calloc, realloc and the aligned forms.
  CALL_PTHREAD_CREATE = 16,
  CALL_OTHER = 32,  // Finding a stack, opening a file, and setting a thread's key.
  EVERY_CALL = 63,
} system_call;

// Fails the Nth of these calls from now, counting from 1; with `onward`, all later ones too.
void fail_nth(unsigned calls, size_t n, bool onward);
void stop_failing(void);

typedef struct simulated_file {
  const char *path, *text;
} simulated_file;

// Zero is no limit. Set these before the heap is made.
typedef struct simulation {
  const simulated_file *files;  // In place of all that describes cgroups. Ends with a NULL path.
  size_t physical_bytes, cores;
  size_t commit_limit;    // Bytes that may be made writable, as under strict overcommit.
  size_t job_limit;       // What Windows reports of the process's job.
  size_t map_limit;       // As vm.max_map_count.
  unsigned address_bits;  // Where the first stack seems to be.
  bool ignores_hints;     // mmap chooses every address itself.
} simulation;
extern simulation simulated;

typedef struct system_counts {
  atomic_size_t refusals;
  atomic_llong blocks, mapped_bytes, threads;  // Taken and not yet given back.
} system_counts;
extern system_counts counted;

size_t count_mappings(void);   // 0 on Windows, which has no limit on them.
size_t committed_bytes(void);  // By the whole process. Only on Windows.

// ---- For each system's stand-ins. The first two are true if the call must fail.

bool refuse(void);
bool is_refused(system_call call);

void *count_block(void *block);

#endif
