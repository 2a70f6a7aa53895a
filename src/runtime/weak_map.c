// Weak maps: an open-addressed array of ephemerons, placed by their keys' identity hashes.
//
// A cleared or removed ephemeron's place is a tombstone, until a new entry takes it or the array is
// rebuilt or purged. Writers hold the map's monitor. Readers take no lock: a live entry can be
// found at every moment, and a reader that it has moved past searches again.
#include "runtime/runtime.h"

struct ebb_weak_map {
  map_head head;
  size_t entered;    // So far, less those that were removed.
  size_t vacancies;  // Empty places that may be taken before searches grow too long.
  size_t moves;      // Of entries within an array. Atomic.
};

static const ebb_type weak_map_type = {
    EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, ebb_weak_map, head.places)};
static const ebb_type map_places_type = {
    .element_size = sizeof(void *),
    .element_mask = 1,
    .flags = EBB_TYPE_CHECKED_ | EBB_TYPE_ARRAY_ | EBB_TYPE_BUILTIN_,
    .field_count = 1,
    .name = "ebb_weak_map_places"};
static const ebb_type map_entry_type = {
    EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_ | EBB_TYPE_EPHEMERON_, map_entry, map)};

static word key_of(thread *t, ebb_ephemeron *e) {
  return e ? object_in(t->space, weak_read(t, &e->key, false)) : 0;
}

static word place_key(thread *t, ebb_ephemeron **places, size_t i) {
  return key_of(t, ebb_load_acquire(&places[i]));
}

// The key's place, or the empty one where it would go.
static size_t place_for(thread *t, ebb_ephemeron **places, word key, uint32_t hash) {
  size_t mask = ebb_length(places) - 1, i = hash & mask;
  while (ebb_load_acquire(&places[i]) && place_key(t, places, i) != key) i = (i + 1) & mask;
  return i;
}

// The first on a search's way that holds no live entry, or `own` if that comes sooner.
static size_t first_free_place(thread *t, ebb_ephemeron **places, word key, size_t own) {
  size_t mask = ebb_length(places) - 1, i = identity_hash(t, key) & mask;
  while (i != own && place_key(t, places, i)) i = (i + 1) & mask;
  return i;
}

// acquire: whoever sees that an entry has left a place sees that move counted.
static ebb_ephemeron *weak_map_find(thread *t, ebb_weak_map *map, const void *target) {
  ebb_ephemeron **places = ebb_load_acquire(&map->head.places);
  word key = object_in(t->space, (word)target);
  uint32_t hash = 0;
  if (!places || !key || !identity_hash_if_any(t, key, &hash)) return NULL;
  for (;;) {
    size_t moves = LOAD_ACQUIRE(map->moves);
    ebb_ephemeron *e = ebb_load_acquire(&places[place_for(t, places, key, hash)]);
    if (key_of(t, e) == key) return e;
    if (LOAD_ACQUIRE(map->moves) == moves) return NULL;
  }
}

// To the program, keys die at a decision. So those are counted first.
static size_t weak_map_count(thread *t, ebb_weak_map *map) {
  EBB_ROOTS(&t->fast, map);
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    while (has_decided(t->space, kind) && ephemerons_process_some(t, kind)) thread_poll(t);
  return map->entered - PEEK(map->head.cleared);
}

static bool weak_map_rebuild(thread *t, ebb_weak_map *map, size_t length) {
  EBB_ROOTS(&t->fast, map);
  ebb_ephemeron **places = (ebb_ephemeron **)allocate(t, &map_places_type, length);
  if (!places) return false;
  EBB_ROOTS(&t->fast, places);
  // The map stays whole at each poll, where a fork may leave this thread behind.
  size_t filled = 0;
  for (size_t i = 0; map->head.places && i < ebb_length(map->head.places); i++) {
    ebb_ephemeron *e = ebb_load_acquire(&map->head.places[i]);
    word key = key_of(t, e);
    size_t to = key ? identity_hash(t, key) & (length - 1) : 0;
    while (key && places[to]) to = (to + 1) & (length - 1);
    if (key) ebb_store(&t->fast, &places[to], e);
    filled += key != 0;
    if (i % PLACES_PER_POLL == PLACES_PER_POLL - 1) thread_poll(t);
  }
  ebb_store(&t->fast, &map->head.places, places);
  map->vacancies = weak_map_vacancies(length, filled);
  return true;
}

// Moves each entry up to the first free place on its way. `start` is empty.
static void weak_map_close_up(thread *t, ebb_weak_map *map, size_t start) {
  ebb_ephemeron **places = map->head.places;
  EBB_ROOTS(&t->fast, map, places);
  for (size_t step = 1, mask = ebb_length(places) - 1; step <= mask; step++) {
    size_t from = (start + step) & mask;
    word key = place_key(t, places, from);
    size_t to = key ? first_free_place(t, places, key, from) : from;
    if (to != from) {
      ebb_store(&t->fast, &places[to], places[from]);
      STORE_RELEASE(map->moves, map->moves + 1);
      ebb_store(&t->fast, &places[from], map_tombstone());
    }
    if (step % PLACES_PER_POLL == 0) thread_poll(t);
  }
}

