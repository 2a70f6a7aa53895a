// Types and allocation: every shape, every size, and bad requests.
#include <string.h>

#include "support/support.h"

typedef struct entry {
  node *key;
  size_t hash;
  node *value;
} entry;
typedef struct closure {
  node *code;
  size_t arity;
  node *captured[];
} closure;
typedef struct string {
  node *owner;
  uintptr_t words[];
} string;
typedef struct wide {
  node *first;
  uintptr_t words[200];
  struct {
    node *last;
  } inner;
} wide;

static const ebb_type entries_type = EBB_ARRAY_TYPE(entry, key, value);
static const ebb_type closure_type = EBB_FLEX_TYPE(closure, captured, code);
static const ebb_type string_type = EBB_FLEX_TYPE(string, words, owner);
static const ebb_type wide_type = EBB_TYPE(wide, first, inner.last);

// Young, then old: an object is traced by different code at each age.
static void collect_at_each_age(ebb_thread *t) {
  ebb_collect(t, EBB_YOUNG);
  collect_fully(t);
  make_garbage(t, 256 * KIB);
}

static const size_t lengths[] = {1, 2, 63, 64, 255, 256, 766, 767, 768, 8190, 8191, 8192, 30000};

TEST_IN_EVERY_MODE("", a_flat_array_traces_the_fields_of_each_element_and_no_data) {
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    entry *entries = ebb_new_array(t, &entries_type, lengths[i]);
    EBB_ROOTS(t, entries);
    node *decoy = new_node(t, 0);
    ebb_handle *watch = ebb_weak_handle_new(t, decoy);
    for (size_t k = 0; k < lengths[i]; k++) {
      entries[k].hash = (uintptr_t)decoy;
      ebb_store(t, &entries[k].key, new_node(t, k));
      ebb_store(t, &entries[k].value, new_node(t, ~k));
    }
    collect_at_each_age(t);
    assert_true(is_gone(t, watch));
    assert_int_equal(ebb_length(entries), lengths[i]);
    for (size_t k = 0; k < lengths[i]; k++) {
      require(entries[k].key->number == k && entries[k].value->number == ~k);
      require(entries[k].hash == (uintptr_t)decoy);
    }
  }
}

TEST_IN_EVERY_MODE("", a_flexible_member_of_references_is_traced_with_the_fields) {
  for (size_t i = 0; i < COUNT_OF(lengths); i++) {
    closure *made = ebb_new_flex(t, &closure_type, lengths[i]);
    EBB_ROOTS(t, made);
    ebb_store(t, &made->code, new_node(t, 99));
    for (size_t k = 0; k < lengths[i]; k++) ebb_store(t, &made->captured[k], new_node(t, k));
    collect_at_each_age(t);
    assert_ptr_equal(ebb_type_of(made), &closure_type);
    assert_int_equal(ebb_length(made), lengths[i]);
    assert_int_equal(made->code->number, 99);
    for (size_t k = 0; k < lengths[i]; k++) require(made->captured[k]->number == k);
  }
}

TEST_IN_EVERY_MODE("", plain_data_is_never_taken_for_a_reference) {
  string *text = ebb_new_flex(t, &string_type, 3);
  wide *far = NULL;
  EBB_ROOTS(t, text, far);
  far = ebb_new(t, &wide_type);
  ebb_store(t, &text->owner, new_node(t, 1));
  ebb_store(t, &far->first, new_node(t, 2));
  ebb_store(t, &far->inner.last, new_node(t, 3));
  node *decoy = new_node(t, 0);
  ebb_handle *watch = ebb_weak_handle_new(t, decoy);
  text->words[0] = far->words[62] = far->words[199] = (uintptr_t)decoy;
  collect_at_each_age(t);
  assert_true(is_gone(t, watch));
  assert_int_equal(text->words[0], (uintptr_t)decoy);
  assert_int_equal(far->words[62], (uintptr_t)decoy);
  assert_int_equal(text->owner->number, 1);
  assert_int_equal(far->first->number, 2);
  assert_int_equal(far->inner.last->number, 3);
}

TEST_IN_EVERY_MODE("", a_slot_keeps_tagged_integers_and_outside_addresses_as_they_are) {
  static void *outside;
  void **slots = new_refs(t, 9);
  EBB_ROOTS(t, slots);
  char *decoy = (char *)new_node(t, 0);
  ebb_handle *watch = ebb_weak_handle_new(t, decoy);
  void *words[9] = {&outside};
  for (size_t tag = 1; tag < 8; tag++) words[tag] = decoy + tag;
  words[8] = (void *)~(uintptr_t)7;
  ebb_copy_refs(t, slots, words, 9);
  collect_at_each_age(t);
  assert_memory_equal(slots, words, sizeof words);
  assert_true(is_gone(t, watch));
}

