"""Writes a static library of one ELF object, for x86-64 or AArch64."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

_ALIGNMENT = 64
_MACHINES = {"x86": 62, "arm": 183}
_PROGBITS, _SYMTAB, _STRTAB, _RELA = 1, 2, 3, 4
_WRITE, _ALLOC, _EXECUTE, _INFO_LINK = 1, 2, 4, 0x40
_OBJECT, _FUNCTION, _SECTION, _GLOBAL = 1, 2, 3, 0x10

TEXT, RODATA, RELRO = ".text", ".rodata", ".data.rel.ro"
_FLAGS = {TEXT: _ALLOC | _EXECUTE, RODATA: _ALLOC, RELRO: _ALLOC | _WRITE}


@dataclass
class Section:
    size: int = 0
    chunks: list[tuple[int, Any]] = field(default_factory=list)
    """Bytes with their offsets, in order. Zeros lie between them."""
    relocations: list[tuple[int, int, str, int]] = field(default_factory=list)
    """An offset, a type, a section or a function of the C library, and an addend."""
    exports: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The offset and the size of each."""

    def append(self, content: Any) -> int:
        offset = self.size + -self.size % _ALIGNMENT
        self.chunks.append((offset, content))
        self.size = offset + len(content)
        return offset


def write_library(file: BinaryIO, family: str, sections: dict[str, Section]) -> None:
    """An archive with an index, as `ar rcs` makes it. Weights are written from where they lie."""
    content = _object(family, sections)
    names = [name.encode() + b"\0" for x in sections.values() for name in x.exports]
    index_size = 4 + 4 * len(names) + sum(map(len, names))
    member_at = 8 + 60 + index_size + index_size % 2
    index = struct.pack(f">{1 + len(names)}I", len(names), *[member_at] * len(names))
    file.write(b"!<arch>\n" + _member("/", index_size + index_size % 2) + index + b"".join(names))
    file.write(bytes(index_size % 2) + _member("model.o/", content.size))
    end = 0
    for offset, chunk in content.chunks:
        file.write(bytes(offset - end))
        end = offset + file.write(chunk)


def _member(name: str, size: int) -> bytes:
    return f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{size:<10}`\n".encode()


class _Strings(bytearray):
    def add(self, name: str) -> int:
        self.extend(b"\0" * (not self) + name.encode() + b"\0")
        return len(self) - len(name.encode()) - 1


def _object(family: str, sections: dict[str, Section]) -> Section:
    """The sections come first, from index 1; then the symbols, the names and the relocations."""
    file, strings, headers = Section(64), _Strings(), [bytes(64)]
    symbols, positions = _symbols(sections, strings)

    def add(name: str, kind: int, content: Section | bytes, flags: int = 0, *more: int) -> None:
        link, info, entry_size = more or (0, 0, 0)
        offset = file.append(b"" if isinstance(content, Section) else content)
        if isinstance(content, Section):
            file.chunks += [(offset + at, chunk) for at, chunk in content.chunks]
            file.size += content.size
        place = 0, offset, file.size - offset, link, info, _ALIGNMENT if flags & _ALLOC else 8
        headers.append(
            struct.pack("<IIQQQQIIQQ", strings.add(name), kind, flags, *place, entry_size)
        )

    for name, section in sections.items():
        add(name, _PROGBITS, section, _FLAGS[name])
    table = len(headers)
    related = {name: x.relocations for name, x in sections.items() if x.relocations}
    add(".symtab", _SYMTAB, symbols, 0, table + len(related) + 2, 1 + len(sections), 24)
    for name, relocations in related.items():
        entries = (struct.pack("<QIIq", x, kind, positions[y], z) for x, kind, y, z in relocations)
        add(f".rela{name}", _RELA, b"".join(entries), _INFO_LINK, table, positions[name], 24)
    add(".note.GNU-stack", _PROGBITS, b"")  # It says that the stack need not be executable.
    add(".strtab", _STRTAB, bytes(strings) + b".strtab\0")
    start = file.append(b"".join(headers))
    fields = 1, _MACHINES[family], 1, 0, 0, start, 0, 64, 0, 0, 64, len(headers), len(headers) - 1
    file.chunks.insert(0, (0, struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", *fields)))
    return file


def _symbols(sections: dict[str, Section], strings: _Strings) -> tuple[bytes, dict[str, int]]:
    """The table, and the position of each name in it. A section's is also its index."""
    rows: dict[str, Iterable[int]] = {"": (0, 0, 0, 0, 0)}
    rows |= {name: (0, _SECTION, index, 0, 0) for index, name in enumerate(sections, 1)}
    for index, (section, content) in enumerate(sections.items(), 1):
        kind = _GLOBAL | (_FUNCTION if section == TEXT else _OBJECT)
        rows |= {x: (strings.add(x), kind, index, *place) for x, place in content.exports.items()}
    for content in sections.values():
        for _, _, name, _ in content.relocations:
            if name not in rows:
                rows[name] = (strings.add(name), _GLOBAL, 0, 0, 0)
    table = b"".join(struct.pack("<IBxHQQ", *row) for row in rows.values())
    return table, {name: position for position, name in enumerate(rows)}
