// Tells ASan and Valgrind which parts of the heap hold no object. ASan is found through weak
// symbols, so only the program need be built with it.
#include "os/os.h"

#if defined(__ELF__) && __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_NOACCESS(start, bytes) 0
#define VALGRIND_MAKE_MEM_DEFINED(start, bytes) 0
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)0
#endif

#ifdef __ELF__
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the sanitizers' names.
#define SANITIZER_CALL __attribute__((weak, visibility("default")))
SANITIZER_CALL void __asan_poison_memory_region(const volatile void *start, size_t bytes);
SANITIZER_CALL void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);
SANITIZER_CALL void *__asan_get_current_fake_stack(void);
SANITIZER_CALL void *__asan_addr_is_in_fake_stack(void *stack, void *address, void **start,
                                                  void **end);
SANITIZER_CALL void __lsan_register_root_region(const void *start, size_t bytes);
SANITIZER_CALL void __lsan_unregister_root_region(const void *start, size_t bytes);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#else  // A weak symbol must be defined somewhere, so ASan is not told.
static void (*const __asan_poison_memory_region)(const volatile void *, size_t);
static void (*const __asan_unpoison_memory_region)(const volatile void *, size_t);
static void *(*const __asan_get_current_fake_stack)(void);
static void *(*const __asan_addr_is_in_fake_stack)(void *, void *, void **, void **);
static void (*const __lsan_register_root_region)(const void *, size_t);
static void (*const __lsan_unregister_root_region)(const void *, size_t);
#endif

bool checker_is_running(void) { return __asan_poison_memory_region || RUNNING_ON_VALGRIND; }

void checker_forbid(word start, size_t bytes) {
  if (__asan_poison_memory_region) __asan_poison_memory_region((void *)start, bytes);
  (void)VALGRIND_MAKE_MEM_NOACCESS(start, bytes);
}

void checker_allow(word start, size_t bytes) {
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region((void *)start, bytes);
  (void)VALGRIND_MAKE_MEM_DEFINED(start, bytes);
}

void checker_scan_for_leaks(word start, size_t bytes, bool registered) {
  if (!__lsan_register_root_region) return;
  (registered ? __lsan_register_root_region : __lsan_unregister_root_region)((void *)start, bytes);
}

__attribute__((no_sanitize("address", "thread"))) NOINLINE void checker_read_words(word *to,
                                                                                   const word *from,
                                                                                   size_t count) {
  VALGRIND_DISABLE_ERROR_REPORTING;
  // volatile: or this becomes a call to memcpy, which the sanitizers watch.
  for (size_t i = 0; i < count; i++) to[i] = ((const volatile word *)from)[i];
  VALGRIND_ENABLE_ERROR_REPORTING;
  (void)VALGRIND_MAKE_MEM_DEFINED(to, count * sizeof *to);
}

void *checker_side_stack(void) {
  return __asan_get_current_fake_stack ? __asan_get_current_fake_stack() : NULL;
}

bool checker_side_frame(void *side_stack, word address, word *start, word *end) {
  return __asan_addr_is_in_fake_stack &&
         __asan_addr_is_in_fake_stack(side_stack, (void *)address, (void **)start, (void **)end);
}
