"""Sample each cell's genes with scPRINT's collator, and take the state of the cell-type token.

Upstream's Embedder looks genes up in a LaminDB database that is filled from the network, so the steps are taken here
with the checkpoint's own list of genes.
"""

import os
from typing import Any

import numpy as np
import pandas as pd
from scsweep_job import Job

CHECKPOINT = "medium-v1.5.ckpt"
CELL_TYPE = "cell_type_ontology_term_id"


def load(job: Job, declared: dict[str, Any]) -> Any:
    from scprint import scPrint

    # Some checkpoints keep only the classes' names under `classes`.
    classes = declared.get("label_counts") or declared["classes"]
    # The flash and fused kernels need a GPU, and the gene table is already among the parameters.
    plain = {"transformer": "normal", "fused_dropout_add_ln": False, "precpt_gene_emb": None}
    model = scPrint.load_from_checkpoint(
        job.weights / CHECKPOINT, map_location="cpu", strict=True, weights_only=False, classes=classes, **plain
    )
    model.on_predict_epoch_start()
    return model.float().eval()


def of_one_species(genes: list[str], found: pd.Index) -> pd.Series:
    """The tokens, by id, of the species that most of the file's genes belong to."""
    tokens = pd.Series(range(len(genes)), genes)
    species = pd.Series(tokens.index.str.rstrip("0123456789"), genes)
    return tokens[species == species[found].mode()[0]]


def collator(genes: pd.Index, max_genes: int) -> Any:
    from scdataloader import Collator

    table = pd.DataFrame({"organism": "own"}, genes)
    collate = Collator(["own"], how="random expr", max_len=min(max_genes, len(genes)), genedf=table)
    # It leaves this unset when it is given the genes.
    collate.organism_ids = {"own"}
    return collate


def main() -> None:
    job = Job()
    max_genes = job.at_least("max_genes", 1)
    batch_size = job.at_least("batch_size", 1)
    # Importing LaminDB would otherwise connect to the user's own instance.
    os.environ.pop("LAMIN_CURRENT_INSTANCE", None)
    os.environ.update(LAMIN_SETTINGS_DIR=str(job.folder), LAMIN_CACHE_DIR=str(job.folder / "lamin"))
    import torch

    declared = torch.load(job.weights / CHECKPOINT, map_location="cpu", weights_only=False)["hyper_parameters"]
    whole = job.counts()
    counts = job.matched(whole, declared["genes"])
    tokens = of_one_species(declared["genes"], counts.var_names)
    depths = torch.tensor(np.asarray(whole.X.sum(axis=1)).ravel(), dtype=torch.float32)
    device = job.start_torch()
    model = load(job, declared).to(device)
    collate = collator(tokens.index, max_genes)
    # The imports may have drawn from the generator that picks the genes.
    np.random.seed(job.seed)
    rows = []
    for start in range(0, counts.n_obs, batch_size):
        cells = slice(start, start + batch_size)
        table = counts[cells].to_df().reindex(columns=tokens.index, fill_value=0)
        batch = collate([{"X": cell, collate.organism_name: "own"} for cell in table.to_numpy()])
        given = (torch.tensor(tokens.to_numpy()[batch["genes"].numpy()]), batch["x"], depths[cells])
        with torch.no_grad():
            output = model._predict(*(part.to(device) for part in given), pred_embedding=[CELL_TYPE], keep_output=False)
        rows.append(output["embs"].cpu().numpy())
    job.save(counts.obs_names, np.concatenate(rows))


if __name__ == "__main__":
    main()
