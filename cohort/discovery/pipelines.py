"""What each pipeline writes: its matrices, which of them to read, and its other files.

Only a pipeline's own names count here, never a word in a sample's name. Whatever they leave open, content decides.
"""

import re
from dataclasses import dataclass

_START = r"(?:^|(?<=/))"
_OUTS = rf"(?:{_START}outs/)?"
_ANALYSIS = (
    r"analysis/(?:clustering|diffexp|dimensionality_reduction|enrichment|feature_linkage"
    r"|lsa|pca|tf_analysis|tsne|umap)/.*"
)
_ALL_BARCODES = re.compile(r"(?i)(?<![a-z])(?:raw|unfiltered)(?![a-z])")


@dataclass(frozen=True)
class Pipeline:
    name: str
    matrix: str
    """A pattern for its part of a matrix's path. The rest of the path, and a group `sample`, name the sample."""
    prefer: tuple[str, ...] = ()
    """Patterns for that part and what follows. Of a sample's matrices, the first pattern to tell them apart decides."""
    rule: str = ""
    """Those preferences in words."""
    side_files: str | None = None
    """A pattern for the files that hold no sample of their own, from where `matrix` starts to match."""
    summed: str | None = None
    """A pattern for matrices that each hold a part of the molecules, and are added up if nothing better exists."""
    orientation: str = "genes-in-rows"
    """Settles a square matrix."""
    batch_column: str | None = None

    def search(self, path: str) -> re.Match[str] | None:
        return re.search(self.matrix, path)

    def is_unfiltered(self, path: str) -> bool:
        """By the pipeline's own words, since a sample may be called "raw"."""
        found = self.search(path)
        if found is None:
            return False
        sample = found.groupdict().get("sample", "")
        return _ALL_BARCODES.search(found[0].replace(sample, "")) is not None


