"""Pass the cells through the pretrained encoder, as one unseen batch."""

from scsweep_job import Job


def main() -> None:
    job = Job()
    device = job.start_torch()

    from scvi.model import SCVI

    folder = str(job.weights)
    counts = job.counts()
    counts = job.matched(counts, SCVI.prepare_query_anndata(counts, folder, return_reference_var_names=True))
    counts.obs["batch"] = "unassigned"
    SCVI.prepare_query_anndata(counts, folder)
    model = SCVI.load_query_data(counts, folder, accelerator="gpu" if device == "cuda" else "cpu")
    # A new batch gets random weights, which are harmless only where the decoder alone has them.
    if model.module.encode_covariates:
        job.fail("This model's encoder reads the batch, so it needs training on new data. Use a Census model.")
    model.is_trained = True
    job.save(counts.obs_names, model.get_latent_representation(batch_size=1024))


if __name__ == "__main__":
    main()
