// Linked lists of boxed numbers, from 64 cells to a quarter of a million. A step maps one list onto
// the place of another, so there is little that two markers can share.
#include "workload.h"

enum { LISTS = 26, LENGTHS = 13, SHORTEST = 64, MAPS = 900 };

typedef struct {
  int64_t value;
} Box;
DATA_TYPE(Box);

typedef struct Cell {
  struct Cell *next;
  Box *box;
} Cell;
TYPE(Cell, next, box);

// Goes round `source` as often as it takes.
static Cell *map(Thread *t, Job *job, Cell *source, int64_t length) {
  Cell *from = source, *made = NULL;
  Box *box = NULL;
  ROOTS(t, source, from, made, box);
  gaps_resume(&job->gaps);
  for (int64_t i = 0; i < length; i++) {
    box = NEW(t, Box);
    box->value = ((from ? from->box->value : 0) * 3 + i) & 0xffffff;
    Cell *cell = NEW(t, Cell);
    *cell = (Cell){made, box};
    made = cell;
    from = from && from->next ? from->next : source;
    gaps_step(&job->gaps, i);
  }
  return made;
}

int64_t lists(Thread *t, Job *job) {
  int64_t sum = 0, size = LISTS * job->scale;
  uint64_t state = RANDOM_SEED;
  Cell **all = new_refs(t, (size_t)size);
  ROOTS(t, all);
  for (int64_t i = 0; i < steps_of(job, MAPS); i++) {
    int64_t from = below(next_random(&state), size), to = below(next_random(&state), size);
    Cell *made = map(t, job, all[from], (int64_t)SHORTEST << to % LENGTHS);
    sum += made->box->value;
    for (Cell *cell = EXPLICIT_FREE ? all[to] : NULL, *next; cell; cell = next) {
      next = cell->next;
      release(cell->box);
      release(cell);
    }
    STORE(t, &all[to], made);
  }
  return sum;
}
