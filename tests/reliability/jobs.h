// Jobs of any size, each of which checks its own result.
#ifndef RELIABILITY_JOBS_H
#define RELIABILITY_JOBS_H

#include "support/support.h"

void hold_small_objects(ebb_thread *t, size_t bytes);
void hold_one_array(ebb_thread *t, size_t bytes);
void run_many_threads(ebb_thread *t, size_t count);
void pin_many(ebb_thread *t, size_t count);

#endif
