// What a weak read gives out during a full cycle lives if the program keeps it, and only then.
#include "precise/collect.h"
#include "support/by_hand.h"
#include "support/support.h"

enum { LENGTH = 50 };

static void trace_weakly(ebb_visitor *v, void *object) {
  ebb_visit_weak(v, &((node *)object)->left);
}
static const ebb_type weak_type = {EBB_LAYOUT(node), .trace = trace_weakly};

static void trace_strongly(ebb_visitor *v, void *object) { ebb_visit(v, &((node *)object)->left); }
static const ebb_type strong_type = {EBB_LAYOUT(node), .trace = trace_strongly};

// An old ring that only the slot leads to.
static node *new_weak_holder(ebb_thread *t) {
  node *ring = new_list(t, LENGTH), *holder = NULL;
  EBB_ROOTS(t, ring, holder);
  ebb_store(t, &ring->left->right, ring);
  holder = ebb_new(t, &weak_type);
  holder->left = ring;
  ebb_collect(t, EBB_YOUNG);
  return holder;
}

typedef struct {
  node *weak, *plain, *traced, **array, *hand;
  ebb_handle *handle;
} places;

static node *borrow(ebb_thread *t, const places *p) { return ebb_weak_load(t, &p->weak->left); }

typedef void use_of_loan(ebb_thread *t, places *p);

static bool lives_after(ebb_thread *t, use_of_loan *use) {
  static places p;
  p = (places){0};
  assert_ok(ebb_root_range_add(t, &p, offsetof(places, handle) / sizeof(void *)));
  p.plain = new_node(t, 0);
  p.traced = ebb_new(t, &strong_type);
  p.array = new_refs(t, 5000);
  p.weak = new_weak_holder(t);
  ebb_run_to(t, EBB_MARK_DRAINED);
  use(t, &p);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_ok(ebb_verify(t));
  ebb_run_to(t, EBB_IDLE);
  const node *ring = borrow(t, &p);
  assert_true(!ring || is_whole_list(ring, LENGTH));
  return ring;
}

