// The calls that the Windows layer makes. They go through the program's table of imports, where
// these take their places. Each counts as the POSIX call that does the same job.
#include "os/win32.h"

#include "reliability/system.h"
#include "support/support.h"

#include <malloc.h>
#include <process.h>

// Returns where calls went before.
static void *redirect_import(void **import, void *to) {
  require(VirtualProtect(import, sizeof *import, PAGE_READWRITE, &(DWORD){0}));
  return InterlockedExchangePointer(import, to);
}

#define STAND_IN(result, name, parameters)                           \
  extern void *__imp_##name;                                         \
  static result WINAPI instead_of_##name parameters;                 \
  static __typeof__(&instead_of_##name) real_##name;                 \
  __attribute__((constructor)) static void redirect_##name(void) {   \
    real_##name = redirect_import(&__imp_##name, instead_of_##name); \
  }                                                                  \
  static result WINAPI instead_of_##name parameters

// ---- Memory

size_t count_mappings(void) { return 0; }

size_t committed_bytes(void) {
  size_t bytes = 0;
  MEMORY_BASIC_INFORMATION part;
  for (char *at = NULL; VirtualQuery(at, &part, sizeof part); at += part.RegionSize)
    if (part.State == MEM_COMMIT && part.Type == MEM_PRIVATE) bytes += part.RegionSize;
  return bytes;
}

static bool is_over_committed(const void *start, size_t bytes) {
  MEMORY_BASIC_INFORMATION part;
  return simulated.commit_limit && VirtualQuery(start, &part, sizeof part) &&
         (part.State != MEM_COMMIT || part.RegionSize < bytes) &&
         committed_bytes() + bytes > simulated.commit_limit && refuse();
}

STAND_IN(void *, VirtualAlloc, (void *start, SIZE_T bytes, DWORD kind, DWORD access)) {
  if (kind == MEM_COMMIT && (is_refused(CALL_MPROTECT) || is_over_committed(start, bytes)))
    return NULL;
  if (kind == MEM_RESET && is_refused(CALL_MADVISE)) return NULL;
  if (kind == MEM_RESERVE && (is_refused(CALL_MMAP) || (start && simulated.ignores_hints)))
    return NULL;
  void *result = real_VirtualAlloc(start, bytes, kind, access);
  if (result && kind == MEM_RESERVE) counted.mapped_bytes += round_up(bytes, os_page_bytes());
  return result;
}

static size_t reservation_bytes(const char *start) {
  size_t bytes = 0;
  for (MEMORY_BASIC_INFORMATION part;
       VirtualQuery(start + bytes, &part, sizeof part) && part.AllocationBase == start;)
    bytes += part.RegionSize;
  return bytes;
}

STAND_IN(BOOL, VirtualFree, (void *start, SIZE_T bytes, DWORD kind)) {
  if (kind == MEM_DECOMMIT && is_refused(CALL_MADVISE)) return FALSE;
  if (kind == MEM_RELEASE) counted.mapped_bytes -= reservation_bytes(start);
  return real_VirtualFree(start, bytes, kind);
}

STAND_IN(void *, _aligned_malloc, (size_t bytes, size_t alignment)) {
  return is_refused(CALL_MALLOC) ? NULL : count_block(real__aligned_malloc(bytes, alignment));
}

STAND_IN(void, _aligned_free, (void *block)) {
  counted.blocks -= block != NULL;
  real__aligned_free(block);
}

STAND_IN(BOOL, GlobalMemoryStatusEx, (MEMORYSTATUSEX * status)) {
  BOOL result = real_GlobalMemoryStatusEx(status);
  if (simulated.physical_bytes) status->ullTotalPhys = simulated.physical_bytes;
  return result;
}

STAND_IN(BOOL, QueryInformationJobObject,
         (HANDLE job, JOBOBJECTINFOCLASS kind, void *limits, DWORD bytes, DWORD *written)) {
  if (!simulated.job_limit)
    return real_QueryInformationJobObject(job, kind, limits, bytes, written);
  *(JOBOBJECT_EXTENDED_LIMIT_INFORMATION *)limits = (JOBOBJECT_EXTENDED_LIMIT_INFORMATION){
      .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY,
      .ProcessMemoryLimit = simulated.job_limit};
  return TRUE;
}

// ---- Threads and files

STAND_IN(uintptr_t, _beginthreadex,
         (void *security, unsigned stack_bytes, unsigned (*run)(void *), void *argument,
          unsigned flags, unsigned *id)) {
  if (is_refused(CALL_PTHREAD_CREATE)) return 0;
  uintptr_t handle = real__beginthreadex(security, stack_bytes, run, argument, flags, id);
  counted.threads += handle != 0;
  return handle;
}

STAND_IN(DWORD, WaitForSingleObject, (HANDLE handle, DWORD milliseconds)) {
  counted.threads -= milliseconds == INFINITE && GetThreadId(handle);
  return real_WaitForSingleObject(handle, milliseconds);
}

STAND_IN(HANDLE, CreateFileW,
         (const wchar_t *path, DWORD access, DWORD sharing, SECURITY_ATTRIBUTES *security,
          DWORD disposition, DWORD flags, HANDLE like)) {
  if (!is_refused(CALL_OTHER))
    return real_CreateFileW(path, access, sharing, security, disposition, flags, like);
  SetLastError(ERROR_NOT_ENOUGH_MEMORY);
  return INVALID_HANDLE_VALUE;
}

STAND_IN(BOOL, FlsSetValue, (DWORD slot, void *value)) {
  return !is_refused(CALL_OTHER) && real_FlsSetValue(slot, value);
}
