"""Sphinx's settings. The source folder is the repository, so that links work there too."""

import os
from pathlib import Path

import gpflow_hetero

project = "gpflow_hetero"
release = gpflow_hetero.__version__
root_doc = "docs/index"
include_patterns = ["docs/*.md", "docs/*.rst", "examples/[0-9]*.py"]
exclude_patterns = [".*", "build"]

extensions = ["myst_nb", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True

nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
# run_tutorials.py fills this cache. Sphinx runs any tutorial that it lacks.
nb_execution_mode = "cache"
nb_execution_cache_path = str(Path(__file__).parents[1] / "build" / "tutorials")
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600
# TensorFlow's start-up notices would otherwise open every tutorial.
nb_output_stderr = "remove"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

html_theme = "furo"
html_title = project
html_show_copyright = False
