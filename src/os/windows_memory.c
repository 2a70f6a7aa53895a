// Memory on Windows, and its limits. All that is committed counts against those, touched or not.
//
// A call may not cross from one reservation into the next, and frees only a whole one. A heap is
// made of many that adjoin, so ranges are dealt with in parts.
#include "os/win32.h"

#ifdef OS_WINDOWS

#include <malloc.h>
#include <psapi.h>

#define HARDWARE_PAGE (4 * KIB)

static SYSTEM_INFO system_info(void) {
  SYSTEM_INFO info;
  GetSystemInfo(&info);
  return info;
}

size_t os_page_bytes(void) { return HARDWARE_PAGE; }
size_t os_reservation_unit(void) { return 64 * KIB; }
uint32_t os_process_seed(void) { return scramble((word)GetProcessHeap()); }

size_t os_address_space_bytes(void) {
  return (size_t)2 << highest_bit((word)system_info().lpMaximumApplicationAddress);
}

word os_reserve(size_t bytes) {
  return (word)VirtualAlloc(NULL, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

bool os_reserve_at(word start, size_t bytes) {
  KEEPING_LAST_ERROR;
  return VirtualAlloc((void *)start, bytes, MEM_RESERVE, PAGE_NOACCESS);
}

// Each part is within one reservation, and all committed or all not.
static bool each_part(word low, word high, bool (*act)(const MEMORY_BASIC_INFORMATION *, size_t)) {
  KEEPING_LAST_ERROR;
  for (MEMORY_BASIC_INFORMATION part; low < high; low += part.RegionSize)
    if (!VirtualQuery((void *)low, &part, sizeof part) ||
        !act(&part, size_min(part.RegionSize, high - low)))
      return false;
  return true;
}

static bool each_part_within(word start, size_t bytes,
                             bool (*act)(const MEMORY_BASIC_INFORMATION *, size_t)) {
  return each_part(round_up(start, HARDWARE_PAGE), (start + bytes) & -HARDWARE_PAGE, act);
}

// Another thread may reserve what has been freed, so each reservation's end is found first.
void os_unreserve(word start, size_t bytes) {
  KEEPING_LAST_ERROR;
  for (word end = start + bytes, next = start; start < end; start = next) {
    for (MEMORY_BASIC_INFORMATION part; next < end &&
                                        VirtualQuery((void *)next, &part, sizeof part) &&
                                        (word)part.AllocationBase == start;)
      next += part.RegionSize;
    if (next == start) die("the addresses at %p are not a reservation", (void *)start);
    VirtualFree((void *)start, 0, MEM_RELEASE);
  }
}

static bool commit_part(const MEMORY_BASIC_INFORMATION *part, size_t bytes) {
  return part->State == MEM_COMMIT ||
         VirtualAlloc(part->BaseAddress, bytes, MEM_COMMIT, PAGE_READWRITE);
}

// It mostly is one part, and VirtualQuery takes time for every page that is like the first.
bool os_commit(word start, size_t bytes) {
  KEEPING_LAST_ERROR;
  return VirtualAlloc((void *)start, bytes, MEM_COMMIT, PAGE_READWRITE) ||
         each_part(start & -HARDWARE_PAGE, start + bytes, commit_part);
}

// A heap's blocks are released within 2 MiB, and so within one reservation.
bool os_release(word start, size_t bytes) {
  KEEPING_LAST_ERROR;
  word low = round_up(start, HARDWARE_PAGE), high = (start + bytes) & -HARDWARE_PAGE;
  return low >= high || VirtualFree((void *)low, high - low, MEM_DECOMMIT);
}

// To unlock what is not locked fails, but takes it out of the working set.
static bool discard_part(const MEMORY_BASIC_INFORMATION *part, size_t bytes) {
  VirtualAlloc(part->BaseAddress, bytes, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(part->BaseAddress, bytes);
  return true;
}

void os_discard(word start, size_t bytes) { each_part_within(start, bytes, discard_part); }

void os_prefault(word, size_t) {}

// They need a privilege, and cannot be given back.
void os_advise_huge_pages(word, size_t, bool) {}
void *os_aligned_new(size_t alignment, size_t bytes) { return _aligned_malloc(bytes, alignment); }
void os_aligned_free(void *memory, size_t) { _aligned_free(memory); }

bool os_is_readable(const uint32_t *address) {
  MEMORY_BASIC_INFORMATION part;
  return VirtualQuery(address, &part, sizeof part) && part.State == MEM_COMMIT &&
         !(part.Protect & (PAGE_NOACCESS | PAGE_EXECUTE | PAGE_GUARD));
}

// ---- Limits

size_t os_physical_bytes(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

// Of the innermost job that the process is in. SIZE_MAX if there is none.
static size_t job_memory_limit(void) {
  KEEPING_LAST_ERROR;
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
  if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
    return SIZE_MAX;
  DWORD limits = job.BasicLimitInformation.LimitFlags;
  return size_min(limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? job.ProcessMemoryLimit : SIZE_MAX,
                  limits & JOB_OBJECT_LIMIT_JOB_MEMORY ? job.JobMemoryLimit : SIZE_MAX);
}

size_t os_memory_limit(void) { return size_min(os_physical_bytes(), job_memory_limit()); }
size_t os_address_space_left(void) { return SIZE_MAX; }

size_t os_data_left(void) {
  size_t limit = job_memory_limit();
  PROCESS_MEMORY_COUNTERS used = {0};
  if (limit != SIZE_MAX) K32GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used);
  return limit - size_min(limit, used.PagefileUsage);  // That is all that it has committed.
}

// A process that spans groups of 64 processors has no mask.
unsigned os_core_count(void) {
  DWORD_PTR usable = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &usable, &all);
  return usable ? (unsigned)count_ones(usable) : system_info().dwNumberOfProcessors;
}

#endif
