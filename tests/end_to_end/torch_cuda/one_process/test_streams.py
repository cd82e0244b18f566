"""Writes follow torch's current stream, and wait for nothing."""

import math
import threading

import pytest
import torch
from end_to_end.torch_cuda.gpu import assign, emulator, fall_behind, held, no_waiting, on_gpu


def test_values_and_weights_are_read_in_the_order_of_a_side_stream(log):
    with torch.cuda.stream(torch.cuda.Stream()):
        fall_behind()
        tokens, loss = on_gpu(12), on_gpu(0.25)
        log.meter("loss").write(loss, tokens)
        assign(loss, 0.75)
        assign(tokens, 4)
        log.write({"loss": loss, "host": 2}, weight=tokens)
        log.step(1)
        assign(loss, math.nan)
        log.write("loss", loss)
        assign(loss, 1)
    report = log.flush(2).result()
    assert (report["loss"].value, report["host"].weight) == (0.375, 4)
    assert [(alert.meter, alert.step) for alert in report.alerts] == [("loss", 2)]


def test_a_flush_follows_the_writes_of_every_stream(log):
    meter = log.meter("x", "sum")
    for value in range(1, 21):
        with torch.cuda.stream(torch.cuda.Stream()):
            if value == 1:
                fall_behind()
            meter.write(on_gpu(value))
    assert log.flush(1).result()["x"].value == 210


def test_a_tensor_may_be_freed_and_reused_right_after_its_write(log, sink):
    fall_behind()
    addresses = set()
    for value in range(1, 11):
        tensor = on_gpu(torch.full((1100,), float(value)))
        addresses.add(tensor.data_ptr())
        log.write("x", tensor)
        log.histogram("h", tensor, 1)
        del tensor
    assert log.flush(1).result()["x"].value == 5.5
    log.close()
    assert sink.histograms()["h"].sum == 55 * 1100
    assert len(addresses) < 10 or torch.cuda.get_allocator_backend() == "cudaMallocAsync"


def test_a_hook_writes_from_autograds_thread(log):
    weight = on_gpu([1.0, 2.0]).requires_grad_()
    weight.register_hook(log.meter("gradient").write)
    weight.square().sum().backward()
    assert log.flush(1).result()["gradient"].value == 3


def test_a_timer_counts_once_its_stream_has_done_the_work(log):
    stream = torch.cuda.Stream()
    for given in stream, stream.cuda_stream:
        with torch.cuda.stream(stream), log.timer("forward", given):
            fall_behind()
            on_gpu(1.0)
    stream.synchronize()
    forward = log.flush(1).result()["forward"]
    assert forward.count == 2
    assert forward.min > 0


def test_writes_steps_and_flushes_do_not_wait(log):
    loss, tokens, large = on_gpu(2.0), on_gpu(3), on_gpu(torch.ones(1100))
    flushes = []
    with no_waiting():
        for step in range(1, 4):
            log.meter("loss").write(loss, tokens)
            log.write({"a": loss, "b": large}, weight=tokens)
            log.histogram("h", large, step)
            log.scalar("s", loss, step)
            log.timer("time", torch.cuda.current_stream()).stop()
            log.step(step)
            flushes.append(log.flush(step))
    assert [flush.result()["loss"].weight for flush in flushes] == [3, 3, 3]
    with pytest.raises(RuntimeError, match="synchroniz"), no_waiting():
        loss.item()


QUEUEING_CALLS = {
    "handle": lambda log, one, timer: log.meter("x").write(one),
    "name": lambda log, one, timer: log.write("x", one),
    "mapping": lambda log, one, timer: log.write({"x": one}),
    "weight": lambda log, one, timer: log.write("x", 1, one),
    "mapping's weight": lambda log, one, timer: log.write({"x": 1}, weight=one),
    "reset": lambda log, one, timer: log.meter("x").reset(),
    "histogram": lambda log, one, timer: log.histogram("h", one, 1),
    "timer's end": lambda log, one, timer: timer.pop().__exit__(),
    "dropped timer": lambda log, one, timer: timer.clear(),
    "flush": lambda log, one, timer: log.flush(1),
}


@pytest.mark.emulator
@pytest.mark.parametrize("call", QUEUEING_CALLS)
def test_other_threads_run_while_a_call_waits_for_room_in_the_queue(log, call):
    stream, one = torch.cuda.current_stream(), on_gpu(1.0)
    log.write("x", one)
    timer = [log.timer("time", stream)]
    thread = threading.Thread(target=QUEUEING_CALLS[call], args=(log, one, timer))
    waits = emulator.emulator_full_queues()
    emulator.emulator_set_queue_depth(1)
    try:
        with held(stream):
            thread.start()
            while emulator.emulator_full_queues() == waits:
                assert thread.is_alive()
            log.write("x", 1)
    finally:
        emulator.emulator_set_queue_depth(0)
        thread.join()
