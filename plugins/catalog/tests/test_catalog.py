import mxnet as mx
import pytest

from support import STOCK, copy_libraries
from support.programs import run_script


def forward_names():
    return {name for name in mx.operator.get_all_registered_operators() if "backward" not in name}


def test_every_forward_name_of_stock_is_listed():
    assert forward_names() >= STOCK.call(forward_names)


def test_without_a_plugin_its_operators_fail_and_name_it(tmp_path):
    script = """
        for call in (lambda: mx.nd.zeros(2), lambda: mx.sym.sum(mx.sym.var("x"), axis=0)):
            try:
                call()
            except mx.MXNetError as error:
                print(error)
    """
    lines = run_script(script, library=copy_libraries(tmp_path, without=["*tensor*"])).stdout
    assert lines.count("'tensor' plugin") == 2 and "_zeros" in lines and "sum" in lines


def test_packed_function_names_its_plugin():
    with pytest.raises(mx.MXNetError, match=r"_npi\.zeros: not implemented.*'numpy' plugin"):
        mx.np.zeros(2)


def test_iterator_names_its_plugin():
    with pytest.raises(mx.MXNetError, match="LibSVMIter: not implemented"):
        mx.io.LibSVMIter(data_libsvm="train.svm", data_shape=(2,), batch_size=1)
