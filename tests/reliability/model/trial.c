// One run of the model: its options, which follow from its seed, and the threads that come and go.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "reliability/model/model.h"

enum { THREADS = 4, TURNS_PER_THREAD = 8, STEPS_PER_TURN = 64, SHELVES = 24, HANG_SECONDS = 100 };

static char replay[256];

static void print_replay(int signal_number) {
  const char *what = signal_number == WATCHDOG_SIGNAL ? "It has hung.\n" : "";
  ssize_t written =
      write(STDERR_FILENO, what, strlen(what)) + write(STDERR_FILENO, replay, strlen(replay));
  (void)written;
  (void)signal(signal_number, SIG_DFL);
  (void)raise(signal_number);
}

static void choose_options(trial *run) {
  static const char *const pauses[] = {"none", "1ms", "30us"};
  uint64_t seed = run->seed, random = seed * UINT64_C(0x9e3779b97f4a7c15);
  run->is_conservative = seed & 1;
  run->is_tight = seed & 2;
  run->is_tagged = random_below(&random, 2);
  run->is_disturbed = random_below(&random, 3) == 0;
  size_t gc_threads = seed & 8 ? 1 + random_below(&random, 3) : 0;
  bool is_manual = random_below(&random, 2);
  size_t checks = random_below(&random, 16);
  (void)snprintf(run->options, sizeof run->options,
                 "stacks=%s heap_max=%s moving=%s gc_threads=%zu pause=%s finalizers=%s %s",
                 run->is_conservative ? "conservative" : "precise", run->is_tight ? "4M" : "256M",
                 seed & 4 ? "off" : "on", gc_threads, pauses[seed / 16 % 3],
                 is_manual ? "manual" : "thread",
                 checks == 0   ? "verify=on"
                 : checks == 1 ? "stress=20000"
                               : "");
}

static void visit_callback_roots(ebb_visitor *v, void *land) {
  for (size_t i = 0; i < ROOTS_PER_SORT; i++)
    ebb_visit(v, &((territory *)land)->places[ROOT_BY_CALLBACK * ROOTS_PER_SORT + i]);
}

static void territory_create(actor *a) {
  territory *land = a->land;
  require(ebb_root_range_add(a->t, &land->range, sizeof land->range / sizeof(void *)) == EBB_OK);
  require(ebb_root_callback_add(a->t, visit_callback_roots, land) == EBB_OK);
  land->range.keep = new_refs(a->t, ROOTS_PER_SORT);
  land->range.open = new_refs(a->t, ROOTS_PER_SORT);
  require(ebb_open(a->t, land->range.open) == EBB_OK);
  land->range.queue = ebb_queue_new(a->t);
  land->range.map = ebb_weak_map_new(a->t);
  ballast_create(a);
}

static void let_go(actor *a) {
  for (size_t i = 0; i < HANDS; i++) hold(a, i, NULL, 0);
  note_lapses(a);
}

// It ends by detaching or by merely exiting, and either way may still hold its last territory.
static void *live_briefly(void *argument) {
  actor *a = argument;
  void *frame[2 + HANDS];
  require((a->t = ebb_attach(a->trial->heap)));
  ebb_roots_mark no_roots = ebb_roots_save(a->t);
  a->hands = ebb_roots_push(a->t, frame, HANDS);
  for (size_t turn = 1; turn <= TURNS_PER_THREAD; turn++) {
    a->land = &a->trial->territories[roll(a, TERRITORIES)];
    require(ebb_monitor_enter(a->t, a->land->range.keep) == EBB_OK);
    for (size_t i = 0; i < STEPS_PER_TURN; i++) take_step(a);
    let_go(a);
    if (turn < TURNS_PER_THREAD || roll(a, 2))
      require(ebb_monitor_exit(a->t, a->land->range.keep) == EBB_OK);
  }
  ebb_roots_restore(a->t, no_roots);
  if (roll(a, 2)) ebb_detach(a->t);
  return NULL;
}

