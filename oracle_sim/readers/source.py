"""A local file, compressed or not, as bytes and as text."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from oracle_sim.errors import InputError

MAX_BYTES = 200 * 2**20
# With more candidates, short files in UTF-8 or Western text are taken for other scripts.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if len(names) != 1:
        raise InputError(f"the archive holds {len(names)} files. Unpack it, and name the one to read.")
    return archive.open(names[0])


_UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Puts the file's name before each refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.expanduser().open("rb") as file:
            yield _UNPACKERS.get(path.suffix.lower(), lambda plain: plain)(file)
    except InputError:
        raise
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(
            f"the file cannot be read ({cause:.100}). Check the path, and that it is a whole, local file."
        ) from None


def stem(path: Path) -> str:
    """`trial`, for trial.csv and for trial.csv.gz."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).stem


def refuse_large(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"the file's content is past the limit of {MAX_BYTES >> 20} MB. "
            "Give fewer rows, or add up a table's equal rows into a count column."
        )


def head(path: Path, size: int) -> bytes:
    with _opened(path) as stream:
        return stream.read(size)


def content(path: Path) -> bytes:
    """The unpacked bytes. They are counted first, so that a file past the limit takes no memory."""
    size = 0
    with _opened(path) as stream:
        while chunk := stream.read(2**20):
            size += len(chunk)
            refuse_large(size)
    return head(path, size)


def text(data: bytes, encoding: str | None = None) -> str:
    """The decoded bytes, with every line ending as a newline."""
    from charset_normalizer import from_bytes

    candidates = [str(encoding)] if encoding else _ENCODINGS
    matches = from_bytes(data, cp_isolation=candidates, threshold=1e9, preemptive_behaviour=False)
    # Valid UTF-8 is UTF-8, although the library may find its symbols likelier as Western letters.
    match = min(matches, key=lambda match: "utf" not in match.encoding, default=None)
    if match is None or re.search(r"[\x01-\x08]", str(match)[:4096]):
        raise InputError(
            f"the file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. "
            "Save it as CSV UTF-8, or for a table set encoding, as in encoding=cp932."
        )
    return str(match).replace("\0", "").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def lines(text: str) -> Iterator[str]:
    """One at a time, without a copy of the whole text."""
    return (match[0] for match in re.finditer(r".*\n|.+", text))
