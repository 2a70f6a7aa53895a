// The allocation profile. The bytes between one thread's samples are drawn from an exponential, and
// its buffer's limit is lowered to the next, so the inline path finds it at no cost.
#ifndef EBB_INSPECT_PROFILE_H
#define EBB_INSPECT_PROFILE_H

#include "inspect/intern.h"
#include "inspect/output.h"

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
  pthread_mutex_t mutex;  // Guards the rest.
  size_t rate;
  uint64_t draws, times_written;
  ebb_frames_fn get_frames;
  void *frames_data;
  intern_table strings, locations, sites;
} profile;

// ---- profile.c

INTERNAL void profile_update_thread(thread *t);  // The rate has changed.
// For an object whose cell was drawn as a sample. The stack is cut at `caller`, a return address.
INTERNAL void profile_allocation(thread *t, word object, word caller);
INTERNAL size_t profile_text(profile *p, const char *text);  // Interns it as valid UTF-8.
INTERNAL double sample_weight(const profile_site *site);     // How many allocations one stands for.
INTERNAL void profile_destroy(profile *p);

// ---- pprof.c

INTERNAL ebb_status pprof_write(profile *p, output *o);  // Closes it.

#endif
