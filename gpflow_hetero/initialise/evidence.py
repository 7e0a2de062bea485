"""A Gaussian regression in NumPy, whose evidence is quick to find at any noise."""

from typing import Any

import numpy as np

from ..core.points import matern32

# Of the noise's variance to that of the whole signal. The first leaves no signal.
_RIDGE_RATIOS = np.r_[np.inf, np.geomspace(1e2, 1e-3, 26)]


class Ridge:
    """A regression on M features of N rows, or C independent ones, with a leading axis.

    Every result is for each of R `ratios` of the noise variance to a weight's.

    :ivar A: the features [M, N], whose Gram matrix has this `spectrum` and `basis`.
    """

    def __init__(self, A: np.ndarray, ratios: np.ndarray) -> None:
        self.A, self.ratios = A, ratios[:, None]
        spectrum, self.basis = np.linalg.eigh(A @ A.swapaxes(-1, -2))
        self.spectrum = np.maximum(spectrum.ravel(), 0.0)

    def projected(self, Y: np.ndarray) -> np.ndarray:
        """Columns Y [N, T] along each direction of the spectrum, [C M, T]."""
        return (self.basis.swapaxes(-1, -2) @ (self.A @ Y)).reshape(-1, Y.shape[-1])

    def weights(self, Y: np.ndarray, ratios: Any) -> np.ndarray:
        """Their posterior mean [M, T], at one ratio or at one for each column."""
        shrunk = self.projected(Y) / (self.spectrum[:, None] + ratios)
        return np.asarray(self.basis @ shrunk.reshape(*self.basis.shape[:-1], Y.shape[-1]))

    def unexplained(self, Y: np.ndarray) -> np.ndarray:
        """[R, T], the number of rows times each column's best noise variance."""
        squares = np.square(Y).reshape(-1, Y.shape[-1]).sum(axis=0)
        return squares - (1 / (self.spectrum + self.ratios)) @ np.square(self.projected(Y))

    def log_evidence(self, unexplained: np.ndarray, rows: np.ndarray | float) -> np.ndarray:
        """[R, T], up to a constant."""
        volume = np.log1p(self.spectrum / self.ratios).sum(axis=1, keepdims=True)
        return np.asarray(-0.5 * (rows * np.log(np.maximum(unexplained / rows, 1e-12)) + volume))


class Evidence(Ridge):
    """That of a Matérn 3/2 GP on M points, whose features are L⁻¹ K(Z, X).

    :param among: the points' distances [M, M], and `across` those [M, N] to the rows, both in
        lengthscales.
    :param scales: [N], each row's inverse noise deviation, up to a factor. Y must be scaled too.
    """

    def __init__(
        self, among: np.ndarray, across: np.ndarray, ratios: np.ndarray, scales: Any = 1.0
    ) -> None:
        # NumPy alone, as SciPy has its own BLAS, and the two libraries' threads get in the way.
        Kuu = matern32(among) + 1e-6 * np.eye(among.shape[-1])
        self.whitening = np.linalg.inv(np.linalg.cholesky(Kuu))
        super().__init__(self.whitening @ matern32(across) * scales, ratios)

    def bound(self, unexplained: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
        """That of Titsias (2009), which charges for what the points miss."""
        missed = (rows - self.spectrum.sum()) / self.ratios
        return np.asarray(self.log_evidence(unexplained, rows) - 0.5 * missed)


def best_ridge(design: np.ndarray, Y: np.ndarray, rows: float) -> tuple[np.ndarray, float]:
    """The weights [F, T] under the penalty of best evidence, and the nats that a column gains.

    :param rows: how many independent ones there are.
    """
    if (size := np.square(design).sum()) <= 1e-10 * len(Y) or not Y.any():
        return np.zeros((design.shape[1], Y.shape[1])), 0.0
    ridge = Ridge(design.T, _RIDGE_RATIOS * size / rows)
    shares = ridge.unexplained(Y).sum(axis=1, keepdims=True) / np.square(Y).sum()
    nats = ridge.log_evidence(rows * shares, rows)
    return ridge.weights(Y, ridge.ratios[nats.argmax()]), float(nats.max())
