#include "client.h"

typedef struct node {
  struct node *next;
  char letter;
} node;
typedef void registration(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

static char finalized[16];
static void *volatile revived;

static void note(void *object, void *data) {
  const node *n = object;
  require(!n->next || GC_is_marked(n->next));
  require(strcmp(data, "data") == 0 && GC_is_marked(data));
  finalized[strlen(finalized)] = n->letter;
}

static node *finalizable(registration *how, char letter, node *next) {
  node *n = GC_NEW(node);
  *n = (node){next, letter};
  how(n, note, GC_strdup("data"), NULL, NULL);
  return n;
}

static int by_letter(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
static void collect_once(void) {
  memset(finalized, 0, sizeof finalized);
  GC_gcollect();
  qsort(finalized, strlen(finalized), 1, by_letter);
}
static const char *next_finalized(void) {
  leave_no_trace(collect_once);
  return finalized;
}

static void make_chain(void) {
  finalizable(GC_register_finalizer, 'a', finalizable(GC_register_finalizer, 'b', GC_NEW(node)));
}

CLIENT_TEST(an_ordered_finalizer_waits_for_those_that_reach_it) {
  leave_no_trace(make_chain);
  assert_string_equal(next_finalized(), "a");
  assert_string_equal(next_finalized(), "b");
  assert_string_equal(next_finalized(), "");
}

static void make_cycles(void) {
  node *a = finalizable(GC_register_finalizer_no_order, 'a', NULL);
  a->next = finalizable(GC_register_finalizer_no_order, 'b', a);
  node *c = finalizable(GC_register_finalizer_ignore_self, 'c', NULL);
  c->next = c;
  node *d = finalizable(GC_register_finalizer, 'd', NULL);
  d->next = d;
}

CLIENT_TEST(a_cycle_is_finalized_unless_it_is_ordered) {
  leave_no_trace(make_cycles);
  assert_string_equal(next_finalized(), "abc");
  assert_string_equal(next_finalized(), "");
}

static void make_behind_unordered(void) {
  finalizable(GC_register_finalizer_no_order, 'a',
              finalizable(GC_register_finalizer_unreachable, 'b', GC_NEW(node)));
}

CLIENT_TEST(an_unreachable_finalizer_waits_even_for_unordered_ones) {
  leave_no_trace(make_behind_unordered);
  assert_string_equal(next_finalized(), "a");
  assert_string_equal(next_finalized(), "b");
}

static void make_and_cancel(void) {
  GC_finalization_proc old = NULL;
  void *data = NULL;
  GC_register_finalizer(finalizable(GC_register_finalizer, 'a', NULL), NULL, NULL, &old, &data);
  require(old == note && strcmp(data, "data") == 0);
  GC_free(finalizable(GC_register_finalizer, 'b', NULL));
  finalizable(GC_register_finalizer, 'c', NULL);
}

CLIENT_TEST(a_finalizer_that_is_cancelled_or_freed_does_not_run) {
  leave_no_trace(make_and_cancel);
  assert_string_equal(next_finalized(), "c");
}

static int notices;
static void notice(void) { notices++; }

CLIENT_TEST(on_demand_finalizers_wait_whole_until_they_are_invoked) {
  GC_set_finalize_on_demand(1);
  GC_set_finalizer_notifier(notice);
  leave_no_trace(make_chain);
  assert_string_equal(next_finalized(), "");
  assert_int_equal(notices, 1);
  churn(30 * MIB);
  assert_int_equal(GC_invoke_finalizers(), 1);
  assert_string_equal(finalized, "a");
  assert_false(GC_should_invoke_finalizers());
}

static int depth, runs;
static void allocate_much(void *, void *) {
  require(++depth == 1);
  churn(64 * KIB);
  depth--;
  runs++;
}
static void make_allocating(void) {
  for (int i = 0; i < 500; i++)
    GC_register_finalizer(GC_malloc(8), allocate_much, NULL, NULL, NULL);
}

CLIENT_TEST(allocation_runs_finalizers_one_at_a_time) {
  leave_no_trace(make_allocating);
  churn(20 * MIB);
  assert_int_equal(runs, 500);
}

// ---- Links

static void **slots;  // In an atomic object.

static void revive(void *object, void *) { revived = object; }
static void link_to_finalizable(void) {
  slots = GC_malloc_atomic(2 * sizeof *slots);
  slots[0] = slots[1] = GC_malloc(8);
  GC_register_finalizer(slots[0], revive, NULL, NULL, NULL);
  require(GC_general_register_disappearing_link(&slots[0], slots[0]) == GC_SUCCESS);
  require(GC_register_long_link(&slots[1], slots[1]) == GC_SUCCESS);
}

CLIENT_TEST(a_short_link_goes_before_finalization_and_a_long_one_after) {
  leave_no_trace(link_to_finalizable);
  leave_no_trace(GC_gcollect);
  assert_true(!slots[0] && slots[1]);
  leave_no_trace(GC_gcollect);
  assert_true(slots[1] != NULL);
  revived = NULL;
  leave_no_trace(GC_gcollect);
  assert_null(slots[1]);
}

static void move_links(void) {
  static void *elsewhere;
  slots = memset(GC_malloc_atomic(3 * sizeof *slots), 1, 3 * sizeof *slots);
  void *target = GC_malloc(8);
  require(GC_general_register_disappearing_link(&elsewhere, target) == GC_SUCCESS);
  require(GC_general_register_disappearing_link(&slots[0], target) == GC_SUCCESS);
  require(GC_general_register_disappearing_link(&slots[0], target) == GC_DUPLICATE);
  require(GC_move_disappearing_link(&elsewhere, &slots[0]) == GC_DUPLICATE);
  require(GC_move_disappearing_link(&elsewhere, &slots[1]) == GC_SUCCESS);
  require(GC_move_disappearing_link(&elsewhere, &slots[2]) == GC_NOT_FOUND);
  require(GC_unregister_disappearing_link(&slots[0]) &&
          !GC_unregister_disappearing_link(&slots[0]));
}

CLIENT_TEST(a_link_can_be_moved_and_unregistered) {
  leave_no_trace(move_links);
  GC_gcollect();
  assert_true(slots[0] && !slots[1] && slots[2]);
}

static GC_hidden_pointer hidden_slot;
static void link_from_garbage(void) {
  revived = GC_malloc(8);
  hidden_slot = GC_HIDE_POINTER(GC_malloc(8));
  require(GC_general_register_disappearing_link(GC_REVEAL_POINTER(hidden_slot), revived) ==
          GC_SUCCESS);
}

CLIENT_TEST(a_link_goes_with_the_object_that_it_is_in) {
  leave_no_trace(link_from_garbage);
  GC_gcollect();
  assert_false(GC_unregister_disappearing_link(GC_REVEAL_POINTER(hidden_slot)));
}
