// A program for clang-cl, as C and as C++, that uses the inline paths and the DLL's data.
#include <ebb.h>
#include <ebb_debug.h>

typedef struct link {
  struct link *next;
  void *bytes;
} link;
static const ebb_type link_type = EBB_TYPE(link, next, bytes);

static size_t length_after_collecting(ebb_thread *t, size_t length) {
  link *list = NULL;
  EBB_ROOTS(t, list);
  while (length--) {
    link *head = ebb_new(t, &link_type);
    head->next = list;
    list = head;
    ebb_store(t, &list->bytes, ebb_new_array(t, &ebb_bytes_type, 100));
  }
  ebb_collect(t, EBB_COMPACT);
  size_t count = 0;
  for (; list && ebb_type_of(list->bytes) == &ebb_bytes_type; list = list->next) count++;
  return count;
}

#ifdef __cplusplus
extern "C" {
#endif
void exit(int status);
void start(void);
#ifdef __cplusplus
}
#endif

// The heap is left open, with its threads at work.
void start(void) {
  ebb_thread *t = ebb_attach(ebb_heap_create_from_text("log=NUL"));
  exit(length_after_collecting(t, 100000) != 100000 || ebb_verify(t) != EBB_OK);
}
