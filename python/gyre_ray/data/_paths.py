"""Lists files once, in the driver, and finds them again on each worker."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass
class File:
    filesystem: Any
    path: str
    size: int
    # Where a local file is from the working folder, which may be at another path on another node.
    relative: str | None

    def locate(self) -> str:
        places = [self.path] if self.relative is None else [self.path, os.path.abspath(self.relative)]
        found = [info for info in self.filesystem.get_file_info(places) if info.is_file]
        for info in found:
            if info.size == self.size:
                return str(info.path)
        if found:
            raise OSError(f"{found[0].path} has {found[0].size} bytes, but had {self.size} when the dataset was made")
        raise FileNotFoundError(
            f"cannot find {' or '.join(dict.fromkeys(places))}: every worker reads a dataset's files, "
            "so put them in the job's working folder, on a shared disk or in a bucket"
        )

    def partitions(self) -> dict[str, str]:
        folders = (folder.split("=") for folder in self.path.split("/")[:-1])
        return {unquote(parts[0]): unquote(parts[1]) for parts in folders if len(parts) == 2}


def _expand(given: str, filesystem: Any, ignore_missing: bool) -> Iterator[File]:
    from pyarrow import fs

    scheme, _, path = given.rpartition("://")
    if filesystem is None and scheme not in ("", "local"):
        filesystem, path = fs.FileSystem.from_uri(given)
    elif filesystem is None:
        filesystem = fs.LocalFileSystem()
    elif not isinstance(filesystem, fs.FileSystem):
        filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    elif filesystem.type_name in ("s3", "gcs"):
        path = path.removeprefix("anonymous@")
    local = isinstance(filesystem, fs.LocalFileSystem)
    is_relative = not os.path.isabs(path := os.path.expanduser(path) if local else path)
    top = filesystem.get_file_info(os.path.abspath(path) if local else path)
    if top.type == fs.FileType.NotFound:
        if ignore_missing:
            return
        raise FileNotFoundError(f"cannot find {given}" + (f" in {os.getcwd()}" if local and is_relative else ""))
    for info in [top] if top.is_file else filesystem.get_file_info(fs.FileSelector(top.path, recursive=True)):
        hidden = any(name.startswith((".", "_")) and "=" not in name for name in info.path[len(top.path) :].split("/"))
        if info.is_file and not hidden:
            moves = local and (is_relative or info.path.startswith(os.getcwd() + os.sep))
            yield File(filesystem, info.path, info.size, os.path.relpath(info.path) if moves else None)


def find(paths: Paths, filesystem: Any, extensions: Sequence[str] | None, ignore_missing: bool) -> list[File]:
    files = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        files += sorted(_expand(os.fspath(path), filesystem, ignore_missing), key=lambda file: file.path)
    if extensions is not None:
        endings = tuple(
            "." + e.lower().lstrip(".") for e in ([extensions] if isinstance(extensions, str) else extensions)
        )
        files = [file for file in files if file.path.lower().endswith(endings)]
    if not files:
        which = "" if extensions is None else f" with the file_extensions {extensions}"
        raise ValueError(f"found no files{which} in {paths}")
    return files
