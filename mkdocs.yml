site_name: noma-aoi
use_directory_urls: false  # so that the built pages open from the disk, and <img> paths stay true

nav:
  - Home: index.md
  - tutorial.md
  - examples/README.md
  - Models:
      - models/problem.md
      - models/own.md
      - models/downlink.md
      - models/uplink.md
      - models/link.md
  - How to:
      - how-to/solve.md
      - how-to/many-users.md
      - how-to/policies.md
      - how-to/structure.md
      - how-to/controller.md
      - how-to/sweeps.md

      - how-to/agents.md

      - how-to/plots.md
      - how-to/notebooks.md

      - how-to/error-curves.md
      - how-to/link-level.md
      - how-to/solvers.md
  - Methods:
      - methods/bounds.md
      - methods/many-users.md
      - methods/uplink.md
      - methods/estimates.md
      - methods/structure.md
      - methods/learners.md
  - Results:
      - results/speed.md
      - results/peers.md
      - results/learners.md
      - results/many-users.md

      - results/claims.md
      - results/figures.md

      - results/downlink-link.md
      - results/uplink-link.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/files.md
      - code.md
      - repository/CHANGELOG.md
  - glossary.md

exclude_docs: |
  /publishing/*.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the default fonts would be fetched from the web
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [publishing/style.css]
hooks: [docs/publishing/hooks.py]

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.superfences:
      custom_fences:  # the form of equations that GitHub shows too
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format {kwds: {mode: generic}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., solvers]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/publishing/docstrings.py]
            heading_level: 3
            members: false
            show_bases: false
            show_root_heading: true
            show_source: false
