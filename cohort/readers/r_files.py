"""R's saved objects as plain Python values, through rdata's parser. Every private name of rdata is in this file.

rdata alone would hold the whole unpacked file in memory, twice. Here it reads a stream, within limits, and large
vectors go to disk, so that a dense matrix that nobody asks for costs no memory.
"""

import bz2
import gzip
import lzma
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import CharFlags, RObject, RObjectType
from rdata.parser._parser import BYTECODE_SPECIAL_SET, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from scsweep.errors import DatasetError
from scsweep.util.archives import MAX_RATIO, most_bytes_from

from .h5ad import R_MISSING_INTEGER

MAX_DEPTH = 1000
MAX_OBJECTS = 2_000_000
_MOST_COMPRESSIONS = 3
_IN_MEMORY_BYTES = 2**22
_BYTES_PER_TEXT = 8
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\x00": lzma.open}
_WORKSPACE_MARKS = (b"RDX2\n", b"RDX3\n")
# Types that rdata does not parse, by their numbers in R's serialize.c.
_PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 247, 248, 250, 252
_BYTECODE_TYPES = {kind.value for kind in BYTECODE_SPECIAL_SET}
_SAVE_AGAIN = "In R, save the object with saveRDS(object, FILE) and its defaults."


@dataclass
class RValue:
    value: Any
    """An array for a vector, a list for a list, a dict for a pairlist or an environment, and otherwise None."""
    _attributes: RObject | None = field(default=None, repr=False)
    _budget: _Budget | None = field(default=None, repr=False)

    def __getitem__(self, name: str) -> RValue:
        """An attribute, which is also how S4 stores a slot. Its value is None if there is none."""
        found = _pairs(self._attributes).get(name)
        return RValue(None) if found is None else _plain(found, self._budget)

    @property
    def classes(self) -> list[str]:
        return self["class"].texts()

    def texts(self) -> list[str]:
        return [] if self.value is None else [str(text) for text in self.value]

    def elements(self) -> list[RValue]:
        return [_plain(element, self._budget) for element in self.value] if isinstance(self.value, list) else []

    def items(self) -> dict[str, RValue]:
        """Of a list, where elements without names are numbered from 1; or of a pairlist or an environment."""
        if isinstance(self.value, dict):
            return {name: _plain(element, self._budget) for name, element in self.value.items()}
        names = self["names"].texts()
        elements = self.elements()
        if len(set(names) - {""}) != len(elements):
            names = [str(number) for number in range(1, len(elements) + 1)]
        return dict(zip(names, elements, strict=True))


def read_r_file(path: Path, scratch: Path) -> RValue:
    """Large vectors are kept in `scratch`, in files that go when the values do."""
    budget = _Budget(path.name, most_bytes_from(path, scratch))
    try:
        with _unpacked(path) as stream, _deep_recursion():
            if stream.peek(5)[:5] in _WORKSPACE_MARKS:
                stream.read(5)
            if stream.read(2) != b"X\n":
                raise DatasetError(f"{path.name} is not in R's usual binary format. {_SAVE_AGAIN}")
            parsed = _StreamParser(stream, budget, scratch).parse_all().object
            stream.read(1)  # The checksum of a compressed file is tested at its end.
            return _plain(parsed, budget)
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise DatasetError(f"{path.name} is truncated or damaged ({error}). Copy or download it again.") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    """GEO has files that R compressed, and that were then compressed again."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        for _ in range(_MOST_COMPRESSIONS):
            start = stream.peek(6)
            opener = next((opener for mark, opener in _DECOMPRESSORS.items() if start.startswith(mark)), None)
            if opener is None:
                break
            stream = stack.enter_context(opener(stream, "rb"))
        yield stream


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(before + 6 * MAX_DEPTH)
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


class _Budget:
    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self._limit = limit
        self._spent = 0

    def spend(self, length: int, item_size: int) -> None:
        if length < 0:
            raise DatasetError(f"{self.name} has a vector of over 2^31 values. In R, save only its sparse counts.")
        self._spent += length * item_size
        if self._spent > self._limit:
            raise DatasetError(
                f"{self.name} unpacks to over {self._limit / 2**20:,.0f} MB, which is over {MAX_RATIO} times its size "
                "or more than the disk has free. In R, save only its counts and cell columns."
            )


class _StreamParser(ParserXDR):
    def __init__(self, stream: Any, budget: _Budget, scratch: Path) -> None:
        super().__init__(memoryview(b""), expand_altrep=False, altrep_constructor_dict={})
        self._stream = stream
        self._budget = budget
        self._scratch = scratch
        self._put_back: int | None = None
        self._depth = 0
        self._objects = 0

    def _read(self, size: int) -> bytes:
        content = self._stream.read(size)
        if len(content) < size:
            raise EOFError("it ends early")
        return content

    def parse_int(self) -> int:
        if self._put_back is None:
            return struct.unpack(">i", self._read(4))[0]
        number = self._put_back
        self._put_back = None
        return number

    def parse_string(self, length: int) -> bytes:
        self._budget.spend(length, 1)
        return self._read(length)

    def _parse_array_values(self, dtype: Any, length: int) -> np.ndarray:
        native = np.dtype(dtype)
        self._budget.spend(length, native.itemsize)
        size = length * native.itemsize

        def values(n_bytes: int) -> np.ndarray:
            return np.frombuffer(self._read(n_bytes), native.newbyteorder(">")).astype(native)

        if size <= _IN_MEMORY_BYTES:
            return values(size)
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            for done in range(0, size, _IN_MEMORY_BYTES):
                file.write(values(min(_IN_MEMORY_BYTES, size - done)).data)
            file.flush()
            return np.memmap(file, native, "r", shape=(length,))

    def parse_nullable_int_array(self, **_: Any) -> np.ndarray:
        """Missing values stay R's smallest integer. A mask would read a large vector back from the disk."""
        return self._parse_array(np.int32)

    def parse_nullable_bool_array(self, **_: Any) -> np.ndarray:
        return self._parse_array(np.int32)

    def _parse_vector_value(self, *arguments: Any) -> list[RObject]:
        self._put_back = self.parse_int()
        self._require_room_for(self._put_back)
        return super()._parse_vector_value(*arguments)

    def _require_room_for(self, objects: int) -> None:
        if self._objects + objects > MAX_OBJECTS:
            raise DatasetError(
                f"{self._budget.name} holds over {MAX_OBJECTS:,} objects. In R, save only its counts and cell columns."
            )

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        self._require_room_for(1)
        self._objects += 1
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise DatasetError(
                f"{self._budget.name} nests objects more than {MAX_DEPTH:,} deep. "
                "In R, save only its counts and cell columns."
            )
        references = [] if reference_list is None else reference_list
        if info_int == RObjectType.ATTRLIST.value:  # rdata knows only its twin, which is stored alike.
            info_int = RObjectType.ATTRLANG.value
        if info_int in _BYTECODE_TYPES:  # Their type has been read already.
            parsed = super().parse_R_object(references, bytecode_rep_list, info_int)
        else:
            parsed = self._parse_by_type(references, bytecode_rep_list)
        self._depth -= 1
        return parsed

    def _parse_by_type(self, references: list[RObject], repeats: Any) -> RObject:
        flags = self.parse_int()
        kind = flags & 0xFF
        if kind in (_PERSISTENT, _PACKAGE):
            self.parse_int()
            self._parse_texts()
            references.append(_nothing())
            return references[-1]
        if kind in (_BASE_NAMESPACE, _UNBOUND):
            return _nothing()
        if kind not in (RObjectType.STR.value, RObjectType.RAW.value, RObjectType.WEAKREF.value):
            self._put_back = flags
            # Byte code has a table of repeats of its own, unless it is a constant of other byte code.
            return super().parse_R_object(references, None if kind == RObjectType.BCODE.value else repeats)
        parsed = RObject(parse_r_object_info(flags), None, None)
        if parsed.info.type is RObjectType.STR:
            parsed.value = self._parse_texts()
        elif parsed.info.type is RObjectType.RAW:
            parsed.value = self._parse_array(np.uint8)
        else:
            references.append(parsed)
        if parsed.info.attributes:
            parsed.attributes = self.parse_R_object(references, repeats)
        return parsed

    def _parse_texts(self) -> np.ndarray:
        """As one array. rdata would make two objects of each text, and an atlas has millions."""
        length = self.parse_int()
        self._budget.spend(length, _BYTES_PER_TEXT)
        texts = []
        for _ in range(length):
            flags, size = struct.unpack(">ii", self._read(8))
            encoding = "latin-1" if (flags >> 12) & CharFlags.LATIN1 else "utf-8"
            texts.append(None if size == -1 else sys.intern(self.parse_string(size).decode(encoding, "replace")))
        return np.array(texts, dtype=object)


