"""Sample each cell's sentence and encode it, with UCE's own sampler and network.

UCE's command makes several dense copies of the counts and downloads what it misses, so its parts are called here.
"""

import pickle
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scsweep_job import Job
from uce.data_proc.data_utils import get_spec_chrom_csv
from uce.data_proc.gene_embeddings import MODEL_TO_SPECIES_TO_GENE_EMBEDDING_PATH
from uce.eval_data import sample_cell_sentences
from uce.eval_single_anndata import parser
from uce.model import TransformerModel

HEADS = 20
"""Fixed by UCE. The other sizes are read from the checkpoint."""
ID_PATTERNS = {
    "human": r"ENSG\d+",
    "mouse": r"ENSMUSG\d+",
    "zebrafish": r"ENSDARG\d+",
    "frog": r"ENSXETG\d+",
    "pig": r"ENSSSCG\d+",
    "mouse_lemur": r"ENSMICG\d+",
    "macaca_fascicularis": r"ENSMFAG\d+",
    "macaca_mulatta": r"ENSMMUG\d+",
}
SYMBOL_PATTERNS = {"human": r"[A-Z][^a-z]*", "mouse": r"[A-Z][a-z][^A-Z]*"}


def options(job: Job) -> Namespace:
    args = parser.parse_args([], Namespace(**job.settings))
    job.one_of("species", "auto", *MODEL_TO_SPECIES_TO_GENE_EMBEDDING_PATH["ESM2"])
    if not 1 <= args.sample_size <= parser.get_default("sample_size"):
        job.fail(f"sample_size must be from 1 to {parser.get_default('sample_size')}.")
    job.at_least("batch_size", 1)
    return args


def species_of(job: Job, genes: pd.DataFrame) -> str:
    """By most of the file's Ensembl ids, or else by how most of its symbols are written."""
    for column, patterns in (("ensembl_id", ID_PATTERNS), ("symbol", SYMBOL_PATTERNS)):
        for species, pattern in patterns.items():
            if genes[column].astype(str).str.fullmatch(pattern).mean() > 0.5:
                return species
    return job.fail(
        "The genes' ids and symbols do not show which of UCE's vocabularies to use. Name one: --set uce.species=NAME",
        unsuitable=True,
    )


def gene_table(weights: Path, species: str) -> pd.DataFrame:
    """By symbol, the token, chromosome and start of each gene that has all three."""
    file = weights / "protein_embeddings" / MODEL_TO_SPECIES_TO_GENE_EMBEDDING_PATH["ESM2"][species].name
    symbols = list(dict.fromkeys(symbol.upper() for symbol in torch.load(file, map_location="cpu")))
    offset = pickle.loads((weights / "species_offsets.pkl").read_bytes())[species]
    places = get_spec_chrom_csv(weights / "species_chrom.csv")
    # Chromosomes are numbered across all species.
    places["chromosome"] = places["spec_chrom"].cat.codes
    places = places[places["species"] == species].drop_duplicates("gene_symbol").set_index("gene_symbol")
    tokens = pd.DataFrame({"token": offset + np.arange(len(symbols))}, index=symbols)
    return tokens.join(places[["chromosome", "start"]], how="inner")


def load_model(file: Path) -> TransformerModel:
    """The checkpoint holds the tokens of every species that UCE was trained on."""
    state = torch.load(file, map_location="cpu")
    width, token_dim = state["encoder.0.weight"].shape
    # Built without storage, so that it uses the checkpoint's tensors and needs no second copy.
    with torch.device("meta"):
        model = TransformerModel(
            token_dim=token_dim,
            d_model=width,
            nhead=HEADS,
            d_hid=len(state["transformer_encoder.layers.0.linear1.weight"]),
            nlayers=sum(key.endswith(".linear1.weight") for key in state),
            output_dim=len(state["decoder.3.weight"]),
        )
        model.pe_embedding = torch.nn.Embedding(*state["pe_embedding.weight"].shape)
    model.load_state_dict(state, assign=True)
    return model.eval()


def sentences(counts: Any, genes: pd.DataFrame, args: Namespace) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Batches of tokens with their masks, cut to the longest sentence."""
    lookups = [{"": genes[column].to_numpy()} for column in ("token", "chromosome", "start")]
    for start in range(0, counts.shape[0], args.batch_size):
        block = torch.from_numpy(counts[start : start + args.batch_size].toarray()).float()
        # A cell with none of the model's genes has nothing to weigh them by, so it draws evenly.
        block[block.sum(dim=1) == 0] = 1
        weights = torch.stack([row / row.sum() for row in block.log1p()])
        tokens, mask, longest, _ = sample_cell_sentences(block, weights, "", args, *lookups)
        yield tokens[:, :longest], mask[:, :longest]


@torch.no_grad()
def encode(model: TransformerModel, tokens: torch.Tensor, mask: torch.Tensor) -> np.ndarray:
    proteins = torch.nn.functional.normalize(model.pe_embedding(tokens.T), dim=2)
    return model(proteins, mask=mask)[1].cpu().numpy()


def main() -> None:
    job = Job()
    args = options(job)
    device = job.start_torch()
    counts = job.counts()
    species = species_of(job, counts.var) if args.species == "auto" else args.species
    job.note(species=species)
    genes = gene_table(job.weights, species)
    counts = job.matched(counts, genes.index, human=species == "human")
    model = load_model(job.weights / "33l_8ep_1024t_1280.torch").to(device)
    batches = sentences(counts.X, genes.loc[counts.var_names], args)
    job.save(counts.obs_names, np.vstack([encode(model, ids.to(device), mask.to(device)) for ids, mask in batches]))


if __name__ == "__main__":
    main()
