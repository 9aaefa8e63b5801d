"""The stream sanitizer, and the emulator's jitter, on programs with and without data races."""

import pytest
import torch

from torch_npu.npu._sanitizer import NPUSanitizerErrors, enable_npu_sanitizer, npu_sanitizer


def produce_then_consume(corrected):
    side, value = torch.npu.Stream(), torch.zeros(256, device="npu")
    torch.npu.synchronize()
    with torch.npu.stream(side):
        value.fill_(1)  # the producer
    if corrected:
        torch.npu.current_stream().wait_stream(side)
    return value.clone()  # the consumer


def free_while_in_use(corrected):
    side, value = torch.npu.Stream(), torch.ones(256, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        result = value.clone()  # the user
    if corrected:
        value.record_stream(side)
    del value  # the free
    torch.zeros(256, device="npu")
    side.synchronize()
    return result


@pytest.mark.emulator
@pytest.mark.parametrize(
    "mode", [{"TASK_QUEUE_ENABLE": 0}, {"TASK_QUEUE_ENABLE": 1, "PER_STREAM_QUEUE": 1}], ids=str
)
def test_jitter_gives_wrong_data_only_to_the_faulty_programs(run_python, mode):
    def script():
        for program in (produce_then_consume, free_while_in_use):
            wrong = [
                sum(not program(corrected).cpu().all() for _ in range(40))
                for corrected in (False, True)
            ]
            assert wrong[0] > 0 and wrong[1] == 0, (program, wrong)

    run_python(script, NPU_EMU_JITTER=3, **mode)


def test_the_sanitizer_reports_only_the_faulty_programs_with_both_stacks(run_python):
    def script():
        import sys

        for program in (produce_then_consume, free_while_in_use):
            assert program(corrected=True).cpu().all()
        print("corrected", file=sys.stderr)
        with pytest.raises(Exception, match=r"(?s)wait_stream.*# the producer.*# the consumer"):
            produce_then_consume(corrected=False)
        torch.npu.synchronize()
        print("race", file=sys.stderr)
        free_while_in_use(corrected=False)

    done = run_python(script, TORCH_NPU_SANITIZER=1, TORCH_NPU_RUNTIME="auto")
    assert "sanitizer" not in done.stderr.partition("corrected\n")[0]
    report = done.stderr.partition("race\n")[2]
    assert report.count("record_stream(other)") == 1
    assert 0 < report.index("# the user") < report.index("# the free")


@pytest.fixture
def sanitizer():
    torch.npu.synchronize()
    enable_npu_sanitizer()
    yield npu_sanitizer.event_handler
    npu_sanitizer.disable()


ORDERINGS = {
    "wait_stream": lambda side: torch.npu.current_stream().wait_stream(side),
    "wait_event": lambda side: torch.npu.current_stream().wait_event(side.record_event()),
    "stream": lambda side: side.synchronize(),
    "event": lambda side: side.record_event().synchronize(),
    "device": lambda side: torch.npu.synchronize(),
    "polling": lambda side: next(None for _ in iter(int, 1) if side.query()),
}


@pytest.mark.parametrize("order", ORDERINGS.values(), ids=ORDERINGS)
def test_each_kind_of_synchronization_removes_a_race(sanitizer, order):
    side = torch.npu.Stream()
    with torch.npu.stream(side):
        x = torch.ones(8, device="npu")
    with pytest.raises(NPUSanitizerErrors, match=r"aten.add_.Tensor writes `self`"):
        x.add_(1)
    order(side)
    assert x.add_(1).tolist() == [2] * 8


@pytest.mark.parametrize(
    ("first", "second", "races"),
    [
        (lambda x: x[:2], lambda x: x[2:], False),
        (lambda x: x[:, :2], lambda x: x[:, 2:], False),
        (lambda x: x[:3], lambda x: x[2:], True),
        (lambda x: x[:, 1:3], lambda x: x[:, 2:], True),
        (lambda x: x, lambda x: x.T[3, 1], True),
    ],
)
def test_views_race_where_their_bytes_overlap(sanitizer, first, second, races):
    x, side = torch.zeros(4, 4).npu(), torch.npu.Stream()
    with torch.npu.stream(side):
        first(x).fill_(1)
    try:
        second(x).fill_(2)
    except NPUSanitizerErrors:
        assert races
    else:
        assert not races
    side.synchronize()


def test_an_exception_survives_the_frees_that_it_causes(sanitizer):
    with pytest.raises(RuntimeError, match="cannot be converted to Scalar"):
        torch.ones(2, device="npu").item()


def test_training_on_two_streams_is_clean(sanitizer):
    model, side = torch.nn.Linear(4, 4).npu(), torch.npu.Stream()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        with torch.npu.stream(side):
            batch = torch.ones(2, 4).pin_memory().to("npu", non_blocking=True)
        torch.npu.current_stream().wait_stream(side)
        batch.record_stream(torch.npu.current_stream())
        model(batch).sum().backward()
        optimizer.step()
    del batch
    assert sanitizer.flush_record_stream_warnings() == []
