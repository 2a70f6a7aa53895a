// The pacer, driven by made-up programs with no heap and no clock. Each tick, a program either
// allocates or, if the pacer says that a cycle is behind, marks.
#include "policy/policy.h"
#include "support/harness.h"

#define TICK (100 * MICROSECOND)
#define MARKED_PER_TICK (200 * KIB)  // By each thread.
#define ROOMY (8192 * MIB)
enum { SECONDS = 10000 };  // In ticks.

typedef struct {
  size_t rate;          // Bytes in a tick.
  size_t kept_percent;  // Of those, how many outlast a young cycle.
  size_t live;          // What the live data grows or drops to.
} program;

typedef struct {
  bool is_running;
  size_t to_mark;
  cycle_report report;
} cycle;

typedef struct {
  pacer pacer;
  size_t live, old, taken, kept;  // The truth. The last two are since the last snapshot.
  size_t judged;                  // What the young cycle has yet to free or promote,
  size_t promoted;                // and what has grown old during the full one.
  int64_t program_ns;
  cycle cycles[CYCLE_KINDS];
} machine;

typedef struct {
  size_t peak, cycles[CYCLE_KINDS];
  size_t helping_ticks, longest_help;
} outcome;

static heap_usage usage_of(const machine *m) {
  size_t occupied = m->old + m->judged + m->taken;
  return (heap_usage){occupied, occupied, m->taken, .full_work = m->cycles[CYCLE_FULL].report.work};
}

static void start_if_due(machine *m) {
  if (m->cycles[CYCLE_YOUNG].is_running) return;
  cycle_kind running = m->cycles[CYCLE_FULL].is_running ? CYCLE_FULL : CYCLE_NONE;
  cycle_kind kind = pacer_cycle_due(&m->pacer, usage_of(m), running);
  if (kind == CYCLE_NONE) return;
  pacer_start(&m->pacer, kind, usage_of(m), m->program_ns);
  m->cycles[kind] = (cycle){true, kind == CYCLE_FULL ? m->live : m->kept, {.allocated = m->taken}};
  *(kind == CYCLE_FULL ? &m->old : &m->judged) += m->taken;
  if (kind == CYCLE_FULL) m->promoted = 0;
  m->taken = m->kept = m->program_ns = 0;
}

// True if that finished it. A full cycle ends only between young ones.
static bool mark_for_a_tick(machine *m, cycle_kind kind, unsigned threads) {
  cycle *c = &m->cycles[kind];
  if (!c->is_running) return false;
  size_t work = size_min(c->to_mark - c->report.work, threads * MARKED_PER_TICK);
  c->report.work += work;
  c->report.work_ns += (int64_t)work * TICK / (int64_t)MARKED_PER_TICK;
  if (c->report.work < c->to_mark || (kind == CYCLE_FULL && m->cycles[CYCLE_YOUNG].is_running))
    return false;
  c->report.survived = c->to_mark + (kind == CYCLE_FULL ? m->promoted : 0);
  m->old = c->report.survived + (kind == CYCLE_FULL ? 0 : m->old);
  m->promoted += c->to_mark;
  m->judged = 0;
  c->is_running = false;
  pacer_finish(&m->pacer, kind, c->report);
  return true;
}

static bool must_help(const machine *m, cycle_kind kind) {
  return m->cycles[kind].is_running &&
         pacer_is_behind(&m->pacer, kind, usage_of(m), m->cycles[kind].report.work);
}

static void allocate_for_a_tick(machine *m, program p) {
  size_t kept = m->live < p.live ? p.rate : p.rate / 100 * p.kept_percent;
  m->taken += p.rate;
  m->kept += kept;
  m->live = size_min(p.live, m->live + kept);
  m->program_ns += TICK;
}

