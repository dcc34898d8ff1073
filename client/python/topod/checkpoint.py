"""Loads a rank's shards straight from a safetensors checkpoint.

    weights = load_shards("./llama", topod.connect().shards())

A checkpoint that is damaged, or is not the job's, raises topod.Error and names the file.
"""

import dataclasses
import importlib
import itertools
import json
import math
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from . import _reading
from ._errors import Error
from ._types import Box, Shard

__all__ = ["Checkpoint", "load_shards"]

_INDEX = "model.safetensors.index.json"
_MAX_HEADER = 100_000_000
# Bytes an element, and the name that torch, NumPy and ml_dtypes share.
_DTYPES = {
    "BOOL": (1, "bool"),
    "U8": (1, "uint8"),
    "I8": (1, "int8"),
    "F8_E4M3": (1, "float8_e4m3fn"),
    "F8_E4M3FNUZ": (1, "float8_e4m3fnuz"),
    "F8_E5M2": (1, "float8_e5m2"),
    "F8_E5M2FNUZ": (1, "float8_e5m2fnuz"),
    "F8_E8M0": (1, "float8_e8m0fnu"),
    "U16": (2, "uint16"),
    "I16": (2, "int16"),
    "F16": (2, "float16"),
    "BF16": (2, "bfloat16"),
    "U32": (4, "uint32"),
    "I32": (4, "int32"),
    "F32": (4, "float32"),
    "U64": (8, "uint64"),
    "I64": (8, "int64"),
    "F64": (8, "float64"),
    "C64": (8, "complex64"),
}


def _refusal(message: str) -> Error:
    """A file is missing or damaged, or does not hold the job's tensors."""
    return Error("FAILED_PRECONDITION", message)


@dataclasses.dataclass(frozen=True)
class _Stored:
    path: pathlib.Path
    dtype: str
    shape: tuple[int, ...]
    begin: int
    end: int


def _parse_header(path: pathlib.Path, text: bytes, file_size: int) -> dict[str, _Stored]:
    start = 8 + len(text)
    tensors = {
        name: _Stored(
            path,
            str(entry["dtype"]),
            tuple(entry["shape"]),
            *(start + offset for offset in entry["data_offsets"]),
        )
        for name, entry in json.loads(text).items()
        if name != "__metadata__"
    }
    end = start
    for stored in sorted(tensors.values(), key=lambda each: (each.begin, each.end)):
        if stored.begin != end or stored.end < end:
            raise ValueError("its tensors overlap or leave gaps")
        end = stored.end
    if end != file_size:
        fault = "cut short" if end > file_size else "too long"
        raise _refusal(f"{path}: {fault}: it has {file_size} bytes, and should have {end}")
    return tensors


def _read_header(path: pathlib.Path) -> dict[str, _Stored]:
    try:
        with path.open("rb") as file:
            size, file_size = int.from_bytes(file.read(8), "little"), path.stat().st_size
            if size > min(_MAX_HEADER, file_size - 8):
                raise _refusal(f"{path}: cut short, or not a safetensors file")
            return _parse_header(path, file.read(size), file_size)
    except OSError as error:
        raise _refusal(f"{path}: {error.strerror}") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise _refusal(f"{path}: its header is damaged: {error}") from error


def _read_index(folder: pathlib.Path) -> dict[str, pathlib.Path]:
    try:
        places = json.loads((folder / _INDEX).read_bytes())["weight_map"]
        files = {name: folder / name for name in set(places.values())}
        return {tensor: files[name] for tensor, name in places.items()}
    except (AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError) as error:
        raise _refusal(f"{folder / _INDEX}: has no weight_map: {error}") from error


def _list_files(path: pathlib.Path) -> tuple[list[pathlib.Path], dict[str, pathlib.Path]]:
    """The files that are here, and the file of each tensor if an index says."""
    if path.suffix == ".safetensors" and not path.is_dir():
        return [path], {}
    folder = path.parent if path.is_file() else path
    if (folder / _INDEX).exists():
        places = _read_index(folder)
        return sorted(filter(os.path.lexists, set(places.values()))), places
    found = [*folder.glob("model.safetensors")] or sorted(folder.glob("[!.]*.safetensors"))
    if not found:
        raise _refusal(f"{path}: not a folder with safetensors files")
    return found, {}


def _offsets(
    start: int, shape: Sequence[int], corner: Sequence[int], counts: Sequence[int], width: int
) -> Iterator[range]:
    """In a row-major array at `start`, the byte offset of each index of the first dimensions of a
    box: a range along the last of them, for each index of the others."""
    steps = [math.prod(shape[dim + 1 :]) * width for dim in range(len(shape))]
    start += sum(at * step for at, step in zip(corner, steps, strict=True))
    loops = [range(0, count * step, step) for count, step in zip(counts, steps, strict=False)]
    inner = loops.pop() if loops else range(1)
    for parts in itertools.product(*loops):
        yield range(start + sum(parts), start + sum(parts) + inner.stop, inner.step)


def _plan(stored: _Stored, shard: Shard, box: Box, out: memoryview) -> Iterator[_reading.Read]:
    width = _DTYPES[stored.dtype][0]
    # A run of bytes goes through the last dimension that is cut, and the whole ones after it.
    lengths = zip(box.shape, stored.shape, shard.local_shape, strict=True)
    outer = max((dim for dim, same in enumerate(lengths) if len(set(same)) > 1), default=0)
    counts, length = box.shape[:outer], math.prod(box.shape[outer:]) * width
    sources = _offsets(stored.begin, stored.shape, box.offset, counts, width)
    targets = _offsets(0, shard.local_shape, box.local_offset, counts, width)
    for source, target in zip(sources, targets, strict=True):
        yield from _reading.plan(stored.path, source, target, length, out)


