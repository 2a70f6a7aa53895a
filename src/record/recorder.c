// Starts and ends what a heap records: by option, by call, with the heap, or with the process.
#include "record/recorder.h"

#include <strings.h>

static bool process_has_recorded;

// A struct or a call may say "off", as text does.
static bool names_a_file(const char *path) { return path && strcasecmp(path, "off") != 0; }

static recorder *lock_readers(ebb_heap *h) {
  mutex_lock(&h->recorder->mutex);
  return h->recorder;
}

static ebb_status unlock_readers(recorder *r, ebb_status status) {
  POKE(r->has_readers, r->log.out.file || r->timeline.out.file || r->listen);
  if (PEEK(r->has_readers)) POKE(process_has_recorded, true);
  mutex_unlock(&r->mutex);
  return status;
}

void ebb_on_event(ebb_heap *h, ebb_event_fn listen, void *data) {
  recorder *r = lock_readers(h);
  r->listen = listen;
  r->listen_data = data;
  unlock_readers(r, EBB_OK);
}

ebb_status ebb_log_to(ebb_heap *h, const char *path) {
  recorder *r = lock_readers(h);
  ebb_status closed = log_close(&r->log, h),
             opened = names_a_file(path) ? log_open(&r->log, path) : EBB_OK;
  return unlock_readers(r, opened != EBB_OK ? opened : closed);
}

ebb_status ebb_timeline_to(ebb_heap *h, const char *path) {
  recorder *r = lock_readers(h);
  ebb_status closed = timeline_close(&r->timeline),
             opened = names_a_file(path) ? timeline_open(&r->timeline, path) : EBB_OK;
  return unlock_readers(r, opened != EBB_OK ? opened : closed);
}

ebb_status ebb_snapshot_on_oom(ebb_heap *h, const char *path) {
  if (path && strlen(path) >= EBB_PATH_MAX)
    return fail(EBB_EINVAL, "the snapshot's path must be under %d bytes", EBB_PATH_MAX);
  recorder *r = lock_readers(h);
  (void)snprintf(r->oom_snapshot, sizeof r->oom_snapshot, "%s", names_a_file(path) ? path : "");
  return unlock_readers(r, EBB_OK);
}

void recorder_take_oom_path(ebb_heap *h, char path[EBB_PATH_MAX]) {
  recorder *r = lock_readers(h);
  memcpy(path, r->oom_snapshot, EBB_PATH_MAX);
  *r->oom_snapshot = 0;
  unlock_readers(r, EBB_OK);
}

static ebb_status start_profile(ebb_heap *h) {
  if (output_open(&h->recorder->last_profile, h->options.profile) != EBB_OK) return ebb_error();
  POKE(process_has_recorded, true);
  ebb_profile_sample(h, h->options.profile_rate ? h->options.profile_rate : EBB_PROFILE_RATE);
  return EBB_OK;
}

ebb_status recorder_create(ebb_heap *h) {
  const ebb_options *options = &h->options;
  if (!(h->recorder = calloc(1, sizeof *h->recorder)))
    return fail(EBB_ENOMEM, "no memory for a heap's bookkeeping");
  events_connect(h);
  ebb_snapshot_on_oom(h, options->oom_snapshot);
  if (*options->profile && names_a_file(options->profile) && start_profile(h) != EBB_OK)
    return fail(ebb_error(), "option profile: %s", ebb_error_message());
  if (*options->timeline && ebb_timeline_to(h, options->timeline) != EBB_OK)
    return fail(ebb_error(), "option timeline: %s", ebb_error_message());
  if (*options->log && ebb_log_to(h, options->log) != EBB_OK)
    return fail(ebb_error(), "option log: %s", ebb_error_message());
  return EBB_OK;
}

// No caller is left to be given the status.
static void complain_unless_ok(ebb_status status) {
  WITHOUT_CANCELLATION;
  if (status != EBB_OK) (void)fprintf(stderr, "ebb: %s\n", ebb_error_message());
}

static void finish_files(ebb_heap *h) {
  complain_unless_ok(ebb_log_to(h, NULL));
  complain_unless_ok(ebb_timeline_to(h, NULL));
  recorder *r = h->recorder;
  if (r->last_profile.file) complain_unless_ok(pprof_write(&r->profile, &r->last_profile));
}

void recorder_destroy(ebb_heap *h) {
  if (!h->recorder) return;
  finish_files(h);
  profile_destroy(&h->recorder->profile);
  free(h->recorder);
}

static bool is_locked(ebb_heap *h) {
  return PEEK(h->recorder->mutex.is_held) || PEEK(h->recorder->profile.mutex.is_held);
}

// After the program's own exit handlers, which may yet use or destroy a heap.
__attribute__((destructor)) static void finish_files_at_exit(void) {
  registry *heaps = registry_get();
  if (!PEEK(process_has_recorded)) return;
  if (os_exit_has_ended_threads()) {  // What they held, nobody will let go of.
    for (world *w = claim_read(&heaps->claim) ? NULL : heaps->first; w; w = w->next)
      if (!is_locked(heap_of_world(w))) finish_files(heap_of_world(w));
    return;
  }
  carrier_hold_still(carrier_current());
  claim_take(&heaps->claim);
  for (world *w = heaps->first; w; w = w->next) finish_files(heap_of_world(w));
  claim_release(&heaps->claim);
  carrier_move_on(carrier_current());
}

// Whether a thread that the fork has lost was holding it. It is free afterwards.
static bool renew_mutex(mutex *m) { return SEQ_SWAP(m->is_held, false); }

// Lines of a log can be mixed, but the other files stay the parent's. What a lost thread may have
// been halfway through changing is left untouched.
void recorder_after_fork(ebb_heap *h) {
  recorder *r = h->recorder;
  bool files_are_torn = renew_mutex(&r->mutex);
  if (files_are_torn) output_abandon(&r->log.out, false);
  output_abandon(&r->timeline.out, !files_are_torn);
  profile *p = &r->profile;
  bool profile_is_torn = renew_mutex(&p->mutex);
  if (profile_is_torn) p->strings = p->locations = p->sites = (intern_table){0};
  output_abandon(&r->last_profile, !profile_is_torn);
}
