"""The results of a run that is being written, kept out of memory so that the driver does not grow with the run."""

import errno
import marshal
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from contextlib import contextmanager

from conformance.core.result import Result
from conformance.failures.verdicts import State
from conformance.worker.facts import Facts

Key = tuple[str, str]


def _packed(key: Key) -> bytes:
    """These bytes sort as the key does."""
    return "\0".join(key).encode(errors="surrogatepass")


def _unpacked(data: bytes) -> Result:
    *fields, varies, facts = marshal.loads(data)
    fields += [tuple(map(State.stored_as, varies)), Facts.from_json(facts)]
    return Result(*fields)


class _Values(ValuesView[Result]):
    _mapping: "Spool"

    def __iter__(self) -> Iterator[Result]:
        return self._mapping.in_order()


class Spool(Mapping[Key, Result]):
    """A spool maps a case and an importer to their result, in sorted order, in a temporary SQLite database."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("")  # SQLite moves it to a nameless file once it outgrows 2 MB.
        self._connection.execute("CREATE TABLE results (key BLOB PRIMARY KEY, fields BLOB)")

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection:
                yield self._connection
        except sqlite3.OperationalError as error:
            raise OSError(errno.EIO, f"the temporary copy of the results failed: {error}") from None

    def add(self, results: Iterable[Result]) -> None:
        rows = ((_packed(result.key), marshal.dumps([*result.to_json().values()])) for result in results)
        with self._database() as database:
            database.executemany("REPLACE INTO results VALUES (?, ?)", rows)

    def remove(self, keys: Iterable[Key]) -> None:
        with self._database() as database:
            database.executemany("DELETE FROM results WHERE key = ?", [[_packed(key)] for key in keys])

    def in_order(self) -> Iterator[Result]:
        for (fields,) in self._connection.execute("SELECT fields FROM results ORDER BY key"):
            yield _unpacked(fields)

    def values(self) -> ValuesView[Result]:
        return _Values(self)

    def __getitem__(self, key: Key) -> Result:
        for (fields,) in self._connection.execute("SELECT fields FROM results WHERE key = ?", [_packed(key)]):
            return _unpacked(fields)
        raise KeyError(key)

    def __iter__(self) -> Iterator[Key]:
        return (result.key for result in self.in_order())

    def __len__(self) -> int:
        return self._connection.execute("SELECT count(*) FROM results").fetchone()[0]

    def __del__(self) -> None:
        self._connection.close()
