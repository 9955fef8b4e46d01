"""The methods that ship with scsweep, and their groups. Heavy libraries load only when one runs."""

from . import classical
from .autoencoders import ABLATIONS, CCVGAE, GENES, OTHER_ENCODERS, OTHER_GRAPHS, REGULARISED
from .controls import CONTROLS
from .count_models import PEAKVI, POISSONVI, SCVI, SCVI_BATCH
from .integration import HARMONY
from .programs.cellama import CELLAMA
from .programs.cellfm import CELLFM
from .programs.cellplm import CELLPLM
from .programs.genept import GENEPT_W
from .programs.langcell import LANGCELL
from .programs.scbert import SCBERT
from .programs.sccello import SCCELLO
from .programs.scfoundation import SCFOUNDATION
from .programs.scgpt import SCGPT, SCGPT_INTEGRATED
from .programs.scimilarity import SCIMILARITY
from .programs.scprint import SCPRINT
from .programs.scvi_census import SCVI_CENSUS
from .programs.seurat import SEURAT
from .programs.uce import UCE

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

# The first four are the paper's figures, each with that figure's reference.
GROUPS = {
    "ablation": (CCVGAE, *ABLATIONS),
    "encoders": (CCVGAE, *OTHER_ENCODERS),
    "graphs": (CCVGAE, *OTHER_GRAPHS),
    "baselines": (CCVGAE, *RNA_BASELINES, *ATAC_BASELINES),
    "integration": (HARMONY, SCVI_BATCH),
    "seurat": SEURAT,
    "foundation": (
        *(CELLAMA, SCGPT, SCFOUNDATION, SCVI_CENSUS, SCIMILARITY, UCE, GENEPT_W),
        *(CELLPLM, SCCELLO, LANGCELL, SCPRINT, CELLFM, SCBERT, SCGPT_INTEGRATED),
    ),
    "controls": CONTROLS,
}
BUILTIN = {method.name: method for group in ((CCVGAE, GENES), *GROUPS.values()) for method in group}
