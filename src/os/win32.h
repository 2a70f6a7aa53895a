// What the files for Windows share. It takes Windows 10, version 1803.
#ifndef EBB_OS_WIN32_H
#define EBB_OS_WIN32_H

#include "os/os.h"

#ifdef OS_WINDOWS

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOUSER
#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#include <windows.h>

// NULL if malloc fails, or if the text is not valid. The caller frees it.
INTERNAL char *utf8_from_wide(const wchar_t *text);
INTERNAL wchar_t *wide_from_utf8(const char *text);

// ebb_blocking_leave follows the call whose error the program wants.
static inline void restore_last_error(const DWORD *before) { SetLastError(*before); }
#define KEEPING_LAST_ERROR \
  DWORD last_error_ __attribute__((cleanup(restore_last_error), unused)) = GetLastError()

#endif
#endif