PIPELINES = (
    Pipeline(
        "Cell Ranger multi",
        matrix=_OUTS + r"per_sample_outs/(?P<sample>[^/]+/)(?:count/)?sample_(?:(?:raw|filtered)_)?feature_bc_matrix",
        prefer=(r"/sample_(?:filtered_)?feature_bc", r"\.h5$"),
        rule="each sample's filtered matrix comes first",
        side_files=(
            rf"(?:outs/)?(?:multi/.*|multiplexing_analysis/.*|config\.csv|(?:raw|filtered)_feature_bc_matrix.*"
            rf"|per_sample_outs/[^/]+/(?:vdj_\w+/.*|(?:count/)?(?:{_ANALYSIS}|[^/]*\.csv|\w*(?:molecule_info|probe_bc)\w*\.h5)))"
        ),
    ),
    Pipeline(
        "Cell Ranger ATAC",
        matrix=_OUTS + r"(?:raw|filtered)_peak_bc_matrix(?:_h5|_mex)?",
        prefer=(r"filtered_peak_bc", r"\.h5(?:\.gz)?$"),
        rule="filtered comes before raw",
        side_files=rf"(?:outs/)?(?:{_ANALYSIS}|filtered_tf_bc_matrix.*|(?:singlecell|summary)\.csv.*|peak_(?:annot|motif).*)",
    ),
    Pipeline(
        "Cell Ranger",  # count, aggr and ARC, and Space Ranger.
        matrix=_OUTS
        + rf"(?:{_START}count/)?(?:sample_)?(?:raw|filtered)_(?:feature|gene)_bc_matri(?:x|ces)(?:_h5|_mex)?",
        prefer=(r"filtered_(?:feature|gene)_bc", r"\.h5(?:\.gz)?$"),
        rule="filtered comes before raw",
        side_files=(
            rf"(?:outs/)?(?:(?:count/)?{_ANALYSIS}|(?:gex_)?molecule_info\.h5.*|raw_probe_bc_matrix\.h5|atac_peak.*"
            r"|(?:metrics_summary|summary|per_barcode_metrics|aggregation|feature_reference|probe_set)\.csv.*"
            r"|(?:crispr|antibody)_analysis/.*)"
        ),
    ),
    Pipeline(
        "Xenium",
        matrix=_OUTS + r"cell_feature_matrix",
        prefer=(r"\.h5(?:\.gz)?$", r"\.mtx", r"\.tar"),
        rule="the HDF5 file comes first",
        side_files=(
            rf"(?:outs/)?(?:{_ANALYSIS}|(?:cells|transcripts|\w+_boundaries|metrics_summary)\.csv.*"
            r"|(?:cells|transcripts|analysis|aux_outputs)\.(?:zarr\.zip|tar\.gz)|aux_outputs/.*)"
        ),
    ),
    Pipeline(
        "STARsolo",
        matrix=(
            rf"(?:Solo\.out/|{_START})(?:Gene|GeneFull\w*|Velocyto|SJ|Transcript3p)/(?:raw|filtered)/"
            r"(?:matrix|spliced|unspliced|ambiguous|UniqueAndMult-\w+|umiDedup-\w+)(?=\.mtx)"
        ),
        prefer=(
            r"(?:^|/)(?:Gene\w*|Velocyto)/",
            r"(?:^|/)Gene\w*/\w+/matrix",
            r"/filtered/",
            r"GeneFull/",
            r"GeneFull",
        ),
        rule="filtered comes before raw, then GeneFull before Gene before Velocyto",
        side_files=r"(?:Solo\.out/)?\w+/(?:Summary\.csv|UMIperCellSorted\.txt)(?:\.gz)?|ReadsPerGene\.out\.tab|SJ\.out\.tab",
        summed=r"(?:spliced|ambiguous)\.mtx",
    ),
    Pipeline(
        "kb",
        matrix=(
            r"counts_(?:un)?filtered(?:_modified)?/(?:cellranger\w*/matrix|spliced|unspliced|adata|cells_x_[\w.]+?)"
            r"(?=\.(?:mtx|h5ad|loom))"
            r"|cells_x_(?:genes|tcc)(?:\.(?:total|mature|nascent|ambiguous|cell|nucleus))?(?=\.mtx)"
        ),
        prefer=(
            r"counts_filtered",
            r"cells_x_genes(?:\.total)?\.mtx",
            r"(?:mature|nascent|ambiguous|/spliced|/unspliced)\.mtx",
            r"^(?!.*cells_x_tcc)",
            r"_modified/",
        ),
        rule="filtered comes before unfiltered, and the total before its parts",
        side_files=r"transcripts\.txt|filter_barcodes\.txt|.*(?:whitelist|onlist)\.txt|counts_\w+/[\w.]+\.ec\.txt",
        summed=r"(?:mature|nascent|ambiguous|spliced)\.mtx",
        orientation="cells-in-rows",
    ),
    Pipeline(
        "alevin-fry",
        matrix=rf"(?:{_START}af_quant/)?(?:{_START}alevin/)?(?:quants_mat(?=\.mtx)|quants(?=\.h5ad))",
        prefer=(r"\.mtx",),
        rule="quants_mat.mtx comes first",
        side_files=r"(?:af_quant/)?(?:alevin/)?(?:featureDump\.txt|gene_id_to_name\.tsv)",
        orientation="cells-in-rows",
    ),
    Pipeline(
        "Parse",
        matrix=r"DGE_(?:un)?filtered[/_.](?:count_matrix|DGE|anndata)(?=\.(?:mtx|h5ad))",
        prefer=(r"DGE_filtered", r"\.mtx"),
        rule="filtered comes before unfiltered",
        side_files=r"report/.*",
        orientation="cells-in-rows",
        batch_column="sample",
    ),
    Pipeline(
        "BD Rhapsody",
        matrix=r"(?:RSEC|DBEC)_(?:Mols|Reads)PerCell(?:_Unfiltered)?(?:_MEX)?|Expression_Data(?:_Unfiltered)?(?=\.st)",
        prefer=(r"MolsPerCell", r"^(?!.*ReadsPerCell)", r"^(?!.*_Unfiltered)", r"RSEC_"),
        rule="MolsPerCell comes first, filtered before unfiltered, and RSEC before DBEC",
        side_files=r"(?:Sample_Tag_\w+|Metrics_Summary|Bioproduct_Stats|UMI_Adjusted_Stats|VDJ_\w+)\.csv(?:\.gz)?",
    ),
    Pipeline(
        "CosMx",
        matrix=r"exprMat_file",
        side_files=r"(?:tx_file|metadata_file|fov_positions_file|polygons)\.csv(?:\.gz)?",
    ),
    Pipeline(
        "CellBender",  # Its matrix of all droplets has the sample's bare name, so content tells it from this one.
        matrix=r"_filtered(?=\.h5$)",
        side_files=r"_(?:posterior\.h5|cell_barcodes\.csv|metrics\.csv)",
    ),
    Pipeline(
        "velocyto",  # Its layers as separate files. A loom file has their sum.
        matrix=r"(?<![a-z])(?:spliced|unspliced|ambiguous)(?=\.mtx)",
        summed=r"\.mtx",
    ),
)
