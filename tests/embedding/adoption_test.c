// The steps of adoption, static roots, unmoving objects, ebb_will_change, clone and atomics.
#include "embedding/common.h"

#include "guide/atomics.h"
#include "guide/image.h"
#include "guide/sort.h"
#include "guide/steps.h"
#include "guide/unmoving.h"

// Written as for Boehm, with no roots.
static node *unrooted_tree(ebb_thread *t, size_t depth) {
  node *n = new_node(t, depth);
  if (depth == 0) return n;
  ebb_store(t, &n->left, unrooted_tree(t, depth - 1));
  ebb_store(t, &n->right, unrooted_tree(t, depth - 1));
  return n;
}

static bool is_tree(const node *n, size_t depth) {
  return n->number == depth &&
         (!depth || (is_tree(n->left, depth - 1) && is_tree(n->right, depth - 1)));
}

// On a slow machine, time alone calls for some.
static void count_full_unless_for_time(const ebb_event *e, void *count) {
  if (e->kind == EBB_EVENT_FULL && strcmp(e->cause, "time") != 0 && strcmp(e->cause, "idle") != 0)
    __atomic_add_fetch((size_t *)count, 1, __ATOMIC_RELAXED);
}

TEST_WITHOUT_HEAP(step_one_needs_no_roots_moves_nothing_and_is_generational) {
  t = open_heap_like(step_one, "pause=none");
  size_t full_for_room = 0;
  ebb_on_event(ebb_heap_of(t), count_full_unless_for_time, &full_for_room);
  node *kept = unrooted_tree(t, 10);
  while (stats_of(t).young_collections < 3) unrooted_tree(t, 10);
  assert_true(is_tree(kept, 10));
  assert_int_equal(__atomic_load_n(&full_for_room, __ATOMIC_RELAXED), 0);
  assert_int_equal(stats_of(t).moved_bytes, 0);
  close_heap(t);
}

TEST_WITHOUT_HEAP(step_two_needs_no_roots_and_moves_what_the_stack_does_not_hold) {
  t = open_heap_like(step_two, "stress=5 verify=on");
  assert_true(is_tree(unrooted_tree(t, 8), 8));
  assert_true(stats_of(t).moved_bytes > 0);
  close_heap(t);
}

static __attribute__((noinline)) void store_without_barrier(ebb_thread *t, node *old) {
  old->left = new_node(t, 2);
}

static void miss_a_barrier(ebb_thread *t) {
  node *old = new_old_node(t, 1);
  store_without_barrier(t, old);
  new_node(t, 3);
  ebb_keep_alive(old);
}

TEST_WITHOUT_HEAP(at_step_one_a_missed_barrier_is_named) {
  const char *output =
      output_of_aborting("moving=off stacks=conservative stress=1 verify=on", miss_a_barrier);
  assert_contains(output, "barrier");
  assert_contains(output, "left");
}

static void keep_an_unvisited_copy(ebb_thread *t) {
  node *holder = new_node(t, 1);
  EBB_ROOTS(t, holder);
  node *unvisited = new_node(t, 2);
  ebb_store(t, &holder->left, unvisited);
  new_node(t, 3);
  require(holder->left->number == 2 && unvisited->number != 2);
  ebb_store(t, &holder->right, unvisited);
  new_node(t, 4);
}

TEST_WITHOUT_HEAP(at_the_last_step_a_stale_copy_is_poisoned_and_named) {
  skip_if_sanitized();  // AddressSanitizer reports the read of the poison first.
  expect_abort("stress=1 verify=on", keep_an_unvisited_copy, "root");
}

TEST_IN_EVERY_MODE("", a_static_image_keeps_its_objects_until_it_is_unregistered) {
  register_image(t);
  globals[99] = new_node(t, 1);
  symbols[1].binding = new_node(t, 2);
  ebb_handle *in_range = watch(t, globals[99]), *visited = watch(t, symbols[1].binding);
  assert_moved_as_the_mode_says(collecting_changes(t, &symbols[1].binding));
  collect_fully(t);
  assert_ptr_equal(ebb_handle_get(t, in_range), globals[99]);
  assert_ptr_equal(ebb_handle_get(t, visited), symbols[1].binding);
  assert_int_equal(((node *)globals[99])->number + ((node *)symbols[1].binding)->number, 3);

  assert_ok(ebb_root_range_remove(t, globals));
  assert_ok(ebb_root_callback_remove(t, visit_symbols, symbols));
  collect_fully(t);
  assert_true(is_gone(t, in_range) && is_gone(t, visited));
  globals[99] = symbols[1].binding = NULL;
}

TEST_IN_EVERY_MODE("", an_unmoving_object_stays_put_and_still_dies) {
  make_garbage(t, KIB);
  FILE *stream = tmpfile();
  require(stream);
  char *buffer = stream_buffer(t, stream);
  EBB_ROOTS(t, buffer);
  uintptr_t before = disguised(buffer);
  ebb_handle *weak = watch(t, buffer);
  assert_true(fputs("buffered", stream) >= 0);
  collect_fully(t);
  finish_and_churn(t);
  assert_int_equal(disguised(buffer), before);
  char text[16] = "";
  assert_int_equal(fseek(stream, 0, SEEK_SET), 0);
  assert_string_equal(fgets(text, sizeof text, stream), "buffered");
  assert_int_equal(fclose(stream), 0);
  buffer = NULL;
  collect_fully(t);
  assert_true(is_gone(t, weak));
}

TEST(qsort_may_permute_an_array_in_every_phase) {
  // Large enough that the array has pages of its own.
  static const size_t lengths[] = {10, 3000};
  FOR_EACH_PHASE(phase) {
    size_t length = lengths[phase % 2];
    char **strings = new_refs(t, length);
    EBB_ROOTS(t, strings);
    for (size_t i = 0; i < length; i++) {
      if (i == length / 2) ebb_run_to(t, phase);
      char *text = new_bytes(t, 24);
      (void)snprintf(text, 24, "%05zu", length - 1 - i);
      ebb_store(t, &strings[i], text);
    }
    sort_strings(t, strings);
    ebb_collect(t, EBB_YOUNG);
    finish_and_churn(t);
    for (size_t i = 0; i < length; i++) assert_int_equal(strtoul(strings[i], NULL, 10), i);
  }
}

enum { PUSHES = 2000 };
static link_cell *shared_head;

static void push_many(ebb_thread *t, void *) {
  link_cell *model = ebb_new(t, &link_type);
  EBB_ROOTS(t, model);
  for (long i = 1; i <= PUSHES; i++) {
    model->value = i;
    push_copy(t, shared_head, model);
    if (i % 500 == 0) ebb_collect(t, EBB_YOUNG);
  }
}

TEST_IN_EVERY_MODE("", clones_pushed_by_three_threads_are_all_taken) {
  shared_head = ebb_new(t, &link_type);
  assert_ok(ebb_root_add(t, &shared_head));
  run_workers(t, 3, push_many, NULL);
  collect_fully(t);
  long sum = 0;
  for (link_cell *cell = take_all(t, shared_head); cell; cell = cell->next) sum += cell->value;
  assert_int_equal(sum, 3 * PUSHES * (PUSHES + 1) / 2);
  assert_null(shared_head->next);
}

TEST(what_exchange_takes_during_marking_survives) {
  link_cell *head = ebb_new(t, &link_type), *taken = NULL;
  EBB_ROOTS(t, head, taken);
  push_copy(t, head, head);
  ebb_run_to(t, EBB_MARK_STARTED);
  taken = take_all(t, head);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(ebb_color_of(t, taken), EBB_BLACK);
  ebb_run_to(t, EBB_IDLE);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