static outcome run(machine *m, size_t ticks, program p) {
  outcome seen = {0};
  for (size_t help = 0; ticks--;) {
    start_if_due(m);
    cycle_kind marked = m->cycles[CYCLE_YOUNG].is_running ? CYCLE_YOUNG : CYCLE_FULL;
    cycle_kind helped = must_help(m, CYCLE_YOUNG)  ? CYCLE_YOUNG
                        : must_help(m, CYCLE_FULL) ? CYCLE_FULL
                                                   : CYCLE_NONE;
    if (helped == CYCLE_NONE) allocate_for_a_tick(m, p);
    help = helped == CYCLE_NONE ? 0 : help + 1;
    seen.helping_ticks += help != 0;
    seen.longest_help = size_max(seen.longest_help, help);
    seen.peak = size_max(seen.peak, usage_of(m).occupied);
    for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
      seen.cycles[kind] +=
          mark_for_a_tick(m, kind, (kind == marked ? m->pacer.markers : 0) + (kind == helped));
  }
  return seen;
}

static machine settled(pacer start, program p) {
  machine m = {.pacer = start};
  run(&m, 4 * p.live / p.rate + 30 * SECONDS, p);
  return m;
}

static void expect_within_the_bound(outcome seen, size_t live) {
  assert_in_range(seen.peak, live, live / 10 * 17 + 20 * MIB);
}

TEST_WITHOUT_HEAP(a_program_that_the_marker_can_keep_up_with_is_hardly_slowed) {
  for (size_t live = 16 * MIB; live <= 1024 * MIB; live *= 4) {
    program p = {MARKED_PER_TICK / 10, 30, live};
    machine m = settled(pacer_new(ROOMY, 1, 0), p);
    outcome seen = run(&m, 60 * SECONDS, p);
    assert_true(seen.cycles[CYCLE_FULL] > 5);
    assert_in_range(seen.helping_ticks, 0, 60 * SECONDS / 100);
    expect_within_the_bound(seen, live);
  }
}

TEST_WITHOUT_HEAP(a_program_whose_objects_stop_surviving_is_soon_let_go_by_a_late_full_cycle) {
  pacer p = pacer_new(ROOMY, 1, 0);
  cycle_report full = {.survived = 1024 * MIB, .work = 3200, .work_ns = SECOND};
  pacer_finish(&p, CYCLE_FULL, full);
  pacer_finish(&p, CYCLE_YOUNG, (cycle_report){.allocated = 64 * MIB, .survived = 64 * MIB});
  p.nursery = 64 * MIB;
  pacer_start(&p, CYCLE_FULL, (heap_usage){2048 * MIB, 2048 * MIB, .taken = 0}, SECOND);
  heap_usage slowed = {2048 * MIB, 2048 * MIB, 16 * MIB, .full_work = 200};
  assert_true(p.runs_young_beside && pacer_is_behind(&p, CYCLE_FULL, slowed, slowed.full_work));
  assert_int_equal(pacer_cycle_due(&p, slowed, CYCLE_FULL), CYCLE_YOUNG);
  assert_in_range(pacer_bytes_to_pay_for(&p, CYCLE_FULL, MIB), MIB - 1, MIB);
  pacer_finish(&p, CYCLE_YOUNG, (cycle_report){.allocated = 2 * MIB, .survived = 64 * KIB});
  assert_in_range(pacer_bytes_to_pay_for(&p, CYCLE_FULL, MIB), 1, MIB / 32);
}

TEST_WITHOUT_HEAP(a_program_that_outruns_the_marker_is_slowed_in_short_slices) {
  for (unsigned markers = 0; markers <= 4; markers++) {
    program p = {2 * MARKED_PER_TICK, 100, 256 * MIB};
    machine m = settled(pacer_new(ROOMY, markers, 0), p);
    outcome seen = run(&m, 10 * SECONDS, p);
    assert_true(seen.helping_ticks > 0);
    assert_in_range(seen.longest_help, 1, 40);
    expect_within_the_bound(seen, p.live);
  }
}

