// Why an object is alive, and the table of types.
#include "support/support.h"
#include "text_file.h"

#define REPORT "reports_test.txt"

// With each address as a single @.
static const char *why(const void *object) {
  static char plain[4096];
  assert_ok(ebb_why_alive_write(object, REPORT));
  char *to = plain;
  for (const char *from = take_text(REPORT); *from && to < plain + sizeof plain - 1;) {
    bool is_address = strncmp(from, "0x", 2) == 0;
    *to++ = is_address ? '@' : *from;
    from += is_address ? strspn(from, "0123456789abcdefx") : 1;
  }
  *to = 0;
  return plain;
}

static node *last_of(node *list) {
  while (list->left) list = list->left;
  return list;
}

TEST(the_path_is_the_shortest_and_names_types_and_fields) {
  node *list = new_list(t, 50);
  ebb_handle *handle = ebb_handle_new(t, list);
  ebb_store(t, &list->left->right, last_of(list));
  assert_string_equal(why(last_of(list)),
                      "node @ is kept alive by:\n  handles\n  -> node @, field left\n"
                      "  -> node @, field right\n  -> node @\n");
  ebb_handle_free(t, handle);
}

TEST(a_long_list_takes_two_lines) {
  node *list = new_list(t, 100000);
  EBB_ROOTS(t, list);
  assert_contains(why(last_of(list)),
                  "  -> node @, field left\n     and 99998 more like it\n  -> node @\n");
}

TEST(an_address_inside_an_object_will_do_and_nothing_moves) {
  node *list = new_list(t, 1), *unrooted = list;
  EBB_ROOTS(t, list);
  assert_contains(why(&list->number), "node @ is kept alive by:\n  root frames of thread ");
  assert_ptr_equal(list, unrooted);
  assert_true(ebb_is_young(t, list));
}

TEST(a_weak_reference_is_no_reason_and_a_soft_one_is) {
  ebb_ref *ref = ebb_ref_new(t, EBB_WEAK, new_node(t, 0), NULL);
  EBB_ROOTS(t, ref);
  assert_string_equal(why(ebb_ref_get(t, ref)),
                      "node @ is not alive: no strong path leads to it\n");
  ref = ebb_ref_new(t, EBB_SOFT, new_node(t, 0), NULL);
  assert_contains(why(ebb_ref_get(t, ref)), "@, soft referent\n  -> node @\n");
}

TEST(an_ephemerons_value_is_alive_by_its_key_whichever_is_found_first) {
  node *keys = new_list(t, 3), *value = NULL;
  ebb_ephemeron *near = NULL, *far = NULL;
  EBB_ROOTS(t, keys, value, near, far);
  value = new_node(t, 0);
  near = ebb_ephemeron_new(t, keys, value);
  value = new_node(t, 0);
  far = ebb_ephemeron_new(t, last_of(keys), value);
  value = NULL;
  assert_contains(why(ebb_ephemeron_value(t, near)),
                  "@\n  -> node @, ephemeron value\n  -> node @\n");
  assert_contains(why(ebb_ephemeron_value(t, far)), "it\n  -> node @, ephemeron value\n");
  keys = NULL;
  assert_contains(why(ebb_ephemeron_value(t, far)), "is not alive");
}

TEST_WITH("stacks=conservative", a_conservative_stack_is_the_reason_only_if_there_is_no_other) {
  node *list = new_list(t, 2), *volatile held = list->left;
  ebb_handle *handle = ebb_handle_new(t, list);
  assert_contains(why(held), "  handles\n  -> node @, field left\n");
  ebb_handle_free(t, handle);
  assert_contains(why(held), "  conservative stacks\n");
}

static void must_not_be_traced(ebb_visitor *, void *object) {
  require(((node *)object)->number == 0);
}
static void mark_destroyed(void *object) { ((node *)object)->number = 1; }
static const ebb_type fragile_type = {EBB_LAYOUT(node), .trace = must_not_be_traced};

static __attribute__((noinline)) uintptr_t new_hidden_fragile(ebb_thread *t) {
  node *fragile = ebb_new(t, &fragile_type);
  EBB_ROOTS(t, fragile);
  ebb_collect(t, EBB_YOUNG);
  return ~(uintptr_t)fragile;
}

TEST_WITH("stacks=conservative", a_stray_word_does_not_lead_into_an_object_found_dead) {
  uintptr_t hidden = new_hidden_fragile(t);
  ebb_run_to(t, EBB_MARK_ENDED);
  node *volatile stray = (node *)~hidden;
  ebb_set_color(t, stray, EBB_WHITE);
  mark_destroyed(stray);
  assert_contains(why(stray), "is not alive");
  stray = NULL;
  ebb_run_to(t, EBB_IDLE);
}

TEST(an_address_that_is_no_object_is_refused) {
  assert_int_equal(ebb_why_alive_write(&t, REPORT), EBB_EINVAL);
  assert_int_equal(ebb_why_alive_write((char *)new_node(t, 0) + 4096, NULL_DEVICE), EBB_EINVAL);
  assert_error(EBB_EINVAL, "is in no object");
}

TEST_IN_EVERY_MODE("", the_census_counts_what_is_reachable_largest_first) {
  const ebb_type *odd =
      ebb_type_new(t, &(ebb_type_spec){"two\nlines \xc3\xa9", .size = 9992}, NULL);
  void *list = new_list(t, 100), *large = NULL;
  EBB_ROOTS(t, list, large);
  large = ebb_new(t, odd);
  assert_ok(ebb_census_write(ebb_heap_of(t), REPORT));
  assert_string_equal(take_text(REPORT),
                      "       count          bytes  type\n"
                      "           1          10000  two\\nlines \xc3\xa9\n"
                      "         100           3200  node\n"
                      "         101          13200  (all)\n");
}

TEST(the_census_leaves_garbage_out) {
  new_list(t, 100);
  assert_ok(ebb_census_write(ebb_heap_of(t), REPORT));
  assert_int_equal(count_in(take_text(REPORT), "node"), 0);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
