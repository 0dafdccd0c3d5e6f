site_name: noisydyn
site_description: Find the dynamics behind a noisy recording
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - choosing.md
  - files.md
  - commands.md
  - Workflows: [analyze.md, verdict.md, tracking.md, batch.md]
  - Model families: [linear.md, drift-diffusion.md, maps.md, ode.md, sde.md]
  - The papers: [papers/timmer.md, papers/lamouroux-lehnertz.md, papers/balli-palaniappan.md]
  - Evidence: [speed.md, calibration.md]
  - api.md
  - architecture.md