TEST_WITHOUT_HEAP(short_lived_garbage_beside_much_live_data_takes_little_room_and_no_help) {
  program p = {MARKED_PER_TICK, 1, 2048 * MIB};
  machine m = settled(pacer_new(ROOMY, 1, 0), p);
  outcome seen = run(&m, 120 * SECONDS, p);
  assert_true(seen.cycles[CYCLE_FULL] > 2 && seen.cycles[CYCLE_YOUNG] > 1000);
  assert_in_range(seen.peak, p.live, p.live / 100 * 115);
  assert_in_range(seen.helping_ticks, 0, 120 * SECONDS / 50);
}

TEST_WITHOUT_HEAP(young_cycles_that_free_nothing_become_rare_and_come_back_when_they_would) {
  program p = {MARKED_PER_TICK / 4, 100, 64 * MIB};
  machine m = settled(pacer_new(ROOMY, 1, 0), p);
  outcome seen = run(&m, 60 * SECONDS, p);
  assert_true(seen.cycles[CYCLE_YOUNG] * 10 < seen.cycles[CYCLE_FULL]);
  p.kept_percent = 2;
  run(&m, 10 * SECONDS, p);
  seen = run(&m, 60 * SECONDS, p);
  assert_true(seen.cycles[CYCLE_YOUNG] > 10 * seen.cycles[CYCLE_FULL]);
}

TEST_WITHOUT_HEAP(survivors_that_are_too_many_to_retry_bring_the_full_cycle_before_the_goal) {
  pacer p = pacer_new(ROOMY, 1, 0);
  cycle_report full = {.allocated = 100 * MIB, .survived = 244 * MIB, .work_ns = 20 * MILLISECOND};
  pacer_finish(&p, CYCLE_FULL, full);
  pacer_finish(&p, CYCLE_FULL, full);
  p.rate = 3;
  pacer_finish(
      &p, CYCLE_YOUNG,
      (cycle_report){90 * MIB, 90 * MIB, .work_ns = 5 * MILLISECOND, .on_probation = 90 * MIB});
  assert_true(p.probation.pays);
  assert_int_equal(pacer_cycle_due(&p, (heap_usage){p.goal, p.goal, .taken = 48 * MIB}, CYCLE_NONE),
                   CYCLE_FULL);
}

// Each is far cheaper than a full cycle, so a retry looks worth while. But it frees nothing, and
// the snapshot after it is a full one, or has too much to retry.
TEST_WITHOUT_HEAP(young_cycles_that_free_nothing_rest_though_a_retry_was_hoped_for) {
  for (int tries_again = 0; tries_again <= 1; tries_again++) {
    pacer p = pacer_new(ROOMY, 1, 0);
    p.rate = 3;
    cycle_report full = {90 * MIB, 200 * MIB, .work_ns = 50 * MILLISECOND};
    pacer_finish(&p, CYCLE_FULL, full);
    size_t tries = 0, hopes = 0;
    for (int fulls = 0; fulls < 100; fulls++) {
      if (fulls && !p.young.rest) {
        pacer_start_probation(&p, true, 80 * MIB);
        pacer_finish(&p, CYCLE_YOUNG,
                     (cycle_report){80 * MIB, 80 * MIB, .work_ns = 5 * MILLISECOND,
                                    .on_probation = 80 * MIB});
        tries++;
        hopes += p.probation.pays;
        if (tries_again) {
          assert_int_equal(pacer_start_probation(&p, true, 20 * MIB), PROBATION_NONE);
          pacer_finish(&p, CYCLE_YOUNG, (cycle_report){20 * MIB, 20 * MIB, .work_ns = MILLISECOND});
        }
      }
      pacer_start_probation(&p, false, 0);
      pacer_finish(&p, CYCLE_FULL, full);
    }
    assert_int_equal(hopes, tries);
    assert_in_range(tries, 3, 10);
  }
}

