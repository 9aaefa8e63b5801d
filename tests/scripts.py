"""Turns a function into a script, so that programs for a new process are written as plain code.

    def test_the_device_count(run_python, count):
        def script():
            assert torch.npu.device_count() == count

        run_python(script, NPU_EMU_DEVICES=count)

The function is never called. Its body becomes the top level of the script, so its variables live
until the process exits, and it cannot use `return` or `nonlocal`. The test's module is not
imported in the new process. Instead, the script starts by defining each outer name that it uses:

- a module is imported;
- a function from the same file is copied as source;
- any other value is pickled.

An import whose timing matters belongs inside the function.
"""

import dis
import inspect
import pickle
import textwrap


def script_source(script):
    """Return the source of a script that is given as a function or as a short string."""
    if isinstance(script, str):
        return textwrap.dedent(script)
    header, _, body = inspect.getsource(script).partition("\n")
    assert header.strip() == f"def {script.__name__}():", "A script has no parameters or decorators"
    return "".join(_definitions(script, defined=set())) + textwrap.dedent(body)


def _definitions(function, defined):
    """Yield the statements that define the outer names which the function uses."""
    used = {name: function.__globals__[name] for name in _global_names(function)}
    used |= inspect.getclosurevars(function).nonlocals
    for name, value in used.items():
        if name in defined:
            continue
        defined.add(name)
        if inspect.ismodule(value):
            yield f"import {value.__name__} as {name}\n"
        elif inspect.isfunction(value) and value.__module__ == function.__module__:
            yield from _definitions(value, defined)
            yield textwrap.dedent(inspect.getsource(value))
        else:
            yield f"import pickle; {name} = pickle.loads({pickle.dumps(value)!r})\n"


def _global_names(function):
    """Yield the module-level names that the function, or any code nested in it, reads."""
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            is_global = instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            # A script has its own __name__. Names with @ come from pytest's rewritten asserts.
            if is_global and name in function.__globals__ and not name.startswith(("__", "@")):
                yield name
