"""Checks that the folders depend one way. docs/architecture.md says what each is for."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = ["core", "topologies", "mixing", "compressors"]
ENGINE = "comm backend model optim exchange algorithms config engine checkpoint api"
APPS = "util system compat data settings models records training sweep report commands"

# A folder may include only itself and those before it. Subfolders belong to their folder.
ORDER = [
    *LIBRARY,
    "libgossip/include",
    *(f"libgossip/{name}" for name in ENGINE.split()),
    *(f"apps/{name}" for name in APPS.split()),
    "apps/main.cpp",
    "python/binding",
]
# These are forbidden although the order allows them.
FORBIDDEN = {
    "compressors": ("topologies", "mixing"),
    "libgossip/backend": ("libgossip/comm",),
    "libgossip/model": ("libgossip/comm",),
    "libgossip/optim": ("libgossip/comm",),
    "libgossip/exchange": ("libgossip/comm/adapter", "libgossip/comm/mpi", "libgossip/comm/sim"),
    "libgossip/algorithms": (
        "libgossip/comm/adapter",
        "libgossip/comm/mpi",
        "libgossip/comm/sim",
        "libgossip/backend/cpu",
        "libgossip/backend/cuda",
    ),
}
SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh"}


def layer_of(path: Path) -> str | None:
    return next((layer for layer in ORDER if path.is_relative_to(layer)), None)


def included_files(root: Path, source: Path) -> Iterator[Path]:
    """Yields the project's files that `source` includes. All paths are relative to `root`."""
    folders = [source.parent, Path(), Path("apps")]
    folders += [Path(part, "include") for part in (*LIBRARY, "libgossip")]
    text = (root / source).read_text(encoding="utf-8")
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
        for folder in folders:
            if (root / folder / name).is_file():
                yield (root / folder / name).resolve().relative_to(root)
                break


def violations(root: Path) -> Iterator[str]:
    for top in (*LIBRARY, "libgossip", "apps", "python/binding"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix not in SUFFIXES:
                continue
            source = path.relative_to(root)
            layer = layer_of(source)
            if layer is None:
                yield f"{source} is in no layer; move it, or add its folder to check_layers.py"
                continue
            is_client = top in ("apps", "python/binding")
            for header in included_files(root, source):
                is_public = "include" in header.parts
                if (
                    layer_of(header) not in ORDER[: ORDER.index(layer) + 1]
                    or any(map(header.is_relative_to, FORBIDDEN.get(layer, ())))
                    or ("include" in source.parts and not is_public)
                    or (is_client and not is_public and not header.is_relative_to(top))
                ):
                    yield f"{source} must not include {header}; see docs/architecture.md"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]).resolve())) or None)