TEST_WITHOUT_HEAP(a_retry_that_pays_clears_the_young_cycle_before_it_however_short_it_is) {
  pacer p = pacer_new(ROOMY, 1, 0);
  p.rate = 3;
  cycle_report full = {90 * MIB, 200 * MIB, .work_ns = 50 * MILLISECOND};
  for (int i = 0; i < 2; i++) pacer_finish(&p, CYCLE_FULL, full);
  pacer_finish(
      &p, CYCLE_YOUNG,
      (cycle_report){60 * MIB, 60 * MIB, .work_ns = 5 * MILLISECOND, .on_probation = 60 * MIB});
  assert_true(p.awaits_retry);
  assert_int_equal(pacer_start_probation(&p, true, MIB), PROBATION_RETRY);
  pacer_finish(&p, CYCLE_YOUNG,
               (cycle_report){MIB, .work_ns = MILLISECOND, .freed_by_retry = 60 * MIB});
  assert_false(p.awaits_retry);
  assert_int_equal(p.young.rest, 0);
}

TEST_WITHOUT_HEAP(a_large_heap_has_memory_warmed_past_its_goal_and_a_small_one_hardly_any) {
  for (size_t live = MIB; live <= 4096 * MIB; live *= 4) {
    pacer p = pacer_new(ROOMY, 1, 0);
    pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = live});
    heap_usage now = {.footprint = p.goal + p.goal / 8, .occupied = p.goal + p.goal / 8};
    assert_in_range(pacer_memory_worth_warming(&p, now), live >= 256 * MIB ? 2 * MIB : 0,
                    size_min(live / 100, 4 * MIB));
  }
}

TEST_WITHOUT_HEAP(none_is_warmed_for_a_heap_that_free_cells_have_taken_past_its_goal) {
  pacer p = pacer_new(ROOMY, 1, 0);
  pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = 256 * MIB});
  heap_usage now = {.footprint = p.goal + p.goal / 8, .occupied = p.live};
  assert_int_equal(pacer_memory_worth_warming(&p, now), 0);
}

TEST_WITHOUT_HEAP(a_step_in_the_rate_is_learned_and_overshoots_nothing) {
  program p = {MARKED_PER_TICK / 100, 100, 256 * MIB};
  machine m = settled(pacer_new(ROOMY, 1, 0), p);
  p.rate = MARKED_PER_TICK / 10;
  expect_within_the_bound(run(&m, 5 * SECONDS, p), p.live);
  assert_in_range(run(&m, 20 * SECONDS, p).helping_ticks, 0, 20 * SECONDS / 100);
}

TEST_WITHOUT_HEAP(the_goal_follows_the_live_data_down_a_step) {
  program p = {MARKED_PER_TICK / 4, 50, 1024 * MIB};
  machine m = settled(pacer_new(ROOMY, 1, 0), p);
  p.live = 32 * MIB;
  run(&m, 10 * SECONDS, p);
  expect_within_the_bound(run(&m, 5 * SECONDS, p), p.live);
}

TEST_WITHOUT_HEAP(a_ramp_in_the_live_data_takes_few_full_cycles) {
  for (unsigned markers = 0; markers <= 1; markers++) {
    machine m = {.pacer = pacer_new(ROOMY, markers, 0)};
    size_t cycles = 0;
    while (m.live < 2048 * MIB)
      cycles += run(&m, 100, (program){MARKED_PER_TICK / 4, 100, 4096 * MIB}).cycles[CYCLE_FULL];
    assert_in_range(cycles, 1, 30);
  }
}

TEST_WITHOUT_HEAP(a_heap_near_its_limit_stays_under_it) {
  for (size_t percent = 50; percent <= 90; percent += 20) {
    program p = {MARKED_PER_TICK / 2, 50, 256 * MIB / 100 * percent};
    machine m = settled(pacer_new(256 * MIB, 1, 0), p);
    assert_in_range(run(&m, 10 * SECONDS, p).peak, p.live, 256 * MIB);
  }
}

