"""Records what a piece of work does, as a captured graph would freeze it."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from support.fake_cuda import address, tensors_in


class Trace(TorchDispatchMode):
    """Each operation with its scalars, and the addresses of tensors that it did not see made."""

    def __init__(self):
        super().__init__()
        self.operations, self.made, self.alive = [], set(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        def describe(leaf):
            if not isinstance(leaf, torch.Tensor):
                return "generator" if isinstance(leaf, torch.Generator) else leaf
            return leaf.shape, "new" if address(leaf) in self.made else leaf.data_ptr()

        self.operations.append((func, [describe(leaf) for leaf in tree_leaves((args, kwargs))]))
        result = func(*args, **(kwargs or {}))
        inputs = {address(tensor) for tensor in tensors_in((args, kwargs))}
        self.made |= {address(tensor) for tensor in tensors_in(result)} - inputs
        self.alive.append((args, result))
        return result
