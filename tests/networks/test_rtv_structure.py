"""The banded RTV solver against a general sparse one."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from mogao.networks.rtv_structure import compute_rtv_structure


def build_difference_matrix(size):
    return sparse.diags([[-1.0] * (size - 1) + [0], [1.0] * (size - 1)], [0, 1])


def test_rtv_structure_matches_sparse_solution_and_keeps_edges():
    height, width = 20, 26
    image = np.random.default_rng(0).uniform(0, 0.2, (height, width, 3))
    image[:, 13:] += 0.6
    vertical = sparse.kron(build_difference_matrix(height), sparse.eye(width))
    horizontal = sparse.kron(sparse.eye(height), build_difference_matrix(width))
    expected = image.reshape(-1, 3)
    for sigma, radius in ((3, 7), (1.5, 4), (0.75, 2)):
        previous = expected.reshape(image.shape)
        blurred = ndimage.gaussian_filter(previous, sigma, mode="constant", radius=radius, axes=(0, 1)).reshape(-1, 3)
        inverse_magnitude = 1 / np.maximum(np.hypot(vertical @ expected, horizontal @ expected).mean(1), 0.001)
        system = sparse.eye(height * width)
        for difference in (vertical, horizontal):
            weights = inverse_magnitude / np.maximum(abs(difference @ blurred).mean(1), 0.001)
            system += 0.0075 * difference.T @ sparse.diags(weights) @ difference
        expected = spsolve(system.tocsc(), image.reshape(-1, 3))
    actual = compute_rtv_structure(image)
    assert np.allclose(actual.reshape(-1, 3), expected, atol=1e-6)
    assert actual[:, :12].std() < 0.2 * image[:, :12].std()
    assert actual[:, 13].mean() - actual[:, 12].mean() > 0.5
