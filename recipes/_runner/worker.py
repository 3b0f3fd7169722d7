"""Answering the lines of a pipe as they arrive, so that a recipe can be a long-lived worker."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from itertools import chain
from queue import Empty, Queue
from threading import Thread
from typing import TYPE_CHECKING

from keras_attn_recipes._runner import flags
from keras_attn_recipes._runner.program import say

from keras_attn.data.io.text import as_text, split_lines
from keras_attn.errors import InputError

if TYPE_CHECKING:
    from keras_attn_recipes._runner.recipe import Recipe

_CHUNK, _CHUNKS_AHEAD = 2**16, 16
_OF_TABLES = ("text", "pair", "columns")
_FIRST_WAIT = 0.05  # seconds, for the end of a pipe that only passes a file on


class Worker:
    """Answers what has arrived of standard input as one batch, and then waits for more."""

    def __init__(self, recipe: "Recipe") -> None:
        self.recipe, self.has_ended = recipe, False
        self._chunks: Queue[bytes] = Queue(_CHUNKS_AHEAD)
        Thread(target=self._listen, args=[sys.stdin.fileno()], daemon=True).start()
        self._batches = self._arrivals()
        self._first = next(self._batches, b"")

    @classmethod
    def for_open_pipe(cls, recipe: "Recipe") -> "Worker | None":
        """Return a worker if plain lines are still arriving. Anything else is left to be read."""
        if sys.stdin.seekable():
            return None
        worker = cls(recipe)
        if not worker.has_ended and worker._gets_lines():
            return worker
        _put_back(b"".join([worker._first, *worker._batches]))
        return None

    def _listen(self, stream: int) -> None:
        # Python cannot exit while a thread waits in `sys.stdin`, which holds a lock.
        while chunk := os.read(stream, _CHUNK):
            self._chunks.put(chunk)
        self._chunks.put(b"")

    def _arrivals(self) -> Iterator[bytes]:
        """Yield all the whole lines that have come since the last time."""
        rest, wait = b"", _FIRST_WAIT
        while not self.has_ended:
            chunks = [self._chunks.get()]
            with suppress(Empty):
                while chunks[-1] and len(chunks) <= _CHUNKS_AHEAD:
                    chunks.append(self._chunks.get(timeout=wait))
            data, self.has_ended = b"".join([rest, *chunks]), not chunks[-1]
            cut = len(data) if self.has_ended else data.rfind(b"\n") + 1
            if cut:
                wait = 0
                yield data[:cut]
            rest = data[cut:]

    def _gets_lines(self) -> bool:
        """A table is read whole, as is UTF-16, whose lines do not end in one byte."""
        schema, report = self.recipe.schema, [*self.recipe.schema.report]
        _put_back(self._first)
        try:
            return b"\0" not in self._first and self.recipe.are_lines(self.recipe.read_inputs())
        except InputError:  # such as for a table's header alone
            options = self.recipe.options
            return not (schema.columns or any(getattr(options, x, None) for x in _OF_TABLES))
        finally:
            schema.report = report

    def serve(self) -> None:
        """Answer until the pipe closes. A line that is refused gets an empty line, and an error."""
        recipe, kept, count, refused = self.recipe, [], 0, 0
        for data in chain([self._first], self._batches):
            parts = io.BytesIO(data).readlines()
            try:
                self._reply(data, count)
            except InputError:
                refused += sum(not self._tries(x, count + place) for place, x in enumerate(parts))
            count += len(parts)
            kept += parts if recipe.writes_files else []
        if refused:
            raise InputError(f"{refused:,} of the {count:,} lines could not be answered.")
        if kept:  # the folder's files are of all the lines
            _put_back(b"".join(kept))
            with redirect_stdout(io.StringIO()):
                recipe.predict(recipe.read_inputs())

    def _reply(self, data: bytes, done: int) -> None:
        text = as_text("The input", data, self.recipe.options.encoding)
        self.recipe.reply(split_lines("The input", text), done)
        sys.stdout.flush()

    def _tries(self, line: bytes, done: int) -> bool:
        try:
            self._reply(line, done)
        except InputError as error:
            say(f"error: line {done + 1:,}: {flags.name_flags(error, self.recipe.options)}")
            print(flush=True)
            return False
        return True


def _put_back(data: bytes) -> None:
    sys.stdin = io.TextIOWrapper(io.BytesIO(data))
