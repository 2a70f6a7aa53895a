// Making references, queues and ephemerons. What they then do is in precise/lifetime.h.
#include "runtime/runtime.h"

static const ebb_type reference_type = EBB_REF_TYPE(ebb_ref);
static const ebb_type queue_type = {EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, ebb_queue, head)};
static const ebb_type ephemeron_type = {
    EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_ | EBB_TYPE_EPHEMERON_, ebb_ephemeron)};

static bool reference_arguments_hold(thread *t, const ebb_type *type, ebb_strength strength,
                                     void *referent, ebb_queue *queue) {
  if (type != &reference_type && type_check(type) != EBB_OK) return false;
  if (!(type->flags & EBB_TYPE_REF_))
    return !fail(EBB_EINVAL, "ebb_ref_new_as: %s was not made with EBB_REF_TYPE", type_name(type));
  if ((unsigned)strength > EBB_PHANTOM)
    return !fail(EBB_EINVAL, "ebb_ref_new: %d is not an ebb_strength", (int)strength);
  if (!target_of(t, referent, true, "ebb_ref_new") ||
      (queue && !target_of(t, queue, true, "ebb_ref_new")))
    return false;
  return !queue || object_type((word)queue) == &queue_type ||
         !fail(EBB_EINVAL, "ebb_ref_new: %p is not an ebb_queue", (void *)queue);
}

void *ebb_ref_new_as(ebb_thread *self, const ebb_type *type, ebb_strength strength, void *referent,
                     ebb_queue *queue) {
  thread *t = thread_of(self);
  if (!reference_arguments_hold(t, type, strength, referent, queue)) return NULL;
  EBB_ROOTS(self, referent, queue);
  reference *ref = (reference *)(type == &reference_type ? allocate_builtin(t, &reference_type)
                                                         : allocate(t, type, 0));
  if (!ref) return NULL;
  ref->referent = (word)referent;
  ref->queue = (word)queue;
  reference_stamp(lifetime_of(t->heap), ref, strength);
  return ref;
}

ebb_ref *ebb_ref_new(ebb_thread *t, ebb_strength strength, void *referent, ebb_queue *queue) {
  return ebb_ref_new_as(t, &reference_type, strength, referent, queue);
}

ebb_queue *ebb_queue_new(ebb_thread *t) {
  return (ebb_queue *)allocate(thread_of(t), &queue_type, 0);
}

ebb_ephemeron *ebb_ephemeron_new(ebb_thread *t, void *key, void *value) {
  if (!target_of(thread_of(t), key, true, __func__)) return NULL;
  check_call(thread_of(t), value, __func__);
  EBB_ROOTS(t, key, value);
  ebb_ephemeron *e = (ebb_ephemeron *)allocate_builtin(thread_of(t), &ephemeron_type);
  if (e) *e = (ebb_ephemeron){.key = (word)key, .value = (word)value};
  return e;
}
