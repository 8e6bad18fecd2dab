"""Runs a method on a ledger, which keeps the method's memory beside the trials."""

import hashlib
from typing import Any

import jax
import numpy as np

from jaxbo import search
from jaxbo.buckets import bucket
from jaxbo.cube import Cube
from jaxbo.history import History
from jaxbo.options import stable_repr
from jaxbo.protocols import Method
from jaxbo.study.driver import Driver, Suggestion, trial_key
from jaxbo.study.ledger import Ledger


class Engine:
    """Call it while holding the ledger."""

    def __init__(
        self, ledger: Ledger, method: Method, seed: int, noisy: bool, budget: int | None
    ) -> None:
        self._ledger, self._driver = ledger, Driver(ledger.values, method, seed, noisy, budget)
        self._fitted: tuple[bytes, Any] | None = None
        pairs, self._tree = jax.tree.flatten_with_path(self._driver.first)
        fields = [(jax.tree_util.keystr(p), v.dtype.newbyteorder("<"), v.shape) for p, v in pairs]
        self._packed = np.dtype(fields)
        identity = stable_repr((method, fields, ledger.settings))
        self._signature = {"signature": hashlib.sha256(identity.encode()).hexdigest()}

    def require_room(self, trials: int) -> None:
        self._driver.require_room(trials)

    def _memory(self) -> Any:
        """The stored memory if this method wrote it for this space. The trials can rebuild any."""
        record = self._ledger.memory
        if record is None or record.body != self._signature or not record.data:
            return self._driver.first
        packed = np.frombuffer(record.data, self._packed).reshape(())
        return jax.tree.unflatten(
            self._tree, [packed[name].copy() for name in self._packed.names or ()]
        )

    def remember(self, memory: Any) -> None:
        leaves = zip(jax.tree.leaves(memory), self._packed.names or (), strict=True)
        data = b"".join(
            np.asarray(leaf, self._packed[name].base).tobytes() for leaf, name in leaves
        )
        self._ledger.store.put("memory", 0, self._signature, data)

    def _table(self) -> History:
        return self._ledger.history.resize(bucket(len(self._ledger.trials)))

    def _model(self) -> tuple[Method, History, Cube]:
        return self._driver.method, self._driver.scaled(self._table())[0], self._driver.cube

    def _key(self) -> jax.Array:
        return trial_key(self._driver.seed, np.uint32(len(self._ledger.trials)))

    def suggest(self, fixed: np.ndarray | None = None) -> Suggestion:
        """The next point, equal to `fixed` where that is not NaN."""
        memory, driver = self._memory(), self._driver
        if fixed is not None and not np.isnan(fixed).any():
            return Suggestion(fixed, memory, None)
        cube = driver.cube if fixed is None else driver.fixing(fixed)
        return driver.suggest(memory, self._table(), cube, len(self._ledger.trials), fixed)

    def _unit(self, xs: np.ndarray) -> Any:
        """Padded to a bucket, so that each new number of points is not a new compilation."""
        u = self._ledger.values.codec.encode(xs).astype(self._driver.dtype)
        return np.pad(u, ((0, bucket(len(u)) - len(u)), (0, 0)))

    def predict(self, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation at points (m, d), in the objective's units and direction."""
        history, shift, scale = self._driver.scaled(self._table())
        # A fit costs far more than a prediction, so it is kept until a result changes.
        results = history.arrival.tobytes()
        if self._fitted is None or self._fitted[0] != results:
            self._fitted = results, search.models(self._driver.method, history, self._driver.cube)
        posterior, targets = self._fitted[1]
        moments = search.moments(posterior, targets, self._unit(xs))
        mean, std = (np.asarray(moment, np.float64)[: len(xs)] for moment in moments)
        mean, std = self._ledger.goals.signs * 2 * (shift + scale * mean), 2 * (scale * std)
        return (mean, std) if history.objectives > 1 else (mean[:, 0], std[:, 0])

    def acquisition(self, xs: np.ndarray) -> np.ndarray:
        """The scores (m,) that the next suggestion would give to points (m, d)."""
        key, (method, history, cube) = self._key(), self._model()
        scores = search.acquisition(method, self._memory(), history, cube, key, self._unit(xs))
        return np.asarray(scores)[: len(xs)]

    def recommend(self) -> np.ndarray:
        u = search.recommend(*self._model(), self._key())
        return self._ledger.values.decode(np.asarray(u))
