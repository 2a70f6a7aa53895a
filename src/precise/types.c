// Types: checking descriptions, and building them at run time.
#include "precise/object.h"

#include <stdio.h>

#include "os/os.h"

#define TYPE_BYTES_MAX ((size_t)UINT32_MAX)

const ebb_type ebb_refs_type = {.element_size = sizeof(void *),
                                .element_mask = 1,
                                .flags = EBB_TYPE_CHECKED_ | EBB_TYPE_ARRAY_,
                                .field_count = 1,
                                .name = "refs"};
const ebb_type ebb_bytes_type = {
    .element_size = 1, .flags = EBB_TYPE_CHECKED_ | EBB_TYPE_ARRAY_, .name = "bytes"};

static ebb_status bad_type(const ebb_type *type, const char *fault) {
  return fail(EBB_EINVAL, "type %s: %s", type_name(type), fault);
}

ebb_status type_check(const ebb_type *type) {
  if (!type) return fail(EBB_EINVAL, "the type is NULL");
  if (!(type->flags & EBB_TYPE_CHECKED_))
    return bad_type(type,
                    "it was made neither with an EBB_TYPE or EBB_LAYOUT macro nor by ebb_type_new");
  if (type->alignment != 0 && type->alignment != 8 && type->alignment != 16)
    return bad_type(type, "the alignment must be 8 or 16");
  if (type_has_tracer(type) &&
      (type->slot_mask || type->element_mask || (type->flags & EBB_TYPE_REF_)))
    return bad_type(type, "it has both a trace function and reference fields");
  if (type_has_tracer(type) && (type->flags & EBB_TYPE_VALUE_))
    return bad_type(type, "a value is compared by its fields, so it cannot have a trace function");
  if ((type->flags & EBB_TYPE_REF_) &&
      (type->size < sizeof(reference) || (type->slot_mask & ((1U << sizeof(reference) / 8) - 1))))
    return bad_type(type, "a reference type must begin with an ebb_ref");
  return EBB_OK;
}

static int compare_offsets(const void *a, const void *b) {
  uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
  return (x > y) - (x < y);
}

static const char *shape_fault(const ebb_type_spec *spec) {
  if (!is_all_zero(spec->reserved_, sizeof spec->reserved_))
    return "it sets a member that this release does not know, or was not zeroed";
  if ((unsigned)spec->shape > EBB_SHAPE_FLEX_REFS) return "the shape is not an ebb_shape";
  if (spec->size > TYPE_BYTES_MAX || spec->element_size > TYPE_BYTES_MAX)
    return "the size of a struct or element must be under 4 GiB";
  if ((spec->shape == EBB_SHAPE_STRUCT) != (spec->element_size == 0))
    return "element_size must be 0 for a plain struct, and only for that";
  if (spec->shape == EBB_SHAPE_ARRAY && spec->size) return "an array's size must be 0";
  if (spec->shape == EBB_SHAPE_ARRAY && spec->field_count && spec->element_size % 8)
    return "the size of an element with references must be a multiple of 8";
  if (spec->shape == EBB_SHAPE_FLEX_REFS && (spec->element_size != 8 || spec->size % 8))
    return "flexible references must be 8 bytes each, after a size that is a multiple of 8";
  if (spec->field_count && !spec->fields) return "it has a field_count but no fields";
  if (spec->field_count > (spec->shape == EBB_SHAPE_ARRAY ? spec->element_size : spec->size) / 8)
    return "it has more fields than fit in its size";
  if (spec->is_value && spec->shape != EBB_SHAPE_STRUCT) return "a value must be a plain struct";
  return NULL;
}

static ebb_status copy_fields(ebb_type *type, const ebb_type_spec *spec, uint32_t *fields) {
  bool is_array = spec->shape == EBB_SHAPE_ARRAY;
  size_t extent = is_array ? spec->element_size : spec->size, count = spec->field_count;
  uint32_t *sorted = fields + count;
  for (size_t i = 0; i < count; i++) {
    size_t offset = spec->fields[i];
    if (offset % 8 || offset > extent - 8)
      return fail(EBB_EINVAL, "type %s: the field at offset %zu is %s", type_name(type), offset,
                  offset % 8 ? "not aligned to 8 bytes" : "outside the struct");
    sorted[i] = fields[i] = (uint32_t)offset;
    *(is_array ? &type->element_mask : &type->slot_mask) |= UINT64_C(1) << size_min(offset / 8, 63);
  }
  qsort(sorted, count, sizeof *sorted, compare_offsets);
  for (size_t i = 1; i < count; i++)
    if (sorted[i] == sorted[i - 1])
      return fail(EBB_EINVAL, "type %s: the field at offset %u is listed twice", type_name(type),
                  sorted[i]);
  return EBB_OK;
}

ebb_type *type_build(const ebb_type_spec *spec, size_t *bytes) {
  const char *name = spec->name ? spec->name : "(unnamed)", *fault = shape_fault(spec);
  if (fault) {
    fail(EBB_EINVAL, "type %s: %s", name, fault);
    return NULL;
  }
  size_t field_bytes = 2 * spec->field_count * sizeof(uint32_t), name_bytes = strlen(name) + 1;
  size_t names_bytes = spec->field_names ? strlen(spec->field_names) + 2 : 0;
  size_t padding_bytes = spec->padding ? spec->size : 0;
  *bytes = sizeof(ebb_type) + field_bytes + name_bytes + names_bytes + padding_bytes;
  ebb_type *type = malloc(*bytes);
  if (!type) {
    fail(EBB_ENOMEM, "type %s: malloc failed", name);
    return NULL;
  }
  uint32_t *fields = (uint32_t *)(type + 1);
  char *text = (char *)fields + field_bytes, *names = text + name_bytes;
  if (names_bytes) (void)snprintf(names, names_bytes, ",%s", spec->field_names);
  *type = (ebb_type){
      .size = spec->size,
      .element_size = spec->element_size,
      .element_mask = spec->shape == EBB_SHAPE_FLEX_REFS,
      .flags = EBB_TYPE_CHECKED_ | (spec->is_value ? EBB_TYPE_VALUE_ : 0U) |
               (spec->shape == EBB_SHAPE_ARRAY ? EBB_TYPE_ARRAY_ : 0U),
      .field_count = (uint32_t)spec->field_count,
      .name = memcpy(text, name, name_bytes),
      .field_names = names_bytes ? names : NULL,
      .trace = spec->trace,
      .trace_elements = spec->trace_elements,
      .finalizer = spec->finalizer,
      .destructor = spec->destructor,
      .alignment = spec->alignment == 8 ? 0 : spec->alignment,
      .host = spec->host,
      .more_fields = fields,
      .padding = spec->padding ? memcpy(names + names_bytes, spec->padding, padding_bytes) : NULL};
  if (copy_fields(type, spec, fields) == EBB_OK && type_check(type) == EBB_OK) return type;
  free(type);
  return NULL;
}
