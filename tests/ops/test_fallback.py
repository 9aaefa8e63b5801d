"""The CPU fallback: its warning, its counts, and forbidding it."""

import warnings

import pytest
import torch

from tests.support import assert_matches, check_against_cpu


def test_a_fallback_warns_once_by_name_and_is_counted(run_python):
    def script():
        import warnings

        x = torch.tensor([0.5, 2.0])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results = [torch.hash_tensor(x.npu()) for _ in range(3)]
        assert len(caught) == 1 and "aten::hash_tensor" in str(caught[0].message)
        assert torch.npu.cpu_fallback_counts() == {"aten::hash_tensor.out": 3}
        assert results[0].is_npu and torch.equal(results[0].cpu(), torch.hash_tensor(x))

    run_python(script, TORCH_NPU_FALLBACK_CPU_DISABLE=0)


def test_a_forbidden_fallback_names_the_operator():
    with pytest.raises(NotImplementedError, match=r"aten::hash_tensor.*FALLBACK_CPU_DISABLE"):
        torch.hash_tensor(torch.ones(1, device="npu"))


@pytest.mark.emulator
def test_a_refusal_names_the_entry_the_dtype_and_the_chip():
    x = torch.zeros(2, dtype=torch.float64, device="npu")
    with pytest.raises(
        NotImplementedError, match=r"aten::erfinv.*aclnnErfinv.*float64, but Ascend\w+ takes"
    ):
        x.erfinv()


@pytest.mark.filterwarnings("ignore:The operator")
@pytest.mark.falls_back
def test_an_operator_without_a_decomposition_is_computed_exactly_on_the_cpu():
    x = torch.rand(4, 3, dtype=torch.float64, requires_grad=True)
    check_against_cpu(torch.erfinv, x)
    assert_matches(x.detach().npu().T.erfinv_(), x.T.erfinv())


@pytest.mark.falls_back
def test_random_fallbacks_follow_the_devices_generator():
    def draw():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.empty(8, dtype=torch.uint64, device="npu").random_(1000).tolist()

    state, first, second = torch.npu.get_rng_state(), draw(), draw()
    torch.npu.set_rng_state(state)
    assert draw() == first != second