TEST_WITHOUT_HEAP(headroom_trades_time_for_memory) {
  program p = {MARKED_PER_TICK / 2, 100, 256 * MIB};
  machine tight = settled(pacer_new(ROOMY, 1, 10), p), loose = settled(pacer_new(ROOMY, 1, 300), p);
  outcome small = run(&tight, 20 * SECONDS, p), large = run(&loose, 20 * SECONDS, p);
  assert_in_range(small.peak, p.live, p.live / 100 * 115);
  assert_in_range(large.peak, 3 * p.live, p.live / 100 * 430);
  assert_true(large.helping_ticks * 10 < small.helping_ticks);
}

// ---- The other triggers

TEST_WITHOUT_HEAP(native_memory_stays_in_proportion_to_what_is_live) {
  for (int64_t live = 0; live <= 4096 * (int64_t)MIB; live = 4 * live + 64 * (int64_t)MIB) {
    pacer p = pacer_new(ROOMY, 1, 0);
    external_budget budget = external_budget_after_sweep(&p, live, 0);
    int64_t bytes = live, peak = 0;
    size_t cycles = 0;
    for (uint64_t added = 0; added < 64 * KIB * MIB; added += MIB, bytes += MIB) {
      if (bytes > peak) peak = bytes;
      if (!external_calls_for_full(budget, bytes, added)) continue;
      budget = external_budget_after_sweep(&p, bytes = live, added);
      cycles++;
    }
    assert_in_range(peak, live, live / 10 * 14 + 32 * MIB);
    assert_in_range(cycles, 1, 64 * KIB * MIB / size_max(16 * MIB, (size_t)live / 4));
  }
}

static int64_t time_spent_on_suspicion(size_t bytes_per_period, int64_t cost, int64_t span) {
  past_cycle last = {.cost_ns = cost};
  int64_t spent = 0;
  uint64_t allocated = 0;
  for (int64_t now = 0; now < span; now += IDLE_PERIOD_NS, allocated += bytes_per_period) {
    if (!time_calls_for_full(last, allocated, now)) continue;
    last = (past_cycle){now + cost, cost, allocated, .fruitless = last.fruitless + 1};
    spent += cost;
  }
  return spent;
}

TEST_WITHOUT_HEAP(time_calls_for_full_cycles_at_a_bounded_share_of_a_core) {
  const int64_t hour = 3600 * SECOND;
  assert_in_range(time_spent_on_suspicion(0, SECOND, hour), hour / 200, hour / 100);
  assert_in_range(time_spent_on_suspicion(MIB, SECOND, hour), hour / 200, hour / 100);
  assert_in_range(time_spent_on_suspicion(4096 * MIB, SECOND, hour), hour / 100, hour / 40);
  assert_int_equal(time_spent_on_suspicion(4096 * MIB, SECOND, 10 * SECOND), SECOND);
}

TEST_WITHOUT_HEAP(an_idle_program_is_collected_for_once_it_has_stirred_and_paid) {
  idle_history idle = {.footprint = 1024 * MIB};
  period_report period = {.footprint = 1030 * MIB, .was_idle = true};
  assert_false(idle_collection_is_due(&idle, period, true));
  period.was_active = true;
  assert_false(idle_collection_is_due(&idle, period, false));
  assert_true(idle_collection_is_due(&idle, period, true));
  period.footprint = 1500 * MIB;
  assert_true(idle_collection_is_due(&idle, period, false));
}

TEST_WITHOUT_HEAP(idle_collections_go_on_for_as_long_as_duties_get_fewer) {
  idle_history idle = {0};
  for (size_t duties = 3; duties; duties--) {
    idle = idle_history_after(idle, MIB, duties, duties - 1);
    assert_true(idle.may_have_garbage);
  }
  assert_false(idle_history_after(idle, MIB, 0, 0).may_have_garbage);
  assert_false(idle_history_after(idle, MIB, 1, 0).may_have_garbage);  // It was registered again.
}

