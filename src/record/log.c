// The log: a line for each collection and for each missed goal, and a summary at the end.
#include "record/recorder.h"

#include <inttypes.h>

#define LATE_NS MILLISECOND  // A thread that takes longer to stop is named, whatever the goal.

// ---- Percentiles

static size_t bin_of(int64_t ns) {
  unsigned shift = highest_bit((uint64_t)ns | 1U << PAUSE_BIN_BITS) - PAUSE_BIN_BITS;
  return size_min((shift << PAUSE_BIN_BITS) + ((uint64_t)ns >> shift), PAUSE_BINS - 1);
}

static int64_t bin_end(size_t bin) {
  size_t shift = size_less(bin >> PAUSE_BIN_BITS, 1);
  return (int64_t)((bin - (shift << PAUSE_BIN_BITS) + 1) << shift);
}

static void count_pause(event_log *log, const ebb_event *e) {
  log->pauses[bin_of(e->duration_ns)]++;
  log->pause_count++;
  log->pause_total += e->duration_ns;
  log->over_goal += *e->overrun != 0;
  if (e->duration_ns > log->pause_max) log->pause_max = e->duration_ns;
}

// Never too low, and at most 3% too high.
static quantity percentile(const event_log *log, unsigned thousandths) {
  size_t bin = 0;
  for (uint64_t seen = log->pauses[0]; seen * 1000 < log->pause_count * thousandths;)
    seen += log->pauses[++bin];
  return time_text(time_min(bin_end(bin), log->pause_max));
}

// ---- Lines

static void begin_line(event_log *log, int64_t now) {
  int64_t ms = now > log->start ? (now - log->start) / MILLISECOND : 0;
  put(&log->out, "[ebb %" PRId64 ".%03ds] ", ms / 1000, (int)(ms % 1000));
}

static void put_thread(output *o, int id) {
  char name[THREAD_NAME_BYTES];
  os_thread_name(id, name);
  put(o, "thread %d ", id);
  put_quoted(o, name);
}

static void put_heap_sizes(output *o, const ebb_event *e) {
  put(o, "; heap %s -> %s", size_text(e->bytes_before).text, size_text(e->bytes_after).text);
}

static void put_pause(output *o, const ebb_event *e) {
  if (e->number) {
    put(o, "young %" PRIu64 " (%s): %s allocated, %s survived, %s", e->number, e->cause,
        size_text(e->allocated_bytes).text, size_text(e->survived_bytes).text, e->outcome);
  } else {
    put(o, "stop (%s)", e->cause);
  }
  put_heap_sizes(o, e);
  put(o, "; pause %s%s%s", time_text(e->duration_ns).text, *e->step ? ", also " : "", e->step);
}

static void put_full(output *o, const ebb_event *e) {
  put(o, "full %" PRIu64 " (%s): ", e->number, e->cause);
  if (*e->outcome)
    put(o, "%s", e->outcome);
  else
    put(o, "marked in %s (%s of work), %s live, goal %s", time_text(e->mark_ns).text,
        time_text(e->mark_work_ns).text, size_text(e->live_bytes).text,
        size_text(e->goal_bytes).text);
  put_heap_sizes(o, e);
  put(o, "; took %s with %" PRIu64 " pause%s, longest %s", time_text(e->duration_ns).text,
      e->pause_count, e->pause_count == 1 ? "" : "s", time_text(e->pause_max_ns).text);
}

static void put_excuse(output *o, const ebb_event *e, int64_t goal) {
  if (*e->overrun) put(o, "; OVER the goal of %s: %s", time_text(goal).text, e->overrun);
  if (*e->overrun && *e->slow_type) {
    put(o, "; in tracing one ");
    put_quoted(o, e->slow_type);
  }
  if (e->late_ns <= time_min(LATE_NS, goal / 2)) return;
  put(o, "; ");
  put_thread(o, e->late_thread);
  put(o, " took %s%s to reach a safepoint", e->kind == EBB_EVENT_PAUSE ? "" : "over ",
      time_text(e->late_ns).text);
}

void log_event(event_log *log, const ebb_event *e, int64_t goal) {
  output *o = &log->out;
  bool is_young = e->kind == EBB_EVENT_PAUSE && e->number;
  if (event_delays_program(e)) count_pause(log, e);
  log->young_count += is_young;
  log->full_count += e->kind == EBB_EVENT_FULL && !*e->outcome;
  if (o->error || !(is_young || *e->overrun || e->kind >= EBB_EVENT_FULL)) return;
  begin_line(log, e->start_ns + e->duration_ns);
  if (e->kind == EBB_EVENT_PAUSE) {
    put_pause(o, e);
  } else if (e->kind == EBB_EVENT_FULL) {
    put_full(o, e);
  } else if (e->kind == EBB_EVENT_DELAY) {
    put(o, "delay (%s): ", e->cause);
    put_thread(o, e->thread);
    put(o, " was held up for %s", time_text(e->duration_ns).text);
  } else {
    put(o, "waiting: ");
    put_thread(o, e->late_thread);
    put(o, " has not reached a safepoint in %s; it needs ebb_safepoint or ebb_blocking_enter",
        time_text(e->late_ns).text);
  }
  if (e->kind != EBB_EVENT_LATE) put_excuse(o, e, goal);
  put(o, "\n");
  output_flush(o);
}

static void put_summary(event_log *log, ebb_heap *h) {
  output *o = &log->out;
  ebb_stats stats = ebb_heap_stats(h);
  int64_t now = os_now();
  begin_line(log, now);
  put(o,
      "summary: %" PRIu64 " young and %" PRIu64
      " full collections; %s allocated, %s moved, %s live, %s committed\n",
      log->young_count, log->full_count, size_text(stats.allocated_bytes).text,
      size_text(stats.moved_bytes).text, size_text(stats.live_bytes).text,
      size_text(stats.committed_bytes).text);
  begin_line(log, now);
  put(o, "pauses: %" PRIu64 ", %s in all", log->pause_count, time_text(log->pause_total).text);
  put(o, "; median %s, 90%% %s, 99%% %s, 99.9%% %s, longest %s; %" PRIu64 " over the goal\n",
      percentile(log, 500).text, percentile(log, 900).text, percentile(log, 990).text,
      percentile(log, 999).text, time_text(log->pause_max).text, log->over_goal);
}

ebb_status log_open(event_log *log, const char *path) {
  *log = (event_log){.start = os_now(), .pauses = calloc(PAUSE_BINS, sizeof *log->pauses)};
  ebb_status status =
      log->pauses ? output_open(&log->out, path) : fail(EBB_ENOMEM, "malloc failed for the log");
  if (status != EBB_OK) free(log->pauses);
  return status;
}

ebb_status log_close(event_log *log, ebb_heap *h) {
  if (!log->out.file) return EBB_OK;
  if (!log->out.error) put_summary(log, h);
  free(log->pauses);
  return output_close(&log->out);
}
