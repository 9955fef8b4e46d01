"""Geneformer: a BERT over each cell's genes, ranked by their expression relative to a corpus's medians."""

from scsweep.methods.contract import Method
from scsweep.methods.external.sources import GENE_TABLE, from_hub
from scsweep.methods.program import program

_REVISION = "1f7fbae4e469a5f4f1af8c111a529cfe1b3829f5"
_V1_TABLES = "geneformer/gene_dictionaries_30m/{}_gc30M.pkl"
_V2_TABLES = "geneformer/{}_gc104M.pkl"
_TABLE_CHECKSUMS = {
    _V1_TABLES: {
        "token_dictionary": "ab9dc40973fa5224d77b793e2fd114cacf3d08423ed9c4c49caf0ba9c7f218f1",
        "gene_median_dictionary": "b3b589bb5ec75040d05fc44dd6bf0184cf87f3c362cf158d196a6ed3b7fe5f39",
        "gene_name_id_dict": "55e67962e79c0039a6c32d43c5c99f38e51964bbcfa32f736150ee1e285c438c",
        "ensembl_mapping_dict": "eac0fb0b3007267871b6305ac0003ceba19d4f28d85686cb9067ecf142787869",
    },
    _V2_TABLES: {
        "token_dictionary": "67c445f4385127adfc48dcc072320cd65d6822829bf27dd38070e6e787bc597f",
        "gene_median_dictionary": "a51c53f6a771d64508dfaf61529df70e394c53bd20856926117ae5d641a24bf5",
        "gene_name_id_dict": "fabfa0c2f49c598c59ae432a32c3499a5908c033756c663b5e0cddf58deea8e1",
        "ensembl_mapping_dict": "0819bcbd869cfa14279449b037eb9ed1d09a91310e77bd1a19d927465030e95c",
    },
}


def _geneformer(
    name: str, model: str, tables: str, *, config_sha256: str, weights_sha256: str, size_mb: int, seconds: int
) -> Method:
    """The weights' folder has the layout of the authors' repository."""
    files = {f"{model}/config.json": config_sha256, f"{model}/model.safetensors": weights_sha256}
    files |= {tables.format(table): checksum for table, checksum in _TABLE_CHECKSUMS[tables].items()}
    is_v1 = tables == _V1_TABLES
    return program(
        name,
        ["python", "embed.py", model, tables],
        python="3.14",
        pip="requirements.txt",
        pip_no_deps=GENE_TABLE,
        files=["ranking.py"],
        weights=from_hub("Apache-2.0", "ctheodoris/Geneformer", _REVISION, files, size_mb),
        settings={"hgnc": True, "batch_size": 4},
        gpu=True,
        family="foundation model",
        description=f"{model} over ranked genes: the {'mean' if is_v1 else 'CLS'} state of its second-to-last layer",
        citation="Theodoris et al. 2023" if is_v1 else "Chen et al. 2024, doi:10.1101/2024.08.16.608180",
        seconds=seconds,
        resources={"extra_memory_gb": 3 if is_v1 else 7},
    )


GENEFORMER = _geneformer(
    "geneformer",
    "Geneformer-V2-316M",
    _V2_TABLES,
    config_sha256="2cc4af3442644e84af71814a607b61c958d7b4e5ebde6791ab77b5f534ac6f6e",
    weights_sha256="965ceccea81953d362081ef3843560a0e4fef88d396c28017881f1e94b1246f3",
    size_mb=1273,
    seconds=80_000,
)
GENEFORMER_104M = _geneformer(
    "geneformer-104m",
    "Geneformer-V2-104M",
    _V2_TABLES,
    config_sha256="467d4492f0dd53b4d60afffe20812db484ca1cf9fdbeb6a6e060e93564f70859",
    weights_sha256="fff5cba29ddd8792991fa77b4872246fbe548a178cebda3775cdc72b67780e7f",
    size_mb=425,
    seconds=25_000,
)
GENEFORMER_V1 = _geneformer(
    "geneformer-v1",
    "Geneformer-V1-10M",
    _V1_TABLES,
    config_sha256="9cf69ca3bdb0215c4188b54c451b6f02adfe68b8f66011a57d0f32845133fd4b",
    weights_sha256="a5e33a757431643b3697de7ef6127950cdc49e06e58d4266b3a3ab191b683f14",
    size_mb=45,
    seconds=3_000,
)
