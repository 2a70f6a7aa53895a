// The pacer, driven by made-up programs with no heap and no clock. Each tick, a program either
// promotes or, if the pacer says that marking is behind, marks.
#include "policy/policy.h"
#include "support/harness.h"

#define TICK (100 * MICROSECOND)
#define NURSERY (2 * MIB)
#define MARKED_PER_TICK (200 * KIB)  // By each thread.
#define ROOMY (8192 * MIB)
enum { SECONDS = 10000 };  // In ticks.

typedef struct {
  pacer pacer;
  size_t live, occupied;  // The truth.
  bool is_marking;
  size_t to_mark, promoted;  // The second since this or the last marking began.
  int64_t program_ns;        // Likewise.
  cycle_report report;
} machine;

typedef struct {
  size_t peak, cycles;
  size_t helping_ticks, longest_help;
} outcome;

static machine machine_new(size_t limit, unsigned markers) {
  return (machine){.pacer = pacer_new(limit, markers)};
}

static void start_marking(machine *m) {
  pacer_start(&m->pacer, m->occupied);
  m->report = (cycle_report){.promoted = m->promoted, .program_ns = m->program_ns};
  m->to_mark = m->live;
  m->promoted = m->program_ns = 0;
  m->is_marking = true;
}

// True if that finished the cycle. What was promoted meanwhile stays until the next.
static bool mark_for_a_tick(machine *m, unsigned threads) {
  m->report.marked = size_min(m->to_mark, m->report.marked + threads * MARKED_PER_TICK);
  m->report.marking_ns += threads * TICK;
  if (m->report.marked < m->to_mark) return false;
  m->occupied = m->to_mark + m->promoted;
  m->is_marking = false;
  pacer_finish(&m->pacer, m->report, NURSERY);
  return true;
}

// The live data moves towards `live` as fast as the program promotes.
static outcome run(machine *m, size_t ticks, size_t rate, size_t live) {
  outcome seen = {0};
  for (size_t help = 0; ticks--;) {
    if (!m->is_marking && pacer_should_start(&m->pacer, m->occupied + NURSERY, m->promoted))
      start_marking(m);
    bool helps = m->is_marking && pacer_is_behind(&m->pacer, m->promoted, m->report.marked);
    if (helps) {
      m->report.pacing_ns += TICK;
    } else {
      m->occupied += rate;
      m->promoted += rate;
      m->live = size_min(live, m->live + rate);
      m->program_ns += TICK;
    }
    help = helps ? help + 1 : 0;
    seen.helping_ticks += helps;
    seen.longest_help = size_max(seen.longest_help, help);
    seen.peak = size_max(seen.peak, m->occupied + NURSERY);
    seen.cycles += m->is_marking && mark_for_a_tick(m, m->pacer.markers + helps);
  }
  return seen;
}

static machine settled(size_t limit, unsigned markers, size_t rate, size_t live) {
  machine m = machine_new(limit, markers);
  run(&m, live / rate + 20 * SECONDS, rate, live);
  return m;
}

static void expect_at_most_twice(outcome seen, size_t live) {
  assert_in_range(seen.peak, live, 2 * live + 40 * MIB);
}

TEST_WITHOUT_HEAP(a_program_that_the_marker_can_keep_up_with_is_never_slowed) {
  for (size_t live = 16 * MIB; live <= 1024 * MIB; live *= 4) {
    machine m = settled(ROOMY, 1, MARKED_PER_TICK / 10, live);
    outcome seen = run(&m, 60 * SECONDS, MARKED_PER_TICK / 10, live);
    assert_true(seen.cycles > 5);
    assert_int_equal(seen.helping_ticks, 0);
    expect_at_most_twice(seen, live);
  }
}

TEST_WITHOUT_HEAP(a_program_that_outruns_the_marker_is_slowed_in_short_slices) {
  for (unsigned markers = 0; markers <= 4; markers++) {
    machine m = settled(ROOMY, markers, 2 * MARKED_PER_TICK, 256 * MIB);
    outcome seen = run(&m, 10 * SECONDS, 2 * MARKED_PER_TICK, 256 * MIB);
    assert_true(seen.helping_ticks > 0);
    assert_in_range(seen.longest_help, 1, 10);
    expect_at_most_twice(seen, 256 * MIB);
  }
}

TEST_WITHOUT_HEAP(a_step_in_the_rate_is_learned_and_overshoots_nothing) {
  machine m = settled(ROOMY, 1, MARKED_PER_TICK / 100, 256 * MIB);
  expect_at_most_twice(run(&m, 5 * SECONDS, MARKED_PER_TICK / 5, 256 * MIB), 256 * MIB);
  assert_int_equal(run(&m, 20 * SECONDS, MARKED_PER_TICK / 5, 256 * MIB).helping_ticks, 0);
}

TEST_WITHOUT_HEAP(the_goal_follows_the_live_data_down_a_step) {
  machine m = settled(ROOMY, 1, MARKED_PER_TICK / 4, 1024 * MIB);
  run(&m, 5 * SECONDS, MARKED_PER_TICK / 4, 32 * MIB);
  expect_at_most_twice(run(&m, 5 * SECONDS, MARKED_PER_TICK / 4, 32 * MIB), 32 * MIB);
}

