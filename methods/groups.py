"""The methods that ship with scsweep, and their groups. Heavy libraries load only when one runs."""

from .builtin import classical
from .builtin.autoencoders import ABLATIONS, CCVGAE, GENES, OTHER_ENCODERS, OTHER_GRAPHS, REGULARISED
from .builtin.controls import CONTROLS
from .builtin.integration import combat, harmony
from .builtin.scvi_models import DRVI, PEAKVI, POISSONVI, SCVI, SCVI_BATCH, SYSVI
from .external.cellama import CELLAMA
from .external.cellfm import CELLFM
from .external.cellplm import CELLPLM
from .external.genept import GENEPT_W
from .external.langcell import LANGCELL
from .external.scanorama import SCANORAMA
from .external.scbert import SCBERT
from .external.sccello import SCCELLO
from .external.scfoundation import SCFOUNDATION
from .external.scgpt import SCGPT, SCGPT_INTEGRATED
from .external.scimilarity import SCIMILARITY
from .external.scprint import SCPRINT
from .external.scvi_census import SCVI_CENSUS
from .external.seurat import SEURAT
from .external.snapatac2 import SNAPATAC2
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
    "integration-all": (harmony, SCVI_BATCH, combat, SCANORAMA, SYSVI, DRVI, *SEURAT),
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
    ),
    "controls": CONTROLS,
}
_IN_LISTED_ORDER = ((CCVGAE, GENES), *GROUPS.values(), (SNAPATAC2,))
BUILTIN = {method.name: method for group in _IN_LISTED_ORDER for method in group}
