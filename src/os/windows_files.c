// Files on Windows: those that diagnostics are written to, and those that code came from.
//
// Invariant: a file is written through a handle of ebb's own, and as bytes, with no change to line
// ends. What the host is writing to is never emptied.
#include "os/win32.h"

#ifdef OS_WINDOWS

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <psapi.h>

char *utf8_from_wide(const wchar_t *text) {
  int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
  char *result = size ? malloc((size_t)size) : NULL;
  if (result) WideCharToMultiByte(CP_UTF8, 0, text, -1, result, size, NULL, NULL);
  return result;
}

wchar_t *wide_from_utf8(const char *text) {
  int size = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
  wchar_t *result = size ? calloc((size_t)size, sizeof *result) : NULL;
  if (result) MultiByteToWideChar(CP_UTF8, 0, text, -1, result, size);
  return result;
}

// ---- Writing. An os_file is a handle.

static int errno_for(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT: return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA: return EPIPE;
    case ERROR_INVALID_HANDLE: return EBADF;
    case ERROR_INVALID_NAME: return EINVAL;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    default: return EIO;
  }
}

static HANDLE open_path(const char *path, DWORD access, DWORD sharing, DWORD disposition) {
  wchar_t *wide = wide_from_utf8(path);
  HANDLE file =
      wide ? CreateFileW(wide, access, sharing, NULL, disposition, 0, NULL) : INVALID_HANDLE_VALUE;
  KEEPING_LAST_ERROR;
  free(wide);
  return file;
}

static bool are_one_file(HANDLE a, HANDLE b) {
  BY_HANDLE_FILE_INFORMATION x, y;
  return GetFileType(a) == FILE_TYPE_DISK && GetFileType(b) == FILE_TYPE_DISK &&
         GetFileInformationByHandle(a, &x) && GetFileInformationByHandle(b, &y) &&
         x.dwVolumeSerialNumber == y.dwVolumeSerialNumber && x.nFileIndexHigh == y.nFileIndexHigh &&
         x.nFileIndexLow == y.nFileIndexLow;
}

// The standard handle that a path stands for, or 0.
static DWORD standard_handle_named(const char *path) {
  if (_stricmp(path, "stdout") == 0 || strcmp(path, "-") == 0) return STD_OUTPUT_HANDLE;
  if (_stricmp(path, "stderr") == 0) return STD_ERROR_HANDLE;
  if (strncmp(path, "\\\\.\\", 4) == 0) return 0;  // To open a named pipe is to use it up.
  HANDLE file = open_path(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_EXISTING);
  if (file == INVALID_HANDLE_VALUE) return 0;
  DWORD named = are_one_file(file, GetStdHandle(STD_ERROR_HANDLE))    ? STD_ERROR_HANDLE
                : are_one_file(file, GetStdHandle(STD_OUTPUT_HANDLE)) ? STD_OUTPUT_HANDLE
                                                                      : 0;
  CloseHandle(file);
  return named;
}

// Every heap of a process, and every program that it starts, reads the same EBB_OPTIONS.
static HANDLE open_unshared(const char *path) {
  char numbered[EBB_PATH_MAX + 16];
  const char *name = path;
  for (unsigned number = 1;; number++) {
    HANDLE file =
        open_path(name, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, CREATE_ALWAYS);
    if (file != INVALID_HANDLE_VALUE) return file;
    if (GetLastError() != ERROR_SHARING_VIOLATION ||
        (size_t)snprintf(numbered, sizeof numbered, "%s.%u", path, number) >= sizeof numbered)
      return NULL;
    name = numbered;
  }
}

os_file *os_create_file(const char *path) {
  DWORD named = standard_handle_named(path);
  HANDLE process = GetCurrentProcess(), file = named ? NULL : open_unshared(path);
  if (named)
    DuplicateHandle(process, GetStdHandle(named), process, &file, 0, FALSE, DUPLICATE_SAME_ACCESS);
  if (!file) errno = errno_for(GetLastError());
  return file;
}

int os_write_file(os_file *file, const char *bytes, size_t count) {
  KEEPING_LAST_ERROR;
  for (DWORD written = 0; count; bytes += written, count -= written)
    if (!WriteFile(file, bytes, (DWORD)size_min(count, MIB), &written, NULL))
      return errno_for(GetLastError());
  return 0;
}

int os_close_file(os_file *file) { return CloseHandle(file) ? 0 : errno_for(GetLastError()); }

// ---- Descriptors. Handles are all but unlimited, but the C library's streams and descriptors are
// not, and it hands out the lowest.

descriptor_use os_descriptor_use(void) {
  enum { DESCRIPTORS_MOST = 2048 };
  KEEPING_LAST_ERROR;
  int saved = errno, lowest = _open("NUL", _O_RDONLY | _O_NOINHERIT), streams = _getmaxstdio();
  int next = lowest >= 0 ? lowest : errno == EMFILE ? DESCRIPTORS_MOST : 0;
  if (lowest >= 0) _close(lowest);
  errno = saved;
  return (descriptor_use){(size_t)next, (size_t)(next <= streams ? streams : DESCRIPTORS_MOST)};
}

// To ask about one that is closed would end the process.
size_t os_descriptors_open_below(size_t end) { return size_min(end, os_descriptor_use().next); }

// ---- Code

size_t os_backtrace(word *addresses, size_t most) {
  return RtlCaptureStackBackTrace(0, (DWORD)most, (void **)addresses, NULL);
}

const char *os_function_at(const code_mapping *, word) { return NULL; }

void os_each_code_mapping(void (*each)(void *context, const code_mapping *mapping), void *context) {
  enum { MODULES_MOST = 512 };
  HANDLE process = GetCurrentProcess();
  HMODULE modules[MODULES_MOST];
  DWORD bytes = 0;
  K32EnumProcessModules(process, modules, sizeof modules, &bytes);
  for (size_t i = 0; i < size_min(bytes / sizeof *modules, MODULES_MOST); i++) {
    MODULEINFO image;
    wchar_t wide[MAX_PATH];
    if (!K32GetModuleInformation(process, modules[i], &image, sizeof image) ||
        !GetModuleFileNameW(modules[i], wide, MAX_PATH))
      continue;
    char *path = utf8_from_wide(wide);
    word start = (word)image.lpBaseOfDll;
    if (path) each(context, &(code_mapping){start, start + image.SizeOfImage, .path = path});
    free(path);
  }
}

#endif
