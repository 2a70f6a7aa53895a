// A set of address ranges, for programs that add and remove one for each of many stacks. It is a
// sorted array with an unsorted tail, and a removed range stays as an empty one for a while.
#include "libgc.h"

static int compare_starts(const void *a, const void *b) {
  word left = ((const range *)a)->from, right = ((const range *)b)->from;
  return (left > right) - (left < right);
}

// Two that begin together become one.
void ranges_sort(range_set *set) {
  if (set->sorted == set->count && !set->emptied) return;
  if (set->sorted < set->count) qsort(set->items, set->count, sizeof(range), compare_starts);
  range *end = set->items;
  for (const range *r = set->items; r < set->items + set->count; r++) {
    if (end > set->items && end[-1].from == r->from)
      end[-1].to = size_max(end[-1].to, r->to);
    else if (r->from < r->to)
      *end++ = *r;
  }
  set->sorted = set->count = (size_t)(end - set->items);
  set->emptied = 0;
}

void ranges_add(range_set *set, word from, word to) {
  if (from >= to) return;
  if (set->count == set->capacity) {
    ranges_sort(set);
    set->capacity = 2 * set->count + 16;
    set->items = must_have(realloc(set->items, set->capacity * sizeof(range)));
  }
  set->items[set->count++] = (range){from, to};
}

static size_t first_from(const range_set *set, word from) {
  size_t low = 0, high = set->sorted;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (set->items[middle].from < from)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void empty_if_within(range_set *set, range *r, word from, word to) {
  if (r->from < from || r->to > to || r->from == r->to) return;
  r->to = r->from;
  set->emptied++;
}

// The tail is kept to where searching it costs about as much as sorting now and then.
void ranges_remove_within(range_set *set, word from, word to) {
  size_t tail = set->count - set->sorted;
  if (tail * tail > 128 * set->count || 2 * set->emptied > set->count) ranges_sort(set);
  for (size_t i = first_from(set, from); i < set->sorted && set->items[i].from < to; i++)
    empty_if_within(set, &set->items[i], from, to);
  for (size_t i = set->sorted; i < set->count; i++) empty_if_within(set, &set->items[i], from, to);
}
