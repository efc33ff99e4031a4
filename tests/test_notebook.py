"""Run foldwise in a real Jupyter kernel, where rich behaves differently than in a terminal."""

import nbclient
from nbformat.v4 import new_code_cell, new_notebook

CELL_SOURCES = [
    "import foldwise as fw",
    "result = fw.evaluate('table.csv', progress=True); result",
    "result.plot();",
]


def test_evaluation_renders_html_and_plot(tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{i % 7},{'ab'[i % 2]}\n" for i in range(40)))
    notebook = new_notebook(cells=[new_code_cell(source) for source in CELL_SOURCES])
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    _, evaluate_cell, plot_cell = notebook.cells
    assert "<table" in evaluate_cell.outputs[-1].data["text/html"]
    assert "Warning" not in "".join(output.get("text", "") for output in evaluate_cell.outputs)
    assert "image/png" in plot_cell.outputs[-1].data
