// Stands in for a function that the linker is told to --wrap, and calls the real one.
#ifndef RELIABILITY_WRAP_H
#define RELIABILITY_WRAP_H

#ifdef __APPLE__  // Its linker cannot, so the stand-in goes unused.
#define REAL(name) real_##name
#define WRAP(result, name, parameters)              \
  result real_##name parameters __asm__("_" #name); \
  [[maybe_unused]] static result unused_##name parameters
#else
#define REAL(name) __real_##name
#define WRAP(result, name, parameters) \
  result __real_##name parameters;     \
  result __wrap_##name parameters;     \
  result __wrap_##name parameters
#endif

#endif
