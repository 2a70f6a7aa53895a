// All that a test file needs. The file defines its tests with the macros of harness.h and ends:
//
//   int main(int argc, char **argv) { return run_all_tests(argc, argv); }
#ifndef SUPPORT_SUPPORT_H
#define SUPPORT_SUPPORT_H

#include "support/child.h"
#include "support/graph.h"
#include "support/harness.h"
#include "support/objects.h"
#include "support/workers.h"

#endif
