site_name: foldwise
site_description: How accurate is this classifier, and can I trust the error bar?
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Plans and intervals: intervals.md
  - Metrics: metrics.md
  - Coverage studies: coverage.md
  - The coverage record: record.md
  - The metrics' record: metrics-record.md
  - The model: model.md
  - Coming from scikit-learn: scikit-learn.md
  - Scoring predictions: scoring.md
  - Comparing models: comparing.md
  - Files: files.md
  - Guesses, copies and time: guesses.md
  - Large files: large-files.md
  - Clusters: clusters.md
  - Performance: performance.md
  - Python reference: api.md
  - Command reference: commands.md
  - Limits and file formats: limits.md
  - Architecture: architecture.md
