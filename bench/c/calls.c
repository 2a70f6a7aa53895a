// Usage: calls [MIB]
// Times every call of ebb.h alone, beside MIB of live objects. A group of calls runs in rounds;
// within a round each call is made for a batch of old objects, and the next call undoes it. The
// figure is the median round, in nanoseconds a call, loop and argument loads included.
#include "peer.h"

enum { BATCH = 1000, ROUNDS = 21, MAX_CALLS = 200, CELL_BYTES = 32, FRAME_WORDS = 4, FEW = 10 };

typedef struct Cell {
  struct Cell *left, *right;
  int64_t value;
} Cell;
TYPE(Cell, left, right);

typedef struct {
  Cell *label;
  int64_t x;
} Point;
static const ebb_type point_type = EBB_VALUE_TYPE(Point, label);

typedef struct {
  Cell *code, *captured[];
} Closure;
static const ebb_type closure_type = EBB_FLEX_TYPE(Closure, captured, code);

typedef struct {
  ebb_ref ref;
  Cell *value;
} Entry;
static const ebb_type entry_type = EBB_REF_TYPE(Entry, value);

static struct {
  const char *name;
  int rounds;
  double ns[ROUNDS];
} timings[MAX_CALLS];

static Cell **old, *ballast;  // Roots.
static void *made[BATCH];     // Roots, for the objects that calls return.
static void *native[BATCH];

static void record(const char *name, int64_t elapsed, int calls) {
  int at = 0;
  while (timings[at].name && strcmp(timings[at].name, name) != 0) at++;
  timings[at].name = name;
  timings[at].ns[timings[at].rounds++] = (double)elapsed / calls;
}

// The empty asm keeps the compiler from merging calls or moving them out of the loop.
#define TIME_AS(name, calls, ...)            \
  do {                                       \
    int64_t start = now_ns();                \
    for (int i = 0; i < (calls); i++) {      \
      __VA_ARGS__;                           \
      __asm__ __volatile__("" ::: "memory"); \
    }                                        \
    record(name, now_ns() - start, calls);   \
  } while (0)
#define TIME(call, ...) TIME_AS(#call, BATCH, call(__VA_ARGS__))
#define TIME_INTO(results, call, ...) TIME_AS(#call, BATCH, (results)[i] = must(call(__VA_ARGS__)))
#define TIME_CHECKED(call, ...) TIME_AS(#call, BATCH, check(call(__VA_ARGS__)))
#define USE(value) __asm__ __volatile__("" ::"r"(value))
#define TIME_VALUE(call, ...) TIME_AS(#call, BATCH, USE(call(__VA_ARGS__)))

static void queries(Thread *t) {
  Heap *heap = heap_of(t);
  ebb_options options = {0};
  TIME_AS("(empty loop)", BATCH, USE(old[i]));
  TIME_AS("ebb_error", BATCH, USE(ebb_error()));
  TIME_AS("ebb_error_message", BATCH, USE(ebb_error_message()));
  TIME_CHECKED(ebb_options_parse, &options, "pause=1ms,heap_max=1G");
  TIME_AS("ebb_heap_stats", BATCH, USE(ebb_heap_stats(heap).live_bytes));
  TIME_VALUE(ebb_is_heap_pointer, heap, old[i]);
  TIME_VALUE(ebb_bytes_in_use, heap);
  TIME(ebb_suspend_collection, heap);
  TIME_CHECKED(ebb_resume_collection, heap);
  TIME_CHECKED(ebb_heap_configure, heap, "pause=1ms");
  TIME_VALUE(ebb_step, t, 0);
  TIME_CHECKED(ebb_external_reserve, t, 0);
  TIME_VALUE(ebb_length, old[i]);
  TIME_VALUE(ebb_type_of, old[i]);
  TIME_VALUE(ebb_current, heap);
  TIME_VALUE(ebb_heap_of, t);
  TIME(ebb_external_bytes, t, i % 2 ? -1 : 1);
  TIME(ebb_heap_external_bytes, heap, i % 2 ? -1 : 1);
}

