"""Records on disk, in RocksDB."""

import fcntl
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, cast

from rocksdict import BlockBasedOptions, DBCompressionType, Options, Rdict, WriteBatch

from ..schemas.errors import GinghamError
from .records import FORMAT_KEY, Change, Record, check_format

BLOCK_BYTES = 64 * 1024  # a store is read whole, and hardly ever by key


def saved_folder(folder: Path, pipeline: str, shard: int = 0) -> Path:
    """Where a backup, `replay` or a notebook keeps a pipeline's store within the folder that it is given."""
    return folder / pipeline / str(shard)


class DamagedStoreError(GinghamError):
    def __init__(self, folder: Path, cause: Exception) -> None:
        super().__init__(f"the store in {folder} cannot be read: {cause}")


class Store:
    """One model's records, held by one process at a time. Each `write` lands whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise GinghamError(
                f"{folder} is in use by another gingham. Give each one its own folder, with --data-dir."
            ) from None
        self._opened: Rdict | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, key: bytes) -> bytes | None:
        try:
            return cast(bytes | None, self._db.get(key))
        except Exception as error:  # rocksdict raises nothing narrower
            raise DamagedStoreError(self.folder, error) from error

    def records(self) -> Iterator[Record]:
        """Every record, in key order."""
        check_format(self.get(FORMAT_KEY))
        try:
            cursor = self._db.iter()
            cursor.seek_to_first()
            while cursor.valid():
                yield cursor.key(), cursor.value()
                cursor.next()
            cursor.status()  # an iterator that meets a damaged block just ends
        except Exception as error:
            raise DamagedStoreError(self.folder, error) from error

    def write(self, changes: Iterable[Change]) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes:
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        with self._writing():
            self._db.write(batch)

    def compact(self) -> None:
        """Remove overwritten and deleted records from the disk."""
        with self._writing():
            self._db.flush()
            self._db.compact_range(None, None)

    def clear(self) -> None:
        self._close_db()
        shutil.rmtree(self.folder / "rocksdb", ignore_errors=True)

    def close(self) -> None:
        self._close_db()
        self._lock.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not str(error).startswith("IO error"):  # damage that compaction met stops the next write
                raise DamagedStoreError(self.folder, error) from error
            raise GinghamError(f"cannot write to {self.folder}: {error}") from error

    @property
    def _db(self) -> Rdict:
        if self._opened is None:
            options, blocks = Options(raw_mode=True), BlockBasedOptions()
            blocks.set_block_size(BLOCK_BYTES)
            options.set_block_based_table_factory(blocks)
            options.set_compression_type(DBCompressionType.lz4())
            options.set_keep_log_file_num(2)
            self._opened = Rdict(str(self.folder / "rocksdb"), options)
        return self._opened

    def _close_db(self) -> None:
        self._opened = None  # dropping the last reference closes it, and never raises as `close` can
