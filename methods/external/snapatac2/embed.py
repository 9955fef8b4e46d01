"""SnapATAC2's own selection of the most accessible peaks, and its spectral embedding."""

import os

from scsweep_job import Job


def main() -> None:
    job = Job()
    for name in ("n_latent", "n_peaks"):
        if job.settings[name] < 1:
            job.fail(f"{name} must be at least 1.")
    # Its Rust code would otherwise start a thread for each of the node's cores.
    os.environ["RAYON_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = str(job.threads)
    import snapatac2

    cells = job.counts()
    snapatac2.pp.select_features(cells, n_features=job.settings["n_peaks"])
    job.note(peaks_selected=cells.var["selected"].sum())
    snapatac2.tl.spectral(cells, n_comps=job.settings["n_latent"], random_state=job.seed)
    job.save(cells.obs_names, cells.obsm["X_spectral"])


if __name__ == "__main__":
    main()
