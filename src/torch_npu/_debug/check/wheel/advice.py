"""Says what to write instead of a call that fails or is slow on a card."""

import re

from torch_npu._debug.check.wheel.features import MAX_RANK, Features, Workaround
from torch_npu._debug.check.wheel.table import Behaviour, Rule

_FEWER_DIMENSIONS = (
    f"Merge neighbouring dimensions first, so that at most {MAX_RANK} remain, or permute in two "
    "steps."
)
_DENSE = "Use a dense tensor, or index_select and index_add with the indices."
_ATTENTION = "Use torch_npu.npu_fusion_attention, with the layout TND for packed sequences."

# Replacements for whole operators, by a pattern of the name.
_BY_OPERATOR = {
    r"_flash_attention|_efficient_attention": _ATTENTION,
    r"rms_norm": "Use torch_npu.npu_rms_norm.",
    r"_grouped_mm": "Use torch_npu.npu_grouped_matmul.",
    r"_scaled_mm|_int_mm": "Use torch_npu.npu_quant_matmul.",
    r"_weight_int\dpack": "Use torch_npu.npu_weight_quant_batchmatmul.",
    r"torchvision::": "Install torchvision_npu beside the vendor's wheel.",
    r"aten::_fused_adam_$": "Use AdamW, whose fused form runs on the NPU, or foreach=True.",
    r"aten::_fused_adagrad": "Pass foreach=True to the optimizer instead of fused=True.",
    r"aten::_?linalg_(eig|lu|ldl|lstsq|det|solve_ex|inv_ex|matrix_exp)": (
        "Batch the matrices into one call, or keep this part on the CPU."
    ),
    r"aten::(poisson|_standard_gamma|_sample_dirichlet|binomial)": (
        "Draw many samples at once on the CPU, for example in the data loader."
    ),
}

# Fused operators for the layers that models spell out, by a pattern of the module or the function.
_BY_CONTEXT = {
    r"rms_?norm": "torch_npu.npu_rms_norm",
    r"rotary|rope\b|rotate_half": "torch_npu.npu_rotary_mul",
    r"moe|expert|router": "torch_npu.npu_moe_token_permute with npu_grouped_matmul",
    r"swiglu": "torch_npu.npu_swiglu",
    r"eager_attention|attention_forward": "torch_npu.npu_fusion_attention",
    r"top_?[kp]_?(logits|filter|sampl)": "torch_npu.npu_top_k_top_p",
}

_BY_FEATURE = {
    ("memory_format", "channels_last"): "Keep the contiguous memory format on the NPU.",
    (".layout", "channels_last"): "Keep the contiguous memory format on the NPU.",
    (".layout", "Sparse"): _DENSE,
    ("operands.layout", "sparse"): _DENSE,
    ("layout.value", "sparse"): "Use a dense tensor.",
    (".layout", "strided"): "Call .contiguous() on {name} first.",
    (".layout", "expanded"): "Call .contiguous() on {name} first.",
    (".elements", "0"): "Skip the call when a tensor is empty.",
    ("operands.empty", "True"): "Skip the call when a tensor is empty.",
    (".rank", "0"): "Give {name} one dimension, with .reshape(1).",
    (".rank", ">"): _FEWER_DIMENSIONS,
    (".device", "cpu"): "Move {name} to the NPU.",
    (".conjugate", "True"): "Call .resolve_conj() on {name} first.",
    ("dtypes", "mixed"): "Cast the operands to one dtype.",
    (".requires_grad", "True"): "Detach {name}.",
}
# By a phrase of the reason that csrc/distributed/workarounds.cpp gives.
_FOR_COLLECTIVES = {
    "not contiguous": "Pass a contiguous tensor, and copy the result back if it is an output.",
    "not the input": "Pass a separate tensor as the output.",
    "cannot move": "Send tensor.view(torch.uint8), and view the result as the original dtype.",
    "unevenly split": "Pad the pieces to one shape.",
    "on the 310P": "Use all_gather or all_reduce, and keep the part that this rank needs.",
}
_USUAL_DTYPES = ("float32", "float16", "bfloat16", "int32", "int64")


def fused_operator(context: str) -> str:
    """Return a sentence that names the fused operator for this module or function, if one fits."""
    for pattern, operator in _BY_CONTEXT.items():
        if re.search(pattern, context, re.IGNORECASE):
            return f" For this layer as a whole, consider {operator}."
    return ""


def for_workaround(workaround: Workaround) -> str:
    """Return what would make CANN take the call as it is."""
    if workaround.how == "folded":
        return _FEWER_DIMENSIONS
    if dtypes := re.search(r"(\w+) is \w+, but \w+ takes ([\w, ]+)", workaround.reason):
        if dtypes[2] == "no tensor":
            return "This chip lacks the operator. Use another formula, or another chip."
        return f"Cast {dtypes[1]} to one of: {dtypes[2]}."
    if workaround.how != "refused":
        return "Cast the operands to one dtype that CANN takes, such as float32."
    return "Change the shapes or arguments to meet that limit, or use the unfused formula."


def for_collective(reason: str) -> str:
    """Return how to write a collective so that the vendor's wheel takes it."""
    fitting = (advice for phrase, advice in _FOR_COLLECTIVES.items() if phrase in reason)
    return next(fitting, "Reduce a float32 or int32 tensor, and cast the result back.")


def _working_dtypes(known: Behaviour, features: Features, given: str) -> list[str]:
    """Return the usual dtypes with which, in place of `given`, no rule would apply."""
    working = []
    for dtype in _USUAL_DTYPES:
        changed = {name: dtype if value == given else value for name, value in features.items()}
        changed = {name: value for name, value in changed.items() if ".refuses" not in name}
        if dtype != given and known.first_rule(changed) is None:
            working.append(dtype)
    return working if "int" in given or given == "bool" else [d for d in working if "float" in d]


def for_rule(
    operator: str,
    known: Behaviour,
    rule: Rule,
    features: Features,
    workarounds: tuple[Workaround, ...],
) -> str:
    """Return what would keep the rule from applying, or "" if only the kind's advice does."""
    if rule.outcome == "unjudged":
        return "Try this call first when you have a card."
    if rule.outcome == "dtype":
        return f"Ask for {rule.subject.split()[1]} explicitly, or compute this on the CPU."
    if rule.outcome == "later-dtype":
        return "Do not rely on that result's dtype or meaning."
    for pattern, replacement in _BY_OPERATOR.items():
        if re.search(pattern, operator):
            return replacement
    tested = [(c.feature, features.get(c.feature, "")) for c in rule.conditions]
    for (suffix, prefix), sentence in _BY_FEATURE.items():
        for feature, value in tested:
            if suffix in feature and value.startswith(prefix):
                return sentence.format(name=feature.partition(".")[0])
    for feature, value in tested:
        if "dtype" in feature and value.startswith("complex"):
            return "Compute on the real and imaginary parts, from torch.view_as_real."
        if "dtype" in feature and (working := _working_dtypes(known, features, value)):
            return f"Instead of {value}, use {' or '.join(working[:2])}, if it holds your values."
    if workarounds:
        return for_workaround(workarounds[0])
    if rule.outcome == "cpu":
        return "Compose it from other operators, or move it out of the loop."
    return ""
