/* The safepoint handshake of src/mutator/safepoint.c: two threads, and a stopper that pauses twice.
 *
 * No thread touches the heap during a pause, and nobody sleeps or runs on for ever. Each broken
 * variant leaves out a check, or swaps two accesses as a weaker ordering would allow.
 *
 * broken: READS_STOP_FIRST ARMS_BLINDLY SLEEPS_BLINDLY RESUMER_READS_FIRST
 */
#define THREADS 2

bool stop, stopper_sleeps, in_pause, stopper_is_done;
bool is_running[THREADS], limit[THREADS];
byte sleepers, arrivals;
bool asleep[THREADS], stopper_asleep; /* In a futex, whose check and sleep are one step. */

inline announce_parked() {
  is_running[me] = false;
  if
  :: stopper_sleeps -> arrivals++; stopper_asleep = false
  :: else
  fi
}

inline resume() {
  do
  ::
#ifdef READS_STOP_FIRST
     seen = stop; is_running[me] = true;
#else
     is_running[me] = true; seen = stop;
#endif
     if
     :: !seen -> break
     :: else
     fi;
     announce_parked();
     sleepers++;
     do
     :: stop -> asleep[me] = stop; !asleep[me]
     :: else -> break
     od;
     sleepers--
  od;
  limit[me] = true;
#ifndef ARMS_BLINDLY
  if
  :: stop -> limit[me] = false
  :: else
  fi
#endif
}

active [THREADS] proctype thread() {
  byte me = _pid, turn;
  bool seen;
  for (turn : 1 .. 2) {
    resume();
    assert(!in_pause);
    if
    :: skip /* It enters a blocking region, */
    :: skip; (!limit[me] || stopper_is_done) /* or polls until it is asked to stop. */
    fi;
    assert(!in_pause);
    limit[me] = false;
    announce_parked()
  }
}

inline await_parked() {
  do
  :: is_running[i] ->
     count = arrivals;
     stopper_sleeps = true;
#ifndef SLEEPS_BLINDLY
     if
     :: is_running[i] ->
#endif
        stopper_asleep = (arrivals == count); !stopper_asleep
#ifndef SLEEPS_BLINDLY
     :: else
     fi
#endif
     ;
     stopper_sleeps = false
  :: else -> break
  od
}

active proctype stopper() {
  byte i, count, round;
  for (round : 1 .. 2) {
    stop = true;
    for (i : 0 .. THREADS - 1) {
      if
      :: is_running[i] -> limit[i] = false
      :: else
      fi
    }
    for (i : 0 .. THREADS - 1) { await_parked() }
    in_pause = true;
    in_pause = false;
#ifdef RESUMER_READS_FIRST
    count = sleepers; stop = false;
#else
    stop = false; count = sleepers;
#endif
    if
    :: count -> atomic { asleep[0] = false; asleep[1] = false }
    :: else
    fi
  }
  stopper_is_done = true
}
