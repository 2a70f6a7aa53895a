// Takes samples. The library links no libm, so the two functions that it needs are series.
#include "record/recorder.h"

#include <errno.h>

enum { OWN_FRAMES_MOST = 8 };

// -ln(bits / 2^32), for bits above 0.
static double negative_log(uint32_t bits) {
  unsigned power = highest_bit(bits);
  double mantissa = (double)bits / (double)(UINT64_C(1) << power),
         term = (mantissa - 1) / (mantissa + 1), square = term * term, sum = 0;
  for (int i = 1; i < 12; i += 2) {
    sum += term / i;
    term *= square;
  }
  return (32 - power) * 0.6931471805599453 - 2 * sum;
}

// An object is sampled with a chance of 1 - e^-x, which is y / (1 + y) for y = e^x - 1.
double sample_weight(const profile_site *site) {
  double x = (double)site->bytes / (double)site->rate, term = 1, y = 0;
  if (x > 20) return 1;
  for (int i = 1; i < 64; i++) y += term *= x / i;
  return (1 + y) / y;
}

size_t profile_text(profile *p, const char *text) {
  char valid[PROFILE_TEXT_BYTES];
  size_t length = text ? strnlen(text, sizeof valid - 1) : 0;
  if (length) memcpy(valid, text, length);
  valid[length] = 0;
  for (char *c = valid; *c; c += utf8_length(c))
    if (!utf8_length(c)) *c = '?';
  if (!p->strings.items.count) intern_text(&p->strings, "");  // The format wants it first.
  return intern_text(&p->strings, valid);
}

typedef struct {
  ebb_frame frames[FRAMES_MOST];
  word addresses[FRAMES_MOST + OWN_FRAMES_MOST];
  size_t first, count;
  bool is_hosts;
} sampled_stack;

static void capture_c_stack(sampled_stack *calls, word caller) {
  size_t count = os_backtrace(calls->addresses, FRAMES_MOST + OWN_FRAMES_MOST), first = 0;
  while (first < count && calls->addresses[first] != caller) first++;
  if (first == count) {
    calls->addresses[first = 0] = caller;
    count = 1;
  }
  calls->first = first;
  calls->count = size_min(count - first, FRAMES_MOST);
}

static interned *find_site(profile *p, const char *type, size_t bytes, const sampled_stack *calls) {
  profile_site site = {p->rate, bytes, profile_text(p, type), {0}};
  for (size_t i = 0; i < calls->count; i++) {
    const ebb_frame *frame = &calls->frames[i];
    // One byte back from a return address is inside the call.
    profile_location place =
        calls->is_hosts ? (profile_location){0, profile_text(p, frame->function),
                                             profile_text(p, frame->file), (unsigned)frame->line}
                        : (profile_location){.address = calls->addresses[calls->first + i] - 1};
    const interned *location = intern_bytes(&p->locations, &place, sizeof place);
    if (!location) return NULL;
    site.locations[i] = location->index;
  }
  return intern_bytes(&p->sites, &site,
                      offsetof(profile_site, locations) + calls->count * sizeof(word));
}

static void capture_stack(thread *t, profile *p, sampled_stack *calls, word caller) {
  mutex_lock(&p->mutex);
  ebb_frames_fn get_frames = p->get_frames;
  void *data = p->frames_data;
  mutex_unlock(&p->mutex);
  memset(calls->frames, 0, sizeof calls->frames);
  calls->count = get_frames ? get_frames(&t->fast, calls->frames, FRAMES_MOST, data) : 0;
  calls->count = size_min(calls->count, FRAMES_MOST);
  calls->is_hosts = calls->count;
  if (!calls->is_hosts) capture_c_stack(calls, caller);
}

uint64_t *profile_take_sample(thread *t, const char *type, size_t bytes, word caller) {
  profile *p = &t->heap->recorder->profile;
  WITHOUT_CANCELLATION;
  int saved = errno;
  sampled_stack calls;
  capture_stack(t, p, &calls, caller);
  mutex_lock(&p->mutex);
  interned *site = p->rate ? find_site(p, type, bytes, &calls) : NULL;
  if (site) site->values[SAMPLES_TAKEN]++;
  mutex_unlock(&p->mutex);
  errno = saved;
  return site ? &site->values[SAMPLES_LIVE] : NULL;
}

size_t profile_draw_gap(profile *p, size_t rate) {
  return (size_t)((double)rate * negative_log(scramble(COUNT(p->draws, 1)) | 1));
}

void ebb_profile_sample(ebb_heap *h, size_t rate) {
  profile *p = &h->recorder->profile;
  word first_frame;
  if (rate) os_backtrace(&first_frame, 1);  // Loads the unwinder now, and not in an allocation.
  mutex_lock(&p->mutex);
  POKE(p->rate, size_min(rate, MIB * MIB));
  POKE(p->was_started, true);
  mutex_unlock(&p->mutex);
}

void ebb_profile_frames(ebb_heap *h, ebb_frames_fn get_frames, void *data) {
  profile *p = &h->recorder->profile;
  mutex_lock(&p->mutex);
  p->get_frames = get_frames;
  p->frames_data = data;
  mutex_unlock(&p->mutex);
}

void profile_destroy(profile *p) {
  intern_destroy(&p->strings);
  intern_destroy(&p->locations);
  intern_destroy(&p->sites);
}
