// The allocation profile. The bytes between one thread's samples are drawn from an exponential, and
// its buffer's limit is lowered to the next, so the inline path finds it at no cost.
#ifndef EBB_RECORD_PROFILE_H
#define EBB_RECORD_PROFILE_H

#include "engine/thread.h"
#include "record/intern.h"
#include "record/output.h"

#include "ebb_debug.h"

enum { FRAMES_MOST = 64, PROFILE_TEXT_BYTES = 1024 };

// An address in the C stack, or a frame of the host's. Text is an index into `strings`.
typedef struct {
  word address, function, file, line;
} profile_location;
enum { LAST_WRITTEN };  // A location's value: `times_written`, as it was then.

// Samples that are alike in all of this are counted together. The key ends with its last location.
typedef struct {
  word rate, bytes, type;
  word locations[FRAMES_MOST];
} profile_site;
enum { SAMPLES_TAKEN, SAMPLES_LIVE };  // A site's values. Pruning counts the second down.

typedef struct {
  bool was_started;
  mutex mutex;  // Guards the rest.
  size_t rate;
  uint64_t draws, times_written;
  ebb_frames_fn get_frames;
  void *frames_data;
  intern_table strings, locations, sites;
} profile;

// ---- profile.c

INTERNAL size_t profile_draw_gap(profile *p, size_t rate);  // In bytes, to the next sample.
// The stack is cut at `caller`, a return address. Returns the site's count of live samples, for the
// caller to keep, or NULL.
INTERNAL uint64_t *profile_take_sample(thread *t, const char *type, size_t bytes, word caller);
INTERNAL size_t profile_text(profile *p, const char *text);  // Interns it as valid UTF-8.
INTERNAL double sample_weight(const profile_site *site);     // How many allocations one stands for.
INTERNAL void profile_destroy(profile *p);

// ---- pprof.c

INTERNAL ebb_status pprof_write(profile *p, output *o);  // Closes it.

#endif