static void heaps(Thread *t) {
  Heap *heap[FEW];
  Thread *first[FEW];
  (void)t;
  TIME_AS("ebb_heap_create", FEW, heap[i] = must(ebb_heap_create(NULL)));
  TIME_AS("ebb_attach, first", FEW, first[i] = attach(heap[i]));
  TIME_AS("ebb_detach, last", FEW, ebb_detach(first[i]));
  TIME_AS("ebb_heap_destroy", FEW, ebb_heap_destroy(heap[i]));
  TIME_AS("ebb_heap_create_from_text", FEW, heap[i] = must(ebb_heap_create_from_text("pause=1ms")));
  for (int i = 0; i < FEW; i++) ebb_heap_destroy(heap[i]);
}

static void thread_states(Thread *t) {
  Heap *heap = heap_of(t);
  TIME(ebb_safepoint, t);
  TIME_AS("ebb_attach, nested", BATCH, USE(ebb_attach(heap)));
  TIME_AS("ebb_detach, nested", BATCH, ebb_detach(t));
  TIME_AS("ebb_blocking_enter + ebb_blocking_leave", BATCH, ebb_blocking_enter(t);
          ebb_blocking_leave(t));
  TIME_AS("ebb_hand_off, between those two", BATCH, ebb_blocking_enter(t); ebb_hand_off(t);
          ebb_blocking_leave(t));
}

static void allocation(Thread *t) {
  static const size_t fields[] = {0, sizeof(void *)};
  ebb_type_spec spec = {.name = "pair", .size = sizeof(Cell), .field_count = 2, .fields = fields};
  TIME_VALUE(ebb_new, t, &Cell_type);
  TIME_VALUE(ebb_new_array, t, &ebb_refs_type, 4);
  TIME_VALUE(ebb_new_flex, t, &closure_type, 4);
  TIME_VALUE(ebb_new_unmoving, t, &Cell_type, 0);
  TIME_VALUE(ebb_clone, t, old[i]);
  TIME_AS("ebb_type_new", FEW, must((void *)ebb_type_new(t, &spec, NULL)));
}

static void visit_nothing(ebb_visitor *v, void *data) { (void)v, (void)data; }

static void roots(Thread *t) {
  static void *frames[BATCH][FRAME_WORDS];
  Point point = {0};
  Cell *local = NULL;
  ebb_roots_mark mark = ebb_roots_save(t);
  TIME_AS("EBB_ROOTS", BATCH, EBB_ROOTS(t, local); ebb_keep_alive(t));
  TIME_AS("EBB_ROOT_VALUE", BATCH, EBB_ROOT_VALUE(t, &point_type, &point); ebb_keep_alive(t));
  TIME_AS("ebb_roots_save", BATCH, USE(ebb_roots_save(t).frame));
  TIME_VALUE(ebb_roots_push, t, frames[i], FRAME_WORDS - 2);
  TIME(ebb_roots_restore, t, mark);
  TIME(ebb_roots_push_value, t, frames[i], &point_type, &point);
  ebb_roots_restore(t, mark);
  memset(native, 0, sizeof native);
  TIME_CHECKED(ebb_root_add, t, &native[i]);
  TIME_CHECKED(ebb_root_remove, t, &native[i]);
  TIME_CHECKED(ebb_root_range_add, t, &native[i], 1);
  TIME_CHECKED(ebb_root_range_remove, t, &native[i]);
  TIME_CHECKED(ebb_root_callback_add, t, visit_nothing, &native[i]);
  TIME_CHECKED(ebb_root_callback_remove, t, visit_nothing, &native[i]);
  TIME(ebb_use_shadow_stack, t, NULL);
}

static void handles_and_pins(Thread *t) {
  TIME_INTO(native, ebb_handle_new, t, old[i]);
  TIME_VALUE(ebb_handle_get, t, native[i]);
  TIME_VALUE(ebb_handle_refers_to, t, native[i], old[i]);
  TIME(ebb_handle_free, t, native[i]);
  TIME_INTO(native, ebb_weak_handle_new, t, old[i]);
  for (int i = 0; i < BATCH; i++) ebb_handle_free(t, native[i]);
  TIME_CHECKED(ebb_pin, t, old[i]);
  TIME_CHECKED(ebb_unpin, t, old[i]);
  TIME_CHECKED(ebb_open, t, old[i]);
  TIME_CHECKED(ebb_close, t, old[i]);
}

