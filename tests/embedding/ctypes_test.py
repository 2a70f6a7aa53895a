"""ctypes_test.py LIBRARY BINDING: drives the shared library through the guide's binding."""

import runpy
import sys
import unittest
from ctypes import c_char_p, c_int, c_size_t, c_void_p

LIBRARY, BINDING = sys.argv[1:3]
YOUNG, COMPACT = 0, 2


class FromPython(unittest.TestCase):
    def setUp(self) -> None:
        binding = runpy.run_path(BINDING)
        self.ebb = binding["load"](LIBRARY)
        self.new_refs = binding["new_refs"]

    def test_objects_move_and_keep_their_references(self) -> None:
        ebb = self.ebb
        heap = ebb.ebb_heap_create_from_text(b"stress=1")
        thread = ebb.ebb_attach(heap)
        outer = self.new_refs(ebb, thread, 10)
        ebb.ebb_length.restype = c_size_t
        before = ebb.ebb_handle_get(thread, outer)
        ebb.ebb_safepoint(c_void_p(thread))
        self.assertNotEqual(ebb.ebb_handle_get(thread, outer), before)
        for i in range(10):
            inner = self.new_refs(ebb, thread, i)
            slot = ebb.ebb_handle_get(thread, outer) + 8 * i
            ebb.ebb_store(thread, slot, ebb.ebb_handle_get(thread, inner))
            ebb.ebb_handle_free(c_void_p(thread), c_void_p(inner))
            ebb.ebb_collect(c_void_p(thread), c_int(COMPACT if i % 2 else YOUNG))

        array = ebb.ebb_handle_get(thread, outer)
        lengths = [ebb.ebb_length(c_void_p.from_address(array + 8 * i)) for i in range(10)]
        self.assertEqual(lengths, list(range(10)))
        self.assertEqual(ebb.ebb_is_heap_pointer(c_void_p(heap), c_void_p(array)), 1)
        self.assertEqual(ebb.ebb_is_heap_pointer(c_void_p(heap), c_void_p(id(self))), 0)
        ebb.ebb_detach(c_void_p(thread))
        ebb.ebb_heap_destroy(c_void_p(heap))

    def test_a_bad_option_is_named(self) -> None:
        self.ebb.ebb_error_message.restype = c_char_p
        self.assertIsNone(self.ebb.ebb_heap_create_from_text(b"colour=blue"))
        self.assertIn(b"colour", self.ebb.ebb_error_message())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
