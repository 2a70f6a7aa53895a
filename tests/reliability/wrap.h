// Stands in for a function that the linker is told to --wrap, and calls the real one.
#ifndef RELIABILITY_WRAP_H
#define RELIABILITY_WRAP_H

#define REAL(name) __real_##name
#define WRAP(result, name, parameters) \
  result __real_##name parameters;     \
  result __wrap_##name parameters;     \
  result __wrap_##name parameters

#endif
