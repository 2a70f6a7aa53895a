// Turns what the collector does into events, and hands each to all who read them.
#include "os/probes.h"
#include "record/recorder.h"

#include <errno.h>

#define LATE_THREAD "waiting for a thread"

static void fire_probe(const ebb_event *e) {
  switch (e->kind) {
    case EBB_EVENT_PAUSE: PROBE(pause, e, e->cause, e->duration_ns, e->bytes_after); break;
    case EBB_EVENT_DELAY: PROBE(delay, e, e->cause, e->duration_ns, e->thread); break;
    case EBB_EVENT_PHASE: PROBE(phase, e, e->cause, e->duration_ns, e->number); break;
    case EBB_EVENT_FULL: PROBE(full, e, e->cause, e->duration_ns, e->live_bytes); break;
    case EBB_EVENT_LATE: PROBE(late, e, e->cause, e->late_ns, e->late_thread); break;
  }
}

static NOINLINE void publish(ebb_heap *h, const ebb_event *e) {
  recorder *r = h->recorder;
  fire_probe(e);
  if (LIKELY(!PEEK(r->has_readers))) return;
  WITHOUT_CANCELLATION;
  int saved = errno;
  mutex_lock(&r->mutex);
  if (r->log.out.file) log_event(&r->log, e, PEEK(h->pause_goal));
  if (r->timeline.out.file) timeline_event(&r->timeline, e, &h->world);
  if (r->listen) r->listen(e, r->listen_data);
  mutex_unlock(&r->mutex);
  errno = saved;
}

static ebb_event event_new(ebb_event_kind kind, const char *cause, int64_t start, int64_t end) {
  return (ebb_event){.kind = kind,
                     .thread = carrier_os_id(carrier_current()),
                     .cause = cause,
                     .start_ns = start,
                     .duration_ns = end - start,
                     .outcome = "",
                     .step = "",
                     .overrun = "",
                     .slow_type = ""};
}

static const char *cause_name(pause_cause cause) {
  switch (cause) {
    case CAUSE_ALLOCATION: return "allocation";
    case CAUSE_PROGRESS: return "next phase";
    case CAUSE_REQUEST: return "request";
    case CAUSE_EXTERNAL: return "external memory";
    case CAUSE_DUTIES: return "finalizers";
    case CAUSE_TIME: return "time";
    case CAUSE_IDLE: return "idle";
    case CAUSE_FULL_HEAP: return "full heap";
    case CAUSE_STRESS: return "stress";
    case CAUSE_INSPECTION: break;
  }
  return INSPECTION;
}

// ---- Full collections. Their events wait for the end of the pause.

static void end_phase(ebb_heap *h, int64_t now) {
  static const char *const names[] = {[PHASE_MARKING] = "marking",
                                      [PHASE_PROCESSING] = "clearing references",
                                      [PHASE_SWEEPING] = "sweeping",
                                      [PHASE_EVACUATING] = "evacuating"};
  recorder *r = h->recorder;
  ebb_event *e = &r->ended[r->ended_count++];
  *e = event_new(EBB_EVENT_PHASE, names[r->phase], r->phase_start, now);
  e->number = r->cycle.number;
  if (r->phase == PHASE_MARKING) r->cycle.mark_ns = e->duration_ns;
}

static void end_cycle(ebb_heap *h, int64_t now) {
  recorder *r = h->recorder;
  ebb_event *e = &r->ended[r->ended_count++];
  *e = r->cycle;
  e->duration_ns = now - e->start_ns;
  e->bytes_after = space_occupied(&h->space);
  e->mark_work_ns = PEEK(h->progress[CYCLE_FULL].work_ns);
  e->live_bytes = PEEK(h->stats.live_bytes);
  e->goal_bytes = h->pacer.goal;
}

static void on_phase(ebb_heap *h) {
  recorder *r = h->recorder;
  int64_t now = os_now();
  if (r->phase == PHASE_IDLE) {
    r->cycle = event_new(EBB_EVENT_FULL, cause_name(h->full.cause), now, now);
    r->cycle.number = h->full.started;
    r->cycle.bytes_before = h->full.bytes_before;
  } else {
    if (r->phase == PHASE_MARKING && h->space.phase == PHASE_IDLE) r->cycle.outcome = "abandoned";
    end_phase(h, now);
  }
  r->phase = h->space.phase;
  r->phase_start = now;
  if (r->phase == PHASE_IDLE) end_cycle(h, now);
}

// ---- Pauses

