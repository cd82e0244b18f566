"""Reads what W&B's SDK wrote offline, once the process has ended."""

import json
import os
import struct
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

_BLOCK, _HEADER = 32768, 7
_FULL, _LAST = 1, 4


def environment(dir):
    """For a process whose W&B stays offline, and inside that folder."""
    folders = ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR")
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "CONSOLE": "off", "SILENT": "true"}
    settings |= dict.fromkeys(
        ("X_DISABLE_STATS", "X_DISABLE_META", "X_DISABLE_MACHINE_INFO"), "true"
    )
    return (
        os.environ
        | dict.fromkeys(folders, str(dir))
        | {f"WANDB_{key}": value for key, value in settings.items()}
    )


def _records(path):
    """The file is a LevelDB log behind a header: records in chunks that never span a block."""
    data, at, pending = path.read_bytes(), _HEADER, b""
    while at + _HEADER <= len(data):
        if (left := _BLOCK - at % _BLOCK) < _HEADER:
            at += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + _HEADER : at + _HEADER + size]
        at += _HEADER + size
        if kind in (_FULL, _LAST):
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


class Offline:
    """The one offline run in a folder."""

    def __init__(self, dir):
        (self.path,) = Path(dir).glob("wandb/offline-run-*/*.wandb")
        records = list(_records(self.path))
        self.id = next(record.run.run_id for record in records if record.HasField("run"))
        self.rows = [_values(r.history.item) for r in records if r.HasField("history")]
        self.alerts = [r.alert for r in records if r.HasField("alert")]
        self.axes = {r.metric.name: r.metric.step_metric for r in records if r.HasField("metric")}
        self.config = _values(item for r in records for item in r.config.update)

    def series(self, name):
        return [(row["global_step"], row[name]) for row in self.rows if name in row]