static void coroutines(Thread *t) {
  static void *stacks[BATCH][FRAME_WORDS];
  TIME_INTO(made, ebb_coroutine_new, t, stacks[i], sizeof stacks[i], NULL, NULL);
  TIME(ebb_coroutine_switch, t, made[i]);
  ebb_coroutine_switch(t, NULL);
  TIME(ebb_coroutine_finish, t, made[i]);
}

static void barriers(Thread *t) {
  for (int i = 0; i < BATCH; i++) made[i] = NEW(t, Cell);
  Cell *young = NEW(t, Cell);
  Point point = {old[0], 1};
  TIME_AS("ebb_store, into young", BATCH, ebb_store(t, &young->left, old[i]));
  TIME_AS("ebb_store, young into old", BATCH, ebb_store(t, &old[i]->left, made[i]));
  TIME_AS("ebb_store, old into old", BATCH, ebb_store(t, &old[i]->left, old[i]));
  TIME_VALUE(ebb_load_acquire, &old[i]->left);
  TIME_VALUE(ebb_cas, t, &old[i]->left, old[i], old[0]);
  TIME_VALUE(ebb_exchange, t, &old[i]->left, old[i]);
  TIME(ebb_copy_refs, t, old[i], old[0], 2);
  TIME(ebb_store_value, t, &point_type, &old[i]->right, &point);
  TIME_AS("ebb_will_change, first", BATCH, ebb_will_change(t, old[i]));
  TIME_AS("ebb_will_change, again", BATCH, ebb_will_change(t, old[i]));
}

static void trace_row(ebb_visitor *v, void *object, size_t from, size_t to) {
  for (size_t i = from; i < to; i++) ebb_visit(v, (void **)object + i);
}

static void elements(Thread *t) {
  enum { STRIDE = 1000 };
  static const ebb_type row_type = {EBB_ARRAY_LAYOUT(Point), .trace_elements = trace_row};
  void *row = made[0] = must(ebb_new_array(t, &row_type, (size_t)BATCH * STRIDE));
  ebb_collect(t, EBB_YOUNG);
  TIME_AS("ebb_will_change_elements, first", BATCH,
          ebb_will_change_elements(t, row, (size_t)i * STRIDE, 1));
  TIME_AS("ebb_will_change_elements, again", BATCH,
          ebb_will_change_elements(t, row, (size_t)i * STRIDE, 1));
  TIME(ebb_will_read, t, old[i]);
  TIME(ebb_will_shrink, t, old[i], 0);
  TIME(ebb_will_read_elements, t, row, (size_t)i * STRIDE, 1);
}

static void references(Thread *t) {
  ebb_queue *queue = must(ebb_queue_new(t));
  EBB_ROOTS(t, queue);
  TIME_VALUE(ebb_queue_new, t);
  TIME_INTO(made, ebb_ref_new, t, EBB_WEAK, old[i], queue);
  TIME_VALUE(ebb_ref_get, t, made[i]);
  TIME_VALUE(ebb_ref_refers_to, t, made[i], old[i]);
  TIME(ebb_ref_clear, t, made[i]);
  TIME_VALUE(ebb_ref_enqueue, t, made[i]);
  TIME_INTO(made, ebb_queue_poll, t, queue);
  TIME_INTO(made, ebb_ref_new_as, t, &entry_type, EBB_WEAK, old[i], queue);
  for (int i = 0; i < BATCH; i++) ebb_ref_enqueue(t, made[i]);
  TIME_INTO(made, ebb_queue_wait, t, queue, EBB_FOREVER);
  TIME(ebb_interrupt, t);
  ebb_queue_wait(t, queue, 1);  // Takes the interrupt.
}

