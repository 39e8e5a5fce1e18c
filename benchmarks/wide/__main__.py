"""Every interface beside its fastest peer, on every usable core: time and peak memory, worst ratio first.

cd benchmarks && python -m wide [AREA ...] [--only TEXT ...]
"""

import argparse
import json
import sys
import warnings
from importlib import import_module
from pathlib import Path

from harness import geometric_mean, print_table

from wide.case import measure

AREAS = ["kernel_svm", "linear_svm", "boosting", "vision", "commands"]
HEADER = ["Times faster", "Job", "Input", "Ours, ms", "Fastest peer", "Its ms", "MB, ours / its", "Score, ours / its"]


def run(area, case):
    race = case.prepare()
    ours = measure(race.ours, race.score, warm_up=True)
    peers = {name: measure(call, race.score) for name, call in race.peers.items()}
    name = min(peers, key=lambda name: peers[name].seconds)
    described = {"area": area, "job": case.job, "input": case.input, "peer": name}
    return {**described, "ratio": peers[name].seconds / ours.seconds, "ours": ours, "theirs": peers[name]}


def cells(result):
    (our_time, our_memory, our_score), (its_time, its_memory, its_score) = result["ours"], result["theirs"]
    milliseconds = [f"{1e3 * time:,.0f}" if time >= 0.1 else f"{1e3 * time:.3g}" for time in (our_time, its_time)]
    return [
        *(f"{result['ratio']:.2f}", result["job"], result["input"], milliseconds[0], result["peer"], milliseconds[1]),
        f"{our_memory:.0f} / {its_memory:.0f}",
        "" if our_score is None else f"{our_score:.4g} / {its_score:.4g}",
    ]


def summary(area, results):
    ratios = [result["ratio"] for result in results if result["area"] == area]
    return area, len(ratios), geometric_mean(ratios), min(ratios), *(sum(r < bar for r in ratios) for bar in (1, 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("areas", nargs="*", default=AREAS, metavar="AREA", help=", ".join(AREAS))
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="TEXT", help="cases whose job and input hold all these"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also append each result to this file, as a line")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = []
    for area in arguments.areas:
        for case in import_module(f"wide.{area}").cases():
            if all(text in f"{case.job} {case.input}" for text in arguments.only):
                results.append(run(area, case))
                print(*cells(results[-1]), sep=" | ", file=sys.stderr, flush=True)
                if arguments.json:
                    with arguments.json.open("a") as file:
                        print(json.dumps(results[-1]), file=file)
    print_table(HEADER, map(cells, sorted(results, key=lambda result: result["ratio"])))
    print()
    areas = dict.fromkeys(result["area"] for result in results)
    header = ["Area", "Cases", "Geometric mean", "Worst", "Under 1x", "Under 2x"]
    print_table(header, (summary(area, results) for area in areas))


if __name__ == "__main__":
    main()
