"""A program that uses torch in stages, and writes as JSON what each stage changed inside torch.

    TORCH_DEVICE_BACKEND_AUTOLOAD=0 python torch_snapshot.py npu|cpu REPORT

With "cpu" it never imports torch_npu. That control run shows what torch changes by itself.
"""

import functools
import gc
import importlib
import json
import sys
from types import FunctionType, ModuleType

import torch
import torch.distributed as dist

# A module can be compared only if it is loaded before the first snapshot.
PRELOADED = """
    torch._dynamo torch._inductor.compile_fx torch._inductor.fx_passes.post_grad
    torch.distributed.tensor torch.nn.attention.flex_attention
    torch.onnx._internal.exporter._decomp torch.onnx._internal.torchscript_exporter.utils
""".split()  # noqa: SIM905
PYTHON_MODULES = ("os", "multiprocessing.reduction")
MAX_DEPTH = 6
MISSING = object()


def is_watched(module_name):
    if str(module_name).startswith("torch._inductor.runtime.compile_tasks."):
        return False  # Inductor loads its generated code under such names.
    return str(module_name).partition(".")[0] == "torch" or module_name in PYTHON_MODULES


def is_namespace(value):
    return issubclass(type(value), ModuleType | type)


def contents(value):
    """Return the mutable slots of an object, without running any code of its own."""
    kind = type(value)
    if issubclass(kind, dict):
        return {key if type(key) is str else id(key): item for key, item in dict.items(value)}
    if kind in (list, tuple):
        return dict(enumerate(value))
    if kind in (set, frozenset):
        return {id(item): item for item in value}
    if kind is FunctionType:
        return {"__code__": value.__code__}
    if kind is staticmethod:
        return {"__func__": value.__func__}
    if kind is functools._lru_cache_wrapper:  # Torch keeps tables as cached results of f().
        caches = [x for x in gc.get_referents(value) if type(x) is dict and () in x]
        return {(): caches[0][()]} if caches else {}
    if issubclass(kind, type):
        return dict(vars(value))
    if issubclass(kind, ModuleType) or is_watched(kind.__module__):
        try:
            return dict(object.__getattribute__(value, "__dict__"))
        except AttributeError:
            pass
    return None


def reachable(root, seen):
    """Yield the mutable objects below `root` that are not in `seen`, stopping at namespaces."""
    level = [root]
    for _ in range(MAX_DEPTH):
        below = []
        for value in level:
            if id(value) in seen or is_namespace(value) or (slots := contents(value)) is None:
                continue
            seen.add(id(value))
            yield value
            below += slots.values()
        level = below


class Snapshot:
    """The modules and classes of torch, and the functions, tables and objects that they hold."""

    def __init__(self):
        modules = {name: sys.modules[name] for name in sorted(sys.modules) if is_watched(name)}
        self.module_names = set(modules)
        namespaces = {id(module): (name, module) for name, module in modules.items()}
        for module in modules.values():
            for value in contents(module).values():
                if issubclass(type(value), type) and is_watched(value.__module__):
                    namespaces[id(value)] = f"{value.__module__}.{value.__qualname__}", value
        self.objects = list(namespaces.values())
        seen = {id(sys.modules)}
        for prefix, namespace in namespaces.values():
            for name, value in contents(namespace).items():
                if name not in ("__builtins__", "__warningregistry__"):
                    self.objects += [(f"{prefix}.{name}", x) for x in reachable(value, seen)]
        self.slots = [contents(value) for _, value in self.objects]

    def take_changes(self):
        """Yield the name, object and slot of each change since the last call."""
        for index, (name, value) in enumerate(self.objects):
            before, after = self.slots[index], contents(value)
            self.slots[index] = after
            for slot in before.keys() | after.keys():
                if before.get(slot, MISSING) is not after.get(slot, MISSING):
                    if type(value) is FunctionType:  # A table may have led to it first.
                        name = f"{value.__module__}.{value.__qualname__}"
                    yield f"{name}.{slot}" if is_namespace(value) else name, value, slot


def targets_in_table():
    """Map an object's id and slot to the target that covers it. An edit covers every slot."""
    if "torch_npu" not in sys.modules:
        return {}
    from torch_npu import _patches

    targets = {}
    for patch in _patches.PATCHES:
        if patch.target.startswith("triton"):  # The snapshots do not cover it.
            continue
        owner, name = patch.locate()
        if patch.action is _patches.edit:
            for value in reachable(getattr(owner, name), set()):
                targets[id(value), None] = patch.target
        else:
            targets[id(owner), name] = targets[id(getattr(owner, name)), "__code__"] = patch.target
    return targets


def stage_import(device):
    if device == "npu":
        import torch_npu  # noqa: F401


def stage_first_use(device):
    x = torch.ones(4, 4, device=device, requires_grad=True)
    (x @ x).sum().backward()
    x.grad.cpu()


def stage_process_group(device):
    backend = "hccl" if device == "npu" else "gloo"
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    dist.all_reduce(torch.ones(2, device=device))
    dist.destroy_process_group()


def stage_save(device):
    save = sys.modules["torch_npu"].utils.save_async if device == "npu" else torch.save
    save(torch.ones(2, device=device), f"{device}.pt")
    torch.load(f"{device}.pt")


def stage_compile(device):
    x = torch.ones(4, 4, device=device)
    for backend in ("npugraphs" if device == "npu" else "aot_eager", "inductor"):
        compiled = torch.compile(lambda x: (x @ x).sin() + 1, backend=backend, fullgraph=True)
        for _ in range(3):  # The third call replays a graph.
            compiled(x).cpu()


def stage_onnx(device):
    if device == "npu":
        importlib.import_module("torch_npu.onnx")


def stage_unlisted_patches(device):
    """Make one change of each kind that the comparison must catch."""
    if device == "npu":
        torch.load = functools.partial(torch.load)
        torch.nn.Module.planted = True
        torch.nn.functional.relu.__code__ = torch.nn.functional.silu.__code__
        torch._inductor.utils.GPU_TYPES.append("npu")
        torch.distributed.tensor.DTensor._op_dispatcher._random_ops.clear()
        torch._dynamo.variables.UserDefinedClassVariable._constant_fold_classes().add(range)


STAGES = {name[6:]: stage for name, stage in globals().items() if name.startswith("stage_")}


def main(device, report_path):
    for name in PRELOADED:
        importlib.import_module(name)
    # These build their tables on the first call.
    torch._dynamo.trace_rules.get_torch_obj_rule_map()
    torch._dynamo.variables.UserDefinedClassVariable._constant_fold_classes()
    torch._dynamo.variables.UserDefinedClassVariable._in_graph_classes()
    gc.disable()  # Collecting among this many objects would double the time.
    snapshot, stages = Snapshot(), {}
    for stage_name, stage in STAGES.items():
        stage(device)
        changes = list(snapshot.take_changes())
        targets, listed, unlisted = targets_in_table(), set(), set()
        for name, value, slot in changes:
            if target := targets.get((id(value), slot)) or targets.get((id(value), None)):
                listed.add(target)
            else:
                unlisted.add(name)
        stages[stage_name] = {"listed": sorted(listed), "unlisted": sorted(unlisted)}
    unwatched = sorted(set(filter(is_watched, sys.modules)) - snapshot.module_names)
    with open(report_path, "w") as file:
        json.dump({"stages": stages, "unwatched_modules": unwatched}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
