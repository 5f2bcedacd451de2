"""Draw the benchmarks' table as a chart, so that the figures are written only once."""

import re
from pathlib import Path

from matplotlib.figure import Figure

# A job, and the first of its ratios.
ROW = re.compile(r"^\| (\w+\.\w+) \|(?:[^|]*\|){3} ([\d.]+) \|", re.MULTILINE)


def draw(rows, path):
    ratios, jobs = zip(*sorted((float(ratio), job) for job, ratio in rows), strict=True)
    figure = Figure(figsize=(7, 1.2 + 0.19 * len(jobs)), layout="constrained")
    ax = figure.subplots()
    ax.barh(jobs, [ratio - 1 for ratio in ratios], left=1, color="#56B4E9")
    ax.axvline(2, color="#D55E00", linestyle="--", label="twice as fast")
    ax.set(xscale="log", xlabel="Times as fast as the fastest peer", ylim=(-1, len(jobs)))
    ax.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], map(str, ticks))
    ax.tick_params(top=True, labeltop=True, labelsize=9)
    ax.legend(loc="lower right")
    figure.savefig(path)


def add_chart(app, page, source):
    if page == "benchmarks":
        draw(ROW.findall(source[0]), Path(app.srcdir, "generated", "ratios.svg"))
        image = "![Each job's ratio, as in the table](generated/ratios.svg)"
        source[0] = source[0].replace("| Job |", f"{image}\n\n| Job |", 1)


def setup(app):
    app.connect("source-read", add_chart)
