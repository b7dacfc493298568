"""Draws the ratios that report.py sums up: a panel for each collective, type and number of ranks."""

import argparse
import math
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from report import Sweep, pairings_in, read_sweeps

COLUMNS = 3


def size_label(count: int) -> str:
    power = int(math.log2(count)) // 10
    return f"{count / 1024**power:g} {['B', 'KiB', 'MiB', 'GiB'][power]}"


def draw(axes: Axes, title: str, sweep: Sweep) -> None:
    for ours, theirs in pairings_in(sweep):
        if theirs == ("copy",) or len(theirs) > 1:  # a yardstick, and the lower of two other lines
            continue
        ratios = [size.ratio(ours, theirs) for size in sweep.values()]
        axes.plot(list(sweep), ratios, marker=".", label=f"{ours} against {theirs[0]}")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    ticks = [count for count in (32**power for power in range(8)) if min(sweep) <= count <= max(sweep)]
    axes.set_xticks(ticks, map(size_label, ticks))
    axes.set_title(title, fontsize="medium")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="an .svg or .png file")
    parser.add_argument("runs", nargs="+", type=Path)
    arguments = parser.parse_args()
    sweeps = read_sweeps(arguments.runs)

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "weft", "font.size": 9})
    rows = math.ceil(len(sweeps) / COLUMNS)
    figure = plt.figure(figsize=(4 * COLUMNS, 2.7 * rows + 0.4), layout="constrained")
    for index, (title, sweep) in enumerate(sweeps.items()):
        draw(figure.add_subplot(rows, COLUMNS, index + 1), title, sweep)
    figure.supylabel("The peer's time over Weft's", fontsize="medium")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(arguments.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
