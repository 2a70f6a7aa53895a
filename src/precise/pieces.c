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
} piece;

typedef struct {
  piece **pieces;  // Replaced whole when it grows.
} directory;

static void trace_piece(ebb_visitor *v, void *own_piece) {
  piece *p = own_piece;
  v->slot(v, &p->object);
  object_type(p->object)->trace_elements(v, (void *)p->object, p->from, p->to);
}

static const ebb_type piece_type = {.size = sizeof(piece),
                                    .flags = EBB_TYPE_CHECKED_ | EBB_TYPE_BUILTIN_,
                                    .name = "elements",
                                    .trace = trace_piece};
static const ebb_type directory_type = {EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, directory, pieces)};

word directory_of(const space *s, word split_object) {
  entry_table *entries = &((ebb_heap *)((char *)s - offsetof(ebb_heap, space)))->entries;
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

// New pieces from the `first` on. NULL if the heap has no room just now.
static piece **make_pieces(thread *t, word object, size_t first, size_t count) {
  piece **pieces = (piece **)allocate_now(t, &ebb_refs_type, count, false);
  for (size_t i = first; pieces && i < count; i++) {
    if (!(pieces[i] = (piece *)allocate_now(t, &piece_type, 0, false))) return NULL;
    *pieces[i] = (piece){object, i * PIECE_ELEMENTS,
                         i + 1 < count ? (i + 1) * PIECE_ELEMENTS : elements_end(object)};
  }
  return pieces;
}

// The running cycles will not trace the new pieces, so the one that had those elements settles
// them.
static void hand_over_elements(thread *t, word giver, word object, size_t from) {
  object_will_change(t, giver);
  if (barrier_of(t)->logs_stores && !cell_is_new(t->space, giver))
    elements_shade_strongly(t, object, from);
}

static void split(thread *t, word object, size_t count) {
  directory *d = (directory *)allocate_now(t, &directory_type, 0, true);
  if (!d || !(d->pieces = make_pieces(t, object, 0, count))) return;
  hand_over_elements(t, object, object, 0);
  spin_lock(&t->entries->lock);
  if (entry_add(t, ENTRY_PIECES, object, 0, (word)d)) {
    object_fix_in_place(t, object);
    SEQ_OR(*header_of(object), HEADER_SPLIT);
  }
  spin_unlock(&t->entries->lock);
}

static void add_pieces(thread *t, word object, size_t count) {
  piece **before = pieces_of(t, object);
  size_t had = ebb_length(before);
  if (count <= had) return;
  piece **pieces = make_pieces(t, object, had, size_max(count, had + had / 2)),
        *last = before[had - 1];
  if (!pieces) return;
  hand_over_elements(t, (word)last, object, had * PIECE_ELEMENTS);
  last->to = had * PIECE_ELEMENTS;
  memcpy(pieces, before, had * sizeof(word));
  barrier_update(t, (word *)&known_directory_of(t, object)->pieces, (word)pieces);
}

static NOINLINE void cover_with_pieces(thread *t, word object, size_t end) {
  spinlock *lock = &precise_of(t->heap)->changes.adding_pieces;
  size_t count = (end - 1) / PIECE_ELEMENTS + 1;
  BUSY(t);
  spin_lock(lock);
  if (object_is_split(object))
    add_pieces(t, object, count);
  else
    split(t, object, count);
  spin_unlock(lock);
}

void object_split_if_long(thread *t, word new_object) {
  size_t end = elements_end(new_object);
  if (end > EBB_WHOLE_ELEMENTS && end != SIZE_MAX) cover_with_pieces(t, new_object, end);
}

// ---- Changing

void pieces_will_change(thread *t, word split_object) {
  piece **pieces = pieces_of(t, split_object);
  for (size_t i = 0; i < ebb_length(pieces); i++) object_will_change(t, (word)pieces[i]);
}

void ebb_will_change_elements_slow(ebb_thread *self, void *target, size_t from, size_t count) {
  thread *t = thread_of(self);
  word object = (word)target;
  check_call(t, target, "ebb_will_change_elements");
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
  piece **pieces = pieces_of(t, object);
  if (UNLIKELY(end > ebb_length(pieces) * PIECE_ELEMENTS)) {
    cover_with_pieces(t, object, end);
    pieces = pieces_of(t, object);
  }
  size_t last = size_min((end - 1) / PIECE_ELEMENTS, ebb_length(pieces) - 1);
  for (size_t i = size_min(from / PIECE_ELEMENTS, last); i <= last; i++)
    object_will_change(t, (word)pieces[i]);
}
