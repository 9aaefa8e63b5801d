"""Updating the sequence lengths of attention in a captured graph."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F

import torch_npu

HEADS, KEY_HEADS, WIDTH, BLOCK = 4, 2, 64, 16
LENGTHS = ([3, 40], [48, 1], [17, 16])
# The operator, and its names for the lengths of queries and keys, the heads and the scale.
V1 = (
    "npu_fused_infer_attention_score",
    "actual_seq_lengths",
    "actual_seq_lengths_kv",
    "num_heads",
    "scale",
)
V2 = (
    "npu_fused_infer_attention_score_v2",
    "actual_seq_qlen",
    "actual_seq_kvlen",
    "num_query_heads",
    "softmax_scale",
)
both_versions = pytest.mark.parametrize("names", [V1, V2], ids=["first", "second"])


class Decoding:
    """One decoding step for two sequences, over a KV cache of six blocks."""

    def __init__(self, value_width=WIDTH):
        # Not contiguous, so that even the emulator needs a workspace.
        self.query = torch.randn(HEADS, 2, WIDTH).half().npu().transpose(0, 1)
        self.keys = torch.randn(6, BLOCK, KEY_HEADS, WIDTH).half().npu()
        self.values = torch.randn(6, BLOCK, KEY_HEADS, value_width).half().npu()
        self.table = torch.randperm(6).view(2, 3).int().npu()
        self.out = torch.empty(2, HEADS, value_width, dtype=torch.half, device="npu")

    def fused(self, names, lengths):
        return dict(zip(names[1:], ([1, 2], lengths, HEADS, WIDTH**-0.5), strict=True)) | {
            "query": self.query,
            "key": self.keys.flatten(2),
            "value": self.values.flatten(2),
            "block_table": self.table,
            "block_size": BLOCK,
            "num_key_value_heads": KEY_HEADS,
            "input_layout": "TND",
        }

    def paged(self, lengths):
        sizes = KEY_HEADS, HEADS, WIDTH**-0.5
        lengths = torch.tensor(lengths, dtype=torch.int32)
        return self.query, self.keys, self.values, *sizes, self.table, lengths, self.out

    def check(self, result, lengths):
        for index, length in enumerate(lengths):
            key, value = (
                cache.cpu()[self.table[index].cpu()].flatten(0, 1)[:length].transpose(0, 1).double()
                for cache in (self.keys, self.values)
            )
            query = self.query[index, :, None].cpu().double()
            wanted = F.scaled_dot_product_attention(query, key, value, enable_gqa=True)[:, 0]
            torch.testing.assert_close(result[index].cpu().double(), wanted, atol=4e-3, rtol=4e-3)


def replay_with_updates(step, launch):
    """Capture launch(lengths) as a task group and update it per replay, as vllm-ascend does."""
    graph, event, updater = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        event.wait(stream)
        event.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        launch([1, 1])
        group = torch.npu.graph_task_group_end(stream)
    for lengths in LENGTHS:
        allocations = torch.npu.memory_stats()["allocation.all.allocated"]
        with torch.npu.stream(updater):
            torch.npu.graph_task_update_begin(updater, group)
            launch(lengths)
            torch.npu.graph_task_update_end(updater)
            event.record(updater)
        # Memory allocated in an update could be reused before the replay reads it.
        assert torch.npu.memory_stats()["allocation.all.allocated"] == allocations
        graph.replay()
        step.check(step.out, lengths)


@both_versions
def test_a_task_group_takes_new_lengths(names):
    step, unused = Decoding(), torch.empty(1, dtype=torch.half, device="npu")
    workspace = getattr(torch_npu, f"_{names[0]}_get_max_workspace")(**step.fused(names, [1, 1]))
    operator = getattr(torch_npu, names[0]).out
    replay_with_updates(
        step,
        lambda lengths: operator(
            **step.fused(names, lengths), workspace=workspace, out=[step.out, unused]
        ),
    )


@pytest.mark.parametrize("value_width", [WIDTH, 16])
def test_a_task_group_of_paged_attention_takes_new_lengths(value_width):
    step = Decoding(value_width)
    workspace = torch_npu._npu_paged_attention_get_workspace(*step.paged([1, 1]))
    replay_with_updates(
        step,
        lambda lengths: torch_npu._npu_paged_attention(*step.paged(lengths), workspace=workspace),
    )


@both_versions
@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
def test_update_reaches_each_form_of_fused_attention(names, mode):
    step, operator, graph = Decoding(), getattr(torch_npu, names[0]), torch.npu.NPUGraph()
    outputs = [step.out, torch.empty(0, device="npu")]
    with mode(), torch.npu.graph(graph, auto_dispatch_capture=True):
        negated = -operator(**step.fused(names, [1, 1]))[0]
        written, _ = operator.out(**step.fused(names, [1, 1]), out=outputs)
    assert written.data_ptr() == step.out.data_ptr()
    with mode():
        for lengths in LENGTHS:
            step.query.neg_()
            graph.update(cpu_update_input=[{names[2]: lengths}, {names[2]: lengths[::-1]}])
            graph.replay()
            step.check(-negated, lengths)
            step.check(written, lengths[::-1])


@pytest.mark.parametrize("value_width", [WIDTH, 16])
def test_update_reaches_paged_attention(value_width):
    step, graph = Decoding(value_width), torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        torch_npu._npu_paged_attention(*step.paged([1, 1]))
    for lengths in LENGTHS:
        graph.update([{"context_lens": torch.tensor(lengths, dtype=torch.int32)}])
        graph.replay()
        step.check(step.out, lengths)


def test_inferred_output_shapes_follow_the_layout():
    query, value = (
        torch.empty(2, 3, width, dtype=torch.half, device="npu") for width in (768, 256)
    )
    shared = {"input_layout": "BSH_NBSD", "num_key_value_heads": 2}
    out, lse = torch_npu._npu_fused_infer_attention_score_infer_output(
        query, value, num_heads=4, softmax_lse_flag=True, **shared
    )
    assert (out.shape, out.dtype, lse.shape) == ((4, 2, 3, 128), torch.half, (2, 4, 3, 1))
    out, lse = torch_npu._npu_fused_infer_attention_score_v2_infer_output(
        query, value, num_query_heads=4, quant_scale_out=query[0, 0, :1].float(), **shared
    )
    assert (out.shape, out.dtype, lse.shape) == ((4, 2, 3, 128), torch.int8, (0,))


def test_a_refused_update_can_be_sent_again():
    step, graph = Decoding(), torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        result, _ = torch_npu.npu_fused_infer_attention_score(**step.fused(V1, [1, 1]))
    with pytest.raises(RuntimeError, match="room for 0 to 48"):
        graph.update([{"actual_seq_lengths_kv": [49, 1]}])
    graph.update([{"actual_seq_lengths_kv": [48, 2]}])
    graph.replay()
    step.check(result, [48, 2])


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("wrong", "message"),
    [("block_table", "block 7"), ("atten_mask", "above its diagonal")],
)
def test_bad_data_on_the_device_is_a_fault(wrong, message, run_python):
    def script():
        if wrong == "block_table":
            options = {"block_table": torch.full((1, 1), 7).int().npu(), "block_size": 128}
        else:
            options = {"atten_mask": torch.ones(2048, 2048).tril().bool().npu(), "sparse_mode": 3}
        x = torch.ones(1, 128, 64, dtype=torch.half, device="npu")
        with pytest.raises(RuntimeError, match=message):
            torch_npu.npu_fused_infer_attention_score(x, x, x, actual_seq_lengths_kv=[9], **options)
            torch.npu.synchronize()

    run_python(script)
