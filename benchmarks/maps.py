"""Do scsweep's 2-D maps score as the libraries' own do? Mean ± SD over seeds.

python -m benchmarks.maps COUNTS.h5ad ...
"""

import sys
from pathlib import Path

import numpy as np
import openTSNE
import umap

from benchmarks.scoring import leading_components
from benchmarks.timing import pin_this_process
from scsweep.tasks.score.fuzzy_graph import fuzzy_graph
from scsweep.tasks.score.pairwise import Pairwise
from scsweep.tasks.score.suites.paper.projection import projection_metrics
from scsweep.tasks.score.suites.paper.tsne_map import tsne_map
from scsweep.tasks.score.suites.paper.umap_map import umap_map

SCORES = ("distance_correlation", "q_local", "q_global", "overall")


def compare(z: np.ndarray) -> None:
    geometry = Pairwise(z)
    ways = {
        "scsweep UMAP": (10, lambda seed: umap_map(geometry.points, fuzzy_graph(*geometry.neighbours(14)), 0.5, seed)),
        "umap-learn": (10, lambda seed: umap.UMAP(min_dist=0.5, random_state=seed).fit_transform(z)),
        "scsweep t-SNE": (3, lambda seed: tsne_map(geometry, 30, seed)),
        "openTSNE": (3, lambda seed: openTSNE.TSNE(random_state=seed).fit(geometry.points)),
    }
    for name, (n_seeds, way) in ways.items():
        scores = [projection_metrics(geometry, Pairwise(np.array(way(seed)))) for seed in range(n_seeds)]
        columns = {score: np.array([row[score] for row in scores]) for score in SCORES}
        print(f"  {name:14}", *(f"{score} {v.mean():.3f} ± {v.std(ddof=1):.3f}" for score, v in columns.items()))


if __name__ == "__main__":
    pin_this_process()
    for file in map(Path, sys.argv[1:]):
        print(file.stem)
        compare(leading_components(file))
