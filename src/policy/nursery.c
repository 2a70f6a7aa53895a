// The nursery's size. It stays small, and so in cache, until copying costs the program real time;
// it shrinks to keep a copy within its budget. After a copy that was given up, nurseries are
// promoted in place for long enough that the wasted time is a small share.
#include "policy/policy.h"

#define COPY_SHARE 0.45  // Of the program's time.
#define ALWAYS_CHEAP (512 * KIB)
#define NURSERY_LEAST (256 * KIB)
#define NURSERY_FIRST (2 * MIB)
#define NURSERY_MOST (32 * MIB)
#define NURSERY_IN_PLACE (8 * MIB)  // Promoting takes a little time per page.

nursery_policy nursery_policy_new(size_t limit, int64_t pause_goal_ns) {
  size_t largest = size_min(NURSERY_MOST, limit / 4);
  return (nursery_policy){.size = size_min(NURSERY_FIRST, largest),
                          .largest = largest,
                          .ceiling = largest,
                          .copy_budget_ns = pause_goal_ns / 2};  // The rest is for an undo.
}

size_t nursery_policy_size(const nursery_policy *n) {
  return nursery_policy_copies(n) ? n->size : size_min(n->largest, NURSERY_IN_PLACE);
}

// A copy is worth a share of the program's time, or what marking would cost to get rid of half a
// nursery of garbage; much less, if the marker has a core to itself. Failures make tries cheaper.
// A heap at its limit has no room for garbage, so there neither of those applies.
copy_limits nursery_policy_limits(const nursery_policy *n, young_report so_far, const pacer *p,
                                  bool has_spare_core) {
  size_t size = size_max(so_far.allocated, n->size),
         thrift = (has_spare_core || n->failures > 1) && !pacer_is_at_limit(p) ? 4 : 1;
  double program_ns = (double)so_far.program_ns * (double)size / (double)(so_far.allocated + 1);
  double share_ns = program_ns * COPY_SHARE,
         saved_ns = (double)size / 2 * pacer_marking_ns_per_byte(p);
  double worth_ns = (saved_ns > share_ns ? saved_ns : share_ns) / (double)thrift;
  return (copy_limits){size / 4 * 3, size_max(size / 8 / thrift, size_min(size / 4, ALWAYS_CHEAP)),
                       worth_ns < 1e15 ? (int64_t)worth_ns : EBB_FOREVER};
}

static void promote_in_place_for_a_while(nursery_policy *n, int64_t wasted_ns) {
  wasted_ns = time_min(wasted_ns, n->copy_budget_ns);  // Any more was the machine's doing.
  n->in_place_ns = wasted_ns * (INT64_C(3) << n->failures);
  if (n->failures < 5) n->failures++;
}

static void resize_after_copy(nursery_policy *n, young_report report) {
  if (report.pause_ns > n->copy_budget_ns / 3 * 2)
    n->size -= n->size / 4;
  else if (report.allocated < n->size / 2)
    return;  // Cut short, so it says little about a full one.
  else if (report.pause_ns < n->copy_budget_ns / 3 && report.pause_ns * 100 > report.program_ns)
    n->size *= 2;
  if (report.pause_ns < n->copy_budget_ns / 3)
    n->ceiling = size_min(n->ceiling + n->ceiling / 2, n->largest);
  n->failures = 0;
}

void nursery_policy_update(nursery_policy *n, young_report report, size_t room) {
  switch (report.outcome) {
    case YOUNG_COPIED: resize_after_copy(n, report); break;
    case YOUNG_NOT_TRIED: n->in_place_ns -= time_min(n->in_place_ns, report.program_ns); break;
    case YOUNG_MOSTLY_LIVE:
      promote_in_place_for_a_while(n, report.pause_ns);
      n->size *= 4;  // Objects may yet die in a larger one.
      break;
    case YOUNG_OUT_OF_TIME:
    case YOUNG_NO_ROOM:
      n->ceiling = n->size /= 2;
      promote_in_place_for_a_while(n, report.pause_ns);
      break;
  }
  n->ceiling = size_min(size_max(n->ceiling, NURSERY_LEAST), n->largest);
  n->size = size_min(size_max(size_min(n->size, room / 4), NURSERY_LEAST), n->ceiling);
}
