"""Gather every page's differences from other libraries, at the end of the page on switching."""

import re
from pathlib import Path

SECTION = re.compile(r"^#+ Differences from ([^\n]*)\n(.*?)(?=^#+ |\Z)", re.DOTALL | re.MULTILINE)


def add_differences(app, page, source):
    if page != "switching":
        return
    source[0] += "\n## Every difference, by subject\n"
    for path in sorted(Path(app.srcdir).glob("*.md")):
        text = path.read_text()
        title = text.partition("\n")[0].removeprefix("# ")
        for library, body in SECTION.findall(text):
            body = body.replace("](#", f"]({path.name}#")
            source[0] += f"\n### [{title}]({path.name}), beside {library}\n{body}"


def setup(app):
    app.connect("source-read", add_differences)
