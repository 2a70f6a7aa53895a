// A type with `trace_elements` may have millions of them. Such an object is split: each run of its
// elements gets a small object, a piece, whose trace function visits that run. The barrier, the
// markers and evacuation then deal with pieces as they do with any traced object.
//
//   split object --- entry ---> directory ---> array ---> piece, piece, ... ---> split object
//
// Invariant: an element is visited by one piece, or by its object until that is split. The last
// piece visits all that remain, so a lack of pieces costs only time. A split object never moves.
#include "precise/collect.h"

typedef struct {
  word object;
  size_t from, to;
  uint64_t changed_at;  // See change_until_next_pause.
} piece;

// A stamp is the number of a pause, over a bit for each piece that has been changed since.
enum { STAMP_BITS = 16 };

typedef struct {
  piece **pieces;  // These two are replaced whole when they grow, the stamps first.
  uint64_t *stamps;
  size_t wanted;  // The most pieces that have been asked for. Atomic.
} directory;

static ebb_heap *heap_around(const space *s) {
  return (ebb_heap *)((char *)s - offsetof(ebb_heap, space));
}

static void trace_piece(ebb_visitor *v, void *own_piece) {
  piece *p = own_piece;
  if (p->changed_at == heap_around(v->space)->pause_number) return;
  if (!v->slot(v, &p->object)) return;  // It has been given no elements, or has lost them.
  object_type(p->object)->trace_elements(v, (void *)p->object, p->from, p->to);
}

static const ebb_type piece_type = {.size = sizeof(piece),
                                    .flags = EBB_TYPE_CHECKED_ | EBB_TYPE_BUILTIN_,
                                    .name = "elements",
                                    .trace = trace_piece};
static const ebb_type directory_type = {
    EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, directory, pieces, stamps)};

size_t visits_expected(word object) {
  word header = header_load(object);
  if (header_type(header) == &piece_type) return PIECE_ELEMENTS;
  return type_has_tracer(header_type(header)) && !(header & HEADER_SPLIT)
             ? object_bytes(object, header) / WORD_BYTES
             : 0;
}

word directory_of(const space *s, word split_object) {
  entry_table *entries = &heap_around(s)->entries;
  spin_lock(&entries->lock);
  word found = entry_find(entries, ENTRY_PIECES, split_object, 0)->data;
  spin_unlock(&entries->lock);
  return found;
}

ALWAYS_INLINE directory *known_directory_of(thread *t, word object) {
  struct known_directory *known = &barrier_of(t)->known[scramble(object) % DIRECTORIES_KNOWN];
  if (UNLIKELY(known->object != object || known->pause_number != t->heap->pause_number))
    *known =
        (struct known_directory){object, directory_of(t->space, object), t->heap->pause_number};
  return (directory *)known->directory;
}

// acquire: pairs with barrier_update.
ALWAYS_INLINE piece **pieces_of(thread *t, word object) {
  return LOAD_ACQUIRE(known_directory_of(t, object)->pieces);
}

// ---- Splitting

// New pieces from the `first` on, with no elements yet. NULL if the heap has no room just now.
static piece **make_pieces(thread *t, size_t first, size_t count) {
  // Or each store would take what room there is, fail, and bring on a collection.
  size_t bytes = count * (sizeof(piece) + 2 * WORD_BYTES);
  if (space_footprint(t->space) + 2 * bytes > space_limit(t->space)) return NULL;
  piece **pieces = (piece **)allocate_now(t, &ebb_refs_type, count, false);
  for (size_t i = first; pieces && i < count; i++)
    if (!(pieces[i] = (piece *)allocate_now(t, &piece_type, 0, false))) return NULL;
  return pieces;
}

static uint64_t *make_stamps(thread *t, piece **pieces) {
  size_t count = pieces ? ebb_length(pieces) / STAMP_BITS + 1 : 0;
  return count ? (uint64_t *)allocate_now(t, &ebb_bytes_type, count * sizeof(uint64_t), false)
               : NULL;
}

