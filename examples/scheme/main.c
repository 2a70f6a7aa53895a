// ebb-scheme [--stats] FILE: runs the prelude, then the program.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "scheme.h"

#ifdef _WIN32  // Its streams would write \r\n for \n.
#include <fcntl.h>
#include <io.h>
static void keep_newlines_as_they_are(void) {
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
}
#else
static void keep_newlines_as_they_are(void) {}
#endif

static const unsigned char prelude[] = {
#include "prelude.inc"
};

static bool shows_stats;

static value read_file(const char *path) {
  FILE *file = fopen(path, "rb");
  char *bytes = NULL;
  size_t size = 0;
  for (int c = 0; file && (c = getc(file)) != EOF;) APPEND(bytes, size, (char)c);
  if (!file || ferror(file)) fail(NULL, "cannot read %s: %s", path, strerror(errno));
  fclose(file);
  value forms = read_program(path, bytes ? bytes : "", size);
  free(bytes);
  return forms;
}

static _Noreturn void finish(int status) {
  if (fflush(stdout) || ferror(stdout)) fail(NULL, "cannot write the output: %s", strerror(errno));
  ebb_stats stats = ebb_heap_stats(ebb_heap_of(thread));
  if (shows_stats)
    fprintf(stderr,
            "%" PRIu64 " bytes allocated, %" PRIu64 " bytes moved, %" PRIu64 " young and %" PRIu64
            " full collections, longest pause %.3f ms\n",
            stats.allocated_bytes, stats.moved_bytes, stats.young_collections,
            stats.full_collections, (double)stats.pause_max_ns / 1e6);
  ebb_heap_destroy(ebb_heap_of(thread));
  exit(status);
}

PRIMITIVE("exit", "[.") {
  value status = count ? args[0] : TRUE;
  finish(is_fixnum(status) ? (int)fixnum_of(status) : status == FALSE);
}

int main(int argc, char **argv) {
  keep_newlines_as_they_are();
  shows_stats = argc == 3 && !strcmp(argv[1], "--stats");
  bool wants_help = argc == 2 && !strcmp(argv[1], "--help");
  if (wants_help || argc != 2 + shows_stats) {
    fputs("usage: [EBB_OPTIONS=...] ebb-scheme [--stats] FILE\n", wants_help ? stdout : stderr);
    return wants_help ? EXIT_SUCCESS : 2;
  }
  start_heap();
  start_symbols();
  define_keywords();
  define_primitives();
  run(compile_program(read_program("prelude.scm", (const char *)prelude, sizeof prelude)));
  run(compile_program(read_file(argv[argc - 1])));
  finish(EXIT_SUCCESS);
}
