// A heap object that owns malloc memory, and the four things that this takes:
//
//   a cleaner           frees the memory once the object is dead, or earlier on request
//   ebb_external_bytes  tells the collector what the small object really costs
//   a pin               holds the object still while the kernel writes to it
//   a fence             keeps the object alive while only its memory is in use
#include <ebb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef _WIN32
#include <fcntl.h>
#define pipe(ends) _pipe(ends, 4096, _O_BINARY)
#endif

static void require(int holds, const char *claim) {
  if (holds) return;
  fprintf(stderr, "native_buffer: it does not hold that %s. %s\n", claim, ebb_error_message());
  exit(EXIT_FAILURE);
}

// ---- The buffer

typedef struct block {
  size_t capacity;
  unsigned char bytes[];
} block;

typedef struct buffer {
  ebb_cleaner *cleaner;
  block *block;  // Outside the heap, so the type does not list it.
  uint32_t length;
} buffer;

static const ebb_type buffer_type = EBB_TYPE(buffer, cleaner);
static atomic_int blocks_in_use;

// It gets the block and not the buffer: a cleaner that could reach its object would never run.
static void free_block(ebb_thread *t, void *data) {
  block *owned = data;
  ebb_external_bytes(t, -(int64_t)owned->capacity);
  free(owned);
  blocks_in_use--;
}

static buffer *buffer_new(ebb_thread *t, size_t capacity) {
  buffer *b = ebb_new(t, &buffer_type);
  block *owned = malloc(sizeof *owned + capacity);
  require(b && owned, "there is memory for a buffer");
  EBB_ROOTS(t, b);
  owned->capacity = capacity;
  b->block = owned;
  blocks_in_use++;
  ebb_external_bytes(t, (int64_t)capacity);
  ebb_store(t, &b->cleaner, ebb_cleaner_add(t, b, free_block, owned));
  require(b->cleaner != NULL, "there is memory for a cleaner");
  return b;
}

// Frees the memory now. A cleaner runs at most once, so closing twice is harmless.
static void buffer_close(ebb_thread *t, buffer *b) {
  b->block = NULL;
  b->length = 0;
  ebb_cleaner_run(t, b->cleaner);
}

// Reads a length into the object and that many bytes into its block. Other threads collect while
// this one is blocked; the pin keeps the object alive, and where the kernel was told it is.
static int buffer_read(ebb_thread *t, buffer *b, int file) {
  if (ebb_pin(t, b) != EBB_OK) return 0;
  uint32_t *length = &b->length;
  block *owned = b->block;
  ebb_blocking_enter(t);
  int is_whole = read(file, length, sizeof *length) == sizeof *length &&
                 read(file, owned->bytes, owned->capacity) == (ssize_t)*length;
  ebb_blocking_leave(t);
  if (!is_whole) b->length = 0;
  ebb_unpin(t, b);
  return is_whole;
}

// The loop uses only the block. With precise stacks the root keeps the buffer alive; with
// conservative ones, which need no root, the fence stops the compiler from dropping it early.
static unsigned buffer_sum(ebb_thread *t, buffer *b, void (*between_bytes)(ebb_thread *)) {
  EBB_ROOTS(t, b);
  const unsigned char *bytes = b->block->bytes;
  unsigned sum = 0;
  for (uint32_t i = 0, length = b->length; i < length; i++) {
    between_bytes(t);
    sum += bytes[i];
  }
  ebb_keep_alive(b);
  return sum;
}

// ---- Using it

static void collect_and_clean(ebb_thread *t) {
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
}

static void expect_one_block(ebb_thread *t) {
  collect_and_clean(t);
  require(blocks_in_use == 1, "a buffer in use keeps its memory");
}

typedef struct sender {
  ebb_heap *heap;
  int file;
} sender;

// The collection cannot happen until the reader is blocked, and the reader gets nothing until then.
static void *compact_then_send(void *data) {
  const sender *to = data;
  ebb_thread *t = ebb_attach(to->heap);
  require(t != NULL, "a second thread can attach");
  ebb_collect(t, EBB_COMPACT);
  ebb_detach(t);
  const struct {
    uint32_t length;
    unsigned char bytes[4];
  } message = {4, {10, 20, 30, 40}};
  require(write(to->file, &message, sizeof message) == sizeof message, "the message is sent");
  return NULL;
}

static buffer *receive_during_a_collection(ebb_thread *t) {
  int ends[2];
  require(pipe(ends) == 0, "there is a pipe");
  buffer *b = buffer_new(t, 64);
  EBB_ROOTS(t, b);
  void *neighbour = ebb_new_array(t, &ebb_bytes_type, 8);
  EBB_ROOTS(t, neighbour);
  uintptr_t buffer_was = (uintptr_t)b, neighbour_was = (uintptr_t)neighbour;

  sender to = {ebb_heap_of(t), ends[1]};
  pthread_t other;
  require(pthread_create(&other, NULL, compact_then_send, &to) == 0, "a thread starts");
  require(buffer_read(t, b, ends[0]), "the whole message arrives");
  require((uintptr_t)b == buffer_was, "the pinned buffer stayed");
  require((uintptr_t)neighbour != neighbour_was, "its neighbour moved");
  pthread_join(other, NULL);  // It has detached, so it will not wait for this thread.
  close(ends[0]);
  close(ends[1]);
  return b;
}

static void close_early(ebb_thread *t) {
  buffer *b = buffer_new(t, 64);
  EBB_ROOTS(t, b);
  buffer_close(t, b);
  require(blocks_in_use == 0, "closing frees the memory at once");
  buffer_close(t, b);
}

// These objects would fill no nursery, so only their external bytes can bring on a collection.
static void drop_large_buffers(ebb_thread *t) {
  enum { COUNT = 256, CAPACITY = 4 << 20 };
  for (int i = 0; i < COUNT; i++) {
    buffer_new(t, CAPACITY);
    ebb_run_finalizers(t);
  }
  require(blocks_in_use < COUNT, "dropped buffers are freed unasked");
}

int main(void) {
  // With a pause goal, a slow machine may leave in place what these checks expect to move.
  ebb_options options = {.pause_ns = EBB_NONE, .moving = EBB_ON, .stacks = EBB_STACKS_PRECISE};
  ebb_heap *heap = ebb_heap_create(&options);
  ebb_thread *t = heap ? ebb_attach(heap) : NULL;
  require(t != NULL, "there is a heap");

  close_early(t);
  buffer *received = receive_during_a_collection(t);
  require(buffer_sum(t, received, expect_one_block) == 100, "the bytes are those sent");
  drop_large_buffers(t);
  collect_and_clean(t);
  require(blocks_in_use == 0, "every block is freed, and only once");

  ebb_detach(t);
  ebb_heap_destroy(heap);
  puts("native_buffer: all checks hold");
  return EXIT_SUCCESS;
}
