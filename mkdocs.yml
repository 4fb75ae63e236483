# `make docs` gathers the pages in build/pages with tools/stage_site.py, and Zensical builds the site from them.
site_name: tlkit
site_description: Transfer learning with BERT-style encoders
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
extra_css: [site.css]

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false # The site asks nothing of other hosts.
  features: [content.code.copy, navigation.footer, navigation.tabs, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as on GitHub

nav:
  - Home: README.md
  - Guides:
      - docs/guides/classifier.md
      - docs/guides/no-labels.md
      - docs/guides/entities.md
      - docs/guides/pretraining.md
      - docs/guides/glue.md
      - docs/guides/word-vectors.md
      - docs/guides/search.md
      - docs/guides/shipping.md
      - docs/guides/several-gpus.md
      - examples/three-jobs.ipynb.md
  - Reference:
      - Interfaces:
          - docs/reference/flags.md
          - docs/reference/python.md
          - docs/reference/recipes.md
      - Data:
          - docs/reference/data.md
          - docs/reference/checks.md
      - Training:
          - docs/reference/training.md
          - docs/reference/defaults.md
          - docs/reference/pretraining.md
          - docs/reference/transfer.md
          - docs/reference/running.md
      - Few labels:
          - docs/reference/few-labels.md
          - docs/reference/few-entities.md
          - docs/reference/distillation.md
          - docs/reference/prompting.md
      - Tasks:
          - docs/reference/entities.md
          - docs/reference/relations.md
          - docs/reference/question-answering.md
          - docs/reference/multiple-choice.md
          - docs/reference/seq2seq.md
      - Scoring and shipping:
          - docs/reference/prediction.md
          - docs/reference/trust.md
          - docs/reference/experiments.md
          - docs/reference/export.md
      - Embeddings:
          - docs/reference/features.md
          - docs/reference/probing.md
          - docs/reference/search.md
      - Extending tlkit:
          - docs/reference/own-task.md
          - docs/reference/lab.md
          - docs/reference/formats.md
      - Measurements:
          - docs/reference/results.md
          - docs/reference/performance.md
  - Project:
      - docs/alternatives.md
      - docs/development.md
      - CHANGELOG.md
  - All pages: docs/index.md
