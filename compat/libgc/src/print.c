// Text for people: messages, the last words before an abort, and dumps. It goes straight to the
// descriptors, since a thread that waits for the lock may have one of stdio's.
#include "collect.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static int log_descriptor = STDERR_FILENO;
EXPORT void GC_set_log_fd(int descriptor) { log_descriptor = descriptor; }

#define PRINTER(name, descriptor)                                                   \
  EXPORT __attribute__((format(printf, 1, 2))) void name(const char *format, ...) { \
    WITHOUT_CANCELLATION;                                                           \
    va_list arguments;                                                              \
    va_start(arguments, format);                                                    \
    (void)vdprintf(descriptor, format, arguments);                                  \
    va_end(arguments);                                                              \
  }
PRINTER(GC_printf, STDOUT_FILENO)
PRINTER(GC_err_printf, STDERR_FILENO)
PRINTER(GC_log_printf, log_descriptor)

// ---- Ending

typedef void (*abort_fn)(const char *message);

static void print_last_words(const char *message) {
  if (message) GC_err_printf("ebb: %s\n", message);
}

EXPORT abort_fn GC_on_abort = print_last_words;
EXPORT void GC_set_abort_func(abort_fn function) { GC_on_abort = function; }
EXPORT abort_fn GC_get_abort_func(void) { return GC_on_abort; }

void abort_with(const char *format, ...) {
  char message[256];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  GC_on_abort(message);
  abort();
}

EXPORT void GC_abort_on_oom(void) {
  GC_err_printf("ebb: out of memory\n");
  GC_on_abort(NULL);
  exit(1);
}

// ---- Dumps

EXPORT void GC_dump_regions(void) {
  lock();
  if (heap->space.phase == PHASE_SWEEPING) beside_wind_up();
  FOR_EACH_PAGE(first, cells.space) {
    const page *p = &cells.space->pages[first];
    GC_printf("%p: kind %d, %d cells of %zu bytes, %d live\n",
              (void *)block_start(cells.space, first), p->kind, p->cell_count, p->cell_bytes,
              p->old_count);
  }
  unlock();
}

EXPORT void GC_dump_named(const char *name) {
  lock();
  GC_printf("ebb: %s%s%zu collections, %zu bytes of heap, %zu live at the last\n", name ? name : "",
            name ? ": " : "", (size_t)GC_gc_no, heap_bytes(), (size_t)PEEK(heap->stats.live_bytes));
  GC_dump_regions();
  unlock();
}

EXPORT void GC_dump(void) { GC_dump_named(NULL); }

static void print_link(word slot, word target) {
  GC_printf("link at %p to %p\n", (void *)slot, (void *)target);
}

static void print_finalizer(void *, entry *e) {
  GC_printf("finalizer for %p%s\n", (void *)e->object,
            e->kind == ENTRY_DUE_FINALIZER ? ", due" : "");
}

EXPORT void GC_dump_finalization(void) {
  lock();
  links_each(print_link);
  entries_each(&heap->entries, print_finalizer, NULL);
  unlock();
}

// Those that GC_free has freed and no thread keeps.
EXPORT void GC_print_free_list(int kind, size_t granules) {
  lock();
  if (granules <= CLASS_BYTES_MOST / GRANULE)
    for (word cell =
             shared[kind_checked((unsigned)kind)][granule_class_of(granules * GRANULE)].freed;
         cell; cell = *(word *)cell)
      GC_printf("free cell at %p\n", (void *)cell);
  unlock();
}