static void weak_tables(Thread *t) {
  ebb_weak_map *map = must(ebb_weak_map_new(t));
  EBB_ROOTS(t, map);
  size_t cursor = 0;
  void *key, *value;
  TIME_INTO(made, ebb_ephemeron_new, t, old[i], old[0]);
  TIME_VALUE(ebb_ephemeron_key, t, made[i]);
  TIME_VALUE(ebb_ephemeron_value, t, made[i]);
  TIME_VALUE(ebb_weak_map_new, t);
  TIME_CHECKED(ebb_weak_map_put, t, map, old[i], old[0]);
  TIME_VALUE(ebb_weak_map_get, t, map, old[i]);
  TIME_VALUE(ebb_weak_map_count, t, map);
  TIME_VALUE(ebb_weak_map_next, t, map, &cursor, &key, &value);
  TIME_VALUE(ebb_weak_map_remove, t, map, old[i]);
}

static void release_nothing(void *data) { (void)data; }
static void clean_nothing(Thread *t, void *data) { (void)t, (void)data; }
static void finalize_nothing(Thread *t, void *object, void *data) {
  (void)t, (void)object, (void)data;
}

static void finalization(Thread *t) {
  TIME_INTO(made, ebb_cleaner_add, t, old[i], clean_nothing, NULL);
  TIME(ebb_cleaner_run, t, made[i]);
  TIME_VALUE(ebb_finalizers_pending, t);
  TIME(ebb_run_finalizers, t);
  TIME_VALUE(ebb_run_some_finalizers, t, 1);
  TIME_CHECKED(ebb_finalizer_add, t, old[i], finalize_nothing, NULL);
  TIME_AS("ebb_finalize_all, of a batch", 1, ebb_finalize_all(t));
}

static void side_tables(Thread *t) {
  TIME_AS("ebb_side_table_create", FEW,
          native[i] = must(ebb_side_table_create(t, release_nothing)));
  TIME_CHECKED(ebb_side_table_put, t, native[0], old[i], native);
  TIME_VALUE(ebb_side_table_get, t, native[0], old[i]);
  for (int i = 0; i < BATCH; i++) check(ebb_side_table_put(t, native[0], old[i], NULL));
  TIME_AS("ebb_side_table_destroy", FEW, ebb_side_table_destroy(t, native[i]));
}

static void identity(Thread *t) {
  for (int i = 0; i < BATCH; i++) made[i] = NEW(t, Cell);
  Point point = {old[0], 1}, same = point;
  TIME_AS("ebb_hash, first", BATCH, USE(ebb_hash(t, made[i])));
  TIME_AS("ebb_hash, old", BATCH, USE(ebb_hash(t, old[i])));
  TIME_AS("ebb_object_id, first", BATCH, USE(ebb_object_id(t, made[i])));
  TIME_AS("ebb_object_id, again", BATCH, USE(ebb_object_id(t, made[i])));
  TIME_VALUE(ebb_same, t, old[i], old[0]);
  TIME_VALUE(ebb_value_hash, t, &point_type, &point);
  TIME_VALUE(ebb_value_same, t, &point_type, &point, &same);
  TIME(ebb_keep_alive, old[i]);
  TIME(ebb_keep_alive_value, &point_type, &point);
}

static void monitors(Thread *t) {
  TIME_AS("ebb_monitor_enter + ebb_monitor_exit", BATCH, check(ebb_monitor_enter(t, old[i]));
          check(ebb_monitor_exit(t, old[i])));
  TIME_CHECKED(ebb_monitor_try_enter, t, old[i]);
  for (int i = 0; i < BATCH; i++) check(ebb_monitor_exit(t, old[i]));
  TIME_CHECKED(ebb_monitor_enter, t, old[i]);
  TIME_VALUE(ebb_monitor_is_held, t, old[i]);
  TIME_CHECKED(ebb_monitor_notify, t, old[i]);
  TIME_CHECKED(ebb_monitor_notify_all, t, old[i]);
  TIME_CHECKED(ebb_monitor_exit, t, old[i]);
  made[0] = NEW(t, Cell);
  check(ebb_monitor_enter(t, made[0]));
  TIME_AS("ebb_monitor_wait, no time", FEW, ebb_monitor_wait(t, made[0], 0));
  check(ebb_monitor_exit(t, made[0]));
}

