site_name: symham
site_description: A code generator for learning Hamiltonian dynamics on Poisson manifolds
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Start: index.md
  - Tutorials:
      - From a laboratory's file to a forecast: laboratory.md
      - From a new bracket to an exported solver: new-bracket.md
      - From data alone to a bracket: discovery.md
  - Guide:
      - Declaring a system: declaring.md
      - The catalogue: catalogue.md
      - Casimirs, integrals and stability: casimirs.md
      - Fitting: fitting.md
      - Trajectories: trajectories.md
      - Simulation: simulation.md
      - Reading a formula: formulas.md
      - Using what you know: knowledge.md
      - A field equation: fields.md
      - Large data: large-data.md
      - Information geometry: information-geometry.md
      - Pictures: pictures.md
      - Command line and files: command-line.md
      - scikit-learn: scikit-learn.md
  - Background:
      - Mathematics: mathematics.md
      - Compilation and the cache: compilation.md
      - Architecture: architecture.md
      - Benchmarks: benchmarks.md
  - Reference: reference.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - tables
  - toc:
      permalink: true
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences

extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@3.2.2/es5/tex-mml-chtml.js

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
