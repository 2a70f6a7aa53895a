// Any sequence of calls agrees with the model: the input makes the model test's choices.
#include "fuzz/fuzz.h"
#include "reliability/model/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  run_script(bytes, size);
  return 0;
}
