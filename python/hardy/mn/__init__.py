"""ChainerMN's data parallelism. `import chainermn` gives this package; docs/distributed.md is the guide."""

from hardy._core import missing
from hardy.mn._communicator import CommunicatorBase, create_communicator
from hardy.mn._training import create_multi_node_evaluator, create_multi_node_optimizer
from hardy.mn.datasets import scatter_dataset, scatter_index

__all__ = [
    "CommunicatorBase",
    "create_communicator",
    "create_multi_node_evaluator",
    "create_multi_node_optimizer",
    "scatter_dataset",
    "scatter_index",
]

__version__ = "7.8.1"
__getattr__ = missing(__name__)
