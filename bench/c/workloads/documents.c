// Trees with parent links are built, edited and walked; the last few stay open.
#include "workload.h"

enum { OPEN = 12, NODES = 30000, DOCUMENTS = 500 };

typedef struct Element {
  struct Element *parent, *first, *next;
  uint8_t *text;
  int64_t weight;
} Element;
TYPE(Element, parent, first, next, text);

static int64_t weigh(const Element *e) {
  int64_t sum = 0;
  for (; e; e = e->next) sum += e->weight + e->text[0] + weigh(e->first);
  return sum;
}

int64_t documents(Thread *t, Job *job) {
  int64_t sum = 0;
  uint64_t r = RANDOM_SEED, open_count = (uint64_t)(OPEN * job->scale);
  Element **open = new_refs(t, open_count), *at = NULL, *root = NULL;
  uint8_t *text = NULL;
  ROOTS(t, open, at, root, text);
  for (int64_t d = 0; d < steps_of(job, DOCUMENTS); d++) {
    root = at = NULL;
    for (int i = 0; i < NODES; i++) {
      size_t length = 8 + next_random(&r) % 40;
      text = memset(new_bytes(t, 96), i, 96);
      sum += text[length];
      text = memset(new_bytes(t, length), i, length);
      Element *e = NEW(t, Element);
      *e = (Element){at, NULL, at ? at->first : NULL, text, i & 15};
      if (at)
        STORE(t, &at->first, e);
      else
        root = at = e;
      if ((r >> 16 & 3) == 0)
        at = e;
      else if ((r >> 16 & 3) == 1 && at->parent)
        at = at->parent;
      gaps_step(&job->gaps, i);
    }
    STORE(t, &open[next_random(&r) % open_count], root);
    if (d % 4) continue;
    sum += weigh(open[next_random(&r) % open_count]);
    gaps_resume(&job->gaps);
  }
  return sum;
}
