from support import copy_libraries
from support.programs import run_script


def test_without_a_plugin_what_it_has_fails_and_names_it(tmp_path):
    script = """
        for call in (
            lambda: mx.nd.zeros(2),
            lambda: mx.sym.sum(mx.sym.var("x"), axis=0),
            lambda: mx.np.zeros(2),
            lambda: mx.io.LibSVMIter(data_libsvm="train.svm", data_shape=(2,), batch_size=1),
        ):
            try:
                call()
            except mx.MXNetError as error:
                print(error)
    """
    library = copy_libraries(tmp_path, without=["*tensor*", "*numpy*", "*_io.*"])
    lines = run_script(script, library=library).stdout.splitlines()
    names = [("_zeros", "tensor"), ("sum", "tensor"), ("_npi.zeros", "numpy"), ("LibSVMIter", "io")]
    for line, (name, plugin) in zip(lines, names, strict=True):
        assert f"{name}: not implemented" in line and f"'{plugin}' plugin" in line
