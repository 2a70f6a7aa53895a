// C stacks as conservative roots, and coroutines, whose stacks are traced as their slots.
#include "precise/mutator.h"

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

NOINLINE void stack_wipe_below(const thread *t) {
  if (!precise_of(t->heap)->is_conservative) return;
  word dead[THREAD_VIEW_WORDS] = {0};
  // A frame pointer takes the word that would be left as padding, and so not wiped.
  __asm__ __volatile__("" : : "r"(dead), "r"(__builtin_frame_address(0)) : "memory");
}

bool thread_find_stack(const thread *t, word *low, word *high) {
  *low = *high = 0;
  if (t->is_collector || !heap_views_stacks(t->heap)) return true;
  return os_stack_bounds(low, high) || !precise_of(t->heap)->is_conservative;
}

// Of the stack that the caller is on. Cancellation returns to the thread's own with no switch.
static word running_stack_base(const thread_stacks *stacks) {
  word here = (word)__builtin_frame_address(0);
  word high = stacks->coroutine ? ((ebb_coroutine *)stacks->coroutine)->stack_high : stacks->high;
  bool is_on_own = here >= stacks->low && here < stacks->high;
  return is_on_own && (high < here || high > stacks->high) ? stacks->high : high;
}

void thread_view_stack(thread *t) {
  thread_stacks *stacks = stacks_of(t);
  if (stacks->high && !stacks->keeps_view)
    view_capture(&stacks->parked.view, stacks->parked.top, THREAD_VIEW_WORDS,
                 running_stack_base(stacks));
  stacks->keeps_view = false;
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

// Writes two ranges.
static void view_ranges(struct word_range *ranges, const stack_view *view, const word *top) {
  ranges[0] =
      (struct word_range){view->low + view->copied * WORD_BYTES, view->high, view->side_stack};
  ranges[1] = (struct word_range){(word)top, (word)(top + view->copied), view->side_stack};
}

stack_cursor stack_cursor_for(const thread *t) {
  const thread_stacks *stacks = stacks_of(t);
  stack_cursor cursor = {0};
  if (!t->frames_are_void) {
    cursor.frames[0] = t->fast.roots;
    cursor.frames[1] = stacks->home_roots;
    if (stacks->shadow_stack) cursor.shadow_frames = *stacks->shadow_stack;
  }
  if (!precise_of(t->heap)->is_conservative) return cursor;
  view_ranges(cursor.ranges, &stacks->parked.view, stacks->parked.top);
  if (stacks->coroutine) view_ranges(cursor.ranges + 2, &stacks->home.view, stacks->home.top);
  return cursor;
}

size_t stack_visit_some(stack_cursor *cursor, ebb_visitor *v, size_t most) {
  size_t words = 0;
  for (void ***frame = cursor->frames; frame < cursor->frames + 2; frame++)
    for (; *frame && words < most; *frame = **frame) words += frame_visit(v, *frame);
  for (void ***frame = &cursor->shadow_frames; *frame && words < most; *frame = **frame)
    words += shadow_frame_visit(v, *frame);
  for (struct word_range *r = cursor->ranges; r < cursor->ranges + STACK_RANGES; r++) {
    size_t count = size_min(size_less(r->high, r->low) / WORD_BYTES, size_less(most, words));
    words_visit(v, r->high - count * WORD_BYTES, r->high, r->side_stack);
    r->high -= count * WORD_BYTES;
    words += count;
  }
  return words;
}

void heap_visit_ambiguous(ebb_heap *h, ebb_visitor *v) {
  for (thread *t = h->world.threads; t && precise_of(h)->is_conservative; t = t->next) {
    stack_cursor cursor = stack_cursor_for(t);
    cursor.frames[0] = cursor.frames[1] = cursor.shadow_frames = NULL;
    stack_visit_some(&cursor, v, SIZE_MAX);
  }
}

void coroutine_visit_ambiguous(ebb_visitor *v, ebb_coroutine *coroutine) {
  stack_cursor cursor = {0};
  view_ranges(cursor.ranges, &coroutine->view, coroutine->top);
  stack_visit_some(&cursor, v, SIZE_MAX);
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