def _nothing() -> RObject:
    return RObject(parse_r_object_info(RObjectType.NILVALUE.value), None, None)


def _resolved(parsed: RObject) -> RObject:
    return parsed.referenced_object or parsed


def _symbol(parsed: RObject) -> str:
    return _resolved(parsed).value.value.decode(errors="replace")


def _links(pairlist: RObject | None) -> Iterator[RObject]:
    while pairlist is not None and pairlist.info.type is RObjectType.LIST:
        yield pairlist
        pairlist = pairlist.value[1]


def _pairs(pairlist: RObject | None) -> dict[str, RObject]:
    return {_symbol(link.tag): link.value[0] for link in _links(pairlist) if link.tag is not None}


def _plain(parsed: RObject, budget: _Budget | None) -> RValue:
    parsed = _resolved(parsed)
    kind = parsed.info.type
    if kind is RObjectType.ALTREP:
        description, state, attributes = parsed.value
        return RValue(_expanded(_symbol(description.value[0]), state, budget), attributes, budget)
    if kind is RObjectType.LIST:
        return RValue(_pairs(parsed), parsed.attributes, budget)
    if kind is RObjectType.ENV:
        chains = [parsed.value.frame, *(parsed.value.hash_table.value or ())]
        variables = {name: value for chain in chains for name, value in _pairs(chain).items()}
        return RValue(variables, parsed.attributes, budget)
    if kind is RObjectType.LGL:
        return RValue(parsed.value.view(Logical), parsed.attributes, budget)
    return RValue(parsed.value if isinstance(parsed.value, np.ndarray | list) else None, parsed.attributes, budget)


class Logical(np.ndarray):
    """R's logical vector, which it stores as integers."""


def _expanded(form: str, state: RObject, budget: _Budget | None) -> Any:
    """The values of a vector that R stores in a compact form."""
    assert budget
    if form in ("compact_intseq", "compact_realseq"):
        length, start, step = state.value
        budget.spend(int(length), 8)
        values = start + step * np.arange(int(length))
        return values.astype(np.int32) if form == "compact_intseq" else values
    if form.startswith("wrap_"):
        return _plain(state.value[0], budget).value
    if form == "deferred_string":
        numbers = _plain(state.value[0], budget).value
        missing = np.isnan(numbers) if numbers.dtype.kind == "f" else numbers == R_MISSING_INTEGER
        texts = np.array([f"{number:.15g}" for number in numbers], dtype=object)
        texts[missing] = None
        return texts
    raise DatasetError(
        f"{budget.name} has a vector in the form '{form}', which only R can expand. "
        "In R, save it with saveRDS(object, FILE, version = 2)."
    )
