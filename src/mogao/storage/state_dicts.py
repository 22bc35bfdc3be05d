"""Loading a state dict from a weights file without executing code from it."""

import pickle
import struct
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, override

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C  # the first pickle of a file that torch wrote before 1.6
ELEMENT_COUNT = struct.Struct("<q")  # precedes the bytes of each storage in such a file
STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
MALFORMED_FILE_ERRORS = (
    SafetensorError,
    pickle.UnpicklingError,
    struct.error,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class InvalidStateDictError(Exception):
    """The file is malformed, or holds more than named tensors."""


def load_state_dict(path: Path) -> dict[str, Tensor]:
    """Load CPU tensors from a safetensors file, or from a torch file in the zip or the legacy format."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if zipfile.is_zipfile(path):
            return dict(torch.load(path, "cpu", weights_only=True))
        with path.open("rb") as file:
            return _load_legacy_state_dict(file)
    except MALFORMED_FILE_ERRORS as error:
        raise InvalidStateDictError(f"{path}: {error}") from error


class _TensorLayout(NamedTuple):
    """A tensor as a view of a storage, in elements."""

    storage_key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _LegacyUnpickler(pickle.Unpickler):
    """Resolves the names that a state dict needs to inert placeholders, and rejects every other name."""

    def __init__(self, file: BinaryIO, storage_dtypes: dict[str, torch.dtype]) -> None:
        super().__init__(file, encoding="utf-8")  # Python 2 wrote its strings as bytes
        self._storage_dtypes = storage_dtypes

    @override
    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage_key, offset, shape, strides, *_: _TensorLayout(
                    storage_key, offset, shape, strides
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda layout, *_: layout
            case "torch" | "torch.cuda", _ if name in STORAGE_DTYPES:
                return STORAGE_DTYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a state dict")

    @override
    def persistent_load(self, persistent_id: Any) -> str:
        _kind, dtype, storage_key, _device, _element_count, storage_view = persistent_id
        if storage_view is not None:
            raise pickle.UnpicklingError("storage views, which torch wrote before 0.4, are not supported")
        self._storage_dtypes[storage_key] = dtype
        return storage_key


def _load_legacy_state_dict(file: BinaryIO) -> dict[str, Tensor]:
    """Read the format that `torch.load(weights_only=True)` rejects: five pickles, then the bytes of each storage."""
    storage_dtypes: dict[str, torch.dtype] = {}

    def load_pickle() -> Any:
        return _LegacyUnpickler(file, storage_dtypes).load()

    if load_pickle() != LEGACY_MAGIC_NUMBER:
        raise pickle.UnpicklingError("the file does not start with torch's magic number")
    _protocol_version, _system_info, layouts, storage_keys = (load_pickle() for _ in range(4))
    storages = {key: _read_storage(file, storage_dtypes[key]) for key in storage_keys}
    return {
        name: storages[layout.storage_key].as_strided(layout.shape, layout.strides, layout.offset)
        for name, layout in layouts.items()
    }


def _read_storage(file: BinaryIO, dtype: torch.dtype) -> Tensor:
    (element_count,) = ELEMENT_COUNT.unpack(file.read(ELEMENT_COUNT.size))
    if element_count == 0:
        return torch.empty(0, dtype=dtype)
    content = bytearray(file.read(element_count * dtype.itemsize))
    return torch.frombuffer(content, dtype=dtype, count=element_count)
