/* Young cycles during a full one, as in src/precise/young.c and barrier.c. A program allocates and
 * rewires objects of one slot each. Each step is atomic here: marking.pml and shading.pml look
 * inside them.
 *
 * Neither cycle frees what the program can reach.
 *
 * broken: SURVIVORS_ARE_NOT_MARKED ONLY_OLD_OBJECTS_DIRTY_CARDS YOUNG_CYCLE_MISSES_OVERWRITTEN
 * broken: FULL_CYCLE_MISSES_OVERWRITTEN NEW_OBJECTS_ARE_JUDGED
 */
#define OBJECTS 4 /* Numbered from 1; 0 is null. Sets of them are bit masks. */
#define BIT(object) (1 << (object))
#define HAS(set, object) ((object) && ((set) & BIT(object)))

byte slot[OBJECTS + 1], hand[2];
byte old, marked, fresh, judged, cards, young_gray, full_gray;
bool young_runs, full_runs;
hidden byte object, i;

inline pick_from(set) {
  if
  :: set & BIT(1) -> object = 1
  :: set & BIT(2) -> object = 2
  :: set & BIT(3) -> object = 3
  :: set & BIT(4) -> object = 4
  fi
}

inline shade_young(target) {
  if
  :: young_runs && HAS(judged & ~old, target) ->
#ifndef SURVIVORS_ARE_NOT_MARKED
     marked = marked | BIT(target);
#endif
     old = old | BIT(target);
     young_gray = young_gray | BIT(target)
  :: else
  fi
}

inline shade_full(target) {
  if
  :: full_runs && HAS(old & ~marked, target) ->
     marked = marked | BIT(target);
     full_gray = full_gray | BIT(target)
  :: else
  fi
}

inline store(holder, value) {
#ifndef YOUNG_CYCLE_MISSES_OVERWRITTEN
  shade_young(slot[holder]);
#endif
#ifndef FULL_CYCLE_MISSES_OVERWRITTEN
  shade_full(slot[holder]);
#endif
#ifdef ONLY_OLD_OBJECTS_DIRTY_CARDS
  cards = cards | (BIT(holder) & old);
#else
  cards = cards | BIT(holder);
#endif
  slot[holder] = value
}

#define IS_THERE(object) (!(object) || HAS(old | fresh | judged, object))
#define IS_WHOLE(object) (IS_THERE(object) && IS_THERE(slot[object]) && IS_THERE(slot[slot[object]]))

init {
  byte turns = 5, young_cycles = 2;
  d_step {
    slot[1] = 2; hand[0] = 1; old = BIT(1) | BIT(2);
    full_runs = true; marked = BIT(1); full_gray = BIT(1)
  }
  if
  :: d_step { slot[2] = 3; fresh = BIT(3); cards = BIT(2) } /* It may have a young object already. */
  :: skip
  fi;
end:
  do
  :: atomic {
       turns -> turns--;
       select (i : 0 .. 1);
       if
       :: hand[i] -> hand[1 - i] = slot[hand[i]]
       :: hand[i] -> store(hand[i], hand[1 - i])
       :: hand[i] -> store(hand[i], 0)
       :: ~(old | fresh | judged) & 30 ->
          pick_from(~(old | fresh | judged));
          fresh = fresh | BIT(object); slot[object] = hand[i]; hand[i] = object
       :: hand[i] = 0
       fi
     }
  :: atomic { /* A young snapshot. */
       young_cycles && !young_runs -> young_cycles--;
       young_runs = true; judged = fresh; fresh = 0;
       young_gray = cards & old; cards = 0;
       shade_young(hand[0]); shade_young(hand[1])
     }
  :: atomic {
       young_gray -> pick_from(young_gray);
       young_gray = young_gray & ~BIT(object);
       shade_young(slot[object])
     }
  :: atomic { /* Its decision. */
       young_runs && !young_gray -> young_runs = false; judged = 0;
#ifdef NEW_OBJECTS_ARE_JUDGED
       fresh = 0;
#endif
       assert(IS_WHOLE(hand[0]) && IS_WHOLE(hand[1]))
     }
  :: atomic {
       full_gray -> pick_from(full_gray);
       full_gray = full_gray & ~BIT(object);
       shade_full(slot[object])
     }
  :: atomic { /* The full cycle's decision and sweep. */
       full_runs && !full_gray && !young_runs -> full_runs = false; old = old & marked;
       assert(IS_WHOLE(hand[0]) && IS_WHOLE(hand[1]))
     }
  od
}
