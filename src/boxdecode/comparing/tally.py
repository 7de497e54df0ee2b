"""The sums over many images, as the plain values that `compare --json` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxdecode.comparing.pairing import Pairing
from boxdecode.comparing.tolerances import MEASURES


def counts(pairings: Sequence[Pairing]) -> dict[str, int]:
    return {
        "matched": sum(len(one.reference.matched) for one in pairings),
        "missed": sum(len(one.reference.lost) for one in pairings),
        "added": sum(len(one.candidate.lost) for one in pairings),
        "borderline": sum(len(one.reference.borderline) + len(one.candidate.borderline) for one in pairings),
    }


def losses(pairings: Sequence[Pairing], limits: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """By measure: its `value` and `limit`, whether it is `within` that, and a drift's `greatest`."""
    counted = counts(pairings)
    found: dict[str, dict[str, Any]] = {
        name: {"value": counted[name] / max(counted[name] + counted["matched"], 1)}
        for name in ("missed", "added")
    }
    for name in MEASURES:
        if len(drifts := np.concatenate([[], *(one.drifts.get(name, []) for one in pairings)])):
            found[name] = {"value": float(drifts.mean()), "greatest": float(drifts.max())}
    return {
        name: one | {"limit": limits[name], "within": one["value"] <= limits[name]}
        for name, one in found.items()
    }


def worst_images(pairings: Mapping[str, Pairing], count: int) -> list[dict[str, Any]]:
    """An object that is missed or added weighs 1, and a matched one its drifts."""
    rows: list[dict[str, Any]] = []
    for name, pairing in pairings.items():
        counted = counts([pairing])
        drifts = {measure: float(values.max()) for measure, values in pairing.drifts.items() if len(values)}
        loss = counted["missed"] + counted["added"] + sum(float(one.sum()) for one in pairing.drifts.values())
        rows.append({"image": name, "loss": loss, **counted, **drifts})
    return sorted((row for row in rows if row["loss"]), key=lambda row: -row["loss"])[:count]
