"""An optimiser and an evaluator that span the ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from hardy.link import Link
from hardy.mn._communicator import CommunicatorBase
from hardy.variable import Variable, as_array


class _MultiNodeOptimizer:
    """Has the attributes of the optimiser that it wraps."""

    def __init__(self, optimizer: Any, communicator: CommunicatorBase, zero_fill: bool) -> None:
        vars(self).update(actual_optimizer=optimizer, communicator=communicator, zero_fill=zero_fill, _known=[])

    def setup(self, link: Link) -> _MultiNodeOptimizer:
        self.actual_optimizer.setup(link)
        return self

    def update(self, lossfun: Callable[..., Variable] | None = None, *args: Any, **kwds: Any) -> None:
        """As in ChainerMN, a call that meets new parameters, as the first does, only copies rank 0's."""
        target = self.target
        if lossfun is not None:
            loss = lossfun(*args, **kwds)
            (target.cleargrads if getattr(self, "_clears", True) else target.zerograds)()
            loss.backward()
            del loss
        present = [(name, param._has_data) for name, param in sorted(target.namedparams())]
        if present != self._known:
            vars(self)["_known"] = present
            self.communicator.bcast_data(target)
        else:
            self.communicator.multi_node_mean_grad(target, self.zero_fill)
            self.actual_optimizer.update()

    def __getattr__(self, name: str) -> Any:
        if "actual_optimizer" not in vars(self):
            raise AttributeError(name)
        return getattr(self.actual_optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.actual_optimizer, name, value)


def create_multi_node_optimizer(
    actual_optimizer: Any,
    communicator: CommunicatorBase,
    double_buffering: bool = False,
    zero_fill: bool = True,
) -> Any:
    """An optimiser that steps by the mean of the ranks' gradients. `double_buffering` changes nothing."""
    return _MultiNodeOptimizer(actual_optimizer, communicator, zero_fill)


def create_multi_node_evaluator(actual_evaluator: Any, communicator: CommunicatorBase) -> Any:
    """Makes the evaluator report the plain mean of the ranks' results, and gives it back."""
    evaluate_here = actual_evaluator.evaluate

    def evaluate() -> dict[str, Any]:
        results = communicator.allgather({name: as_array(value) for name, value in evaluate_here().items()})
        values = {name: [each[name] for each in results if name in each] for some in results for name in some}
        return {name: sum(values[name]) / len(values[name]) for name in sorted(values)}

    actual_evaluator.evaluate = evaluate
    return actual_evaluator
