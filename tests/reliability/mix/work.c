// Counts the collector's work, in slots. The linker sends these calls here.
#include "engine/heap.h"
#include "reliability/mix/mix.h"
#include "reliability/wrap.h"

enum { ENTRY_WORK = 4, BLOCK_WORK = 4, PAUSE_WORK = 100 };

WRAP(void, pacer_finish, (pacer * p, cycle_kind kind, cycle_report report)) {
  size_t swept = report.allocated + (kind == CYCLE_FULL ? report.survived : p->probation.retried);
  tally_add(&tally.work, report.work + swept / BLOCK_BYTES * BLOCK_WORK);
  REAL(pacer_finish)(p, kind, report);
}

WRAP(entry *, entry_cursor_next, (entry_cursor * cursor)) {
  tally_add(&tally.work, ENTRY_WORK);
  return REAL(entry_cursor_next)(cursor);
}

WRAP(entry *, entry_cursor_next_judged, (const entry_table *table, entry_cursor *cursor)) {
  tally_add(&tally.work, ENTRY_WORK);
  return REAL(entry_cursor_next_judged)(table, cursor);
}

// For evacuation and compaction, which update whole objects.
WRAP(void, scan_object, (void *visitor, word object)) {
  tally_add(&tally.work, OBJECT_WORK);
  REAL(scan_object)(visitor, object);
}

WRAP(void, pause_release, (pause_record * p)) {
  FOR_EACH_AWAKE(t, p->owner->world) tally_add(&tally.work, PAUSE_WORK);
  REAL(pause_release)(p);
}
