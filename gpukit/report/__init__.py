"""Drawing a run in a notebook, and exporting it as HTML, CSV, Markdown and JUnit."""
