// Starts and ends what a heap records: by option, by call, with the heap, or with the process.
#include "inspect/recorder.h"

static bool process_has_recorded;

static recorder *lock_readers(ebb_heap *h) {
  pthread_mutex_lock(&h->recorder->mutex);
  return h->recorder;
}

static ebb_status unlock_readers(recorder *r, ebb_status status) {
  POKE(r->has_readers, r->log.out.file || r->timeline.out.file || r->listen);
  if (PEEK(r->has_readers)) POKE(process_has_recorded, true);
  pthread_mutex_unlock(&r->mutex);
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
  ebb_status closed = log_close(&r->log, h), opened = path ? log_open(&r->log, path) : EBB_OK;
  return unlock_readers(r, opened != EBB_OK ? opened : closed);
}

ebb_status ebb_timeline_to(ebb_heap *h, const char *path) {
  recorder *r = lock_readers(h);
  ebb_status closed = timeline_close(&r->timeline),
             opened = path ? timeline_open(&r->timeline, path) : EBB_OK;
  return unlock_readers(r, opened != EBB_OK ? opened : closed);
}

ebb_status recorder_create(ebb_heap *h) {
  const ebb_options *options = &h->options;
  if (!(h->recorder = calloc(1, sizeof *h->recorder)))
    return fail(EBB_ENOMEM, "no memory for a heap's bookkeeping");
  pthread_mutex_init(&h->recorder->mutex, NULL);
  events_connect(h);
  if (*options->timeline && ebb_timeline_to(h, options->timeline) != EBB_OK)
    return fail(ebb_error(), "option timeline: %s", ebb_error_message());
  if (*options->log && ebb_log_to(h, options->log) != EBB_OK)
    return fail(ebb_error(), "option log: %s", ebb_error_message());
  return EBB_OK;
}

// No caller is left to be given the status.
static void complain_unless_ok(ebb_status status) {
  if (status != EBB_OK) (void)fprintf(stderr, "ebb: %s\n", ebb_error_message());
}

static void finish_files(ebb_heap *h) {
  complain_unless_ok(ebb_log_to(h, NULL));
  complain_unless_ok(ebb_timeline_to(h, NULL));
}

void recorder_destroy(ebb_heap *h) {
  if (!h->recorder) return;
  finish_files(h);
  pthread_mutex_destroy(&h->recorder->mutex);
  free(h->recorder);
}

// After the program's own exit handlers, which may yet use or destroy a heap.
__attribute__((destructor)) static void finish_files_at_exit(void) {
  registry *heaps = registry_get();
  if (!PEEK(process_has_recorded)) return;
  carrier_hold_still(carrier_current());
  pthread_mutex_lock(&heaps->mutex);
  for (world *w = heaps->first; w; w = w->next) finish_files(heap_of_world(w));
  carrier_move_on(carrier_current());
  pthread_mutex_unlock(&heaps->mutex);
}

// Lines of a log can be mixed, but the other files stay the parent's.
void recorder_after_fork(ebb_heap *h) {
  pthread_mutex_init(&h->recorder->mutex, NULL);
  output_close(&h->recorder->timeline.out);
}
