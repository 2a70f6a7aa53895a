// Notice that a thread's stack is about to be unwound, by pthread_exit or by cancellation.
//
// glibc jumps back up the stack before it runs cleanup handlers and key destructors, so they
// overwrite the thread's frames. pthread_cleanup_push cannot warn of that, since it must be undone
// in the block that did it. The older _pthread_cleanup_push, which the Linux Standard Base
// specifies, can; and a buffer of its kind that lies off the stack is run before any frame goes.
//
// longjmp uses the same list, and so does the jump to each cleanup handler. It runs a buffer that
// lies between the two frames, which must not be taken for an exit, and it drops one that lies
// below both. So the best place is in the newest frame that matters: jumps among newer ones leave
// it be.
//
// Other C libraries run all handlers on top of the intact frames, so they need no notice. MinGW's
// pthread_exit does not, and gives none: see docs/systems.md.
#include "os/os.h"

#ifdef __GLIBC__

#include <setjmp.h>

typedef struct _pthread_cleanup_buffer cleanup_buffer;
void _pthread_cleanup_push(cleanup_buffer *buffer, void (*run)(void *), void *argument);
void _pthread_cleanup_pop(cleanup_buffer *buffer, int runs);
#ifdef __EXCEPTIONS  // <pthread.h> then leaves these out.
void __pthread_register_cancel(__pthread_unwind_buf_t *handler);
void __pthread_unregister_cancel(__pthread_unwind_buf_t *handler);
#endif

_Static_assert(sizeof(cleanup_buffer) <= UNWIND_NOTICE_WORDS * sizeof(word), "it fits its room");

struct unwind_notice {
  cleanup_buffer *buffer;  // In the room that it was given, or else `spare`.
  cleanup_buffer spare;
  cleanup_buffer *older;  // Than `buffer`, when that was pushed.
  void (*run)(void *);
  void *argument;
  word stack_low, stack_high;  // 0 until they are first needed.
};

static void *caller_in_longjmp;  // The place from which it runs buffers.

static void note_caller(void *) { caller_in_longjmp = __builtin_return_address(0); }

static NOINLINE _Noreturn void jump_over_a_buffer(jmp_buf target) {
  cleanup_buffer buffer;
  _pthread_cleanup_push(&buffer, note_caller, NULL);
  _longjmp(target, 1);
}

static void find_caller_in_longjmp(void) {
  jmp_buf target;
  if (!_setjmp(target)) jump_over_a_buffer(target);
}

unwind_notice *os_unwind_notice_new(void) {
  static once first;
  run_once_only(&first, find_caller_in_longjmp);
  return calloc(1, sizeof(unwind_notice));
}

static void run_unless_jumping(void *own_notice) {
  const unwind_notice *notice = own_notice;
  if (__builtin_return_address(0) != caller_in_longjmp) notice->run(notice->argument);
}

// A fiber's stack may go on to another thread, which could not take the buffer off this one's list.
static cleanup_buffer *buffer_in(unwind_notice *notice, void *room) {
  if (room && !notice->stack_high && !os_stack_bounds(&notice->stack_low, &notice->stack_high))
    notice->stack_low = notice->stack_high = UINTPTR_MAX;
  return (word)room > notice->stack_low && (word)room < notice->stack_high ? room : &notice->spare;
}

void os_unwind_notice_start(unwind_notice *notice, void *room, void (*run)(void *),
                            void *argument) {
  notice->run = run;
  notice->argument = argument;
  notice->buffer = buffer_in(notice, room);
  _pthread_cleanup_push(notice->buffer, run_unless_jumping, notice);
  notice->older = notice->buffer->__prev;
}

// What points at `ours` in the list that `newest` heads, or at nothing if it is not there.
static cleanup_buffer **link_to(const cleanup_buffer *ours, cleanup_buffer *newest) {
  cleanup_buffer **link = &newest->__prev;
  while (*link && *link != ours) link = &(*link)->__prev;
  return link;
}

// Each pthread_cleanup_push has noted the newest buffer as the place at which unwinding should
// pause. glibc would run off the end of its list in search of one that has gone.
static void redirect_handlers(const cleanup_buffer *from, cleanup_buffer *to) {
  enum { OUTER_HANDLER, NEWEST_BUFFER_THEN };
  __pthread_unwind_buf_t probe;
  __pthread_register_cancel(&probe);
  for (__pthread_unwind_buf_t *handler = probe.__pad[OUTER_HANDLER];
       handler && handler->__pad[NEWEST_BUFFER_THEN] == from;
       handler = handler->__pad[OUTER_HANDLER])
    handler->__pad[NEWEST_BUFFER_THEN] = to;
  __pthread_unregister_cancel(&probe);
}

// The host need not nest its handlers with ours, so ours may be in the middle. `successor` takes
// its place unless it is NULL. False if ours had been dropped.
static bool replace_buffer(unwind_notice *notice, cleanup_buffer *successor) {
  cleanup_buffer *ours = notice->buffer, newest;
  _pthread_cleanup_push(&newest, NULL, NULL);
  cleanup_buffer **link = link_to(ours, &newest), *next = NULL;
  bool is_listed = *link;
  if (is_listed) {
    // An exception that has passed through C may have left a room to be overwritten.
    if (ours == &notice->spare) notice->older = ours->__prev;
    if (successor) *successor = (cleanup_buffer){run_unless_jumping, notice, 0, notice->older};
    *link = next = successor ? successor : notice->older;
    notice->buffer = successor;
  }
  _pthread_cleanup_pop(&newest, false);
  redirect_handlers(ours, next);
  return is_listed;
}

void os_unwind_notice_move(unwind_notice *notice, void *room) {
  if (!replace_buffer(notice, buffer_in(notice, room)))
    os_unwind_notice_start(notice, room, notice->run, notice->argument);
}

void os_unwind_notice_stop(unwind_notice *notice) { replace_buffer(notice, NULL); }

#else

struct unwind_notice {
  char unused;
};

unwind_notice *os_unwind_notice_new(void) { return malloc(sizeof(unwind_notice)); }

void os_unwind_notice_start(unwind_notice *, void *, void (*)(void *), void *) {}
void os_unwind_notice_move(unwind_notice *, void *) {}
void os_unwind_notice_stop(unwind_notice *) {}

#endif