TEST_WITHOUT_HEAP(a_ramp_in_the_live_data_takes_few_cycles_and_little_extra_memory) {
  for (unsigned markers = 0; markers <= 1; markers++) {
    machine m = machine_new(ROOMY, markers);
    size_t cycles = 0;
    for (size_t live = 8 * MIB; live <= 2048 * MIB; live += 8 * MIB) {
      outcome seen = run(&m, 400, MARKED_PER_TICK / 4, live);
      assert_in_range(seen.peak, 0, 2 * m.live + 40 * MIB);
      cycles += seen.cycles;
    }
    assert_in_range(cycles, 5, 40);
  }
}

TEST_WITHOUT_HEAP(a_ramp_in_the_rate_never_takes_more_memory_than_the_bound) {
  machine m = settled(ROOMY, 1, KIB, 128 * MIB);
  for (size_t rate = KIB; rate < 4 * MARKED_PER_TICK; rate += rate / 16)
    expect_at_most_twice(run(&m, SECONDS, rate, 128 * MIB), 128 * MIB);
}

TEST_WITHOUT_HEAP(bursts_after_silence_stay_within_the_bound) {
  uint64_t random = 1;
  machine m = settled(ROOMY, 1, KIB, 128 * MIB);
  for (size_t burst = 0; burst < 200; burst++) {
    run(&m, random_below(&random, 2 * SECONDS), random_below(&random, KIB), 128 * MIB);
    outcome seen = run(&m, 1 + random_below(&random, SECONDS), 2 * MARKED_PER_TICK, 128 * MIB);
    expect_at_most_twice(seen, 128 * MIB);
  }
}

TEST_WITHOUT_HEAP(near_the_limit_a_program_slows_gradually_and_never_passes_it) {
  for (unsigned markers = 0; markers <= 1; markers++) {
    size_t before = 0;
    for (size_t percent = 40; percent <= 95; percent += 5) {
      size_t live = 512 * MIB / 100 * percent;
      machine m = settled(512 * MIB, markers, MARKED_PER_TICK / 10, live);
      outcome seen = run(&m, 100 * SECONDS, MARKED_PER_TICK / 10, live);
      size_t share = seen.helping_ticks / SECONDS;  // Percent.
      assert_in_range(seen.peak, live, 512 * MIB);
      assert_true(share < 90 && share + 2 >= before && share <= before + 30);
      before = share;
    }
    assert_true(before > 30);
  }
}

TEST_WITHOUT_HEAP(no_report_however_absurd_puts_the_goal_past_the_limit) {
  static const size_t sizes[] = {0, 1, MIB, ROOMY - 1, ROOMY, (size_t)1 << 47};
  static const int64_t times[] = {-1, 0, 1, SECOND, 1000000 * SECOND};
  uint64_t random = 1;
  pacer p = pacer_new(ROOMY, 1);
#define ANY(choices) choices[random_below(&random, COUNT_OF(choices))]
  for (size_t i = 0; i < 100000; i++) {
    cycle_report report = {.marked = size_min(ANY(sizes), ROOMY)};
    report.promoted = ANY(sizes);
    report.program_ns = ANY(times);
    report.marking_ns = llabs(ANY(times));
    pacer_start(&p, ANY(sizes));
    assert_true(p.runway > 0 && p.extension > 0);
    assert_true(pacer_is_behind(&p, p.runway + p.extension, SIZE_MAX));
    pacer_finish(&p, report, NURSERY);
    assert_in_range(p.goal, p.live, ROOMY);
  }
}

// ---- The nursery

static young_report copy_of(const nursery_policy *n, int64_t ns_per_mib) {
  int64_t mib = (int64_t)(n->size / KIB);
  return (young_report){.outcome = YOUNG_COPIED,
                        .allocated = n->size,
                        .pause_ns = mib * ns_per_mib / 1024,
                        .program_ns = mib * MILLISECOND / 1024};
}

TEST_WITHOUT_HEAP(the_nursery_settles_where_its_copy_fits_the_goal) {
  nursery_policy n = nursery_policy_new(ROOMY, MILLISECOND);
  static const int64_t costs[] = {20 * MICROSECOND, 800 * MICROSECOND, 50 * MICROSECOND};
  for (size_t step = 0; step < COUNT_OF(costs); step++) {
    for (size_t i = 0; i < 30; i++) nursery_policy_update(&n, copy_of(&n, costs[step]), ROOMY);
    assert_in_range(copy_of(&n, costs[step]).pause_ns, MILLISECOND / 8, MILLISECOND / 2);
  }
}

TEST_WITHOUT_HEAP(copies_that_keep_failing_waste_little_time_and_are_still_tried) {
  nursery_policy n = nursery_policy_new(ROOMY, MILLISECOND);
  size_t tries = 0;
  for (size_t i = 0; i < 10000; i++) {
    bool copies = nursery_policy_copies(&n);
    young_report report = {.outcome = copies ? YOUNG_OUT_OF_TIME : YOUNG_NOT_TRIED,
                           .allocated = nursery_policy_size(&n),
                           .pause_ns = copies ? MILLISECOND / 2 : 0,
                           .program_ns = MILLISECOND};
    nursery_policy_update(&n, report, ROOMY);
    tries += copies;
  }
  assert_in_range(tries, 20, 600);
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
