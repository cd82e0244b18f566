"""The steps of the examination, in order. Every rank takes them."""

from __future__ import annotations

import contextlib
import tempfile
import warnings
from collections.abc import Iterator
from types import ModuleType

from ... import Logger, _core
from ..._transport.ranks import find_link
from . import comparison, flush, gpu, software
from .chart import REPORT_IT, Finding, gist
from .job import CHECK_RANKS, MEND_MPI, USE_TORCH, Job, mpi_library
from .record import Record
from .report import counted
from .watchdog import Watchdog


def examine(timeout: float) -> int:
    """Returns the exit status."""
    with Watchdog() as watchdog, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Each rank would repeat those of torch.
        job = Job()
        record = Record(job, timeout, watchdog)
        torch = _look_at_software(record)
        torch_has_card = _look_at_gpu(record, job, torch)
        peers = _meet(record, job, torch)
        try:
            _check_flush(record, peers, torch if torch_has_card else None)
            status = record.conclude(peers)
        except RuntimeError as error:
            record.give_up(Finding(f"The ranks lost each other: {gist(error)}", CHECK_RANKS))
        peers.close()
        return status


def _look_at_software(record: Record) -> ModuleType | None:
    """Returns torch, if it works."""
    record.heading("Versions")
    record.begin("reading the packages' versions", "See whether their file system answers.")
    record.note(software.versions())
    record.begin("importing torch", software.MEND_TORCH)
    torch, version = software.import_torch(record.chart)
    record.note({"torch": version})
    if variables := software.variables():
        record.heading("Environment")
        record.note(variables)
    return torch


def _look_at_gpu(record: Record, job: Job, torch: ModuleType | None) -> bool:
    """Takes the card of this local rank. Says whether torch can use it too."""
    record.heading("GPU")
    record.begin("starting the CUDA driver", gpu.ASK_NVIDIA_SMI)
    facts, count = gpu.survey(record.chart)
    record.note(facts)
    record.begin("loading NCCL", "Install NCCL again, or take it off LD_LIBRARY_PATH.")
    record.note({"NCCL": gpu.nccl()})
    if not count:
        return False
    device = job.local_rank % count
    record.begin(f"opening CUDA device {device}", gpu.ASK_NVIDIA_SMI)
    gpu.take(record.chart, device)
    return torch is not None and gpu.select_in_torch(record.chart, torch)


def _meet(record: Record, job: Job, torch: ModuleType | None) -> _core.Peers:
    record.heading("Ranks")
    record.show({"launcher": str(job)})
    if flaw := job.flaw():
        if flaw.fails:
            record.give_up(flaw)
        record.chart.findings.append(flaw)
    if through_torch := job.meets_through(torch):
        record.begin("starting torch.distributed", CHECK_RANKS, waits=3)
        try:
            job.start_torch(record.timeout)
        except (RuntimeError, ValueError, OSError) as error:
            record.give_up(Finding(f"torch.distributed does not start: {gist(error)}", CHECK_RANKS))
    else:
        remedy = f"Start the command on every rank.\n{MEND_MPI}\n{USE_TORCH}"
        record.begin("starting MPI", remedy, waits=1)
    try:
        link = find_link(None, record.timeout)
    except Exception:
        record.give_up(job.no_way_to_meet())

    record.chart.rank = link.rank
    peers = _core.Peers(link, record.timeout)
    try:
        record.exchange(peers)
    except RuntimeError as error:
        record.give_up(Finding(f"Not all ranks were found: {gist(error)}", CHECK_RANKS))
    found = "this process alone"
    if link.size > 1:
        way = "torch.distributed" if through_torch else f"mpi4py on {mpi_library()}"
        found = f"{link.size} ranks, through {way}"
    record.show({"found": found, "hosts": comparison.placement(record.charts)})
    if differences := comparison.differences(record.charts):
        record.heading("Differences between ranks")
        record.show(differences)
    return peers


def _check_flush(record: Record, peers: _core.Peers, torch: ModuleType | None) -> None:
    """`torch` puts the values on the card, if it is given."""
    record.heading("Flush")
    chart, meters = record.chart, flush.writers(record.charts)
    remedy = f"If the ranks have cards, run again with NCCL_DEBUG=INFO. {REPORT_IT}"
    with _run_folder(record) as folder:
        known = record.failures()
        record.begin("making a logger", remedy, waits=3)
        try:
            device = chart.device if chart.card else "cpu"
            log = Logger(folder, every=0, timeout=record.timeout, device=device, console=False)
            with log:
                record.show({"transport": flush.transport(log, record.charts, chart)})
                record.begin("flushing", remedy, waits=4)
                flush.check_values(log, meters, chart, torch)
        except (RuntimeError, ValueError, OSError) as error:
            chart.fail(f"The logger failed: {gist(error)}", remedy)
        record.exchange(peers)
        if record.failures() > known:
            record.show({"values": "FAILED"})
            return
        sources = (f"{name} memory on {counted(len(meters[name]), 'rank')}" for name in meters)
        record.show({"values": f"right, from {' and from '.join(sources)}"})
        if folder:
            record.begin("reading the run's files", "Set TMPDIR to a folder on a local disk.")
            flush.check_files(folder, meters, chart)
            failed = record.failures() > known
            record.show({"files": "FAILED" if failed else "written and read back"})


@contextlib.contextmanager
def _run_folder(record: Record) -> Iterator[str | None]:
    """A temporary one, on the primary."""
    with contextlib.ExitStack() as stack:
        folder = None
        try:
            if record.chart.rank == 0:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="rankmeter-"))
                record.watchdog.folder = folder
        except OSError as error:
            record.chart.fail(f"There is no temporary folder: {gist(error)}", "Set TMPDIR to one.")
        yield folder
