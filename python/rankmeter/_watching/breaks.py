"""Where torch cannot keep our operators in its graphs, a watch's hooks break the graph.

That is so before torch 2.16. It costs speed and may change the last bits of training, but not the
figures or alerts. Under `fullgraph=True` the graph stays whole, and a warning says that its modules
are not watched.

Before torch 2.10, two faults of torch's meet any such hook. A strict `torch.export` fails on a
`Sequential`, so remove the watch first. And a break in `child`, as in `self.method(self.child(x))`,
recompiles at each call up to Dynamo's limit, at which a checkpoint around it fails.
"""

import warnings

import torch


def watch_may_break_graph() -> bool:
    """Dynamo calls this as it traces, and takes the answer for a constant.

    Older versions store that under this name among the traced function's globals, so call it
    through its module.
    """
    from torch._dynamo.symbolic_convert import InstructionTranslator

    trace = InstructionTranslator.current_tx()
    if trace.export or torch._C._are_functorch_transforms_active():
        return False
    if trace.one_graph:
        warnings.warn(
            "rankmeter: watching modules under fullgraph=True needs torch 2.16, so their outputs "
            "are neither drawn nor checked; leave out fullgraph=True to watch them",
            RuntimeWarning,
            stacklevel=1,
        )
    return not trace.one_graph
