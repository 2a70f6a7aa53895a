#include "client.h"

enum { LETTERS = 128 };
static void **links;

static void *run_maker(void *make) {
  ((void (*)(void))make)();
  return NULL;
}

void leave_no_trace(void (*make)(void)) {
  pthread_t id;
  require(GC_pthread_create(&id, NULL, run_maker, (void *)make) == 0);
  require(GC_pthread_join(id, NULL) == 0);
}

void *watch(char letter, void *object) {
  if (!links) require((links = calloc(LETTERS, sizeof *links)));
  GC_unregister_disappearing_link(&links[(int)letter]);
  links[(int)letter] = object;
  require(GC_general_register_disappearing_link(&links[(int)letter], object) == GC_SUCCESS);
  return object;
}

const char *watched(void) {
  static char letters[LETTERS];
  char *end = letters;
  for (int letter = 1; letter < LETTERS; letter++)
    if (links[letter]) *end++ = (char)letter;
  *end = 0;
  return letters;
}

const char *survivors(void) {
  GC_gcollect();
  return watched();
}

void *churn(size_t bytes) {
  void *last = NULL;
  for (size_t done = 0, size = 16; done < bytes; done += size, size = size * 3 % 1001) {
    require((last = size % 2 ? GC_malloc(size) : GC_malloc_atomic(size)));
    memset(last, 0xab, size);
  }
  return last;
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
