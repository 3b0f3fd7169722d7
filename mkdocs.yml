site_name: keras-attn
site_description: Attention layers and models for Keras 3, on TensorFlow, JAX and PyTorch

nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Gallery: gallery.md
  - Moving from another package: moving.md
  - Attention: attention.md
  - Transformers: transformers.md
  - Forecasting: forecasting.md
  - Texts and sequences:
      - Translation: translation.md
      - Copying: copying.md
      - Language models: language-models.md
      - Controlling what is generated: decoding.md
      - Classifying texts: classifying.md
      - Tagging words and entities: tagging.md
      - Pretrained encoders: pretrained.md
      - A neural Turing machine: memory.md
  - Maps:
      - Self-organizing maps: maps.md
      - Segments and anomalies: segments.md
      - Drawing and exploring a map: map-pictures.md
      - How a map learns: map-formulas.md
  - Images:
      - GANs and VAEs: generating.md
      - Synthetic tables: synthetic-tables.md
      - Generating from your files: generating-recipes.md
      - Glimpses: glimpses.md
      - Captions: captions.md
  - Running:
      - Your files: files.md
      - Tables: tables.md
      - Compile, fit and callbacks: fit.md
      - Runs and saved models: runs.md
      - Serving and exporting: exporting.md
      - On a GPU: gpu.md
      - Several devices and machines: distributing.md
  - Writing a plugin: plugins.md
  - Results: results.md
  - Speed: speed.md
  - The command: command.md
  - API reference:
      - Attention: api/attention.md
      - Forecasting: api/forecasting.md
      - Translation: api/translation.md
      - Texts and memory: api/texts.md
      - Maps: api/maps.md
      - GANs and VAEs: api/generating.md
      - Glimpses and captions: api/looking.md
      - Data, plugins and pictures: api/tools.md
  - Architecture: architecture.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]

extra_css: [tables.css]
hooks: [docs/formulas.py, docs/flags.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            line_length: 80
            filters: ["!^_"]
