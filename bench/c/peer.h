// One source for four ways to manage memory. Define one of:
//
//   USE_EBB           ebb with precise roots
//   USE_CONSERVATIVE  ebb with stacks=conservative, and no EBB_ROOTS
//   USE_BOEHM         link -lgc
//   USE_MALLOC        link -lmimalloc
//
// A workload is written as for ebb, and also releases what it is done with. Whatever a peer does
// not need compiles to nothing. Only ebb and new_refs promise zeroed memory.
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

static inline void *must(void *p) {
  if (!p) fail("out of memory");
  return p;
}

#if defined(USE_BOEHM) || defined(USE_MALLOC)
#include "peer_unmoving.h"
#else
#include "peer_ebb.h"
#endif

#endif
