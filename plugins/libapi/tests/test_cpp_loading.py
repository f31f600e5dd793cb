import mxnet as mx
import pytest

from support import remx_with


def refusal(path):
    with pytest.raises(mx.MXNetError) as raised:
        mx.library.load(path, verbose=False)
    return str(raised.value)


def refusal_and_operators(path):
    return refusal(path), mx.operator.get_all_registered_operators()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("int _opVersion() { return 10; }", ["version 10", "version 11", "rebuild"]),
        ("int _opVersion() { return 11; }", ["initialize", "define"]),
        ("int _opVersion() { return 11; } int initialize(int) { return 1; }", ["lib_api.cc"]),
        ("int unrelated() { return 1; }", ["not a remx plugin", "lib_api"]),
    ],
)
def test_unusable_library(compile_library, source, words):
    path = compile_library(f'extern "C" {{ {source} }}')
    message = refusal(path)
    assert all(word in message for word in [path, *words]), message


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("initialize", ["version 10901 is too old", "use a build"]),
        ("incomplete", ["cpp_incomplete", "setInferShape"]),
    ],
)
def test_failing_library_registers_nothing(cpp_library_path, fault, words):
    worker = remx_with(FIXTURE_FAULT=fault)
    message, operators = worker.call(refusal_and_operators, cpp_library_path)
    worker.close()
    assert all(word in message for word in [cpp_library_path, *words]), message
    assert "relu" in operators
    assert not [name for name in operators if "cpp_" in name]


def test_loading_again_is_harmless(cpp_library):
    mx.library.load(cpp_library, verbose=False)
    assert mx.nd.cpp_square(mx.nd.array([3])).asscalar() == 9
    assert cpp_library in mx.nd.cpp_square.__doc__
