// Preconditions. Test builds check them; the installed library does not.
#ifndef EBB_BASE_ASSERT_H
#define EBB_BASE_ASSERT_H

#include "os/os.h"

#ifndef EBB_ASSERTIONS
#define EBB_ASSERTIONS 0
#endif

#define ASSERT(condition) \
  (!EBB_ASSERTIONS || (condition) ? (void)0 : die("%s: expected %s", __func__, #condition))

#endif