#define USE(name, lives)                                 \
  static use_of_loan use_##name;                         \
  TEST_WITH(BY_HAND " finalizers=manual", name) {        \
    assert_int_equal(lives_after(t, use_##name), lives); \
  }                                                      \
  static void use_##name(ebb_thread *t, places *p)

USE(a_loan_that_is_dropped_dies_in_that_cycle, false) { assert_non_null(borrow(t, p)); }

USE(so_does_one_that_is_made_again_after_each_young_cycle, false) {
  for (int i = 0; i < 20; i++) {
    ebb_collect(t, EBB_YOUNG);
    assert_non_null(borrow(t, p));
  }
}

USE(so_does_one_in_an_object_that_dies_young, false) {
  node *fresh = new_node(t, 0);
  fresh->left = borrow(t, p);
}

USE(a_copy_in_another_weak_slot_is_cleared, false) {
  node *fresh = ebb_new(t, &weak_type);
  fresh->left = borrow(t, p);
  p->weak = fresh;
}

USE(one_in_a_root_lives, true) { p->hand = borrow(t, p); }
USE(so_does_one_that_a_part_of_it_leads_to, true) { p->hand = borrow(t, p)->left; }
USE(so_does_one_in_an_old_object, true) { ebb_store(t, &p->plain->left, borrow(t, p)); }
USE(so_does_one_in_a_large_array, true) { ebb_store(t, &p->array[4000], borrow(t, p)); }
USE(so_does_one_in_a_handle, true) { p->handle = ebb_handle_new(t, borrow(t, p)); }
USE(so_does_one_that_is_pinned, true) { assert_ok(ebb_pin(t, borrow(t, p))); }

USE(so_does_one_that_a_weak_handle_gives_out_since_this_cycle_is_held, true) {
  p->handle = ebb_weak_handle_new(t, borrow(t, p));
  assert_non_null(ebb_handle_get(t, p->handle));
}

static void finalize_nothing(ebb_thread *, void *, void *) {}

USE(so_does_one_that_is_given_a_finalizer, true) {
  assert_ok(ebb_finalizer_add(t, borrow(t, p), finalize_nothing, NULL));
}

USE(so_does_one_in_a_new_object, true) {
  p->hand = new_node(t, 0);
  p->hand->left = borrow(t, p);
}

USE(so_does_one_in_a_new_traced_object, true) {
  p->hand = ebb_new(t, &strong_type);
  p->hand->left = borrow(t, p);
}

USE(so_does_one_in_a_changed_object, true) {
  ebb_will_change(t, p->plain);
  p->plain->left = borrow(t, p);
}

USE(so_does_one_in_a_changed_object_that_could_not_be_listed, true) {
  void *pool = take_the_pool(t);
  ebb_will_change(t, p->plain);
  give_back_the_pool(t, pool);
  p->plain->left = borrow(t, p);
}

USE(so_does_one_in_a_changed_traced_object, true) {
  ebb_will_change(t, p->traced);
  p->traced->left = borrow(t, p);
}

USE(so_does_one_that_is_taken_out_of_a_young_object_during_the_recall, true) {
  node *unreached = new_node(t, 0);
  unreached->left = borrow(t, p);
  EBB_ROOTS(t, unreached);
  p->hand = new_node(t, 0);
  p->hand->left = unreached;
  unreached = NULL;
  begin_young_cycle(t);
  precise_of(ebb_heap_of(t))->loans.lends = false;  // As in the last recall that is allowed.
  unreached = p->hand->left;
  ebb_will_change(t, unreached);
  p->hand = unreached->left;
  unreached->left = NULL;
  end_young_cycle(t);
}

// Or it would be delivered, if it were a reference, and have its slots updated after it had died.
TEST_WITH(BY_HAND, a_loan_that_is_changed_lives) {
  node *weak = new_weak_holder(t);
  EBB_ROOTS(t, weak);
  ebb_handle *watch = ebb_weak_handle_new(t, weak->left->left->left);
  ebb_run_to(t, EBB_MARK_DRAINED);
  ebb_will_change(t, ((node *)ebb_weak_load(t, &weak->left))->left->left);
  ebb_run_to(t, EBB_IDLE);
  assert_false(is_gone(t, watch));
}

TEST_WITH(BY_HAND, a_recall_keeps_nothing_for_the_dead_neighbours_of_a_changed_object) {
  node *weak = new_weak_holder(t), *changed = NULL, *dead = NULL;
  EBB_ROOTS(t, weak, changed, dead);
  changed = ebb_new(t, &strong_type);
  dead = ebb_new(t, &strong_type);
  node *child = new_node(t, 0);
  dead->left = child;
  ebb_handle *watch = ebb_weak_handle_new(t, child);
  dead = NULL;
  assert_ok(ebb_finalizer_add(t, weak, finalize_nothing, NULL));  // So that objects can be kept.
  ebb_run_to(t, EBB_MARK_DRAINED);
  void *pool = take_the_pool(t);
  ebb_will_change(t, changed);
  give_back_the_pool(t, pool);
  assert_non_null(ebb_weak_load(t, &weak->left));
  ebb_run_to(t, EBB_IDLE);
  assert_true(is_gone(t, watch));
}

static void trace_long(ebb_visitor *v, void *object) {
  for (size_t i = 0; i < ebb_length(object); i++) ebb_visit(v, (void **)object + i);
}

// The writer has traced it before the marker finds it, and then the marker does not.
TEST_WITH(BY_HAND, a_loan_lives_in_a_long_object_that_has_yet_to_be_marked) {
  static const ebb_type long_type = {EBB_ARRAY_LAYOUT(uintptr_t), .trace = trace_long};
  node *weak = new_weak_holder(t), *path = NULL;
  EBB_ROOTS(t, weak, path);
  path = new_node(t, 0);
  void **slots = ebb_new_array(t, &long_type, 2 * LONG_WORK_SLOTS);
  ebb_store(t, &path->left, (node *)slots);
  ebb_run_to(t, EBB_MARK_STARTED);
  ebb_will_change(t, slots);
  slots[0] = ebb_weak_load(t, &weak->left);
  ebb_collect(t, EBB_YOUNG);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_true(is_whole_list(ebb_weak_load(t, &weak->left), LENGTH));
}

TEST_WITH("pause=1ms", a_loop_that_waits_for_a_weak_slot_to_clear_comes_to_an_end) {
  skip_if_sanitized();
  node **ballast = new_numbered_nodes(t, 1000000), *holder = NULL;
  EBB_ROOTS(t, ballast, holder);
  holder = new_weak_holder(t);
  uint64_t before = stats_of(t).full_collections;
  while (ebb_short_weak_load(t, &holder->left)) {
    make_garbage(t, 256);
    ebb_store(t, &ballast[0], ballast[1]);
    assert_in_range(PEEK(ebb_heap_of(t)->stats.full_collections), before, before + 40);
  }
}

static void begin_unasked_cycle(ebb_thread *t) {
  pause_record p;
  require(pause_begin(&p, thread_of(t), CAUSE_ALLOCATION));
  // So that time does not call for loans.
  precise_of(ebb_heap_of(t))->past[CYCLE_FULL].cost_ns = SECOND;
  collect_in_pause(&p, INTENT_FULL);
  pause_end(&p);
}

static bool next_cycle_lends(ebb_thread *t, node *const *weak) {
  begin_unasked_cycle(t);
  assert_non_null(ebb_weak_load(t, &(*weak)->left));
  ebb_run_to(t, EBB_IDLE);
  return !(*weak)->left;
}

// Or a weak table that is searched all the time would keep more with every cycle.
TEST_WITH(BY_HAND, a_cycle_lends_if_the_heap_has_grown_since_the_last_that_did) {
  node *weak = NULL, *ballast = new_list(t, 1000);
  EBB_ROOTS(t, weak, ballast);
  weak = new_weak_holder(t);
  assert_true(next_cycle_lends(t, &weak));
  weak = new_weak_holder(t);
  assert_false(next_cycle_lends(t, &weak));
  ballast = new_list(t, 2000);
  assert_false(next_cycle_lends(t, &weak));
  assert_true(next_cycle_lends(t, &weak));
}

// ---- References, weak handles and ephemerons

typedef enum { BY_REFERENCE, BY_HANDLE, BY_KEY, BY_VALUE, BY_SOFT_REFERENCE } weak_way;

static bool lives_after_read(weak_way way, bool is_kept) {
  ebb_thread *t = open_heap(BY_HAND " soft_ms_per_mib=1");
  bool lives = false;
  {
    node *list = new_list(t, LENGTH), *hand = NULL;
    void *holder = NULL;
    EBB_ROOTS(t, list, hand, holder);
    ebb_handle *watch = ebb_weak_handle_new(t, list);
    holder = way == BY_KEY || way == BY_VALUE
                 ? (void *)ebb_ephemeron_new(t, list, list)
                 : ebb_ref_new(t, way == BY_SOFT_REFERENCE ? EBB_SOFT : EBB_WEAK, list, NULL);
    advance_soft_clock((int64_t)1 << 40);
    ebb_collect(t, EBB_FULL);
    list = NULL;
    begin_unasked_cycle(t);
    cycle_step(thread_of(t), CYCLE_FULL, EBB_FOREVER);
    hand = way == BY_HANDLE  ? ebb_handle_get(t, watch)
           : way == BY_KEY   ? ebb_ephemeron_key(t, holder)
           : way == BY_VALUE ? ebb_ephemeron_value(t, holder)
                             : ebb_ref_get(t, holder);
    assert_non_null(hand);
    if (!is_kept) hand = NULL;
    ebb_run_to(t, EBB_IDLE);
    assert_true(!hand || is_whole_list(hand, LENGTH));
    lives = !is_gone(t, watch);
  }
  close_heap(t);
  return lives;
}

TEST_WITHOUT_HEAP(in_a_cycle_that_is_not_held_every_weak_read_is_a_loan) {
  for (weak_way way = BY_REFERENCE; way <= BY_VALUE; way++) {
    assert_true(lives_after_read(way, true));
    assert_false(lives_after_read(way, false));
  }
}

TEST_WITHOUT_HEAP(a_soft_reference_that_was_just_read_is_not_cleared) {
  assert_true(lives_after_read(BY_SOFT_REFERENCE, false));
}

// Each `left` is the next, and each `right` a weak reference. Returns how many are left.
static size_t notify_listeners(ebb_thread *t, node *head) {
  size_t count = 0;
  for (node *last = head; last->left;) {
    bool is_listening = ebb_ref_get(t, (ebb_ref *)last->left->right);
    if (!is_listening) ebb_store(t, &last->left, last->left->left);
    if (is_listening) last = last->left;
    count += is_listening;
  }
  return count;
}

static void add_and_notify_listeners(ebb_thread *t, int64_t step_ns) {
  skip_if_sanitized();
  enum { LISTENERS = 1000000 };
  node *ballast = new_list(t, 200000), *head = NULL;  // So that marking outlasts a step.
  ebb_ref *ref = NULL;
  EBB_ROOTS(t, ballast, head, ref);
  head = new_node(t, 0);
  for (size_t i = 0; i < LISTENERS; i++) {
    ref = ebb_ref_new(t, EBB_WEAK, new_bytes(t, 200), NULL);
    node *link = new_node(t, i);
    link->left = head->left;
    link->right = (node *)ref;
    ebb_store(t, &head->left, link);
    if (i % 1000) continue;
    assert_in_range(notify_listeners(t, head), 0, LISTENERS / 2);
    if (step_ns) ebb_step(t, step_ns);
  }
}

TEST_WITH(BY_HAND " pause=1ms", weak_listeners_go_though_they_are_notified_in_every_cycle) {
  add_and_notify_listeners(t, 0);
}

TEST_WITH(BY_HAND " pause=1ms", so_they_do_if_the_program_steps_the_cycles) {
  add_and_notify_listeners(t, MILLISECOND / 4);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
