// Takes samples. The library links no libm, so the two functions that it needs are series.
#include "inspect/recorder.h"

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

static interned *find_site(profile *p, word object, const sampled_stack *calls) {
  profile_site site = {p->rate,
                       object_bytes(object, header_load(object)),
                       profile_text(p, type_name(object_type(object))),
                       {0}};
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

static void take_sample(thread *t, word object, word caller, ebb_frames_fn get_frames, void *data) {
  profile *p = &t->heap->recorder->profile;
  sampled_stack calls;
  memset(calls.frames, 0, sizeof calls.frames);
  calls.count =
      get_frames ? size_min(get_frames(&t->fast, calls.frames, FRAMES_MOST, data), FRAMES_MOST) : 0;
  calls.is_hosts = calls.count;
  if (!calls.is_hosts) capture_c_stack(&calls, caller);
  pthread_mutex_lock(&p->mutex);
  interned *site = p->rate ? find_site(p, object, &calls) : NULL;
  if (site) site->values[SAMPLES_TAKEN]++;
  pthread_mutex_unlock(&p->mutex);
  if (!site) return;
  spin_lock(&t->lifetime->lock);
  if (entry_add(t, ENTRY_SAMPLE, object, (word)&site->values[SAMPLES_LIVE], 0))
    COUNT(site->values[SAMPLES_LIVE], 1);
  spin_unlock(&t->lifetime->lock);
}

static size_t draw_gap_for(thread *t) {
  uint32_t bits = scramble(COUNT(t->heap->recorder->profile.draws, 1));
  return (size_t)((double)t->sample_rate * negative_log(bits | 1));
}

// The holes that are open were not cut at a sample.
void profile_update_thread(thread *t) {
  buffers_close_holes(t);
  t->sample_rate = PEEK(t->heap->recorder->profile.rate);
  t->is_sampling = t->sample_rate;
  t->draw_gap = draw_gap_for;
  t->until_sample = draw_gap_for(t);
}

void profile_allocation(thread *t, word object, word caller) {
  profile *p = &t->heap->recorder->profile;
  WITHOUT_CANCELLATION;
  int saved = errno;
  t->has_sample = false;
  pthread_mutex_lock(&p->mutex);
  ebb_frames_fn get_frames = p->get_frames;
  void *data = p->frames_data;
  pthread_mutex_unlock(&p->mutex);
  take_sample(t, object, caller, get_frames, data);
  errno = saved;
}

void ebb_profile_sample(ebb_heap *h, size_t rate) {
  profile *p = &h->recorder->profile;
  word first_frame;
  if (rate) os_backtrace(&first_frame, 1);  // Loads the unwinder now, and not in an allocation.
  pthread_mutex_lock(&p->mutex);
  POKE(p->rate, size_min(rate, MIB * MIB));
  POKE(p->was_started, true);
  pthread_mutex_unlock(&p->mutex);
}

void ebb_profile_frames(ebb_heap *h, ebb_frames_fn get_frames, void *data) {
  profile *p = &h->recorder->profile;
  pthread_mutex_lock(&p->mutex);
  p->get_frames = get_frames;
  p->frames_data = data;
  pthread_mutex_unlock(&p->mutex);
}

ebb_status ebb_profile_write(ebb_thread *t, const char *path) {
  profile *p = &thread_of(t)->heap->recorder->profile;
  output o;
  check_call(thread_of(t), NULL, __func__);
  if (!PEEK(p->was_started))
    return fail(EBB_ESTATE,
                "there is no profile: set the option profile, or call ebb_profile_sample");
  if (output_open(&o, path) != EBB_OK) return ebb_error();
  cycle_run(thread_of(t), CAUSE_REQUEST, EBB_FOREVER);
  return pprof_write(p, &o);
}

void profile_destroy(profile *p) {
  intern_destroy(&p->strings);
  intern_destroy(&p->locations);
  intern_destroy(&p->sites);
  pthread_mutex_destroy(&p->mutex);
}