static void assign_elements(piece **pieces, size_t first, word object) {
  size_t count = ebb_length(pieces);
  for (size_t i = first; i < count; i++)
    *pieces[i] = (piece){.object = object,
                         .from = i * PIECE_ELEMENTS,
                         .to = i + 1 < count ? (i + 1) * PIECE_ELEMENTS : elements_end(object)};
}

// A cycle that is marking would never trace the new pieces, and so not clear their weak slots.
static bool may_give_up_elements(thread *t, word giver) {
  return !barrier_of(t)->logs_stores || cell_is_new(t->space, giver);
}

static void split(thread *t, word object, size_t count) {
  piece **pieces = make_pieces(t, 0, count);
  uint64_t *stamps = make_stamps(t, pieces);
  directory *d = stamps ? (directory *)allocate_now(t, &directory_type, 0, true) : NULL;
  if (!d) return;
  *d = (directory){.stamps = stamps, .pieces = pieces};
  object_will_change(t, object);
  spin_lock(&t->entries->lock);
  bool has_entry = entry_add(t, ENTRY_PIECES, object, 0, (word)d);
  if (has_entry) object_fix_in_place(t, object);
  spin_unlock(&t->entries->lock);
  if (!has_entry) return;
  assign_elements(pieces, 0, object);
  SEQ_OR(*header_of(object), HEADER_SPLIT);
}

static void add_pieces(thread *t, word object, size_t count) {
  directory *d = known_directory_of(t, object);
  size_t had = ebb_length(d->pieces);
  piece *last = d->pieces[had - 1];
  if (count <= had || !may_give_up_elements(t, (word)last)) return;
  piece **pieces = make_pieces(t, had, size_max(count, had + had / 2));
  uint64_t *stamps = make_stamps(t, pieces);
  POKE(d->wanted, 0);  // If there was no room, fewer may do next time.
  if (!stamps) return;
  object_will_change(t, (word)last);
  last->to = had * PIECE_ELEMENTS;
  memcpy(pieces, d->pieces, had * sizeof(word));
  assign_elements(pieces, had, object);
  barrier_update(t, (word *)&d->stamps, (word)stamps);
  barrier_update(t, (word *)&d->pieces, (word)pieces);
}

// What cannot be done now is done by a later call.
static NOINLINE void cover_with_pieces(thread *t, word object, size_t end) {
  spinlock *lock = &precise_of(t->heap)->changes.adding_pieces;
  size_t count = (end - 1) / PIECE_ELEMENTS + 1;
  word giver = object;
  if (object_is_split(object)) {
    size_t *wanted = &known_directory_of(t, object)->wanted;
    POKE(*wanted, count = size_max(count, PEEK(*wanted)));
    piece **pieces = pieces_of(t, object);
    giver = (word)pieces[ebb_length(pieces) - 1];
  }
  if (!may_give_up_elements(t, giver)) return;
  BUSY(t);
  long_copy_begin(t, count);
  spin_lock(lock);
  if (object_is_split(object))
    add_pieces(t, object, count);
  else
    split(t, object, count);
  spin_unlock(lock);
  long_copy_end(t, count);
}

void object_split_if_long(thread *t, word new_object) {
  size_t end = elements_end(new_object);
  if (end > EBB_WHOLE_ELEMENTS && end != SIZE_MAX) cover_with_pieces(t, new_object, end);
}

// ---- Changing