def _converter(framework: str, stored_dtype: str) -> Callable[[memoryview], Any]:
    """From bytes to a flat tensor that shares them."""
    library, name = importlib.import_module(framework), _DTYPES[stored_dtype][1]
    if framework == "torch":
        dtype = getattr(library, name)
    elif name.startswith(("bfloat", "float8")):
        dtype = getattr(importlib.import_module("ml_dtypes"), name)
    else:
        dtype = name
    return lambda data: (
        library.frombuffer(data, dtype=dtype) if len(data) else library.zeros(0, dtype=dtype)
    )


def _size(shard: Shard, stored: _Stored) -> int:
    return math.prod(shard.local_shape) * _DTYPES[stored.dtype][0]


def _allocate(shard: Shard, stored: _Stored) -> memoryview:
    """NumPy uses memory again that earlier shards have left, and asks for huge pages of fresh
    memory: faulting small ones in would cost more than reading into them."""
    import numpy

    padded = sum(math.prod(box.shape) for box in shard.boxes) != math.prod(shard.local_shape)
    return (numpy.zeros if padded else numpy.empty)(_size(shard, stored), "B").data


def _fill(parts: Sequence[tuple[Shard, _Stored, memoryview]], copy: _reading.Copy) -> None:
    reads = (
        read
        for shard, stored, out in parts
        for box in shard.boxes
        for read in _plan(stored, shard, box, out)
    )
    _reading.perform(reads, sum(len(out) for _, _, out in parts), copy)


class Checkpoint:
    """The headers of a checkpoint: a model's folder, or one safetensors file.

    Of the files that an index names, only those that hold the shards asked for must be there.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = pathlib.Path(path)
        self._tensors: dict[str, _Stored] = {}
        files, places = _list_files(self._path)
        for file in files:
            for name, stored in _read_header(file).items():
                if (other := self._tensors.setdefault(name, stored)) is not stored:
                    raise _refusal(f"{file}: tensor {name} is in {other.path} too")
        self._absent: dict[str, pathlib.Path] = {}
        here = set(files)
        for name, file in places.items():
            if file not in here:
                self._absent[name] = file
            elif name not in self._tensors or self._tensors[name].path != file:
                raise _refusal(f"{file}: lacks the tensor {name}, which {_INDEX} places there")

    def _find(self, shard: Shard) -> _Stored:
        if file := self._absent.get(shard.tensor):
            if shard.boxes or shard.dtype not in _DTYPES:
                raise _refusal(f"{file}: missing, though {_INDEX} names it; download it")
            return _Stored(file, shard.dtype, (), 0, 0)  # all padding, so nothing is read
        stored = self._tensors.get(shard.tensor)
        if not stored:
            raise _refusal(f"{self._path}: lacks the job's tensor {shard.tensor}")
        what = f"{stored.path}: {shard.tensor} is {stored.dtype} {list(stored.shape)}"
        if stored.shape != tuple(shard.global_shape) or shard.dtype not in ("", stored.dtype):
            wanted = f"{shard.dtype} {list(shard.global_shape)}"
            raise _refusal(f"{what}, but the job has it as {wanted}")
        if stored.dtype not in _DTYPES:
            raise _refusal(f"{what}, which only `topoctl extract` can cut")
        if stored.end - stored.begin != math.prod(stored.shape) * _DTYPES[stored.dtype][0]:
            raise _refusal(f"{what}, but has {stored.end - stored.begin} bytes")
        return stored

    def _load_all(self, shards: Sequence[Shard], framework: str) -> list[Any]:
        if framework not in ("torch", "numpy"):
            raise ValueError(f'framework is {framework!r}, and must be "torch" or "numpy"')
        found = [(shard, self._find(shard)) for shard in shards]
        converters = [_converter(framework, stored.dtype) for _, stored in found]
        parts = [(shard, stored, _allocate(shard, stored)) for shard, stored in found]
        _fill(parts, _reading.copy_with_numpy)
        return [
            convert(out).reshape(shard.local_shape)
            for convert, (shard, _, out) in zip(converters, parts, strict=True)
        ]

    def read(self, shard: Shard) -> bytearray:
        """The shard's buffer, row-major and little-endian, with zeros for padding."""
        stored = self._find(shard)
        out = bytearray(_size(shard, stored))
        _fill([(shard, stored, memoryview(out))], _reading.copy_in_python)
        return out

    def load(self, shard: Shard, framework: Literal["torch", "numpy"] = "torch") -> Any:
        """The shard as a tensor on the CPU. For BF16 and FP8, NumPy needs the ml_dtypes package."""
        return self._load_all([shard], framework)[0]


def load_shards(
    path: str | os.PathLike[str],
    shards: Iterable[Shard],
    framework: Literal["torch", "numpy"] = "torch",
) -> dict[str, Any]:
    """The shards by tensor name. To hold only one at a time, use `Checkpoint.load`."""
    listed = list(shards)
    tensors = Checkpoint(path)._load_all(listed, framework)
    return {shard.tensor: tensor for shard, tensor in zip(listed, tensors, strict=True)}
