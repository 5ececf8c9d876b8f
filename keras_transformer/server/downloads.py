"""Translated files, which wait in memory until their clients fetch them."""

import asyncio
import secrets

from keras_transformer.server.reading import Upload

SECONDS_KEPT, _MOST_BYTES, _MOST_FILES = 600, 200_000_000, 1_000


class Downloads:
    """Files under names that nobody can guess. Only the event loop's thread may use this."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[Upload, asyncio.TimerHandle]] = {}

    def add(self, file: Upload) -> str:
        """Keep the file, and return its token. The oldest files make room if that is needed."""
        token = secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(SECONDS_KEPT, self._remove, token)
        while self._files and (len(self._files) >= _MOST_FILES or self._size() > _MOST_BYTES):
            self._remove(next(iter(self._files)))
        self._files[token] = file, timer
        return token

    def get(self, token: str) -> Upload | None:
        """The file with this token, if it is still kept."""
        return self._files[token][0] if token in self._files else None

    def _size(self) -> int:
        return sum(len(file.data) for file, _ in self._files.values())

    def _remove(self, token: str) -> None:
        self._files.pop(token)[1].cancel()
