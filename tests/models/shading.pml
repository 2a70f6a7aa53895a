/* Threads that find one object at once, as in src/precise/shade.h. Each reads its bits and then sets
 * them, with no claim. The object is on a page that a young cycle is judging, during a full one.
 *
 * The cycle that it belongs to makes it gray, and the other does not.
 *
 * broken: MARK_IS_READ_ONCE OLD_IS_SET_FIRST
 */
bool was_old, old, mark, young_gray, full_gray;

proctype young_marker() {
  if
  :: !old ->
#ifdef OLD_IS_SET_FIRST
     old = true; mark = true;
#else
     mark = true; old = true;
#endif
     young_gray = true
  :: else
  fi
}

proctype full_marker() {
  if
  :: mark -> goto done
  :: else
  fi;
  if
  :: !old -> goto done
  :: else
  fi;
#ifndef MARK_IS_READ_ONCE
  if
  :: mark -> goto done
  :: else
  fi;
#endif
  mark = true;
  full_gray = true;
done:
  skip
}

init {
  if
  :: was_old = true; old = true
  :: skip
  fi;
  atomic { run young_marker(); run young_marker(); run full_marker(); run full_marker() }
  _nr_pr == 1;
  assert(old && mark && full_gray == was_old && young_gray == !was_old)
}