// In a big array each look at a piece is a cache miss, so the stamps say which need none. Two
// threads may lose each other's bits, which costs only a second look.
ALWAYS_INLINE void piece_will_change(thread *t, const directory *d, piece *const *pieces,
                                     size_t i) {
  uint64_t *stamp = &LOAD_ACQUIRE(d->stamps)[i / STAMP_BITS], bit = bit_of(i % STAMP_BITS);
  // acquire: pairs with the store below, as in ebb_will_change.
  uint64_t seen = LOAD_ACQUIRE(*stamp), now = t->heap->pause_number << STAMP_BITS;
  if ((seen ^ now) >> STAMP_BITS) seen = now;
  if (seen & bit) return;
  change_until_next_pause(t, (word)pieces[i], &pieces[i]->changed_at);
  STORE_RELEASE(*stamp, seen | bit);
}

static NOINLINE void run_will_change(thread *t, piece *const *run, size_t count) {
  long_copy_begin(t, count * PIECE_ELEMENTS);
  for (size_t i = 0; i < count; i++) object_will_change(t, (word)run[i]);
  long_copy_end(t, count * PIECE_ELEMENTS);
}

void pieces_will_change(thread *t, word split_object) {
  piece **pieces = pieces_of(t, split_object);
  run_will_change(t, pieces, ebb_length(pieces));
}

void ebb_will_change_elements_slow(ebb_thread *self, void *target, size_t from, size_t count) {
  thread *t = thread_of(self);
  word object = (word)target;
  check_call(t, target, "ebb_will_change_elements");
  if (!space_contains(t->space, object)) return;
  size_t length = elements_end(object), end = from + count;
  if (UNLIKELY(end < from || end > length) && object_type(object)->trace_elements)
    die("ebb_will_change_elements was given %zu elements from %zu, which %s %p does not have",
        count, from, type_name(object_type(object)), target);
  if (!count) return;
  if (!object_is_split(object)) {
    size_t extent = length == SIZE_MAX ? end : length;
    if (extent > EBB_WHOLE_ELEMENTS && object_type(object)->trace_elements)
      cover_with_pieces(t, object, extent);
    if (!object_is_split(object)) {
      object_will_change(t, object);
      return;
    }
  }
  const directory *d = known_directory_of(t, object);
  if (UNLIKELY(end > ebb_length(LOAD_ACQUIRE(d->pieces)) * PIECE_ELEMENTS))
    cover_with_pieces(t, object, end);
  piece **pieces = LOAD_ACQUIRE(d->pieces);
  size_t last = size_min((end - 1) / PIECE_ELEMENTS, ebb_length(pieces) - 1);
  size_t first = size_min(from / PIECE_ELEMENTS, last);
  if (first == last)
    piece_will_change(t, d, pieces, first);
  else
    run_will_change(t, pieces + first, last - first + 1);
}

// Every piece is changing by then, so no tracer reads it.
void ebb_will_shrink(ebb_thread *self, void *target, size_t count) {
  thread *t = thread_of(self);
  word object = (word)target;
  ebb_will_change(self, target);
  if (!space_contains(t->space, object) || !object_is_split(object) ||
      elements_end(object) != SIZE_MAX)
    return;
  BUSY(t);
  directory *d = known_directory_of(t, object);
  size_t had = ebb_length(d->pieces), left = count / PIECE_ELEMENTS + 1;
  piece **pieces = left < had ? (piece **)allocate_now(t, &ebb_refs_type, left, false) : NULL;
  POKE(d->wanted, 0);
  if (!pieces) return;
  memcpy(pieces, d->pieces, left * sizeof(word));
  pieces[left - 1]->to = SIZE_MAX;
  for (size_t i = left; i < had; i++) d->pieces[i]->object = 0;
  // The program may keep some elements after all, and their weak slots are now this piece's.
  for (cycle_kind kind = 0; kind < CYCLE_KINDS; kind++)
    if (cycle_is_marking(t->heap, kind) && !cell_is_new(t->space, (word)pieces[left - 1]))
      chore_add(t->space, chore_of(CHORE_UNLISTED_YOUNG, kind),
                page_at(t->space, (word)pieces[left - 1]));
  barrier_update(t, (word *)&d->pieces, (word)pieces);
}
