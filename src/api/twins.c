// The exported twin of every inline function.
#define EBB_INLINE
#include "os/base.h"
