// What libFuzzer calls, once for each input.
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "support/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