static bool is_zeroed(const char *bytes, size_t length) {
  return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

TEST_IN_EVERY_MODE("heap_max=32M", objects_of_every_size_are_zeroed_distinct_and_kept_intact) {
  enum { KEPT = 64 };
  char **kept = new_refs(t, KEPT);
  EBB_ROOTS(t, kept);
  for (size_t size = 0, i = 0; size < MIB; size += size < 6400 ? 3 : size / 16, i++) {
    char *made = new_bytes(t, size);
    assert_int_equal(ebb_length(made), size);
    assert_true(is_zeroed(made, size));
    fill_pattern(made, size, size);
    const char *old = kept[i % KEPT];
    if (old) assert_true(has_pattern(old, ebb_length(old), ebb_length(old)));
    ebb_store(t, &kept[i % KEPT], made);
    if (i % 100 == 0) ebb_collect(t, EBB_YOUNG);
    if (i % 250 == 0) collect_fully(t);
  }
}

TEST(empty_objects_have_identities_of_their_own) {
  void **empties = new_refs(t, 10000);
  EBB_ROOTS(t, empties);
  for (size_t i = 0; i < 10000; i++) ebb_store(t, &empties[i], new_refs(t, 0));
  ebb_collect(t, EBB_COMPACT);
  for (size_t i = 1; i < 10000; i++) {
    assert_ptr_not_equal(empties[i], empties[i - 1]);
    assert_int_equal(ebb_length(empties[i]), 0);
  }
}

TEST_IN_EVERY_MODE("", an_aligned_object_stays_aligned_wherever_it_moves) {
  typedef struct vector {
    _Alignas(16) size_t number;
  } vector;
  static const ebb_type by_struct = EBB_TYPE(vector);
  static const ebb_type by_request = {EBB_LAYOUT(entry), .alignment = 16};
  enum { COUNT = 6000 };
  size_t **objects = new_refs(t, COUNT);
  EBB_ROOTS(t, objects);
  for (size_t i = 0; i < COUNT; i++) {
    ebb_store(t, &objects[i],
              i % 3 ? ebb_new(t, i % 2 ? &by_struct : &by_request) : new_bytes(t, 8 + i % 24));
    *objects[i] = i;
    if (i % 4 == 0) ebb_hash(t, objects[i]);
  }
  for (size_t round = 0; round < 3; round++) {
    for (size_t i = 0; i < COUNT; i++) {
      if (!objects[i]) continue;
      require(*objects[i] == i && (i % 3 == 0 || (uintptr_t)objects[i] % 16 == 0));
      if (i % 5 == round) ebb_store(t, &objects[i], NULL);
    }
    collect_fully(t);
  }
  assert_moved_as_the_mode_says(stats_of(t).moved_bytes > 0);
}

TEST_IN_EVERY_MODE("", a_type_built_at_run_time_copies_its_description) {
  size_t fields[] = {offsetof(wide, inner.last), offsetof(wide, first)};
  char name[] = "made";
  ebb_type_spec spec = {
      .name = name, .size = sizeof(wide), .field_count = 2, .fields = fields, .host = name};
  const ebb_type *type = ebb_type_new(t, &spec, NULL);
  require(type);
  fields[0] = fields[1] = 8;
  name[0] = 'x';
  wide *made = ebb_new(t, type);
  EBB_ROOTS(t, made);
  ebb_store(t, &made->first, new_node(t, 1));
  ebb_store(t, &made->inner.last, new_node(t, 2));
  collect_at_each_age(t);
  assert_string_equal(ebb_type_of(made)->name, "made");
  assert_ptr_equal(ebb_type_of(made)->host, name);
  assert_int_equal(made->first->number, 1);
  assert_int_equal(made->inner.last->number, 2);
}

static void trace_nothing(ebb_visitor *, void *) {}

TEST(a_bad_type_description_is_refused_with_its_cause) {
  static const size_t at_0[] = {0}, at_4[] = {4}, at_16[] = {16}, twice[] = {8, 8};
  static const struct {
    ebb_type_spec spec;
    const char *cause;
  } cases[] = {
      {{"bad", .size = 16, .field_count = 1, .fields = at_4}, "4"},
      {{"bad", .size = 16, .field_count = 1, .fields = at_16}, "16"},
      {{"bad", .size = 16, .field_count = 2, .fields = twice}, "twice"},
      {{"bad", .size = 16, .field_count = 1}, "fields"},
      {{"bad", .size = 16, .field_count = 1, .fields = at_0, .trace = trace_nothing}, "trace"},
      {{"bad", .size = 16, .alignment = 32}, "alignment"},
      {{"bad", .size = SIZE_MAX}, "size"},
      {{"bad", .size = 16, .element_size = 8}, "element"},
      {{"bad", .shape = EBB_SHAPE_ARRAY}, "element"},
      {{"bad", EBB_SHAPE_ARRAY, .element_size = 12, .field_count = 1, .fields = at_0}, "element"},
      {{"bad", EBB_SHAPE_FLEX_REFS, .size = 8, .element_size = 4}, "8 bytes"},
      {{"bad", (ebb_shape)9, .size = 8}, "shape"},
  };
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    if (ebb_type_new(t, &cases[i].spec, NULL)) fail_msg("took description %zu", i);
    assert_error(EBB_EINVAL, cases[i].cause);
    assert_error(EBB_EINVAL, "bad");
  }
  assert_null(ebb_type_new(t, NULL, NULL));
  assert_int_equal(ebb_error(), EBB_EINVAL);
}

