"""Base classes of results, and their reports as text, HTML, CSV, Markdown and LaTeX."""
