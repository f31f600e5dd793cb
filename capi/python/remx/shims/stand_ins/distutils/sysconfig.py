"""Where Python keeps its files."""

from sysconfig import get_config_var, get_config_vars, get_path, get_python_version

__all__ = [
    "get_config_var",
    "get_config_vars",
    "get_python_inc",
    "get_python_lib",
    "get_python_version",
]


def get_python_inc(plat_specific: bool = False) -> str:
    return get_path("platinclude" if plat_specific else "include")


def get_python_lib(plat_specific: bool = False, standard_lib: bool = False) -> str:
    if standard_lib:
        return get_path("platstdlib" if plat_specific else "stdlib")
    return get_path("platlib" if plat_specific else "purelib")
