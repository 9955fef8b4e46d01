import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA, KernelPCA

from scsweep.methods.groups import BUILTIN


def test_pca_equals_scikit_learn(pbmc):
    expected = PCA(10, svd_solver="full").fit_transform(pbmc.data("scaled").X.astype(float))
    np.testing.assert_allclose(BUILTIN["pca"](pbmc.data("pcs")), expected, atol=1e-4)


def test_kpca_is_exact_on_small_inputs_and_close_with_fewer_landmarks(pbmc):
    exact = KernelPCA(10, kernel="rbf", gamma=1 / (50 * pbmc.pcs.var())).fit_transform(pbmc.pcs.astype(float))
    np.testing.assert_allclose(abs(BUILTIN["kpca"](pbmc.data("pcs"), seed=0)), abs(exact), atol=1e-3)
    assert np.corrcoef(pdist(BUILTIN["kpca"](pbmc.data("pcs"), seed=0, n_landmarks=300)), pdist(exact))[0, 1] > 0.97
