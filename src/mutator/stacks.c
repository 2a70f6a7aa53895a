// C stacks as conservative roots, and coroutines, whose stacks are traced as their slots.
//
// Invariant: a coroutine is CHANGING from before its frames change until the next pause. So the
// marker has seen the frames that it had when marking began, and never reads a running stack.
#include "mutator/thread.h"

static NOINLINE void view_copy_top(stack_view *view, word *top, size_t capacity, word high) {
  word low = (word)__builtin_frame_address(0);
  *view = (stack_view){low, high, checker_side_stack(),
                       size_min(capacity, size_less(high, low) / WORD_BYTES)};
  checker_read_words(top, (word *)low, view->copied);
}

NOINLINE void view_capture(stack_view *view, word *top, size_t capacity, word high) {
  __builtin_unwind_init();  // Spills the callee-saved registers into this frame.
  view_copy_top(view, top, capacity, high);
  __asm__ __volatile__("" ::: "memory");  // A tail call would pop them first.
}

static void words_visit(ebb_visitor *v, word low, word high, void *side_stack) {
  enum { BATCH = 64 };
  word batch[BATCH], start = 0, end = 0;
  while (low < high) {
    size_t count = size_min(BATCH, (high - low) / WORD_BYTES);
    high -= count * WORD_BYTES;
    checker_read_words(batch, (word *)high, count);
    while (count--) {
      word address = without_box(v->space, batch[count]);
      if (space_contains(v->space, address)) v->ambiguous(v, address);
      // It may be just past the end of an object.
      if (space_contains(v->space, address - 1) && address % WORD_BYTES == 0)
        v->ambiguous(v, address - 1);
      if (side_stack && checker_side_frame(side_stack, address, &start, &end))
        words_visit(v, start, end, NULL);
    }
  }
}

static void view_visit(ebb_visitor *v, const stack_view *view, const word *top) {
  words_visit(v, view->low + view->copied * WORD_BYTES, view->high, view->side_stack);
  words_visit(v, (word)top, (word)(top + view->copied), view->side_stack);
}

void world_visit_ambiguous(world *w, ebb_visitor *v) {
  for (thread *t = w->threads; t && w->is_conservative; t = t->next) {
    if (t->coroutine) view_visit(v, &t->home.view, t->home.top);
    view_visit(v, &t->stack.view, t->stack.top);
  }
}

void coroutine_visit_ambiguous(ebb_visitor *v, ebb_coroutine *coroutine) {
  view_visit(v, &coroutine->view, coroutine->top);
}

static void coroutine_trace(ebb_visitor *v, void *object) {
  ebb_coroutine *coroutine = object;
  frames_visit(v, coroutine->roots);
  if (v->ambiguous) coroutine_visit_ambiguous(v, coroutine);
}

static void coroutine_destroy(void *object) {
  ebb_coroutine *coroutine = object;
  if (coroutine->release) coroutine->release(coroutine->data);
}

const ebb_type *coroutine_type(void) {
  static const ebb_type type = {EBB_FLEX_LAYOUT(ebb_coroutine, top), .trace = coroutine_trace,
                                .destructor = coroutine_destroy};
  return &type;
}

static void coroutine_clear(thread *t, ebb_coroutine *coroutine) {
  ebb_will_change(&t->fast, coroutine);
  coroutine->roots = NULL;
  coroutine->view = (stack_view){0};
}

void ebb_coroutine_switch(ebb_thread *self, ebb_coroutine *to) {
  thread *t = thread_of(self);
  ebb_coroutine *from = (ebb_coroutine *)t->coroutine;
  check_call(t, to, __func__);
  if (from == to) return;
  BUSY(t);
  if (from) ebb_will_change(self, from);
  *(from ? &from->roots : &t->home_roots) = self->roots;
  if (t->world->is_conservative && from)
    view_capture(&from->view, from->top, COROUTINE_VIEW_WORDS, from->stack_high);
  if (t->world->is_conservative && !from)
    view_capture(&t->home.view, t->home.top, COROUTINE_VIEW_WORDS, t->stack_high);
  self->roots = to ? to->roots : t->home_roots;
  if (to)
    coroutine_clear(t, to);
  else
    t->home_roots = NULL;
  t->coroutine = (word)to;
}

void ebb_coroutine_finish(ebb_thread *self, ebb_coroutine *coroutine) {
  check_call(thread_of(self), coroutine, __func__);
  if ((word)coroutine == thread_of(self)->coroutine)
    die("ebb_coroutine_finish was called on the running coroutine; switch away first");
  coroutine_clear(thread_of(self), coroutine);
}