// Empties the tombstones that no search has to pass, and needs no memory. Keys die meanwhile, so a
// few stay. It goes backwards, to have seen every entry whose search may pass a place.
static bool weak_map_purge(thread *t, ebb_weak_map *map) {
  ebb_ephemeron **places = map->head.places;
  EBB_ROOTS(&t->fast, map, places);
  size_t mask = ebb_length(places) - 1, start = 0, empty = 1, to_pass = 0;
  while (ebb_load_acquire(&places[start])) start++;
  weak_map_close_up(t, map, start);
  for (size_t step = 1; step <= mask; step++) {
    size_t i = (start - step) & mask;
    word key = place_key(t, places, i);
    if (!key && !to_pass) {
      ebb_store(&t->fast, &places[i], NULL);
      empty++;
    }
    to_pass = size_max(size_less(to_pass, 1), key ? (i - identity_hash(t, key)) & mask : 0);
    if (step % PLACES_PER_POLL == 0) thread_poll(t);
  }
  map->vacancies = weak_map_vacancies_when_short(mask + 1, empty);
  return map->vacancies > 0;
}

// A rebuild is quicker than a purge, but a nearly full heap has no room for a second array. The
// collections that it asks for may find that more keys are dead.
static bool weak_map_make_vacancies(thread *t, ebb_weak_map *map) {
  EBB_ROOTS(&t->fast, map);
  size_t length = WEAK_MAP_PLACES_LEAST, count = weak_map_count(t, map);
  while (length < 2 * (count + 1)) length *= 2;
  if (!map->head.places || map->vacancies) return weak_map_rebuild(t, map, length);
  bool is_short = space_footprint(t->space) + length * WORD_BYTES > space_limit(t->space);
  return (is_short && weak_map_purge(t, map)) || weak_map_rebuild(t, map, length) ||
         weak_map_purge(t, map);
}

static bool weak_map_is_misfit(const ebb_weak_map *map) {
  return !map->vacancies || weak_map_is_oversized(ebb_length(map->head.places),
                                                  map->entered - PEEK(map->head.cleared));
}

static ebb_status weak_map_insert(thread *t, ebb_weak_map *map, void *key, void *value) {
  EBB_ROOTS(&t->fast, map, key, value);
  if (weak_map_is_misfit(map) && !weak_map_make_vacancies(t, map)) return EBB_ENOMEM;
  map_entry *e = (map_entry *)allocate_builtin(t, &map_entry_type);
  if (!e) return EBB_ENOMEM;
  *e = (map_entry){{.key = (word)key, .value = (word)value}, &map->head};
  ebb_ephemeron **places = map->head.places;
  size_t i = first_free_place(t, places, object_in(t->space, (word)key), SIZE_MAX);
  map->vacancies -= !ebb_load_acquire(&places[i]);
  ebb_store(&t->fast, &places[i], &e->ephemeron);
  map->entered++;
  return EBB_OK;
}

ebb_weak_map *ebb_weak_map_new(ebb_thread *t) {
  return (ebb_weak_map *)allocate(thread_of(t), &weak_map_type, 0);
}

ebb_status ebb_weak_map_put(ebb_thread *t, ebb_weak_map *map, void *key, void *value) {
  EBB_ROOTS(t, map, key, value);
  check_call(thread_of(t), value, __func__);
  if (!target_of(thread_of(t), key, true, __func__) || ebb_monitor_enter(t, map) != EBB_OK)
    return ebb_error();
  ebb_ephemeron *e = weak_map_find(thread_of(t), map, key);
  ebb_status status = e ? EBB_OK : weak_map_insert(thread_of(t), map, key, value);
  if (e) ebb_store(t, &e->value, (word)value);
  ebb_monitor_exit(t, map);
  return status;
}

void *ebb_weak_map_get(ebb_thread *t, ebb_weak_map *map, const void *key) {
  check_call(thread_of(t), map, __func__);
  check_call(thread_of(t), key, __func__);
  ebb_ephemeron *e = weak_map_find(thread_of(t), map, key);
  return e ? ebb_ephemeron_value(t, e) : NULL;
}

int ebb_weak_map_remove(ebb_thread *t, ebb_weak_map *map, void *key) {
  check_call(thread_of(t), map, __func__);
  EBB_ROOTS(t, map, key);
  if (ebb_monitor_enter(t, map) != EBB_OK) return 0;
  ebb_ephemeron *e = weak_map_find(thread_of(t), map, key);
  if (e) {
    word object = key_of(thread_of(t), e);
    ebb_ephemeron **places = map->head.places;
    ebb_store(t,
              &places[place_for(thread_of(t), places, object, identity_hash(thread_of(t), object))],
              map_tombstone());
    POKE(e->key, 0);
    ebb_store(t, &e->value, 0);
    map->entered--;
  }
  ebb_monitor_exit(t, map);
  return e != NULL;
}

size_t ebb_weak_map_count(ebb_thread *t, ebb_weak_map *map) {
  check_call(thread_of(t), map, __func__);
  EBB_ROOTS(t, map);
  if (ebb_monitor_enter(t, map) != EBB_OK) return 0;
  size_t count = weak_map_count(thread_of(t), map);
  ebb_monitor_exit(t, map);
  return count;
}

int ebb_weak_map_next(ebb_thread *t, ebb_weak_map *map, size_t *cursor, void **key, void **value) {
  check_call(thread_of(t), map, __func__);
  ebb_ephemeron **places = ebb_load_acquire(&map->head.places);
  while (places && *cursor < ebb_length(places)) {
    ebb_ephemeron *e = ebb_load_acquire(&places[(*cursor)++]);
    void *found = e ? ebb_ephemeron_key(t, e) : NULL;
    void *its_value = found && value ? ebb_ephemeron_value(t, e) : NULL;
    if (!found || !key_of(thread_of(t), e)) continue;  // It may have been removed meanwhile.
    if (key) *key = found;
    if (value) *value = its_value;
    return 1;
  }
  return 0;
}
