"""The manual as a site: sphinx-build -W docs build/site"""

import flatrank

project, release = "flatrank", flatrank.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "inherited-members": "tuple, Mapping, BaseException"}
autodoc_mock_imports = ["jax", "torch"]
autodoc_typehints = "none"
default_role = "literal"
# Shapes such as (n, columns) are prose, which these keep from being read as links to types.
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
