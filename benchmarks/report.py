"""Prints the times and ratios of runs of the compare_* programs.

Each file is one run, and a ratio is always between two times of one run. With several runs, one for
each peer, the least ratio at each size counts: that is the ratio to the fastest peer.
"""

import argparse
import csv
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

# Who is compared with the fastest of whom.
PAIRINGS = [
    ("weft", ("mpi",)),
    ("weft-alloc", ("mpi",)),
    ("weft", ("nccl",)),
    ("weft", ("nccl", "nccl-sym")),
    ("weft-alloc", ("nccl-sym",)),
    ("weft-alloc", ("copy",)),
    ("reproducible", ("weft",)),
]

Times = dict[str, float]  # microseconds, by contender


@dataclass
class Size:
    algorithm: str
    runs: dict[str, Times] = field(default_factory=lambda: defaultdict(dict))

    def ratio(self, ours: str, theirs: tuple[str, ...]) -> float:
        return min(times[peer] / times[ours] for times in self.runs.values() for peer in theirs)


Sweep = dict[int, Size]  # by bytes


def read_sweeps(paths: list[Path]) -> dict[str, Sweep]:
    sweeps: dict[str, Sweep] = defaultdict(dict)
    for path in paths:
        lines = path.read_text().splitlines()
        for row in csv.DictReader(line for line in lines if not line.startswith("#")):
            title = f"{row['collective']} of {row['type']} on {row['ranks']} ranks"
            if int(row["wrong"]):
                raise SystemExit(f"{path}: {row['contender']} gave a wrong {title}, at {row['bytes']} B")
            size = sweeps[title].setdefault(int(row["bytes"]), Size(row["algorithm"]))
            size.runs[path.stem][row["contender"]] = float(row["median_us"])
    return sweeps


def columns(size: Size) -> Times:
    """A peer's column has its run's name. The others ran in every run, and show their median."""
    samples: dict[str, list[float]] = defaultdict(list)
    for run, times in size.runs.items():
        for contender, time in times.items():
            samples[run if contender == "mpi" else contender].append(time)
    return {name: statistics.median(times) for name, times in samples.items()}


def table(sweep: Sweep) -> Iterator[str]:
    names = list(columns(sweep[min(sweep)]))
    yield f"{'bytes':>10}" + "".join(f" {name:>12}" for name in names) + "  algorithm"
    for count, size in sweep.items():
        times = columns(size)
        yield f"{count:>10}" + "".join(f" {times[name]:>12.2f}" for name in names) + f"  {size.algorithm}"


def pairings_in(sweep: Sweep) -> list[tuple[str, tuple[str, ...]]]:
    contenders = next(iter(sweep[min(sweep)].runs.values())).keys()
    return [(ours, theirs) for ours, theirs in PAIRINGS if {ours, *theirs} <= contenders]


def summaries(sweep: Sweep, split: int) -> Iterator[str]:
    ranges = {"all sizes": list(sweep)}
    if min(sweep) <= split < max(sweep):
        ranges[f"to {split} B"] = [count for count in sweep if count <= split]
        ranges["above"] = [count for count in sweep if count > split]
    for ours, theirs in pairings_in(sweep):
        for name, counts in ranges.items():
            ratios = {count: sweep[count].ratio(ours, theirs) for count in counts}
            worst = min(ratios, key=ratios.__getitem__)
            yield (
                f"{ours} against {' and '.join(theirs)}, {name}: geometric mean "
                f"{statistics.geometric_mean(ratios.values()):.2f}x, least {ratios[worst]:.2f}x at {worst} B"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument(
        "--split", type=int, default=256 * 1024, help="the longest of the short calls, in bytes"
    )
    arguments = parser.parse_args()
    for title, sweep in read_sweeps(arguments.runs).items():
        print(f"\n{title}; median microseconds", *table(sweep), *summaries(sweep, arguments.split), sep="\n")


if __name__ == "__main__":
    main()
