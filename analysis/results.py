"""What `scsweep.run` and `scsweep.load` give: a sweep's data and statistics, and its report and case studies."""

from collections.abc import Sequence
from pathlib import Path

from scsweep import hints

from .interpretation.case_study import CaseStudy
from .summary import SweepSummary


class Results(SweepSummary):
    """The sweep in a folder, as it stood when first asked. Get one from `run` or `load`."""

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.status().items())
        return f"<scsweep.Results at {self.path}: {counts}>"

    def _repr_html_(self) -> str:
        from .notebook import as_html

        return as_html(self)

    def report(self, out: str | Path | None = None, maps: Sequence[str] = ()) -> Path:
        """Write the figures and the atlas, by default to ``report`` in the sweep's folder. Gives its index.html.

        `maps` names the datasets whose maps become figures; by default, the largest of each modality.

        >>> results.report(maps=["pbmc"])
        """
        from .report.atlas.site import write_report
        from .report.files import REPORT

        return write_report(self, Path(out).expanduser().absolute() if out else self.local_folder / REPORT, maps)

    def add_to(
        self,
        adata: hints.AnnData,
        methods: str | Sequence[str] | None = None,
        *,
        dataset: str | None = None,
        seed: int | None = None,
        prefix: str = "X_",
    ) -> list[str]:
        """Write embeddings into ``adata.obsm``, as `prefix` and the method's name, and give those keys.

        By default it is the leader of `answer`, from the first seed. `dataset` is needed if the sweep has several.
        Rows are matched by position, so barcodes may repeat. Cells that the filters dropped are NaN, and False in
        ``adata.obs["scsweep_kept"]``.

        Raises `UsageError`, and changes nothing, if the rows are not the sweep's cells in their order, or if a key
        holds something that scsweep did not write.

        Examples
        --------
        >>> results.add_to(adata, methods=["harmony", "scvi-batch"])
        ['X_harmony', 'X_scvi-batch']
        >>> adata = adata[adata.obs["scsweep_kept"]].copy()
        >>> scanpy.pp.neighbors(adata, use_rep="X_harmony")
        """
        from .exporting.in_anndata import add_embeddings

        return add_embeddings(self, adata, methods, dataset, seed, prefix)

    def interpret(
        self,
        dataset: str,
        method: str,
        seed: int | None = None,
        *,
        gene_sets: str | Path | None = None,
        markers: str | Path | None = None,
        tissue: str | None = None,
    ) -> CaseStudy:
        """The genes and processes behind an embedding's dimensions, and cell states where there are no labels.

        `gene_sets` (a GMT file) and `markers` (a table of cell_type and gene) replace the shipped ones for human
        and mouse. `tissue` keeps the shipped markers to one tissue. It reads the dataset's file again.

        >>> results.interpret("pbmc", "pca").latents
        """
        from .interpretation.case import study

        sets_file = Path(gene_sets).expanduser() if gene_sets else None
        markers_file = Path(markers).expanduser() if markers else None
        return study(self, self._record(dataset), (dataset, method, seed), sets_file, markers_file, tissue)
