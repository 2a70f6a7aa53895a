/* The bell of src/os/wait.h: two waiters, each for a change that a different thread makes.
 *
 * Nobody sleeps for ever. One broken variant sleeps without reading the condition again, one swaps
 * two accesses as a weaker ordering would allow, and two disarm the bell without changing its count
 * or after the wake-up, which is how a flag that says "somebody waits" loses one.
 *
 * broken: SLEEPS_BLINDLY RINGER_READS_FIRST KEEPS_THE_COUNT DISARMS_LATE
 */
byte state; /* Twice the count, plus 1 if it is armed. */
byte changes[2];
bool asleep[2]; /* In the futex, whose check and sleep are one step. */

active [2] proctype waiter() {
  byte me = _pid, armed, wanted;
  for (wanted : 1 .. 2) {
    armed = 0;
    do
    :: changes[me] >= wanted -> break
    :: else ->
       if
       :: !armed ->
          atomic { state = state | 1; armed = state }
#ifdef SLEEPS_BLINDLY
          ; asleep[me] = (state == armed); !asleep[me]; armed = 0
#endif
       :: else -> asleep[me] = (state == armed); !asleep[me]; armed = 0
       fi
    od
  }
}

active [2] proctype ringer() {
  byte round, seen;
  bool wakes;
  for (round : 1 .. 2) {
#ifdef RINGER_READS_FIRST
    seen = state; changes[_pid - 2]++;
#else
    changes[_pid - 2]++; seen = state;
#endif
    atomic {
      wakes = (seen & 1) && state == seen;
#if defined(KEEPS_THE_COUNT)
      state = (wakes -> seen - 1 : state)
#elif !defined(DISARMS_LATE)
      state = state + wakes
#endif
    }
    if
    :: wakes ->
       atomic { asleep[0] = false; asleep[1] = false }
#ifdef DISARMS_LATE
       ; state = (state | 1) + 1
#endif
    :: else
    fi
  }
}
