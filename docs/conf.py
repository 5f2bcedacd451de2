"""Sphinx's settings for the manual."""

import sys
from pathlib import Path

import fastml

sys.path.append(str(Path(__file__).parent / "hooks"))

project, release = "fastml", fastml.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "reference",
    "figures",
    "chart",
    "differences",
]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
napoleon_google_docstring = False
# Types are prose, whose words must not become links, and one entry may have several names.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"fastml {release}"
html_show_copyright = False
