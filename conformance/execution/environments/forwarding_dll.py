"""Writes a 64-bit Windows DLL that has no code, and only forwards one export to another DLL.

The layout follows Microsoft's PE format: the headers, and then one section that holds the export table.
"""

import struct

_BLOCK, _PAGE = 0x200, 0x1000
"""Sections are aligned to a block in the file, and to a page in memory."""


def _export_table(dll: str, export: str, target: str) -> bytes:
    """The loader takes an export for a forwarder because its address lies within this table."""
    addresses, names, ordinals, strings = (_PAGE + offset for offset in (40, 44, 48, 50))
    texts = [text.encode("ascii") + b"\0" for text in (dll, export, target)]
    directory = struct.pack("<12x7I", strings, 1, 1, 1, addresses, names, ordinals)
    export_name = strings + len(texts[0])
    return b"".join([directory, struct.pack("<IIH", export_name + len(texts[1]), export_name, 0), *texts])


def forwarding_dll(dll: str, export: str, target: str) -> bytes:
    """Returns the content of the file `dll`, whose `export` is the function `target`, as in "advapi32.Function"."""
    table = _export_table(dll, export, target)
    headers = [
        struct.pack("<2s58xI", b"MZ", 64),  # the offset of the next header
        struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022),  # x86-64, one section, a DLL
        struct.pack("<H22xQII", 0x20B, 0x180000000, _PAGE, _BLOCK),  # PE32+ with no entry point, and its base address
        struct.pack("<H6xH6xII4xHH", 6, 6, 2 * _PAGE, _BLOCK, 3, 0x160),  # Windows 6, the sizes, a movable image
        struct.pack("<36xIII120x", 16, _PAGE, len(table)),  # 16 data directories, of which the first is the exports'
        struct.pack("<8s4I12xI", b".edata", len(table), _PAGE, _BLOCK, _BLOCK, 0x40000040),  # read-only data
    ]
    return b"".join(headers).ljust(_BLOCK, b"\0") + table.ljust(_BLOCK, b"\0")
