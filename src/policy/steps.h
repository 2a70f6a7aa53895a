// How much collector work is done at a time. A step is long enough that its fixed cost does not
// show, and short enough that nobody waits long for the lock or the pause that it keeps off.
#ifndef EBB_POLICY_STEPS_H
#define EBB_POLICY_STEPS_H

#include "os/base.h"

// ---- Marking

enum {
  OBJECT_WORK = 4,           // Work is counted in array elements, and an object costs this many.
  WORK_PER_CHECK = 2048,     // Some microseconds, between looks at the clock and for a stop.
  QUEUE_ITEMS = 32,          // Objects being fetched at once. More would wait for each other.
  FETCHED_BYTES_MOST = 256,  // Of each. The processor sees for itself that more will follow.
  ARRAY_SLICE_BYTES = 2048,  // Of a long array, scanned before what they lead to is traced.
  PIECE_ELEMENTS = 128,      // What one store has traced again, against 48 bytes for each piece.
  VISITS_PER_SLOT = 8,  // A trace function makes so many in the time that one recorded slot takes.
  DIRECTORIES_KNOWN = 8,  // Split objects whose pieces a thread finds without a lock.
  SEGMENT_SLICES = 64,    // The part of it that one marker takes, so that several can share it.
  RUN_CARDS = 128,        // Claimed together. All dirty, they take some tens of microseconds.
  SKIPPED_CARDS_MOST = 65536,    // So do this many clean ones.
  WHOLE_CELL_BYTES = 512,        // Of a larger array, only the part on a dirty card is scanned.
  PAGES_CHOSEN_PER_CHECK = 256,  // For evacuation, between looks at the clock.
  STACK_WORDS_PER_STEP = 1024,   // Of sleeping threads' stacks.
  // Some 0.1 ms. Most programs have fewer, and then others may use those threads' variables freely.
  SLEEPER_WORDS_IN_PAUSE = 16384,
  SLEEPER_WORDS_LEAST = 64,  // What each thread counts as besides, for the fetching of its state.
  OVERWRITTEN_MOST = 128,    // Values that the barrier gathers, to test their marks together.
};

// ---- Work that cannot be cut into steps

enum {
  LONG_WORK_SLOTS = 16384,   // Some 50 microseconds of one trace function, or of one copy.
  LONG_OBJECTS_KNOWN = 256,  // One that is forgotten is only traced more often than it need be.
  // By which the heap may pass its bound while pauses wait for such work.
  DEFERRED_HEADROOMS_MOST = 2,
};
// A shorter hold-up is part of the barrier's cost.
#define TRACING_DELAY_LEAST_NS (50 * MICROSECOND)

// ---- Finding a hole

// After so many used cells in a row, it is quicker to count them in runs than to test each.
enum { LONG_RUN_CELLS = 8, COUNTED_CELLS = 32 };

// ---- For each turn of the entries' lock, a few microseconds' worth

enum { ENTRIES_PER_STEP = 128, REFERENCES_PER_STEP = 64 };

// Rescans for pairs that heap_max has left no entries for. A long chain of them would need one for
// each link, so after these they get entries anyway.
enum { UNHEARD_RESCANS_MOST = 3 };

// ---- Weak maps

enum {
  WEAK_MAP_PLACES_LEAST = 8,
  PLACES_PER_POLL = 256,  // Of a rebuild, so that it delays no pause.
};

// How many more of a weak map's places may be filled.
static inline size_t weak_map_vacancies(size_t places, size_t filled) {
  return places / 4 * 3 - filled;
}
// The same with no room for a new array. Too few would not pay for the purge that found them.
static inline size_t weak_map_vacancies_when_short(size_t places, size_t empty) {
  return empty < places / 16 ? 0 : empty / 2;
}
// The spare places save a small map from shrinking after every cycle.
static inline bool weak_map_is_oversized(size_t places, size_t live) {
  return places > 32 * live + 64 * KIB;
}

// ---- Time

// A young cycle with few survivors is over by now. Any other is better done beside the program.
#define WORK_IN_PAUSE_NS (100 * MICROSECOND)
// How long a thread marks for each PACE_BYTES that it takes while a cycle is behind. That is
// several times as long as it takes to fill them, so the cycle catches up.
#define SLICE_NS (200 * MICROSECOND)
#define PACE_BYTES (32 * KIB)
#define DRIVER_STEP_NS MILLISECOND  // For a thread that has nothing to do but finish the cycle.
#define EVACUATION_PAUSE_MOST_NS MILLISECOND  // Even with no goal, since it can wait.
// For the young cycle in a pause of an urgent evacuation. It doubles after each miss.
#define URGENT_YOUNG_NS MILLISECOND
// The program gets to run, but leaves so little to a young cycle that it fits in the next pause.
#define TAKEN_BETWEEN_EVACUATIONS (2 * PACE_BYTES)
#define ZEROED_WHILE_RUNNING_MOST MIB     // More would make a thread late for a pause.
#define MARK_ALONE_NS (30 * MICROSECOND)  // Under libgc. Waking a worker takes about this long.

// The rest of the goal is for stopping, for roots and for bad luck.
static inline int64_t work_within_goal(int64_t pause_goal) { return pause_goal / 2; }

#endif
