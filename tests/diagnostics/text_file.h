// A file in the working folder for ebb to write, and its text.
#ifndef DIAGNOSTICS_TEXT_FILE_H
#define DIAGNOSTICS_TEXT_FILE_H

#include <stdio.h>
#include <string.h>

#include "support/harness.h"

// Removes the file. The text lasts until the next call.
static inline const char *take_text(const char *path) {
  static char text[1 << 20];
  FILE *file = fopen(path, "r");
  require(file);
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  require(fclose(file) == 0 && remove(path) == 0);
  return text;
}

static inline size_t count_in(const char *text, const char *part) {
  size_t count = 0;
  for (; (text = strstr(text, part)); text++) count++;
  return count;
}

#endif
