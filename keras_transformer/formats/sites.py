"""What a site generator needs of a translated folder, beyond its pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

MKDOCS, OTHER = "mkdocs", "other"
# Generators read these hidden files. Any other hidden file may hold secrets, as `.env` does.
HIDDEN_FILES = (".authors.yml", ".meta.yml", ".nav.yml", ".pages", ".nojekyll", ".htaccess")
_CONFIGS = {
    MKDOCS: ("mkdocs.y*ml", "zensical.toml"),
    OTHER: ("docusaurus.config.*", "hugo.toml", "hugo.y*ml", "_config.y*ml", "book.toml"),
}
_LEVELS = 4  # How far above a folder of pages its site's config may be.


class Site(NamedTuple):
    """What may link to a page, besides the other pages that are translated with it."""

    generator: str = ""  # What `generator_of` found. Its plug-ins may make links of their own.
    copied_pages: Sequence[Path] = ()


def generator_of(folder: Path) -> str:
    """The generator whose config is in the folder or a little above it, or "" if there is none."""
    folder = folder.absolute()
    for place in (folder, *folder.parents[:_LEVELS]):
        for generator, patterns in _CONFIGS.items():
            if any(any(place.glob(pattern)) for pattern in patterns):
                return generator
    return ""
