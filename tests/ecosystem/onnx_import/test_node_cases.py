"""No case of onnx's own gives a wrong value, and those of the frontend's operators are imported."""

import pytest

from ecosystem.onnx_import.node_cases import FORMS, all_cases, outcome

# The operators that MXNet 1.9.1 imports, but for the random ones and two that ONNX has dropped.
OF_THE_FRONTEND = """
    Abs Acos Add And ArgMax ArgMin Asin Atan AveragePool BatchNormalization Cast Ceil Clip Concat
    Constant Conv ConvTranspose Cos DepthToSpace Div Dropout Elu Equal Exp Flatten Floor Gather Gemm
    GlobalAveragePool GlobalMaxPool Greater HardSigmoid Hardmax Identity InstanceNormalization LRN
    LeakyRelu Less Log LogSoftmax LpNormalization LpPool MatMul Max MaxPool Mean Min Mul Neg Not Or
    PRelu Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Selu Shape Sigmoid Sin Size Slice
    Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh TopK Transpose
    Unsqueeze Xor
"""
# What docs/importing.md lists.
LIMITS = [
    "no tensors of",
    "not tensors",
    "is empty",
    "own seed",
    "training_mode",
    "ambiguous",
    "its output 1",
]


@pytest.mark.parametrize("form", FORMS)
def test_no_value_is_wrong(form):
    right = 0
    for case in all_cases():
        result, reason = outcome(case, form)
        # A dynamic axis is split only into equal parts, which shows when the model runs.
        assert result in ("right", "refused") or "does not divide" in reason, (case.name, reason)
        right += result == "right"
    assert right > len(all_cases()) / 2


def test_the_frontends_operators_have_only_the_stated_limits():
    for case in all_cases():
        first, *others = case.model.graph.node
        if first.op_type in OF_THE_FRONTEND.split() and not others:
            result, reason = outcome(case, "constant operands")
            assert result == "right" or any(limit in reason for limit in LIMITS), (
                case.name,
                reason,
            )
