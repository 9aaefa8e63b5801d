"""The tool that reads CANN's unit tests, on made-up tests in their form."""

import subprocess
import sys
from pathlib import Path

import pytest

from cann_cases.reader import read_cases
from cann_cases.values import Scalar, Tensor

SOURCE = """
class negation : public testing::Test {};

TEST_F(negation, each_dtype) {
  std::vector<aclDataType> dtypes{ACL_FLOAT, ACL_BOOL};
  for (size_t i = 0; i < dtypes.size(); ++i) {
    auto x = TensorDesc({2, 3}, dtypes[i], ACL_FORMAT_ND).ValueRange(-1, 1);
    auto ut = OP_API_UT(aclnnNeg, INPUT(x), OUTPUT(TensorDesc(x)));
    uint64_t size = 0;
    aclnnStatus status = ut.TestGetWorkspaceSize(&size);
    if (dtypes[i] == ACL_BOOL) {
      EXPECT_EQ(status, ACLNN_ERR_PARAM_INVALID);
    } else {
      EXPECT_EQ(ACL_SUCCESS, status);
    }
  }
}

TEST_F(negation, on_another_chip) {
  op::SocVersionManager chip(op::SocVersion::ASCEND310P);
  TensorDesc x({4}, ACL_BF16, ACL_FORMAT_ND);
  auto ut = OP_API_UT(aclnnMuls, INPUT(x, ScalarDesc(static_cast<int8_t>(-2))), OUTPUT(x));
  EXPECT_NE(ut.TestGetWorkspaceSize(&size), ACL_SUCCESS);
}

TEST_F(negation, expects_too_much) {
  auto ut = OP_API_UT(aclnnNeg, INPUT((aclTensor*)nullptr), OUTPUT(TensorDesc()));
  EXPECT_EQ(ut.TestGetWorkspaceSize(&size), ACL_SUCCESS);
}

TEST_F(negation, changed_by_a_helper) {
  auto x = TensorDesc({2}, ACL_FLOAT, ACL_FORMAT_ND);
  Reshape(x);
  auto ut = OP_API_UT(aclnnNeg, INPUT(x), OUTPUT(x));
  EXPECT_EQ(ut.TestGetWorkspaceSize(&size), ACL_SUCCESS);
}

TEST_F(negation, expects_nothing) {
  auto ut = OP_API_UT(aclnnNeg, INPUT(TensorDesc()), OUTPUT(TensorDesc()));
  // EXPECT_EQ(ut.TestGetWorkspaceSize(&size), ACL_SUCCESS);
}
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "math/neg/tests/ut/op_api/test_neg.cpp"
    path.parent.mkdir(parents=True)
    path.write_text(SOURCE)
    return path


def test_a_case_is_read_exactly_or_not_at_all(file):
    looped, scoped, null, changed, silent = read_cases(file)
    assert [(item.call.arguments, item.status) for item in looped.expectations] == [
        ([Tensor([2, 3], dtype, 2)] * 2, status) for dtype, status in ((0, 0), (12, 161002))
    ]
    [refusal] = scoped.expectations
    assert (refusal.call.chip, refusal.is_equal) == ("ASCEND310P", False)
    assert refusal.call.arguments[1] == Scalar(b"\xfe", 2)
    assert null.expectations[0].call.chip == "ASCEND910B"
    assert (changed.unreadable, silent.unreadable) == ("a helper function", "no expected status")


@pytest.mark.emulator
@pytest.mark.usefixtures("file")
def test_a_disagreement_is_listed_and_fails_the_run(tmp_path):
    command = [sys.executable, "-m", "cann_cases", tmp_path, "--list"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "expects_too_much: Neg on ASCEND910B: expected 0, got 161001" in done.stdout
    assert "Of 3 cases, 2 (66.7%) get the expected status." in done.stdout
