"""Makes Python's and MXNet's file functions work on a `Shadow`."""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import functools
import io
import os
import posix
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .patching import around
from .shadow import Shadow

Translate = Callable[[str], str]
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# The path is the first argument of each reader, and stands at the given place for a writer.
MXNET_READERS = ["MXNDArrayLoad", "MXSymbolCreateFromFile", "MXRecordIOReaderCreate"]
MXNET_WRITERS = {"MXNDArraySave": 0, "MXRecordIOWriterCreate": 0, "MXSymbolSaveToFile": 1}
MXNET_WRITERS["RemxSaveBytes"] = 0
ITERATOR_FILES = b"path_imgrec path_imgidx path_imglist image label data_csv label_csv "
ITERATOR_FILES += b"data_libsvm label_libsvm"


def _translated(translate: Translate, path: Any, folder: int | None = None) -> Any:
    """Descriptors, and what is no path, stay as they are."""
    if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
        return path
    text = os.fsdecode(path)
    if folder is not None:
        text = os.path.join(posix.readlink(f"/proc/self/fd/{folder}"), text)
    return translate(text)


class _Redirected:
    """Not a function, which would become a method where a class keeps it, as pathlib's does."""

    def __init__(self, function: Any, **translations: Callable[..., Translate] | None) -> None:
        functools.update_wrapper(self, function)
        self._function, self._translations = function, translations

    def __call__(self, *args: Any, **options: Any) -> Any:
        given, names = list(args), {}
        for place, (name, choose) in enumerate(self._translations.items()):
            if choose and (place < len(args) or name in options):
                path = args[place] if place < len(args) else options[name]
                folder = options.get(f"{name}_dir_fd", options.get("dir_fd"))
                new = _translated(choose(*args, **options), path, folder)
                names[new] = path
                given[place : place + 1] = [new] if place < len(args) else []
                options |= {} if place < len(args) else {name: new}
        try:
            result = self._function(*given, **options)
        except OSError as error:
            error.filename = names.get(error.filename, error.filename)
            raise
        if isinstance(result, io.IOBase):
            # Programs find a file's neighbours by its name.
            raw: Any = getattr(result, "buffer", result)
            raw = getattr(raw, "raw", raw)
            raw.name = _plain(names.get(raw.name, raw.name))
        return result


