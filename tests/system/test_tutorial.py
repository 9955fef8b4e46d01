"""The tutorial, executed in a Jupyter kernel."""

import nbformat
import pytest
from nbclient import NotebookClient

import scsweep
from tests.helpers import ROOT

REAL_DATA = """
import anndata
adata = anndata.read_h5ad({path!r})
adata.obs = adata.obs[["batch"]]
"""


def tutorial():
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
    return notebook, {cell.id: cell for cell in notebook.cells if cell.cell_type == "code"}


def check_it_ends_with_a_map_of_a_correction(notebook, cells, folder):
    notebook.cells.append(nbformat.v4.new_code_cell("print(kept.uns['neighbors']['params']['use_rep'])"))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": folder}}).execute()
    results = scsweep.load(folder / "runs/tutorial")
    answer = results.answer().iloc[0]
    assert results.status()["failed"] == 0
    assert answer["basis"] == "held_out" and results.manifest.methods[answer["leader"]].family == "integration"
    assert f"{answer['leader']} leads" in str(cells["choose"].outputs)
    assert any("image/png" in output.get("data", {}) for output in cells["umap"].outputs)
    assert notebook.cells[-1].outputs[0].text.strip() == f"X_{answer['leader']}"


def test_it_is_stored_without_outputs_and_takes_under_ten_lines():
    _, cells = tutorial()
    assert not any(cell.outputs or cell.execution_count for cell in cells.values())
    lines = [line for name, cell in cells.items() if name != "data" for line in cell.source.splitlines() if line]
    assert len(lines) < 10


def test_on_two_real_protocols(shared, tmp_path):
    notebook, cells = tutorial()
    cells["data"].source = REAL_DATA.format(path=str(shared / "data/rna/cellbench_3lines_2protocols.h5ad"))
    check_it_ends_with_a_map_of_a_correction(notebook, cells, tmp_path)


@pytest.mark.long
def test_as_it_is_stored(tmp_path):
    check_it_ends_with_a_map_of_a_correction(*tutorial(), tmp_path)
