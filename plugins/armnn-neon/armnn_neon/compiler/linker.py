"""Links the ELF object of one function into an image, for x86-64 or AArch64."""

import struct
from typing import NamedTuple

from armnn_neon.runtime.images import ALIGNMENT, Image

# An import is called through a stub: a jump to the address in the 8 bytes that follow it.
_STUBS = {
    62: struct.pack("<BBi2x8x", 0xFF, 0x25, 2),  # EM_X86_64: jmp [rip + 2]
    183: struct.pack("<II8x", 0x58000050, 0xD61F0200),  # EM_AARCH64: ldr x16, .+8; br x16
}
_SYMBOL_TABLE, _RELOCATIONS = 2, 4
_WRITABLE, _EXECUTABLE = 1, 4

_RELATIVE_32 = (2, 4, 261)  # R_X86_64_PC32, R_X86_64_PLT32, R_AARCH64_PREL32
_BRANCH_26 = (282, 283)  # R_AARCH64_JUMP26, R_AARCH64_CALL26
_PAGE = 275  # R_AARCH64_ADR_PREL_PG_HI21
# R_AARCH64_ADD_ABS_LO12_NC and R_AARCH64_LDST*_ABS_LO12_NC, with the bytes that each counts in.
_WITHIN_PAGE = {277: 1, 278: 1, 284: 2, 285: 4, 286: 8, 299: 16}


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def link(elf: bytes) -> Image:
    """The function comes first, and then the constants and the stubs that it refers to."""
    machine, table, count = struct.unpack_from("<18xH20xQ12xH", elf)
    sections = [
        _Section(*struct.unpack_from("<IIQQQQIIQQ", elf, table + 64 * index))
        for index in range(count)
    ]

    def content(section: _Section) -> bytes:
        return elf[section.offset : section.offset + section.size]

    (symbol_table,) = [x for x in sections if x.type == _SYMBOL_TABLE]
    symbols = list(struct.iter_unpack("<I2xHQ8x", content(symbol_table)))
    names = content(sections[symbol_table.link])
    relocations = {x.info: content(x) for x in sections if x.type == _RELOCATIONS}
    code = bytearray()
    starts: dict[int, int] = {}
    stubs: dict[str, int] = {}

    def append(part: bytes, alignment: int) -> int:
        code.extend(bytes(-len(code) % max(alignment, 1)) + part)
        return len(code) - len(part)

    def start_of(index: int) -> int:
        if index not in starts:
            section = sections[index]
            if section.flags & _WRITABLE or section.alignment > ALIGNMENT:
                raise ValueError("a kernel has data that an image cannot hold")
            starts[index] = start = append(content(section), section.alignment)
            for at, kind, symbol, addend in struct.iter_unpack(
                "<QIIq", relocations.get(index, b"")
            ):
                _relocate(code, kind, start + at, offset_of(*symbols[symbol]) + addend)
        return starts[index]

    def offset_of(name_at: int, section: int, value: int) -> int:
        if section:
            return start_of(section) + value
        if (name := names[name_at : names.index(0, name_at)].decode()) not in stubs:
            stubs[name] = append(_STUBS[machine], 16)
        return stubs[name]

    (text,) = [index for index, x in enumerate(sections) if x.flags & _EXECUTABLE and x.size]
    start_of(text)
    return Image(bytes(code), tuple((name, stub + 8) for name, stub in stubs.items()))


def _relocate(code: bytearray, kind: int, at: int, target: int) -> None:
    """Make the four bytes `at` an offset refer to the `target` offset."""
    (word,) = struct.unpack_from("<I", code, at)
    if kind in _RELATIVE_32:
        word = (target - at) % 2**32
    elif kind in _BRANCH_26:
        word |= (target - at) // 4 % 2**26
    elif kind in _WITHIN_PAGE:
        word |= target % 4096 // _WITHIN_PAGE[kind] << 10
    elif kind == _PAGE and abs(distance := target - target % 4096 - at) < 2**20:
        # ADRP becomes ADR. Pages then count from the image's start, which need not start a page.
        word = word % 2**31 | distance % 4 << 29 | distance // 4 % 2**19 << 5
    else:
        raise ValueError(f"a kernel has a relocation of type {kind} that cannot be linked")
    struct.pack_into("<I", code, at, word)
