"""One chart of every race: the best, the worst and all between."""

import matplotlib.pyplot as plt
import numpy as np

_OURSELVES = (None, "a loop of calls", "full scan", "settled")  # Such a race has no peer.


def draw_chart(results, path, title):
    suites = {
        suite: ratios
        for suite, races in results.items()
        if (ratios := sorted(race["ratio"] for race in races if race["fastest"] not in _OURSELVES))
    }
    figure, axes = plt.subplots(figsize=(8, 0.36 * len(suites) + 1), layout="constrained")
    for row, ratios in enumerate(suites.values()):
        axes.plot([ratios[0], ratios[-1]], [row, row], color="#c9d3e0", linewidth=8, solid_capstyle="round")
        axes.plot(ratios, np.full(len(ratios), row), "o", color="#1565c0", markersize=3.5)
        axes.text(ratios[0] / 1.12, row, f"{ratios[0]:.1f}x", ha="right", va="center", size=9)
        axes.text(ratios[-1] * 1.12, row, f"{ratios[-1]:.0f}x", va="center", size=9)
    axes.axvline(1, color="#c62828", linewidth=1)
    axes.set(
        title=title,
        xscale="log",
        xlim=(0.2, 2 * max(map(max, suites.values()))),
        xlabel="times the fastest peer; a dot is one race",
    )
    axes.set_xticks([1, 3, 10, 30, 100], ["1x", "3x", "10x", "30x", "100x"])
    axes.set_yticks(range(len(suites)), list(suites))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