def _plain(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class _Entry:
    """An `os.DirEntry` for which a placeholder is what it stands for."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class _Listing(contextlib.AbstractContextManager):  # type: ignore[type-arg]
    def __init__(self, folder: Any) -> None:
        self._entries = iter([_Entry(folder, name) for name in os.listdir(folder)])

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


def redirect_python(shadow: Shadow) -> None:
    def always(translate: Translate) -> Callable[..., Translate]:
        return lambda *_, **__: translate

    def by_link(translate: Callable[..., str]) -> Callable[..., Translate]:
        return lambda *_, follow_symlinks=True, **__: functools.partial(
            translate, follow=follow_symlinks
        )

    def by_mode(file: Any, mode: str = "r", *_: Any, **options: Any) -> Translate:
        if options.get("opener"):
            return str
        writing = functools.partial(shadow.to_write, keep="w" not in mode)
        return writing if set(mode) & set("wax+") else shadow.to_read

    def by_flags(path: Any, flags: int, *_: Any, **__: Any) -> Translate:
        writing = functools.partial(shadow.to_write, keep=not flags & os.O_TRUNC)
        return writing if flags & WRITING_FLAGS else shadow.to_read

    def listdir(path: Any = ".") -> list[Any]:
        names = posix.listdir(_translated(shadow.to_read, "." if path is None else path))
        return list(map(os.fsencode, names)) if isinstance(_plain(path), bytes) else names

    def scandir(path: Any = ".") -> Any:
        if isinstance(path, int):
            return posix.scandir(path)
        path = _plain("." if path is None else path)
        # Where nothing has changed the system's own entries are right, and much quicker.
        found, usual = _translated(shadow.to_read, path), os.fsdecode(path)
        with contextlib.suppress(OSError):
            if found == shadow.seen_as(found) and posix.stat(usual) == posix.stat(found):
                return posix.scandir(path)
        return _Listing(path)

    def rmtree(path: Any, *args: Any, **options: Any) -> None:
        own = _translated(shadow.to_replace, path, options.get("dir_fd"))
        if os.path.isdir(own) and not os.path.islink(own) and own != shadow.seen_as(own):
            return _remove_natively(own)
        return remove_tree(path, *args, **options)

    reading, entry, remove_tree = by_link(shadow.to_read), always(shadow.to_replace), shutil.rmtree
    link_itself = always(functools.partial(shadow.to_read, follow=False))
    own_entry = always(functools.partial(shadow.to_write, follow=False))
    moves = {"src": always(shadow.to_move), "dst": own_entry}
    table: dict[str, dict[str, Any]] = {
        **{name: {"path": reading} for name in ("stat", "access", "listxattr", "getxattr")},
        **{name: {"path": link_itself} for name in ("lstat", "readlink")},
        **{name: {"path": entry} for name in ("remove", "unlink", "mkfifo")},
        **{name: {"path": own_entry} for name in ("mkdir", "rmdir")},
        **{
            name: {"path": by_link(shadow.to_write)}
            for name in ("chmod", "chown", "utime", "truncate", "setxattr", "chdir")
        },
        "open": {"path": by_flags},
        "rename": moves,
        "replace": moves,
        "link": {"src": by_link(shadow.to_write), "dst": entry},
        "symlink": {"src": None, "dst": entry},
    }
    for name, translations in table.items():
        original = getattr(os, name)
        setattr(os, name, _Redirected(original, **translations))
        for support in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            support.update([getattr(os, name)] if original in support else [])
    replacements: list[tuple[Any, str, Any]] = [
        (builtins, "open", opened := _Redirected(io.open, file=by_mode)),
        (io, "open", opened),
        (os, "listdir", _Redirected(listdir)),
        (os, "scandir", _Redirected(scandir)),
        (os, "getcwd", lambda: shadow.seen_as(posix.getcwd())),
        (shutil, "rmtree", rmtree),
    ]
    for module, name, replacement in replacements:
        setattr(module, name, replacement)
    _redirect_subprocesses(shadow)
    _rebind_early_copies()
    os.chdir(".")


def _redirect_subprocesses(shadow: Shadow) -> None:
    """Their working folder, and those absolute paths among their arguments that we have changed."""

    def argument(word: Any) -> Any:
        is_path = isinstance(word, (str, os.PathLike)) and os.path.isabs(word)
        found = _translated(shadow.to_read, word) if is_path else word
        return found if is_path and found != shadow.seen_as(found) else word

    def start(original: Any, process: Any, /, args: Any, *others: Any, **options: Any) -> None:
        args = list(map(argument, args)) if isinstance(args, (list, tuple)) else args
        folder = _translated(shadow.to_write, options.pop("cwd", None))
        original(process, args, *others, **options | ({"cwd": folder} if folder else {}))

    around(subprocess.Popen, "__init__", start)


def _rebind_early_copies() -> None:
    """Some of Python's modules have already taken the functions for themselves."""
    for name, alias in [("bz2", "_builtin_open"), ("tarfile", "bltn_open")]:
        if name in sys.modules:
            setattr(sys.modules[name], alias, builtins.open)
    accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", object)
    globber = getattr(sys.modules.get("glob"), "_StringGlobber", object)
    for holder in (accessor, globber):
        for name, kept in list(vars(holder).items()):
            kept = getattr(kept, "__func__", kept)
            if module := {"posix": os, "io": io}.get(getattr(kept, "__module__", "")):
                setattr(holder, name, staticmethod(getattr(module, kept.__name__)))


def _remove_natively(path: str) -> None:
    """Placeholders go as the links that they are."""
    with contextlib.suppress(IsADirectoryError):
        return posix.unlink(path)
    for name in posix.listdir(path):
        _remove_natively(os.path.join(path, name))
    posix.rmdir(path)


def redirect_mxnet(shadow: Shadow, library: ctypes.CDLL) -> None:
    def translated(translate: Translate, path: Any) -> bytes:
        text = os.fsdecode(getattr(path, "value", path)).removeprefix("file://")
        return os.fsencode(text if "://" in text else _translated(translate, text))

    def redirect(name: str, change: Callable[[list[Any]], None]) -> None:
        def call(*args: Any) -> Any:
            change(given := list(args))
            return function(*given)

        if function := getattr(library, name, None):
            setattr(library, name, call)

    def path_at(place: int, translate: Translate) -> Callable[[list[Any]], None]:
        return lambda args: args.__setitem__(place, translated(translate, args[place]))

    def paths_among(keys: int, by_key: dict[bytes, Translate]) -> Callable[[list[Any]], None]:
        def change(args: list[Any]) -> None:
            for index, key in enumerate(args[keys]):
                if key in by_key:
                    paths = args[keys + 1][index].split(b";")
                    args[keys + 1][index] = b";".join(translated(by_key[key], it) for it in paths)

        return change

    for name in MXNET_READERS:
        redirect(name, path_at(0, shadow.to_read))
    for name, place in MXNET_WRITERS.items():
        redirect(name, path_at(place, functools.partial(shadow.to_write, keep=False)))
    iterators: dict[bytes, Translate] = dict.fromkeys(ITERATOR_FILES.split(), shadow.to_read)
    redirect("MXDataIterCreateIter", paths_among(2, iterators | {b"mean_img": shadow.to_write}))
    redirect("MXSetProcessProfilerConfig", paths_among(1, {b"filename": shadow.to_write}))
