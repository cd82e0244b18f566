"""Turns our names, which may be any text, into keys that MLflow accepts."""

import hashlib
import re


class Keys:
    """A name that MLflow accepts stays as it is. No two names get the same key.

    MLflow takes letters, digits, spaces and `_ - . : /`; for images and text only ASCII, without
    `:`. Any other character becomes `_`. So does a part between slashes that is empty or `.`, and
    `..` at the start of one. A name that is over 250 characters (150 for images and text), or whose
    key is taken, ends in eight hex digits of its hash.
    """

    def __init__(self, refused: str, max_length: int = 250) -> None:
        self._refused = re.compile(refused)
        self._max_length = max_length
        self._keys: dict[str, str] = {}
        self._taken: set[str] = set()
        self._files: set[str] = set()
        self._folders: set[str] = set()
        self.nested: set[str] = set()
        """Keys that, as paths, lie inside an earlier key or hold one: `a/b` beside `a`."""

    def __getitem__(self, name: str) -> str:
        if (key := self._keys.get(name)) is None:
            key = self._keys[name] = self._choose(name)
            self._taken.add(key)
            folders = {key[:end] for end, character in enumerate(key) if character == "/"}
            if key in self._folders or folders & self._files:
                self.nested.add(key)
            else:
                self._files.add(key)
                self._folders |= folders
        return key

    def _choose(self, name: str) -> str:
        # MLflow may store a key as a path, so each part must be a plain file name.
        parts = self._refused.sub("_", name).split("/")
        key = "/".join(re.sub(r"^(\.?$|\.\.)", "_", part) for part in parts)
        if len(key) <= self._max_length and key not in self._taken:
            return key
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        return f"{key[: self._max_length - len(digest) - 1]} {digest}"
