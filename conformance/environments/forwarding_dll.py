"""Writes a 64-bit Windows DLL that has no code, and only forwards its exports to one function of another DLL.

The layout follows Microsoft's PE format: the headers, and then one section that holds the export table.
"""

import itertools
import struct
from collections.abc import Sequence

_BLOCK, _PAGE = 0x200, 0x1000
"""Sections are aligned to a block in the file, and to a page in memory."""


def _export_table(dll: str, exports: Sequence[str], target: str) -> bytes:
    """All names lead to one address, which the loader takes for a forwarder because it lies within this table."""
    count, addresses, names = len(exports), _PAGE + 40, _PAGE + 44
    ordinals, strings = names + 4 * count, names + 6 * count
    texts = [text.encode("ascii") + b"\0" for text in (dll, *sorted(exports))]
    own_name, *export_names, forwarder = itertools.accumulate(map(len, texts), initial=strings)
    directory = struct.pack("<12x7I", own_name, 1, 1, count, addresses, names, ordinals)
    lists = struct.pack(f"<{1 + count}I{2 * count}x", forwarder, *export_names)
    return b"".join([directory, lists, *texts, target.encode("ascii") + b"\0"])


def forwarding_dll(dll: str, exports: Sequence[str], target: str) -> bytes:
    """Returns the content of the file `dll`, whose `exports` are all the function `target`, as in "advapi32.Name"."""
    table = _export_table(dll, exports, target)
    headers = [
        struct.pack("<2s58xI", b"MZ", 64),  # the offset of the next header
        struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022),  # x86-64, one section, a DLL
        struct.pack("<H22xQII", 0x20B, 0x180000000, _PAGE, _BLOCK),  # PE32+ with no entry point, and its base address
        struct.pack("<H6xH6xII4xHH", 6, 6, 2 * _PAGE, _BLOCK, 3, 0x160),  # Windows 6, the sizes, a movable image
        struct.pack("<36xIII120x", 16, _PAGE, len(table)),  # 16 data directories, of which the first is the exports'
        struct.pack("<8s4I12xI", b".edata", len(table), _PAGE, _BLOCK, _BLOCK, 0x40000040),  # read-only data
    ]
    return b"".join(headers).ljust(_BLOCK, b"\0") + table.ljust(_BLOCK, b"\0")
