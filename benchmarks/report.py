"""Print every layer's times and draw the docs' chart, from the files of `python -m benchmarks.kernels --save`."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .timing import summary, table

DOCS = Path(__file__).parents[1] / "docs" / "reference"


def chart(rows):
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes, ranked = figure.subplots(), sorted(rows, key=lambda row: row["speedup"])
    for label, colour, is_float in (("float32", "#0a62b8", True), ("8-bit integers", "#e08a00", False)):
        chosen = [(at, row["speedup"]) for at, row in enumerate(ranked) if ("float32" in row["layer"]) == is_float]
        axes.bar([at for at, _ in chosen], [gain - 1 for _, gain in chosen], bottom=1, color=colour, label=label)
    axes.set(
        yscale="log", xticks=[], xlabel=f"{len(rows)} layers, one thread", ylabel="speed over the layer's fastest peer"
    )
    axes.set_yticks(ticks := [1, 2, 5, 10, 20, 50, 100], [f"{tick}x" for tick in ticks])
    axes.axhline(1, color="black", linewidth=0.8)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "poolhouse"}):
        figure.savefig(DOCS / "speedup.svg", metadata={"Date": None})


def summary_table(runs):
    summaries = [summary(run["rows"]) for run in runs]
    header = ["group", "layers", "a copy", "one thread", "two threads"]
    lines = [
        [
            group,
            first.count,
            f"{first.room:.1f}x",
            *(f"**{one[group].mean:.1f}x** ({one[group].least:.2f}x, {one[group].behind})" for one in summaries),
        ]
        for group, first in summaries[0].items()
    ]
    return table(header[: 3 + len(runs)], lines)


def group_table(runs, group):
    columns = ["poolhouse", *runs[0]["peers"], "copy"]
    lines = [
        [
            row["name"],
            row["layer"],
            *(f"{row['times'][name]:.1f}" if name in row["times"] else "" for name in columns),
            *(f"{one['speedup']:.2f}x" for one in (row, *others)),
        ]
        for row, *others in zip(*(run["rows"] for run in runs), strict=True)
        if row["group"] == group
    ]
    return table(["", "layer", *columns, *["speedup", "on two threads"][: len(runs)]], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("one", type=Path, help="a run on one thread")
    parser.add_argument("two", type=Path, nargs="?", help="a run of the same layers on two threads")
    args = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in (args.one, args.two) if path]
    rows = runs[0]["rows"]
    for threads, run in enumerate(runs, 1):
        if run["threads"] != threads or [row["layer"] for row in run["rows"]] != [row["layer"] for row in rows]:
            parser.error("expected a run on one thread, then one of the same layers on two")
    groups = dict.fromkeys(row["group"] for row in rows)
    sections = "".join(f"\n## {group.capitalize()}\n\n{group_table(runs, group)}\n" for group in groups)
    print(
        f"# Every timed layer\n\nMicroseconds on one thread ({runs[0]['machine']}); sizes are N, C, H, W.\n"
        "A blank is a peer that cannot run the layer, or gives another answer.\n\n"
        "Speed over each layer's fastest peer: the geometric mean, then the least and how many are under 0.95x.\n"
        "*A copy* is what a plain copy of the same bytes would score on one thread.\n\n"
        f"{summary_table(runs)}\n{sections}"
    )
    chart(rows)


if __name__ == "__main__":
    main()
