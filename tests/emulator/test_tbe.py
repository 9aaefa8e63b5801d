"""The emulator's `tbe`, from which libraries read the sizes of a chip's buffers."""

import re
from pathlib import Path

import pytest

from tests.emulator.test_cann_installation import python, run

pytestmark = pytest.mark.emulator

CHIPS = Path(__file__).parents[2] / "emulator/runtime/chips.inc"
# From CANN's platform files: Short_SoC_version, ub_size, l1_size, and l0_a, l0_b and l0_c_size.
FAMILIES = {
    "310P": ["Ascend310P", 262144, 1048576, 65536, 65536, 262144],
    "A2": ["Ascend910B", 196608, 524288, 65536, 65536, 131072],
    "A3": ["Ascend910_93", 196608, 524288, 65536, 65536, 131072],
    "950": ["Ascend950", 253952, 524288, 65536, 65536, 262144],
}


def test_it_describes_every_chip_and_refuses_what_it_does_not_know():
    from tbe.common.platform import get_soc_spec, set_current_compile_soc_info

    chips = re.findall(r'CHIP\("(.*)", k(\w+)', CHIPS.read_text())
    assert {family for _, family in chips} == set(FAMILIES)
    keys = ["SOC_VERSION", "SHORT_SOC_VERSION"]
    keys += [f"{buffer}_SIZE" for buffer in ("UB", "L1", "L0A", "L0B", "L0C")]
    for chip, family in chips:
        assert set_current_compile_soc_info(chip) == "success"
        assert list(map(get_soc_spec, keys)) == [chip, *FAMILIES[family]]
    with pytest.raises(RuntimeError, match="no key 'UB'"):
        get_soc_spec("UB")
    with pytest.raises(RuntimeError, match="the chip 'Ascend910B'"):  # This is no A2.
        set_current_compile_soc_info("Ascend910B")
    with pytest.raises(NotImplementedError, match="core_type"):
        set_current_compile_soc_info("Ascend910B3", "VectorCore")


def test_set_env_provides_it_without_torch():
    def script():
        from tbe.common import platform

        try:
            platform.get_soc_spec("UB_SIZE")
        except RuntimeError as error:
            print(error)
        platform.set_current_compile_soc_info("Ascend910B4")
        print(platform.get_soc_spec("UB_SIZE"))

    refusal, size = run(python(script)).splitlines()
    assert "choose a chip" in refusal and size == "196608"


def test_it_never_stands_in_for_the_tbe_of_a_real_cann(run_python):
    def script():
        import sys
        import tempfile
        from importlib.util import find_spec
        from pathlib import Path
        from unittest import mock

        from torch_npu import _C

        home = Path(_C.emulator_home())
        sys.path[:] = [path for path in sys.path if home not in Path(path).parents]
        assert home in Path(find_spec("tbe").origin).parents
        for card in ({"return_value": False}, {"side_effect": RuntimeError("no CANN")}):
            with mock.patch.object(_C, "is_emulated", **card):
                assert find_spec("tbe") is None
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "tbe.py").touch()
            sys.path.append(folder)
            assert find_spec("tbe").origin == f"{folder}/tbe.py"

    run_python(script)