static const char *step_name(const pause_record *p) {
  const ebb_heap *h = p->owner->heap;
  cycle_phase phase = h->space.phase;
  if (p->compacted) return "compacting";
  if (h->full.started != h->recorder->cycles_before)
    return phase == PHASE_IDLE ? "a whole full collection" : "marking roots";
  if (p->evacuated_pages) return "evacuating";
  if (phase == p->phase_before) return "";
  if (p->phase_before == PHASE_MARKING) return "ending marking";
  return p->phase_before == PHASE_PROCESSING ? "starting the sweep"
         : p->phase_before == PHASE_SWEEPING ? "ending the sweep"
                                             : "ending evacuation";
}

static const char *longest_part(const pause_record *p, const char *step) {
  int64_t stopping = p->stopped - p->start, working = p->end - p->stopped;
  if (p->excuse) return p->excuse;
  if (stopping > working) return LATE_THREAD;
  if (p->cause == CAUSE_INSPECTION) return "inspecting the heap";
  if (p->verifying_ns) return "verifying the heap";
  if (2 * p->young.work_ns > working) return "the young collection";
  return *step ? step : p->phase_before == PHASE_MARKING ? "trying to end marking" : "bookkeeping";
}

static void count_pause_in(ebb_event *cycle, const ebb_event *pause) {
  cycle->pause_count++;
  if (pause->duration_ns > cycle->pause_max_ns) cycle->pause_max_ns = pause->duration_ns;
}

static void on_pause(const pause_record *p) {
  ebb_heap *h = p->owner->heap;
  recorder *r = h->recorder;
  ebb_event e = event_new(EBB_EVENT_PAUSE, cause_name(p->cause), p->start, p->end);
  e.bytes_before = p->bytes_before;
  e.bytes_after = p->bytes_after;
  e.step = step_name(p);
  type_blame blamed = type_blamed_since(h, p->start);
  e.slow_type = blamed.name;
  e.late_ns = h->world.late_ns;
  e.late_thread = e.late_ns ? h->world.late_thread : 0;
  if (e.duration_ns > PEEK(h->pause_goal)) e.overrun = longest_part(p, e.step);
  if (p->young.number) {
    e.number = p->young.number;
    e.outcome = p->young.began_here ? "in one pause" : "beside the program";
    e.allocated_bytes = p->young.allocated;
    e.survived_bytes = p->young.survived;
  }
  publish(h, &e);
  if (event_delays_program(&e)) count_pause_in(&r->cycle, &e);
  for (ebb_event *ended = r->ended; ended < r->ended + r->ended_count; ended++) {
    if (ended->kind == EBB_EVENT_FULL) count_pause_in(ended, &e);
    publish(h, ended);
  }
  r->ended_count = 0;
  r->cycles_before = h->full.started;
}

static void on_delay(ebb_heap *h, delay_cause why, int64_t ns) {
  static const char *const causes[] = {[DELAY_IN_VAIN] = "abandoned stop",
                                       [DELAY_BY_PACING] = "pacing",
                                       [DELAY_BY_FULL_HEAP] = "full heap",
                                       [DELAY_BY_FINALIZERS] = "finalizer backlog",
                                       [DELAY_BY_DESCRIPTORS] = "few descriptors left",
                                       [DELAY_BY_TRACING] = "ebb_will_change",
                                       [DELAY_BY_CLEARING] = "ebb_short_weak_load"};
  int64_t now = os_now();
  ebb_event e = event_new(EBB_EVENT_DELAY, causes[why], now - ns, now);
  type_blame blamed = type_blamed_since(h, e.start_ns);
  if (why == DELAY_BY_PACING || why == DELAY_BY_TRACING) e.slow_type = blamed.name;
  if (why == DELAY_IN_VAIN && h->world.late_ns) {
    e.late_thread = h->world.late_thread;
    e.late_ns = h->world.late_ns;
  }
  if (ns > PEEK(h->pause_goal)) e.overrun = e.late_thread ? LATE_THREAD : e.cause;
  publish(h, &e);
}

static void on_still_waiting(ebb_heap *h) {
  const world *w = &h->world;
  int64_t now = os_now();
  ebb_event e = event_new(EBB_EVENT_LATE, LATE_THREAD, now - w->late_ns, now);
  e.late_thread = w->late_thread;
  e.late_ns = w->late_ns;
  publish(h, &e);
}

void events_connect(ebb_heap *h) {
  static const observer events = {on_phase, on_pause, on_delay, on_still_waiting,
                                  recorder_after_fork};
  h->observer = &events;
}
