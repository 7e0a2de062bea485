"""A sparse Gaussian regression in NumPy, whose evidence is quick to find at any noise."""

from typing import Any

import numpy as np

from ..core.points import matern32

_RIDGE_RATIOS = np.r_[0, np.geomspace(1e-2, 1e3, 26)]


class Evidence:
    """Of a Matérn 3/2 GP on M points and N rows, or of C independent ones, with a leading axis.

    Every result is for each of R `ratios` of the noise variance to the signal's.

    :param among: the points' distances [M, M], and `across` those [M, N] to the rows, both in
        lengthscales.
    :param scales: [N], each row's inverse noise deviation, up to a factor. Y must be scaled too.
    :ivar A: L⁻¹ K(Z, X), whose Gram matrix has this `spectrum` and `basis`.
    """

    def __init__(
        self, among: np.ndarray, across: np.ndarray, ratios: np.ndarray, scales: Any = 1.0
    ) -> None:
        # NumPy alone, as SciPy has its own BLAS, and the two libraries' threads get in the way.
        Kuu = matern32(among) + 1e-6 * np.eye(among.shape[-1])
        self.whitening, self.ratios = np.linalg.inv(np.linalg.cholesky(Kuu)), ratios[:, None]
        self.A = self.whitening @ matern32(across) * scales
        spectrum, self.basis = np.linalg.eigh(self.A @ self.A.swapaxes(-1, -2))
        self.spectrum = np.maximum(spectrum.ravel(), 0.0)

    def projected(self, Y: np.ndarray) -> np.ndarray:
        """Columns Y [N, T] along each direction of the spectrum, [C M, T]."""
        return (self.basis.swapaxes(-1, -2) @ (self.A @ Y)).reshape(-1, Y.shape[-1])

    def unexplained(self, Y: np.ndarray) -> np.ndarray:
        """[R, T], the number of rows times each column's best noise variance."""
        squares = np.square(Y).reshape(-1, Y.shape[-1]).sum(axis=0)
        return squares - (1 / (self.spectrum + self.ratios)) @ np.square(self.projected(Y))

    def log_evidence(self, unexplained: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
        """[R, T], up to a constant, if the points resolved all of the GP."""
        volume = np.log1p(self.spectrum / self.ratios).sum(axis=1, keepdims=True)
        return np.asarray(-0.5 * (rows * np.log(np.maximum(unexplained / rows, 1e-12)) + volume))

    def bound(self, unexplained: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
        """That of Titsias (2009), which charges for what the points miss."""
        missed = (rows - self.spectrum.sum()) / self.ratios
        return np.asarray(self.log_evidence(unexplained, rows) - 0.5 * missed)


def best_ridge(design: np.ndarray, Y: np.ndarray, rows: float) -> tuple[np.ndarray, float]:
    """The weights [F, T] under the penalty of best evidence, and the nats that a column gains.

    :param rows: how many independent ones there are.
    """
    spectrum, basis = np.linalg.eigh(design.T @ design)
    if spectrum.sum() <= 1e-10 * len(Y) or not Y.any():
        return np.zeros((len(spectrum), Y.shape[1])), 0.0
    ratios, pulls = _RIDGE_RATIOS[:, None] * rows / spectrum.sum(), basis.T @ (design.T @ Y)
    gains = ratios / (1 + ratios * spectrum.clip(0))
    unexplained = np.maximum(1 - gains @ np.square(pulls).sum(axis=1) / np.square(Y).sum(), 1e-12)
    nats = -(rows * np.log(unexplained) + np.log1p(ratios * spectrum.clip(0)).sum(axis=1)) / 2
    return basis @ (gains[nats.argmax(), :, None] * pulls), float(nats.max())
