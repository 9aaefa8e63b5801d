"""Tests of the test suite's own safeguards."""

import shutil
from pathlib import Path


def test_a_skip_fails_a_run_of_pytest_that_a_test_started(run_python, tmp_path, request):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_call.py").write_text("import pytest\ndef test(): pytest.skip()")
    (tmp_path / "test_mark.py").write_text("import pytest\n@pytest.mark.skip\ndef test(): pass")
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_module')")
    script = "raise SystemExit(pytest.main(['-q', '--continue-on-collection-errors']))"
    done = run_python(script, status=1, PYTHONPATH=request.config.rootpath)
    summary = done.stdout.splitlines()[-1]
    assert "1 failed" in summary and "2 errors" in summary
