"""Draws the report in the folder above. To restyle it, edit these scripts and run this one."""

from __future__ import annotations

import itertools
import json
import warnings
from pathlib import Path

import page
from results import Record, read_series


def draw(folder: Path, data: Record) -> list[str]:
    """Returns what a reader should know."""
    try:
        import curves
        import schedules
        import speed
        from style import MOST_SERIES
    except ImportError:
        return [
            "There are no figures without matplotlib; install python3-matplotlib, or give --python."
        ]

    series = [read_series(entry, folder) for entry in data["series"][:MOST_SERIES]]
    for name, figure in itertools.chain(
        curves.figures(series), speed.figures(series), schedules.figures(data["schedules"])
    ):
        for kind in ("png", "pdf"):
            figure.savefig(folder / f"{name}.{kind}", dpi=150, bbox_inches="tight")
    notes = list(data["schedule_notes"])
    if len(data["series"]) > MOST_SERIES:
        notes.append(
            f"The figures show the first {MOST_SERIES} methods; --best-over thins them out."
        )
    return notes


def main() -> None:
    warnings.filterwarnings("ignore", category=UserWarning)  # of letters that the font lacks
    folder = Path(__file__).resolve().parents[1]
    for name, kind in itertools.product(page.TITLES, ("png", "pdf")):
        (folder / f"{name}.{kind}").unlink(missing_ok=True)
    data = json.loads((folder / "data.json").read_text(encoding="utf-8"))
    notes = draw(folder, data)
    page.write(folder, data, notes)
    for note in notes:
        print(note)


if __name__ == "__main__":
    main()
