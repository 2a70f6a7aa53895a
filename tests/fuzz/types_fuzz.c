// Any description of a type is refused with a message, or gives objects in which the collector
// follows exactly the slots that were described.
#include <string.h>

#include "fuzz/fuzz.h"

enum { FIELDS_MOST = 8, TRIED_BYTES_MOST = 20000 };

typedef struct {
  const uint8_t *bytes;
  size_t left;
} input;

static size_t take_byte(input *in) { return in->left ? (in->left--, *in->bytes++) : 0; }

// Mostly small and aligned, and sometimes at the edge of a type's range.
static size_t take_size(input *in) {
  size_t form = take_byte(in), value = take_byte(in);
  if (form < 200) return value * 8;
  if (form < 230) return value + (form - 200) * 256;
  return form < 245 ? (UINT64_C(1) << 32) + value - 128 : SIZE_MAX - value;
}

static bool is_slot(const ebb_type_spec *spec, size_t offset) {
  if (spec->shape == EBB_SHAPE_FLEX_REFS && offset >= spec->size) return true;
  if (spec->shape == EBB_SHAPE_ARRAY) offset %= spec->element_size;
  for (size_t i = 0; i < spec->field_count; i++)
    if (spec->fields[i] == offset) return true;
  return false;
}

// Every word holds the same address, so a move shows which the collector takes for slots.
static void try_instance(ebb_thread *t, const ebb_type_spec *spec, const ebb_type *type,
                         size_t length) {
  size_t words = (spec->size + length * spec->element_size) / 8;
  if (words * 8 > TRIED_BYTES_MOST) return;
  node *target = new_node(t, 7);
  void **object = NULL;
  EBB_ROOTS(t, target, object);
  object = ebb_new_flex(t, type, length);
  require(object && ebb_length(object) == length && ebb_type_of(object) == type);
  void *before = target;
  for (size_t i = 0; i < words; i++) object[i] = target;
  compact_everything(t);
  require(target != before && (spec->alignment != 16 || (uintptr_t)object % 16 == 0));
  for (size_t i = 0; i < words; i++) require(object[i] == (is_slot(spec, i * 8) ? target : before));
  void *clone = ebb_clone(t, object);
  require(ebb_same(t, clone, object) == !!spec->is_value);
  require(!spec->is_value || ebb_hash(t, clone) == ebb_hash(t, object));
  require(ebb_verify(t) == EBB_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  input in = {bytes, size};
  size_t fields[FIELDS_MOST], choices = take_byte(&in), length = take_byte(&in);
  ebb_type_spec spec = {.name = choices & 1 ? "fuzzed" : NULL,
                        .is_value = choices & 2,
                        .fields = choices & 4 ? NULL : fields,
                        .field_names = choices & 8 ? "a,, b" : NULL};
  spec.shape = (ebb_shape)(take_byte(&in) % 5);
  spec.alignment = take_byte(&in) % 40;
  spec.size = take_size(&in);
  spec.element_size = take_size(&in);
  spec.field_count = take_byte(&in) % (FIELDS_MOST + 1);
  for (size_t i = 0; i < spec.field_count; i++) fields[i] = take_size(&in);

  ebb_thread *t = open_heap("heap_max=2M gc_threads=0 pause=none");
  const ebb_type *type = ebb_type_new(t, &spec, NULL);
  if (type)
    try_instance(t, &spec, type, spec.element_size ? length : 0);
  else
    require(ebb_error() == EBB_EINVAL && strstr(ebb_error_message(), "type "));
  close_heap(t);
  return 0;
}
