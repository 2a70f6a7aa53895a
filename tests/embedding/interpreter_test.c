// What an interpreter's values need: tags beside words, both strengths of weak slot, and ids.
#include "embedding/common.h"
#include "support/by_hand.h"

#include "guide/registers.h"

#include "guide/cache.h"
#include "guide/describe.h"
#include "guide/mode.h"

enum { SHORT = 3, LONG = 1000 };  // A cache that is traced whole, and one that is split.

static variant new_variant(ebb_thread *t, size_t number) {
  return (variant){.object = new_node(t, number), .tag = OBJECT};
}

TEST_IN_EVERY_MODE("", a_trace_function_may_clear_dead_registers) {
  registers *r = ebb_new(t, &registers_type);
  EBB_ROOTS(t, r);
  for (size_t i = 0; i < 2; i++) {
    variant value = new_variant(t, i);
    registers_resize(t, r, i + 1)[i] = value;
  }
  ebb_handle *dead = watch(t, r->at[1].object);
  registers_resize(t, r, 1);
  collect_fully(t);
  assert_true(is_gone(t, dead));
  assert_int_equal(registers_resize(t, r, 2)[1].tag, NIL);
  assert_int_equal(r->at[0].tag, OBJECT);
}

// The last element holds a node that the caller may let go of.
static variant *new_cache(ebb_thread *t, size_t length, node **held) {
  *held = new_node(t, 7);
  variant *cache = ebb_new_array(t, &cache_type, length);
  cache_set(t, cache, length - 1, (variant){.object = *held, .tag = OBJECT});
  return cache;
}

static node *resurrected;
static void resurrect(ebb_thread *, void *object, void *) { resurrected = object; }

TEST_IN_EVERY_MODE("finalizers=manual",
                   short_weak_slots_are_cleared_before_finalizers_and_others_after) {
  node *held = NULL;
  variant *cache = NULL;
  holder *h = NULL;
  EBB_ROOTS(t, held, cache, h);
  assert_ok(ebb_root_add(t, &resurrected));
  for (size_t round = 0; round < 4; round++) {
    size_t length = round % 2 ? LONG : SHORT;
    cache = new_cache(t, length, &held);
    mode *m = ebb_new(t, &mode_type);
    m->is_weak = true;
    EBB_ROOTS(t, m);
    h = ebb_new(t, &holder_type);
    *h = (holder){m, held};
    assert_ok(ebb_finalizer_add(t, held, resurrect, NULL));
    if (round >= 2) collect_fully(t);
    assert_ptr_equal(cache_get(t, cache, length - 1).object, held);
    held = resurrected = NULL;
    collect_fully(t);
    assert_int_equal(cache[length - 1].tag, NIL);
    ebb_run_finalizers(t);
    assert_int_equal(resurrected->number, 7);
    assert_ptr_equal(ebb_weak_load(t, &h->value), resurrected);
    resurrected = NULL;
    collect_fully(t);
    assert_null(h->value);
  }
}

static void let_go_with_finalizer(ebb_thread *t, node **held) {
  assert_ok(ebb_finalizer_add(t, *held, resurrect, NULL));
  *held = NULL;
}

TEST_WITH(BY_HAND " finalizers=manual", a_cached_value_that_is_read_in_any_phase_is_whole_or_nil) {
  FOR_EACH_PHASE(phase) {
    for (size_t length = SHORT; length <= LONG; length += LONG - SHORT) {
      node *held = NULL;
      variant *cache = NULL;
      EBB_ROOTS(t, held, cache);
      cache = new_cache(t, length, &held);
      ebb_collect(t, EBB_YOUNG);
      let_go_with_finalizer(t, &held);
      ebb_run_to(t, phase);
      if (phase >= EBB_MARK_ENDED) assert_null(ebb_short_weak_load(t, &cache[length - 1].object));
      variant got = cache_get(t, cache, length - 1);
      assert_int_equal(got.tag, phase < EBB_MARK_ENDED ? OBJECT : NIL);
      held = got.object;
      finish_and_churn(t);
      assert_ptr_equal(cache_get(t, cache, length - 1).object, held);
      assert_int_equal(held ? held->number : 0, phase < EBB_MARK_ENDED ? 7 : 0);
    }
  }
}

TEST_WITH(BY_HAND, a_value_that_is_loaded_and_dropped_is_not_kept) {
  node *held = NULL;
  variant *cache = NULL;
  EBB_ROOTS(t, held, cache);
  cache = new_cache(t, SHORT, &held);
  held = NULL;
  ebb_run_to(t, EBB_MARK_STARTED);
  assert_int_equal(cache_get(t, cache, SHORT - 1).tag, OBJECT);
  ebb_run_to(t, EBB_MARK_ENDED);
  assert_int_equal(cache_get(t, cache, SHORT - 1).tag, NIL);
}