// Each tick it allocates, and a cycle takes as many ticks as the live data needs.
TEST_WITHOUT_HEAP(a_heap_with_only_stopped_cycles_stays_within_twice_its_live_data) {
  for (size_t live = 4 * MIB; live <= 1024 * MIB; live *= 4) {
    pacer p = pacer_new(ROOMY, 1, 0);
    size_t taken = 0, peak = 0, cycles = 0;
    cycle_report report = {.survived = live, .work_ns = (int64_t)(live / MARKED_PER_TICK) * TICK};
    for (size_t tick = 0; tick < 20 * SECONDS; tick++, taken += MARKED_PER_TICK) {
      peak = size_max(peak, live + taken);
      if (!pacer_stopped_cycle_is_due(&p, (heap_usage){live + taken, live + taken, .taken = taken}))
        continue;
      report.allocated = taken;
      pacer_finish_stopped(&p, report, (scanned_bytes){.cells = live},
                           (int64_t)(taken / MARKED_PER_TICK) * TICK);
      taken = 0;
      cycles++;
    }
    assert_in_range(peak, live / 10 * 14, 2 * live + 25 * MIB);
    assert_true(cycles > 10);
  }
}

TEST_WITHOUT_HEAP(a_stopped_heap_that_is_growing_takes_short_steps_while_all_survives) {
  pacer p = pacer_new(ROOMY, 1, 0);
  cycle_report report = {.work_ns = SECOND};
  while (p.goal < 1024 * MIB) {
    report.allocated = p.goal - p.live;
    report.survived = p.goal;
    pacer_finish_stopped(&p, report, (scanned_bytes){.cells = report.survived}, TICK);
    assert_in_range(p.goal, p.live + p.live / 5, p.live + p.live / 4 + 16 * MIB);
  }
  report.survived += report.allocated / 3;  // Only a third survives now.
  pacer_finish_stopped(&p, report, (scanned_bytes){.cells = report.survived}, TICK);
  assert_true(p.goal > p.live + p.live / 3 * 2);
}

TEST_WITHOUT_HEAP(every_size_has_the_smallest_class_that_fits_and_wastes_at_most_a_sixteenth) {
  for (size_t bytes = 16; bytes <= CLASS_BYTES_MOST; bytes += 8) {
    unsigned size_class = class_of(bytes);
    assert_in_range(class_bytes(size_class), bytes, bytes + bytes / 16);
    assert_true(size_class < SIZE_CLASSES && class_bytes(size_class - 1) < bytes);
  }
}

static pacer near_the_limit(size_t live) {
  pacer p = pacer_new(320 * MIB, 1, 0);
  pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = live});
  p.rate = 1;
  return p;
}

TEST_WITHOUT_HEAP(a_nurserys_holes_near_the_limit_call_for_no_full_cycle_of_their_own) {
  pacer p = near_the_limit(200 * MIB);
  p.goal = 300 * MIB;
  heap_usage now = {.footprint = p.goal + 10 * MIB, .occupied = 240 * MIB, .taken = 40 * MIB};
  assert_true(pacer_is_fragmented(&p, now));
  assert_int_not_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_FULL);
}

TEST_WITHOUT_HEAP(only_a_growing_heap_a_headroom_past_its_goal_outgrows_evacuation) {
  pacer p = pacer_new(ROOMY, 1, 0);
  pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = 1024 * MIB});
  heap_usage now = {.footprint = p.goal + p.live / 8, .occupied = p.live};
  assert_false(pacer_evacuation_is_urgent(&p, now));
  now.footprint = 2 * p.live;
  assert_true(pacer_evacuation_is_urgent(&p, now));
  p.footprint_at_choice = now.footprint;
  assert_false(pacer_evacuation_is_urgent(&p, now));
}

