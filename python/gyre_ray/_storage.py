"""A folder on this machine or in a bucket. Only the second needs pyarrow."""

import json
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

StrPath = str | os.PathLike[str]

_REPLACED = ".replaced"


def _plain(value: Any) -> Any:
    """Turns what JSON lacks, such as numpy's numbers, into what it has."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _keyed(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _keyed(inner) for key, inner in value.items()}
    return [_keyed(inner) for inner in value] if isinstance(value, list | tuple) else value


def to_json(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(_keyed(value), default=_plain, indent=indent).encode()


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_if_missing(source: str, target: str) -> None:
    if not os.path.lexists(target):
        shutil.copy2(source, target)


@dataclass(frozen=True)
class Folder:
    path: str
    remote: Any = None  # a pyarrow file system

    @staticmethod
    def at(path: StrPath, filesystem: Any = None) -> "Folder":
        text = os.fspath(path)
        if filesystem is not None or "://" in text:
            import pyarrow.fs  # which also closes S3's client at exit

            filesystem, text = (filesystem, text) if filesystem else pyarrow.fs.FileSystem.from_uri(text)
        if filesystem is None or filesystem.type_name == "local":
            return Folder(os.path.abspath(os.path.expanduser(text)))
        return Folder(text.rstrip("/"), filesystem)

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder.at, (self.path, self.remote)

    @property
    def filesystem(self) -> Any:
        import pyarrow.fs

        return self.remote or pyarrow.fs.LocalFileSystem()

    def __truediv__(self, name: str) -> "Folder":
        if posixpath.isabs(name) or posixpath.normpath(name).split("/")[0] in (".", ".."):
            raise ValueError(f"{name!r} cannot name a folder inside {self.path}")
        return Folder(posixpath.join(self.path, name), self.remote)

    def make(self) -> "Folder":
        if self.remote:
            self.remote.create_dir(self.path)
        else:
            os.makedirs(self.path, exist_ok=True)
        return self

    def exists(self) -> bool:
        return self.remote.get_file_info(self.path).type != 0 if self.remote else os.path.exists(self.path)

    def read(self, name: str) -> bytes | None:
        path = (self / name).path
        with suppress(FileNotFoundError), self.remote.open_input_stream(path) if self.remote else open(path, "rb") as f:
            return bytes(f.read())
        return None

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Replaces a file at once. A durable one survives a power cut, as do the folder's other entries."""
        path = (self / name).path
        if self.remote:
            with self.remote.open_output_stream(path) as stream:
                stream.write(content)
            return
        with open(path + ".part", "wb") as file:
            file.write(content)
        if durable:
            _sync(path + ".part")
        os.replace(path + ".part", path)
        if durable:
            _sync(self.path)

    def append(self, name: str, content: bytes) -> None:
        if self.remote:
            self.write(name, (self.read(name) or b"") + content)
            return
        with open((self / name).path, "ab") as file:
            file.write(content)

    def delete(self, *names: str) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                (self.remote.delete_file if self.remote else os.remove)((self / name).path)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            (self.remote.delete_dir if self.remote else shutil.rmtree)(self.path)

    def take(self, source: str) -> None:
        """Moves a folder's files here. The source must be inside what staging gave."""
        self.make()
        if self.remote:
            import pyarrow.fs

            for inner, _, _ in os.walk(source):
                self.remote.create_dir(posixpath.normpath(posixpath.join(self.path, os.path.relpath(inner, source))))
            pyarrow.fs.copy_files(source, self.path, destination_filesystem=self.remote)
            shutil.rmtree(source)
            return
        if os.listdir(self.path):  # as on Ray, its other files stay
            shutil.copytree(self.path, source, copy_function=_copy_if_missing, dirs_exist_ok=True)
            Folder(self.path + _REPLACED).remove()
            os.rename(self.path, self.path + _REPLACED)
        os.replace(source, self.path)
        _sync(os.path.dirname(self.path))
        Folder(self.path + _REPLACED).remove()

    def recover(self) -> None:
        """Puts back what take was replacing when its process was killed."""
        if not self.remote and not self.exists() and os.path.isdir(self.path + _REPLACED):
            os.rename(self.path + _REPLACED, self.path)

    def copy_to(self, target: str) -> None:
        if not self.exists():
            raise FileNotFoundError(f"{self.path} is not there; if it is on another machine, store it in a bucket")
        if self.remote:
            import pyarrow.fs

            for info in self.remote.get_file_info(pyarrow.fs.FileSelector(self.path, recursive=True)):
                inner = os.path.join(target, posixpath.relpath(info.path, self.path))
                os.makedirs(os.path.dirname(inner) if info.is_file else inner, exist_ok=True)
            pyarrow.fs.copy_files(self.path, target, source_filesystem=self.remote)
        elif os.path.realpath(target) != os.path.realpath(self.path):
            shutil.copytree(self.path, target, dirs_exist_ok=True)

    @contextmanager
    def local(self) -> Iterator[str]:
        """Gives the path of these files on this machine."""
        if not self.remote and self.exists():
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="checkpoint_tmp_") as copy:
            self.copy_to(copy)
            yield copy

    @contextmanager
    def staging(self) -> Iterator[str]:
        """Gives a temporary folder for what is to be moved here. It stays if it still holds something."""
        path = tempfile.mkdtemp(prefix=".gyre-incoming-", dir=None if self.remote else self.path)
        try:
            yield path
        finally:
            with suppress(OSError):
                os.rmdir(path)