TEST(a_bad_static_type_is_refused_at_allocation) {
  static const ebb_type by_hand = {.size = 16};
  static const ebb_type both = {EBB_LAYOUT(node, left), .trace = trace_nothing};
  static const ebb_type overaligned = {EBB_LAYOUT(node), .alignment = 64};
  new_node(t, 0);  // Gives the fast path room.
  assert_null(ebb_new(t, &by_hand));
  assert_error(EBB_EINVAL, "EBB_TYPE");
  assert_null(ebb_new(t, &both));
  assert_error(EBB_EINVAL, "trace");
  assert_null(ebb_new(t, &overaligned));
  assert_error(EBB_EINVAL, "alignment");
  assert_null(ebb_new_array(t, &node_type, 3));
  assert_error(EBB_EINVAL, "node");
}

TEST(an_absurd_or_overflowing_size_fails_without_a_collection) {
  static const size_t absurd[] = {SIZE_MAX,         SIZE_MAX - 7,      SIZE_MAX / 2 + 1,
                                  SIZE_MAX / 8 + 2, SIZE_MAX / 24 + 1, (size_t)1 << 50};
  const ebb_type *types[] = {&ebb_bytes_type, &ebb_refs_type, &entries_type, &closure_type};
  new_node(t, 0);
  for (size_t i = 0; i < COUNT_OF(absurd); i++) {
    for (size_t k = 0; k < COUNT_OF(types); k++) {
      assert_null(ebb_new_flex(t, types[k], absurd[i]));
      assert_error(EBB_ENOMEM, types[k]->name);
    }
  }
  assert_int_equal(stats_of(t).full_collections, 0);
}

TEST(a_large_object_never_moves) {
  void *large = new_bytes(t, EBB_SMALL_MAX + 1), *ballast = NULL;
  EBB_ROOTS(t, large, ballast);
  ballast = new_list(t, 1000);
  uintptr_t before = disguised(large);
  ebb_collect(t, EBB_COMPACT);
  ebb_run_to(t, EBB_EVACUATING);
  ebb_run_to(t, EBB_IDLE);
  assert_true(stats_of(t).moved_bytes > 0);
  assert_int_equal(disguised(large), before);
}

TEST(the_statistics_count_what_happened) {
  node *list = new_list(t, 10000);
  EBB_ROOTS(t, list);
  make_garbage(t, 10000 * NODE_BYTES);
  ebb_collect(t, EBB_YOUNG);
  ebb_stats young = stats_of(t);
  assert_in_range(young.allocated_bytes, 20000 * NODE_BYTES, 21000 * NODE_BYTES);
  assert_int_equal(young.moved_bytes, 0);
  assert_true(young.young_collections >= 1 && young.full_collections == 0);
  ebb_collect(t, EBB_FULL);
  ebb_stats full = stats_of(t);
  assert_int_equal(full.full_collections, 1);
  assert_in_range(full.live_bytes, 10000 * NODE_BYTES, 10100 * NODE_BYTES);
  assert_in_range(full.committed_bytes, full.live_bytes, full.heap_max);
  assert_true(full.pause_count > young.pause_count && young.pause_count > 0);
  assert_in_range(full.pause_max_ns, 1, full.pause_total_ns);
  move_everything(t);
  assert_in_range(stats_of(t).moved_bytes, 10000 * NODE_BYTES, 10100 * NODE_BYTES);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
