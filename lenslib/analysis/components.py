"""Principal components, linear and with a Gaussian kernel."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn.kernel_approximation import Nystroem


def explained_variance(features: np.ndarray) -> np.ndarray:
    """The cumulative share of the variance of (n, features) along its principal axes."""
    variances = np.linalg.eigvalsh(np.cov(features, rowvar=False))[::-1].clip(0)
    return np.cumsum(variances) / variances.sum()


def components_for(share: float, cumulative: np.ndarray) -> int:
    """How many components reach `share` of the variance."""
    return int(np.searchsorted(cumulative, share)) + 1


class KernelPca(NamedTuple):
    """`cumulative` is the share of the approximation's variance; `captured` is that variance over the exact total."""

    project: Callable[[np.ndarray, int], np.ndarray]
    cumulative: np.ndarray
    captured: float


def kernel_pca(landmarks: np.ndarray, chunks: Iterable[np.ndarray], gamma: float) -> KernelPca:
    """PCA with the kernel exp(-gamma |x - y|^2), for rows that arrive in chunks of (n, features).

    Nystroem's method replaces the n x n kernel matrix by each row's kernel with the landmarks, so memory does not
    grow with n. `project(rows, count)` gives the first `count` components.
    """
    mapping = Nystroem(gamma=gamma, n_components=len(landmarks), random_state=0).fit(landmarks)
    count, total, products = 0, np.zeros(len(landmarks)), np.zeros((len(landmarks), len(landmarks)))
    for chunk in chunks:
        mapped = mapping.transform(chunk)
        count, total, products = count + len(mapped), total + mapped.sum(axis=0), products + mapped.T @ mapped
    mean = total / count
    variances, axes = np.linalg.eigh(products / count - np.outer(mean, mean))
    variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    return KernelPca(
        lambda rows, components: (mapping.transform(rows) - mean) @ axes[:, :components],
        np.cumsum(variances) / variances.sum(),
        float(variances.sum() / (1 - mean @ mean)),  # every mapped row has unit length under the exact kernel
    )
