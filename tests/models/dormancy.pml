/* src/engine/carrier.c and members.c: a thread that pauses pass by while it is dormant.
 *
 * The thread parks and runs again, and a collector pauses and may make it dormant. The thread never
 * runs in a pause, nor with a barrier that a pause has made stale.
 *
 * broken: ASKS_DORMANCY_FIRST WAKES_WITHOUT_CLAIM NEVER_WAKES
 */
#define NONE 0
#define LOCK 1
#define MOVE 2

byte claim;
bool is_running, is_dormant, is_paused, is_stale;

inline wake() {
#ifdef WAKES_WITHOUT_CLAIM
  is_dormant = false; is_stale = false
#else
  atomic { claim == NONE -> claim = LOCK }
  is_dormant = false; is_stale = false;
  claim = NONE
#endif
}

active proctype program() {
  bool is_asked, was_dormant;
end:
  do
  :: is_running = true;
#ifdef ASKS_DORMANCY_FIRST
     was_dormant = is_dormant; is_asked = (claim == MOVE);
#elif defined NEVER_WAKES
     is_asked = (claim == MOVE);
#else
     is_asked = (claim == MOVE); was_dormant = is_dormant;
#endif
     if
     :: is_asked -> is_running = false; claim != MOVE
     :: !is_asked && was_dormant -> is_running = false; wake()
     :: else -> assert(!is_paused && !is_stale); is_running = false
     fi
  od
}

active proctype collector() {
  bool passes_by;
end:
  do
  :: atomic { claim == NONE -> claim = MOVE }
     passes_by = is_dormant;
     passes_by || !is_running;
     is_paused = true;
     if
     :: is_dormant = true; is_stale = true
     :: is_stale = is_stale || passes_by
     fi;
     is_paused = false;
     claim = NONE
  od
}
