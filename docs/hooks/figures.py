"""Run the code on the page of plots, and show each block's figure under it."""

import re
from pathlib import Path

import matplotlib.pyplot as plt


def add_figures(app, page, source):
    if page != "plots":
        return
    names = {}

    def with_figure(block):
        exec(block[1], names)
        if not plt.get_fignums():
            return block[0]
        path = f"generated/plot_{block.start()}.png"
        plt.savefig(Path(app.srcdir, path), dpi=90, bbox_inches="tight")
        plt.close("all")
        return f"{block[0]}\n\n![The figure that this code draws]({path})"

    source[0] = re.sub(r"```python\n(.*?)```", with_figure, source[0], flags=re.DOTALL)


def setup(app):
    plt.switch_backend("agg")
    app.connect("source-read", add_figures)
