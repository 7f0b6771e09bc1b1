"""Finds the settings and the length with which each trainer's variants reach the target loss."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from trainers import SEEDS, TARGET, Settings, Trainer

TUNED = Path(__file__).with_name("tuned.json")
TUNING_SEEDS = SEEDS[:1]
RUNG, LONGEST = 100, 4000
START = {"lr": 0.0035, "steps": 700}
OUTER_START = {"outer-momentum": 0.7, "outer-lr": 0.7}
GRIDS = {
    "lr": (0.0009, 0.0013, 0.0018, 0.0025, 0.0035, 0.005, 0.007, 0.01, 0.014),
    "outer-momentum": (0.95, 0.9, 0.8, 0.7, 0.5, 0.3, 0.1),
    "outer-lr": (0.35, 0.5, 0.7, 1.0, 1.4, 2.0),
    "alpha": (0.75, 0.5, 0.25, 0),
}


def _loss(trainer: Trainer, settings: Settings, seeds: Sequence[int] = TUNING_SEEDS) -> float:
    return fmean(trainer.losses(settings, seeds))


def _walk(trainer: Trainer, best: Settings, key: str) -> Settings:
    """Moves one setting along its grid for as long as the loss falls."""
    grid = GRIDS[key]
    start = grid.index(best[key])
    for values in (grid[start + 1 :], grid[:start][::-1]):
        for value in values:
            if _loss(trainer, best) <= _loss(trainer, best | {key: value}):
                break
            best = best | {key: value}
        if best[key] != grid[start]:
            break
    return best


def shortest(trainer: Trainer, settings: Settings, seeds: Sequence[int]) -> Settings:
    """Finds a length whose mean loss is at or below the target, while one rung less is above."""
    too_short, enough, steps = 0, LONGEST + RUNG, settings["steps"]
    while enough - too_short > RUNG:
        excess = _loss(trainer, settings | {"steps": steps}, seeds) - TARGET
        too_short, enough = (steps, enough) if excess > 0 else (too_short, steps)
        # Near the target, doubling the length gains about 0.35 bits per byte.
        guess = RUNG * round(steps * 2 ** min(excess / 0.35, 1) / RUNG)
        steps = min(max(guess, too_short + RUNG), enough - RUNG)
    if enough > LONGEST:
        raise SystemExit(f"{trainer.name} has not reached {TARGET} in {LONGEST} steps: {settings}")
    return settings | {"steps": enough}


def _tune(trainer: Trainer) -> list[Settings]:
    """The first variant walks every grid. Each later one starts from the one before."""
    start: Settings = START | (OUTER_START if trainer.has_outer_optimizer else {})
    results: list[Settings] = []
    for variant in trainer.variants:
        best = variant | {key: value for key, value in start.items() if key not in variant}
        for key in trainer.retuned if results else GRIDS:
            if key in best:
                best = _walk(trainer, best, key)
        results.append(shortest(trainer, best, TUNING_SEEDS))
        start = {key: results[-1][key] for key in start}
    return results


def tuned(trainer: Trainer) -> list[Settings]:
    """Returns the settings of each variant. A trainer that tuned.json lacks is tuned and added."""
    known = json.loads(TUNED.read_text()) if TUNED.exists() else {}
    if trainer.name not in known:
        known[trainer.name] = _tune(trainer)
        TUNED.write_text(json.dumps(known, indent=2) + "\n")
    return list(known[trainer.name])
