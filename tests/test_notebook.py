"""The example notebook runs, and shows things that a person can read."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "examples" / "birds.ipynb"


@pytest.mark.slow
def test_it_goes_from_two_files_to_a_figure(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    scenario, live, *_, figure = shown
    assert "SensorFailure(when=When(above=0.85, window=2000)" in scenario["text/html"]
    assert "5,000 of 40,000" in live["text/html"]
    assert "image/png" in figure
    assert any(output.output_type == "display_data" for output in outputs), "no progress bar"
    assert (tmp_path / "networks.png").stat().st_size > 10_000
