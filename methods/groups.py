"""The methods that ship with scsweep, and their groups. Heavy libraries load only when one runs."""

from .builtin import classical
from .builtin.autoencoders import ABLATIONS, CCVGAE, GENES, OTHER_ENCODERS, OTHER_GRAPHS, REGULARISED
from .builtin.controls import CONTROLS
from .builtin.integration import harmony
from .builtin.scvi_models import PEAKVI, POISSONVI, SCVI, SCVI_BATCH
from .external.cellama import CELLAMA
from .external.cellfm import CELLFM
from .external.cellplm import CELLPLM
from .external.geneformer import GENEFORMER, GENEFORMER_104M, GENEFORMER_V1
from .external.genept import GENEPT_W
from .external.langcell import LANGCELL
from .external.scbert import SCBERT
from .external.sccello import SCCELLO
from .external.scfoundation import SCFOUNDATION
from .external.scgpt import SCGPT, SCGPT_INTEGRATED
from .external.scimilarity import SCIMILARITY
from .external.scprint import SCPRINT
from .external.scvi_census import SCVI_CENSUS
from .external.seurat import SEURAT
from .external.uce import UCE

_FACTORISATIONS = (
    classical.pca,
    classical.kpca,
    classical.ica,
    classical.fa,
    classical.nmf,
    classical.tsvd,
    classical.dicl,
)
RNA_BASELINES = (*_FACTORISATIONS, SCVI, *REGULARISED)
ATAC_BASELINES = (classical.lsi, PEAKVI, POISSONVI)

# The first four groups match the paper's figures, and each starts with the method that the others are compared with.
GROUPS = {
    "ablation": (CCVGAE, *ABLATIONS),
    "encoders": (CCVGAE, *OTHER_ENCODERS),
    "graphs": (CCVGAE, *OTHER_GRAPHS),
    "baselines": (CCVGAE, *RNA_BASELINES, *ATAC_BASELINES),
    "integration": (harmony, SCVI_BATCH),
    "seurat": SEURAT,
    "foundation": (
        CELLAMA,
        SCGPT,
        SCFOUNDATION,
        SCVI_CENSUS,
        SCIMILARITY,
        UCE,
        GENEPT_W,
        CELLPLM,
        SCCELLO,
        LANGCELL,
        SCPRINT,
        CELLFM,
        SCBERT,
        SCGPT_INTEGRATED,
        *(GENEFORMER, GENEFORMER_104M, GENEFORMER_V1),
    ),
    "controls": CONTROLS,
}
BUILTIN = {method.name: method for group in ((CCVGAE, GENES), *GROUPS.values()) for method in group}