TEST_WITH(BY_HAND " finalizers=manual", a_young_cycle_clears_a_short_weak_slot_at_its_decision) {
  for (int is_read = 0; is_read < 2; is_read++) {
    node *held = NULL;
    variant *cache = NULL;
    EBB_ROOTS(t, held, cache);
    cache = new_cache(t, LONG, &held);
    let_go_with_finalizer(t, &held);
    begin_young_cycle(t);
    decide_young_cycle(t);
    assert_null(ebb_short_weak_load(t, &cache[LONG - 1].object));
    if (is_read) assert_int_equal(cache_get(t, cache, LONG - 1).tag, NIL);
    end_young_cycle(t);
    assert_int_equal(cache[LONG - 1].tag, NIL);
    assert_true(ebb_finalizers_pending(t));
    ebb_run_finalizers(t);
  }
}

typedef struct counted {
  size_t count;
  struct {
    void *key, *value;
  } at[];
} counted;

static void trace_counted(ebb_visitor *v, void *object, size_t from, size_t to) {
  counted *c = object;
  for (size_t i = from; i < to; i++)
    if (i % 2 ? ebb_visit_weak(v, &c->at[i].key)
              : ebb_visit_ephemeron(v, &c->at[i].key, &c->at[i].value))
      __atomic_sub_fetch(&c->count, 1, __ATOMIC_RELAXED);
}

TEST_IN_EVERY_MODE("", a_holder_hears_of_each_cleared_slot_once) {
  static const ebb_type counted_type = {EBB_FLEX_LAYOUT(counted, at),
                                        .trace_elements = trace_counted};
  node **keys = new_numbered_nodes(t, LONG);
  EBB_ROOTS(t, keys);
  counted *c = ebb_new_flex(t, &counted_type, LONG);
  EBB_ROOTS(t, c);
  for (; c->count < LONG; c->count++) c->at[c->count].key = keys[c->count];
  keep_every(t, keys, 5);
  for (int round = 0; round < 2; round++) {
    collect_fully(t);
    assert_int_equal(c->count, LONG / 5);
  }
}

TEST_WITH(BY_HAND, a_shared_mode_may_change_whatever_cycle_was_running) {
  for (int round = 0; round < 4; round++) {
    bool becomes_weak = round % 2, is_full = round / 2;
    holder *h = ebb_new(t, &holder_type);
    node *got = NULL;
    EBB_ROOTS(t, h, got);
    mode *m = ebb_new(t, &mode_type);
    m->is_weak = !becomes_weak;
    ebb_will_change(t, h);
    h->mode = m;
    got = new_node(t, 1);
    ebb_will_change(t, h);
    h->value = got;
    got = NULL;
    is_full ? ebb_run_to(t, EBB_MARK_STARTED) : begin_young_cycle(t);
    if (becomes_weak)
      got = h->value;
    else
      is_full ? ebb_run_to(t, EBB_MARK_ENDED) : decide_young_cycle(t);
    mode_set(t, h->mode, becomes_weak);
    finish_and_churn(t);
    assert_ptr_equal(ebb_weak_load(t, &h->value), got);
    if (got) assert_int_equal(got->number, 1);
  }
}

static int by_value(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) -
         (*(const uint64_t *)a < *(const uint64_t *)b);
}

TEST_IN_EVERY_MODE("", an_id_follows_its_object_and_is_never_used_again) {
  static uint64_t ids[3 * LONG];
  node *kept = new_node(t, 0);
  EBB_ROOTS(t, kept);
  char before[40], after[40];
  uintptr_t address = disguised(kept);
  describe(t, kept, before, sizeof before);
  ebb_handle *last = NULL;
  for (size_t i = 0; i < COUNT_OF(ids); i++) {
    node *dying = new_node(t, i);
    ids[i] = ebb_object_id(t, dying);
    if (i % LONG < LONG - 1) continue;
    last = watch(t, dying);
    collect_fully(t);
  }
  assert_true(is_gone(t, last));
  assert_moved_as_the_mode_says(disguised(kept) != address);
  describe(t, kept, after, sizeof after);
  assert_string_equal(after, before);
  qsort(ids, COUNT_OF(ids), sizeof *ids, by_value);
  for (size_t i = 0; i < COUNT_OF(ids); i++) assert_true(ids[i] > (i ? ids[i - 1] : 0));
}

TEST(only_an_object_has_an_id) {
  assert_int_equal(ebb_object_id(t, NULL), 0);
  assert_error(EBB_EINVAL, "ebb_object_id");
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