static void run_threads(actor *host, size_t turns) {
  pthread_t ids[THREADS];
  actor actors[THREADS];
  size_t count = turns / TURNS_PER_THREAD;
  ebb_blocking_enter(host->t);
  for (size_t i = 0; i < count + THREADS; i++) {
    size_t place = i % THREADS;
    if (i >= THREADS) require(pthread_join(ids[place], NULL) == 0);
    if (i >= count) continue;
    actors[place] = (actor){.trial = host->trial,
                            .random = roll(host, SIZE_MAX),
                            .holds_collections = place == 0 && i % 3};
    require(pthread_create(&ids[place], NULL, live_briefly, &actors[place]) == 0);
  }
  ebb_blocking_leave(host->t);
}

static void add_stats(ebb_stats *total, ebb_stats stats) {
  for (size_t i = 0; i < sizeof stats / sizeof(uint64_t); i++)
    ((uint64_t *)total)[i] += ((uint64_t *)&stats)[i];
}

static ebb_heap *create_heap(const trial *run) {
  ebb_options options = {0};
  if (run->is_tagged)
    options = (ebb_options){.pointer_tags = 1 << TAG, .box_mask = BOX, .box_bits = BOX};
  require(ebb_options_parse(&options, run->options) == EBB_OK);
  return ebb_heap_create(&options);
}

static void run_actors(trial *run, actor host, size_t turns, ebb_stats *total) {
  void *frame[2 + HANDS];
  require((run->heap = create_heap(run)));
  host.t = ebb_attach(run->heap);
  require(host.t && ebb_root_add(host.t, &run->mailboxes) == EBB_OK);
  host.hands = ebb_roots_push(host.t, frame, HANDS);
  run->mailboxes = new_refs(host.t, MAILBOXES);
  run->side_table = ebb_side_table_create(host.t, give_notice);
  for (host.land = run->territories; host.land < run->territories + TERRITORIES; host.land++)
    territory_create(&host);

  failures_held -= run->is_disturbed;
  run_threads(&host, turns);
  failures_held += run->is_disturbed;

  for (host.land = run->territories; host.land < run->territories + TERRITORIES; host.land++) {
    while (host.script_left) take_step(&host);
    settle(&host);
    let_go(&host);
  }
  require(ebb_verify(host.t) == EBB_OK);
  add_stats(total, ebb_heap_stats(run->heap));
  ebb_finalize_all(host.t);
  ebb_heap_destroy(run->heap);
  for (size_t i = 0; i < TERRITORIES * RECORDS; i++)
    require(run->territories[i / RECORDS].records[i % RECORDS].notices_owed == 0);
}

void run_trial(uint64_t seed, size_t turns, ebb_stats *total) {
  static trial run;
  // Sanitizers and emulators cannot start a thread in the child of a threaded program.
  run = (trial){
      .seed = seed, .shelves = is_sanitized() ? SHELVES / 6 : SHELVES, .may_fork = !is_sanitized()};
  choose_options(&run);
  (void)snprintf(replay, sizeof replay, "To replay: make soak REPLAY=%llu  (%s%s%s)\n",
                 (unsigned long long)seed, run.options, run.is_tagged ? " tagged" : "",
                 run.is_disturbed ? " with failures" : "");
  static const int fatal[] = {SIGABRT, WATCHDOG_SIGNAL, SIGTERM, SIGSEGV, SIGILL};
  for (size_t i = 0; i < (is_sanitized() ? 3 : COUNT_OF(fatal)); i++)
    (void)signal(fatal[i], print_replay);
  start_watchdog(HANG_SECONDS);
  disturbance_seed = seed;
  run_actors(&run, (actor){.trial = &run, .random = seed}, turns, total);
}

void run_script(const uint8_t *bytes, size_t size) {
  static trial run;
  actor host = {.trial = &run, .script = bytes, .script_left = size, .holds_collections = true};
  run = (trial){.seed = roll(&host, 256), .shelves = 1};
  choose_options(&run);
  run.is_disturbed = false;
  size_t used = strlen(run.options);
  (void)snprintf(run.options + used, sizeof run.options - used, " gc_threads=0 finalizers=manual");
  run_actors(&run, host, 0, &(ebb_stats){0});
}