// The visits can only be made from a trace function, so one times them where it is called.
typedef struct {
  void *strong[BATCH], *interior[BATCH], *weak[BATCH], *short_weak[BATCH], *keys[BATCH],
      *values[BATCH];
} Slots;

static int visits_wanted;

static void trace_slots(ebb_visitor *v, void *object) {
  Slots *slots = object;
  int is_timed = __atomic_exchange_n(&visits_wanted, 0, __ATOMIC_ACQ_REL);
#define VISIT(call, ...)        \
  if (is_timed)                 \
    TIME(call, v, __VA_ARGS__); \
  else                          \
    for (int i = 0; i < BATCH; i++) call(v, __VA_ARGS__)
  VISIT(ebb_visit, &slots->strong[i]);
  VISIT(ebb_visit_interior, &slots->interior[i]);
  VISIT(ebb_visit_weak, &slots->weak[i]);
  VISIT(ebb_visit_short_weak, &slots->short_weak[i]);
  VISIT(ebb_visit_ephemeron, &slots->keys[i], &slots->values[i]);
}

static void visits(Thread *t) {
  static const ebb_type slots_type = {EBB_LAYOUT(Slots), .trace = trace_slots};
  Slots *slots = must(ebb_new(t, &slots_type));
  EBB_ROOTS(t, slots);
  for (int i = 0; i < BATCH; i++) {
    slots->short_weak[i] = old[i];
    slots->strong[i] = slots->weak[i] = slots->keys[i] = slots->values[i] = old[i];
    slots->interior[i] = &old[i]->value;
  }
  TIME_VALUE(ebb_weak_load, t, &slots->weak[i]);
  TIME_VALUE(ebb_short_weak_load, t, &slots->short_weak[i]);
  visits_wanted = 1;
  ebb_collect(t, EBB_YOUNG);
  visits_wanted = 0;
}

static void young_collection(Thread *t) {
  TIME_AS("ebb_collect, young", 1, ebb_collect(t, EBB_YOUNG));
}

static Cell *new_tree(Thread *t, int64_t cells) {
  if (!cells) return NULL;
  Cell *cell = NEW(t, Cell);
  EBB_ROOTS(t, cell);
  ebb_store(t, &cell->left, new_tree(t, cells / 2));
  ebb_store(t, &cell->right, new_tree(t, (cells - 1) / 2));
  return cell;
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

int main(int argc, char **argv) {
  static void (*const groups[])(Thread *) = {
      queries,  thread_states,    allocation,  roots,        handles_and_pins, coroutines, barriers,
      elements, references,       weak_tables, finalization, side_tables,      identity,   monitors,
      heaps,    young_collection, visits};
  Thread *t = peer_init();
  root_add(t, &old);
  root_add(t, &ballast);
  check(ebb_root_range_add(t, made, BATCH));
  ballast = new_tree(t, ((int64_t)positive_argument(argc, argv, 1, 0) << 20) / CELL_BYTES);
  old = new_refs(t, BATCH);
  for (int i = 0; i < BATCH; i++) ebb_store(t, &old[i], NEW(t, Cell));
  ebb_collect(t, EBB_FULL);
  for (size_t group = 0; group < sizeof groups / sizeof *groups; group++) {
    for (int round = 0; round < ROUNDS; round++) {
      groups[group](t);
      memset(made, 0, sizeof made);
      ebb_collect(t, EBB_YOUNG);
    }
  }
  TIME_AS("ebb_collect, full", 1, ebb_collect(t, EBB_FULL));
  TIME_AS("ebb_collect, compact", 1, ebb_collect(t, EBB_COMPACT));
  int count = 0;
  for (; timings[count].name; count++) {
    qsort(timings[count].ns, (size_t)timings[count].rounds, sizeof(double), ascending);
    figure(timings[count].name, timings[count].ns[timings[count].rounds / 2]);
  }
  report("calls", count);
}
