"""The Python API."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import scsweep
from scsweep import hints
from scsweep.errors import UsageError, require_known

type Source = str | Path | hints.AnnData | Mapping[str, Any]
type Methods = Iterable[str | Callable[..., Any] | Mapping[str, Any]]


def run(
    data: Source | Iterable[Source],
    methods: Methods | None = None,
    *,
    out: str | Path | None = None,
    preset: str | None = None,
    seeds: Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    suites: Iterable[str] | None = None,
    controls: bool | None = None,
    tracking: bool | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    wait_for_nodes: float | None = None,
    progress: bool = True,
    **reading: Any,
) -> scsweep.Results:
    """Run a grid of datasets × methods × seeds, doing only what `out` does not hold yet.

    Parameters
    ----------
    data
        Files, folders, accessions, URLs, named cohorts, cohort tables, mappings with a cohort table's columns,
        or one sweep file. Also an AnnData with raw counts, which is named ``adata``, or a dict of them by name.
        An AnnData is never changed.
    methods
        Names of methods or groups, ``"FILE.py:FUNCTION"``, ``"obsm:KEY"``, functions, or mappings as in a
        sweep file. By default, the ``ablation`` group with ``pca`` and ``lsi``.
    preset
        ``"paper"`` or ``"scfoundry"``: that publication's settings and, unless `methods` is given, its methods.
    out
        The results folder, or ``s3://BUCKET/PATH``.
    seeds
        ``[42]`` by default.
    settings
        ``{"epochs": 20}`` reaches every method that has it; ``{"ccvgae.epochs": 20}`` reaches one.
    grid
        Lists of values, addressed like `settings`. Each combination runs as a method of its own.
    suites
        Suites of metrics; all but ``stability`` and ``scib`` by default.
    controls
        False leaves out the controls.
    tracking
        False writes nothing to MLflow.
    tracking_uri
        An MLflow server or database, in place of the one in `out`.
    address
        A Ray cluster to join, in place of a private local Ray.
    workers
        Tasks at a time; one per CPU by default. 0 runs them in this process without Ray, where a breakpoint in a
        method works. Results do not depend on it.
    wait_for_nodes
        Seconds for which a request that no node can meet waits for one to join. By default it fails at once,
        unless the cluster's launcher file or its history shows that such a node can come; it then waits 900.
    progress
        False prints nothing.
    **reading
        Columns of a cohort table that apply to every dataset, such as ``label_key``, ``batch_key`` (``cell_type`` and
        ``batch`` by default; ``""`` means none), ``modality`` and ``layer``.

    Returns
    -------
    The results. Failed runs raise nothing: see `Results.status` and `Results.cells`.

    Raises
    ------
    UsageError
        Before any work for a bad path, method or setting; or if no dataset is usable.
    OSError
        If the output cannot be written to. Finished runs are kept.

    Examples
    --------
    >>> results = scsweep.run({"day0": a, "day7": b}, ["pca", "harmony"], batch_key="donor", out="runs/days")
    >>> results.rank()
    """
    from scsweep.orchestrator.config.sweep_file import build_sweep
    from scsweep.orchestrator.driver import Placement, run_sweep
    from scsweep.util.console import plain_console

    sweep = build_sweep(
        data,
        methods=methods,
        out=out and str(out),
        preset=preset,
        grid=grid,
        seeds=seeds,
        settings=settings,
        suites=suites,
        controls=controls,
        tracking=tracking,
        tracking_uri=tracking_uri,
        **reading,
    )
    console = plain_console(stderr=True, quiet=not progress)
    return run_sweep(sweep, Placement(address, workers, wait_for_nodes), console)


def choose(
    data: Source | Iterable[Source],
    methods: Methods | None = None,
    *,
    out: str | Path | None = None,
    also: Methods = (),
    quick: bool = False,
    seeds: Iterable[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    suites: Iterable[str] | None = None,
    controls: bool | None = None,
    tracking: bool | None = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    wait_for_nodes: float | None = None,
    progress: bool = True,
    **reading: Any,
) -> scsweep.Results:
    """Compare the methods that suit the data, and say which embedding to use. It needs no labels.

    This is `run` with other defaults: candidates by modality, batches and size, at their customary widths, on genes
    chosen within batches, with three seeds. It prints its plan first, and at the end the answer, the report's address
    and the line that loads the winner.

    Parameters
    ----------
    data
        An AnnData with raw counts, a file, or anything else that `run` takes.
    methods
        These in place of the candidates.
    also
        These beside them, such as ``["obsm:X_mine", "seurat-rpca"]``.
    quick
        True leaves out the candidates that train a neural network.
    seeds
        ``[0, 1, 2]`` by default.
    suites
        By default those of `run`, without ``paper`` and ``geometry``.
    out, settings, grid, controls, tracking, tracking_uri, address, workers, wait_for_nodes, progress, **reading
        As in `run`.

    Examples
    --------
    >>> results = scsweep.choose(adata, batch_key="sample", out="runs/choice")
    >>> results.add_to(adata)  # The winner.
    ['X_harmony']
    """
    from scsweep.choosing import closing_lines, run_choice
    from scsweep.orchestrator.config.sweep_file import build_sweep
    from scsweep.orchestrator.driver import Placement
    from scsweep.util.console import plain_console

    sweep = build_sweep(
        data,
        methods=methods,
        out=out and str(out),
        grid=grid,
        seeds=seeds,
        settings=settings,
        suites=suites,
        controls=controls,
        tracking=tracking,
        tracking_uri=tracking_uri,
        **reading,
    )
    console = plain_console(stderr=True, quiet=not progress)
    choice = run_choice(sweep, Placement(address, workers, wait_for_nodes), console, also=also, quick=quick)
    console.print(*choice.results.answer()["text"], *closing_lines(choice), sep="\n")
    return choice.results


def load(folder: str | Path) -> scsweep.Results:
    """Open a stored sweep, finished or not.

    Examples
    --------
    >>> scsweep.load("runs/choice").answer()
    """
    from scsweep.analysis.results import Results

    return Results(folder)


def score(
    z: hints.ArrayLike | Mapping[str, hints.ArrayLike] | hints.AnnData | str | Path,
    labels: hints.ArrayLike | str | None = None,
    batches: hints.ArrayLike | str | None = None,
    suites: Iterable[str] | None = None,
    *,
    label_key: hints.ArrayLike | str | None = None,
    batch_key: hints.ArrayLike | str | None = None,
    keep_key: hints.ArrayLike | str | None = None,
    donor_key: hints.ArrayLike | str | None = None,
    embeddings: Sequence[str] | None = None,
    unintegrated: str | None = None,
    controls: bool = True,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
    **reading: Any,
) -> hints.Series | hints.DataFrame:
    """Score embeddings that exist already, in this process, without Ray.

    Parameters
    ----------
    z
        An AnnData or a file with embeddings in ``obsm``, a dict of cells × dimensions arrays by name, or one array.
        Scores without labels, and ``rnx``, need the counts of an AnnData or a file.
    label_key, batch_key, keep_key, donor_key
        Cell columns, as in `run`: ``""`` means none. With arrays, give one value per cell.
    labels, batches
        The same as `label_key` and `batch_key`, by position.
    suites, settings
        As in `run`. The suite ``"scib"`` gives what `scib_table` needs.
    embeddings
        The names to score. By default all, but for the maps and spatial coordinates in ``obsm``.
    unintegrated
        The embedding that ``pcr_comparison`` compares the others with, in place of the counts' principal components.
    controls
        False leaves out the controls. One array is scored without them.
    progress
        False prints no progress.
    **reading
        For an AnnData or a file, as in `run`, such as ``modality`` and ``layer``.

    Returns
    -------
    For one array, a Series by metric. Otherwise a DataFrame of metrics × embeddings, which starts with the rows
    ``rank`` and ``paper_rank``, and has the answer in words in ``.attrs["answer"]``. Both have the headline ``score``,
    from ``score_low`` to ``score_high``, given labels or counts, and the columns of `Results.by_label` in
    ``.attrs["by_label"]``. A value that does not apply is NaN, with its reason in ``.attrs["reasons"]``. An embedding
    that cannot be scored raises `UsageError` if it is one array, and otherwise warns.

    Examples
    --------
    >>> scores = scsweep.score(adata, label_key="cell_type", batch_key="batch")
    >>> print(scores.attrs["answer"])
    >>> scsweep.score({"wide": z, "narrow": z[:, :2]}, label_key=adata.obs["cell_type"]).loc["score"]
    """
    from scsweep.scoring import ScoreRequest, score_array, score_arrays, score_obsm

    for name, value, key in (("labels", labels, label_key), ("batches", batches, batch_key)):
        if value is not None and key is not None:
            raise UsageError(f"The {name} are given twice, as {name} and by their key. Give one.")
    keys = {
        "label_key": label_key if labels is None else labels,
        "batch_key": batch_key if batches is None else batches,
        "keep_key": keep_key,
        "donor_key": donor_key,
    }
    request = ScoreRequest.of(suites, settings, embeddings, unintegrated, controls=controls, progress=progress)
    if isinstance(z, str | Path) or hasattr(z, "obsm"):
        if not all(isinstance(key, str | None) for key in keys.values()):
            raise UsageError("With an AnnData or a file, give labels and batches as the names of columns of obs.")
        scores = score_obsm(Path(z) if isinstance(z, str) else z, request, keys | reading)
    else:
        # Arrays have no features for a modality to describe.
        require_known("option for an array", reading.keys() - {"modality"}, [])
        if not isinstance(z, Mapping):
            return score_array(z, request, keys).of_only_embedding()
        scores = score_arrays(z, request, keys)
    for name, reason in scores.failures().items():
        warnings.warn(f"{name} was not scored: {reason}", stacklevel=2)
    return scores.side_by_side()