TEST_WITHOUT_HEAP(evacuation_that_had_no_time_rests_unless_it_is_urgent) {
  pacer p = pacer_new(ROOMY, 1, 0);
  cycle_report full = {.survived = 1024 * MIB};
  pacer_finish(&p, CYCLE_FULL, full);
  heap_usage now = {.footprint = 2 * p.live, .occupied = p.live, .taken = (p.goal - p.live) / 2};
  pacer_finish_evacuation(&p, true);
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_FULL);
  p.footprint_at_choice = now.footprint;
  assert_int_not_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_FULL);
  for (int i = 0; i < 2; i++) pacer_finish(&p, CYCLE_FULL, full);
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_FULL);
}

TEST_WITHOUT_HEAP(near_the_limit_it_is_urgent_while_there_is_still_room) {
  pacer p = pacer_new(1200 * MIB, 1, 0);
  pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = 1024 * MIB});
  heap_usage now = {.footprint = p.limit - MIB, .occupied = p.live};
  assert_true(pacer_evacuation_is_urgent(&p, now));
}

TEST_WITHOUT_HEAP(a_cycle_is_due_before_blocks_run_out_unless_free_cells_serve_instead) {
  pacer p = near_the_limit(200 * MIB);
  p.goal = 300 * MIB;
  p.young.rest = 1;
  p.cycles[CYCLE_FULL].lead = 10 * MIB;
  heap_usage now = {.footprint = 318 * MIB, .occupied = 230 * MIB, .taken = 30 * MIB};
  p.swept = (heap_usage){.footprint = now.footprint, .occupied = 200 * MIB};
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_NONE);
  p.swept.footprint -= now.taken;
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_FULL);
  now.entries = now.taken;
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_NONE);
}

TEST_WITHOUT_HEAP(entries_that_are_freed_do_not_make_a_cycle_due) {
  pacer p = pacer_new(4096 * MIB, 1, 0);
  pacer_finish(&p, CYCLE_FULL, (cycle_report){.survived = 200 * MIB});
  p.young.rest = 1;
  p.swept = (heap_usage){.footprint = 210 * MIB, .occupied = 200 * MIB, .entries = 48 * MIB};
  heap_usage now = {.footprint = 182 * MIB, .occupied = 172 * MIB, .taken = 20 * MIB};
  assert_int_equal(pacer_cycle_due(&p, now, CYCLE_NONE), CYCLE_NONE);
}

TEST_WITHOUT_HEAP(near_the_limit_a_thread_pays_enough_for_the_cycle_to_end_in_time) {
  pacer p = near_the_limit(200 * MIB);
  p.cycles[CYCLE_FULL] = (cycle_history){.work = MIB, .work_ns = 100 * MILLISECOND};
  heap_usage now = {.footprint = 280 * MIB, .occupied = 280 * MIB};
  assert_int_equal(pacer_slices_to_end_in_time(&p, CYCLE_FULL, now, 0), 1);
  now.footprint = now.occupied = p.limit - 4 * MIB;
  size_t slices = pacer_slices_to_end_in_time(&p, CYCLE_FULL, now, MIB / 2);
  assert_in_range(slices * SLICE_NS * (4 * MIB / PACE_BYTES), 50 * MILLISECOND, 100 * MILLISECOND);
}

static bool crawls(size_t live, size_t allocated) {
  pacer p = near_the_limit(live);
  return pacer_is_crawling(&p, (cycle_report){allocated, live, .work_ns = SECOND}, p.limit);
}

TEST_WITHOUT_HEAP(a_program_crawls_only_if_it_is_both_nearly_out_of_room_and_nearly_stopped) {
  assert_true(crawls(305 * MIB, 4 * MIB));
  assert_false(crawls(305 * MIB, 15 * MIB));
  assert_false(crawls(295 * MIB, 4 * MIB));
}

int main(int argc, char **argv) { return run_all_tests(argc, argv); }
