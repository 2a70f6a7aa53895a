// A byte string that knows its length.
#ifndef BENCH_TEXT_H
#define BENCH_TEXT_H

#include "workload.h"

typedef struct {
  size_t length;
  uint8_t bytes[];
} Text;
FLEX_DATA_TYPE(Text, bytes);

static inline Text *new_text(Thread *t, size_t length) {
  Text *text = NEW_FLEX(t, Text, length);
  text->length = length;
  return text;
}

#endif
