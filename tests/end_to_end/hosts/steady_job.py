"""Logs ten windows a second, by the clock, until the file `end` appears. A rank writes a NaN when
the file `nan.<rank>` does. The trainer has no collectives, so no rank waits for another.
"""

import itertools
import math
import os
import time
from pathlib import Path

import rankmeter

if "TORCHELASTIC_RUN_ID" in os.environ:
    import torch.distributed as dist
    from torch.testing._internal.distributed import fake_pg  # noqa: F401  Registers the back end.

    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    dist.init_process_group(
        "fake", store=store, rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"])
    )

with rankmeter.Logger("run", every=5, timeout=6, console=False, stall_after=math.inf) as log:
    Path(f"process.{log.rank}").write_text(str(os.getpid()))
    steps = log.meter("steps", kind="sum")
    began = time.monotonic()
    for step in itertools.count(1):
        time.sleep(max(0, began + step / 50 - time.monotonic()))
        steps.write(step)
        if Path(f"nan.{log.rank}").exists():
            log.write("loss", math.nan)
            time.sleep(3600)
        if log.step(step) and Path("end").exists():
            break
