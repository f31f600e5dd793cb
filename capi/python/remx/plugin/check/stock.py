"""Hints for MXNet's own operators, which hold for whichever plugin provides them."""

import copy

from .hints import Hints, Range

_LOSS = "a loss layer, whose output is the prediction and whose gradient is that of the loss"
_HEAD = "it marks a loss, so its gradient is a constant, whatever the head gradient"
_ROWS = [Range(-1, 1), Range(0, 4, whole=True)]
_COUNTS = [Range(0, 4, whole=True), Range(0.1, 0.9)]

_HINTS = {
    "BlockGrad": Hints(not_derivative="it exists to stop the gradient"),
    "IdentityAttachKLSparseReg": Hints(not_derivative="it adds a penalty to the gradient alone"),
    "LinearRegressionOutput": Hints(not_derivative=_LOSS),
    "LogisticRegressionOutput": Hints(not_derivative=_LOSS),
    "MAERegressionOutput": Hints(not_derivative=_LOSS),
    "SVMOutput": Hints(not_derivative=_LOSS),
    "SoftmaxOutput": Hints(not_derivative=_LOSS),
    "MakeLoss": Hints(not_derivative=_HEAD),
    "make_loss": Hints(not_derivative=_HEAD),
    # No gradient flows back from the statistics that this parameter shows.
    "BatchNorm": Hints(params={"output_mean_var": "0"}),
    "BatchNorm_v1": Hints(params={"output_mean_var": "0"}),
    "_contrib_BatchNormWithReLU": Hints(params={"output_mean_var": "0"}),
    "_contrib_SyncBatchNorm": Hints(params={"output_mean_var": "0", "key": "a", "ndev": "1"}),
    # Without this they keep what the output held.
    "all_finite": Hints(params={"init_output": "1"}),
    "multi_all_finite": Hints(params={"init_output": "1"}),
    "_onehot_encode": Hints(shapes=[(3,), (3, 4)], ranges=[Range(0, 3, whole=True)]),
    "_random_pdf_gamma": Hints(ranges=[Range(0.1, 0.9)]),
    "_random_pdf_generalized_negative_binomial": Hints(ranges=_COUNTS),
    "_random_pdf_negative_binomial": Hints(ranges=_COUNTS),
    "_random_pdf_poisson": Hints(ranges=_COUNTS),
    "_random_pdf_uniform": Hints(ranges=[Range(1, 2), Range(0.1, 0.9), Range(2.1, 3)]),
    # Near a divisor of 0, the steps of the gradient are too fine to tell from a smooth rise.
    "_rmod_scalar": Hints(ranges=[Range(0.1, 0.9)]),
    "_npi_rmod_scalar": Hints(ranges=[Range(0.1, 0.9)]),
    "col2im": Hints(params={"output_size": "(3, 4)", "kernel": "(2, 2)"}, shapes=[(2, 8, 6)]),
    "scatter_nd": Hints(params={"shape": "(5, 4)"}, shapes=[(2, 4), (1, 2)], ranges=_ROWS),
    "multi_lars": Hints(ranges=[Range(0.1, 0.9)]),
}


def stock_hints(operator: str) -> Hints:
    return copy.deepcopy(_HINTS.get(operator, Hints()))
