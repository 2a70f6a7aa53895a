#include "client.h"

#include <errno.h>

static bool is_filled(const void *object, size_t bytes, char value) {
  for (size_t i = 0; i < bytes; i++)
    if (((const char *)object)[i] != value) return false;
  return true;
}

CLIENT_TEST(the_first_allocation_starts_the_collector) {
  assert_false(GC_is_init_called());
  assert_null(GC_base(&t));
  assert_string_equal(GC_strndup("first words", 5), "first");
  assert_true(GC_is_init_called());
  assert_true(GC_thread_is_registered());
}

CLIENT_TEST(objects_of_every_size_are_aligned_zeroed_and_apart) {
  enum { KEPT = 300 };
  static char *kept[KEPT];
  static size_t sizes[KEPT];
  uint64_t seed = 1;
  for (int round = 0; round < 20000; round++) {
    size_t i = random_below(&seed, KEPT);
    assert_true(is_filled(kept[i], sizes[i], (char)(i | 1)));
    if (round % 3 == 0) GC_free(kept[i]);
    sizes[i] = random_below(&seed, (size_t)1 << random_below(&seed, round % 16 ? 12 : 19));
    kept[i] = round % 7 ? GC_malloc(sizes[i]) : GC_malloc_uncollectable(sizes[i]);
    assert_int_equal((uintptr_t)kept[i] % 16, 0);
    assert_true(GC_size(kept[i]) > sizes[i]);
    assert_ptr_equal(GC_base(kept[i] + sizes[i]), kept[i]);
    assert_true(is_filled(kept[i], sizes[i], 0));
    memset(kept[i], (char)(i | 1), sizes[i]);
  }
  assert_true(GC_get_gc_no() > 2);
}

CLIENT_TEST(without_interior_pointers_objects_are_not_padded) {
  GC_set_all_interior_pointers(0);
  assert_int_equal(GC_size(GC_malloc(16)), 16);
  assert_ptr_not_equal(GC_malloc(0), GC_malloc(0));
}

CLIENT_TEST(garbage_does_not_grow_the_heap) {
  churn(200 * MIB);
  assert_in_range(GC_get_heap_size(), 1, 32 * MIB);
  assert_in_range(GC_get_total_bytes(), 200 * MIB, 240 * MIB);
}

static void *free_all(void *objects) {
  for (void **object = objects; *object; object++) GC_free(*object);
  return NULL;
}

CLIENT_TEST(freed_memory_is_reused_without_a_collection_whoever_frees_it) {
  static void *objects[1001];
  GC_disable();
  for (int round = 0; round < 100; round++) {
    for (int i = 0; i < 1000; i++) objects[i] = GC_malloc(i ? 1000 : MIB);
    pthread_t id;
    require(GC_pthread_create(&id, NULL, free_all, objects) == 0 && GC_pthread_join(id, NULL) == 0);
  }
  assert_int_equal(GC_get_gc_no(), 0);
  assert_in_range(GC_get_heap_size(), 1, 8 * MIB);
  assert_true(GC_get_expl_freed_bytes_since_gc() > 190 * MIB);
}

CLIENT_TEST(realloc_keeps_the_contents_and_the_kind_and_zeroes_the_rest) {
  char *text = GC_realloc(memset(GC_malloc(100), 'x', 100), 70);
  text = GC_realloc(GC_realloc(text, 100), MIB);
  assert_true(is_filled(text, 70, 'x') && is_filled(text + 70, MIB - 70, 0));
  assert_int_equal(GC_get_kind_and_size(GC_realloc(GC_malloc_atomic(8), 999), NULL), GC_I_PTRFREE);
  assert_null(GC_realloc(text, 0));
}

CLIENT_TEST(aligned_objects_are_aligned) {
  void *object = NULL;
  for (size_t alignment = 8; alignment <= MIB; alignment *= 2) {
    assert_int_equal(GC_posix_memalign(&object, alignment, 40), 0);
    assert_int_equal((uintptr_t)object % alignment, 0);
    assert_ptr_equal(GC_base((char *)object + 40), object);
    GC_free(object);
  }
  assert_int_equal(GC_posix_memalign(&object, 24, 40), EINVAL);
}

CLIENT_TEST(an_inline_free_list_lasts_across_collections) {
  static void *lists[GC_TINY_FREELISTS];
  void **chain = NULL, **pair = NULL;
  for (size_t i = 0; i < 3000; i++) {
    GC_CONS(pair, i, chain, lists);
    chain = pair;
    if (i % 100 == 0) GC_gcollect();
    memset(GC_malloc(15), 0xff, 15);
  }
  for (size_t i = 3000; i-- > 0; chain = chain[1]) assert_int_equal((size_t)chain[0], i);
  for (char *object = GC_malloc_many(40); object; object = GC_NEXT(object))
    assert_true(GC_size(object) > 40 && is_filled(object + 8, 32, 0));
}

CLIENT_TEST(disabling_nests) {
  GC_disable();
  GC_disable();
  GC_enable();
  GC_gcollect();
  assert_int_equal(GC_get_gc_no(), 0);
  GC_enable();
  GC_gcollect();
  assert_int_equal(GC_get_gc_no(), 1);
}

CLIENT_TEST(the_initial_heap_size_puts_collection_off) {
  require(setenv("GC_INITIAL_HEAP_SIZE", "64m", 1) == 0);
  churn(40 * MIB);
  assert_int_equal(GC_get_gc_no(), 0);
  assert_true(GC_expand_hp(16 * MIB));
  assert_int_equal(GC_get_heap_size(), 80 * MIB);
  assert_false(GC_expand_hp(SIZE_MAX));
}

static size_t refused;
static void *note_refusal(size_t bytes) {
  refused = bytes;
  return NULL;
}

static void fill_the_heap(void) {
  size_t count = 0;
  for (void **list = NULL, **node; (node = GC_malloc(1000)); list = node, count++) *node = list;
  assert_in_range(count, 7000, 8192);
}

CLIENT_TEST_PRINTING("out of memory for an object of 1000 bytes",
                     a_full_heap_calls_the_handler_and_recovers) {
  require(setenv("GC_MAXIMUM_HEAP_SIZE", "8M", 1) == 0);
  GC_set_oom_fn(note_refusal);
  leave_no_trace(fill_the_heap);
  assert_int_equal(refused, 1000);
  churn(20 * MIB);
  volatile size_t huge = SIZE_MAX;
  assert_null(GC_malloc(huge));
  assert_null(GC_malloc_atomic(huge / 2));
  assert_null(GC_calloc_explicitly_typed(huge / 4, 8, 0));
}

CLIENT_TEST_PRINTING("ignoring GC_MAXIMUM_HEAP_SIZE, which must be a size",
                     a_bad_variable_is_named) {
  require(setenv("GC_MAXIMUM_HEAP_SIZE", "lots", 1) == 0);
  churn(MIB);
}

CLIENT_TEST_ABORTING("which is not an object of the collector's",
                     freeing_foreign_memory_is_refused) {
  GC_free(&refused);
}

CLIENT_TEST_ABORTING("GC_new_kind has not made it", an_unknown_kind_is_refused) {
  assert_null(GC_generic_malloc(16, 20));
}
