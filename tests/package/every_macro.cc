// Each macro of the headers, to be compiled as strict C++17.
#include <ebb.h>

struct point {
  void *label;
  char kind;
  double x;
};
struct weak_entry {
  ebb_ref key;
  void *value;
};
struct closure {
  void *code;
  void *captured[1];
};

extern const ebb_type types[];
const ebb_type types[] = {
    EBB_TYPE(point),
    EBB_VALUE_TYPE(point, label),
    {EBB_VALUE_LAYOUT(point, label), EBB_DATA(point, kind, x)},
    EBB_ARRAY_TYPE(point, label),
    EBB_FLEX_TYPE(closure, captured, code),
    EBB_FLEX_REFS_TYPE(closure, captured),
    EBB_REF_TYPE(weak_entry, value),
};

void use_roots(ebb_thread *t, point unboxed);
void use_roots(ebb_thread *t, point unboxed) {
  EBB_ROOT_VALUE(t, &types[1], &unboxed);
  closure *c = ebb_new_flex(t, &types[4], 1);
  EBB_ROOTS(t, c);
  ebb_store(t, &c->code, nullptr);
}
