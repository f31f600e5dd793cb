"""Makes a download from a dead host fail at once, and say how to do without it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import socket
from typing import Any

# To connect, and then for each read. `socket.setdefaulttimeout` replaces both.
_TIMEOUT_SECONDS = (5, 15)


class _StatusError(RuntimeError):
    def __init__(self, status: int) -> None:
        super().__init__(f"the server answered with status {status}")
        self.status = status


class _ImpatientRequests:
    """Stands for `requests` in one module."""

    def __init__(self, requests: Any) -> None:
        self._requests = requests

    def __getattr__(self, name: str) -> Any:
        return getattr(self._requests, name)

    def get(self, url: str, **options: Any) -> Any:
        options.setdefault("timeout", socket.getdefaulttimeout() or _TIMEOUT_SECONDS)
        response = self._requests.get(url, **options)
        if response.status_code != 200:
            response.close()
            raise _StatusError(response.status_code)
        return response


def _may_pass(error: Exception) -> bool:
    """Whether a live server has failed, as by a broken connection or a wrong checksum."""
    from urllib3.exceptions import ProtocolError

    if isinstance(error, _StatusError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, UserWarning) or any(isinstance(a, ProtocolError) for a in error.args)


def _reason(error: BaseException) -> str:
    """The system's own words, without the layers of `requests` around them."""
    while cause := error.__cause__ or error.__context__:
        if not isinstance(cause, OSError) and not type(cause).__module__.startswith("urllib3"):
            break
        error = cause
    return str(error) or type(error).__name__


def _destination(arguments: dict[str, Any]) -> str:
    name = arguments["url"].rpartition("/")[2]
    if "fname" in arguments:
        return os.path.join(arguments["dirname"] or "", arguments["fname"] or name)
    path = os.path.expanduser(arguments["path"] or name)
    return os.path.join(path, name) if os.path.isdir(path) else str(path)


def _advice(package: str, url: str, path: str, is_temporary: bool) -> str:
    folder, name = os.path.dirname(os.path.abspath(path)), url.rpartition("/")[2]
    stem = name.removesuffix(".zip")
    in_repository = re.search(r"/(gluon/(?:models|dataset|embeddings)/.*)", url)
    # The model stores unpack their download and delete it, so they look only for its contents.
    if not (is_temporary and stem != name and (in_repository or package == "insightface")):
        local = f"put the file at {os.path.abspath(path)}"
    elif "/gluon/models/" in url:
        local = f"put {stem}.params, which is inside that zip file, at {folder}/{stem}.params"
    else:
        local = f"unpack it in {os.path.join(folder, stem) if package == 'insightface' else folder}"
    mirrored = in_repository[1] if in_repository else "gluon/models and gluon/dataset"
    return (
        f"To use a copy of your own, {local}\n"
        "Models and datasets go under MXNET_HOME (~/.mxnet by default), or the `root` given.\n"
        f"For a mirror of MXNet's bucket, set MXNET_GLUON_REPO to the URL that has {mirrored}"
        + ("" if in_repository else "; that does not change this download's URL")
    )


def fail_early(module: Any) -> None:
    download, requests = module.download, module.requests
    signature, package = inspect.signature(download), module.__name__.partition(".")[0]
    module.requests = _ImpatientRequests(requests)

    @functools.wraps(download)
    def download_or_advise(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        arguments, attempts = call.arguments, call.arguments.get("retries", 1)
        if attempts > 1:
            arguments["retries"] = 1
        url, path = arguments["url"], _destination(arguments)
        is_new = not os.path.exists(path)
        while True:
            try:
                return download(**arguments)
            except (requests.RequestException, _StatusError, UserWarning) as error:
                # The others write straight to the file, and would take a part for the whole.
                if is_new and module.__name__ != "mxnet.gluon.utils":
                    with contextlib.suppress(FileNotFoundError):
                        os.remove(path)
                attempts -= 1
                if attempts <= 0 or not _may_pass(error):
                    advice = _advice(package, url, path, arguments["overwrite"])
                    reason = _reason(error) if isinstance(error, OSError) else error
                    kind = RuntimeError if isinstance(error, _StatusError) else type(error)
                    raise kind(f"cannot download {url}: {reason}\n{advice}") from None

    module.download = download_or_advise


def fail_early_in_test_utils(mxnet: Any) -> None:
    """Through its package, since pytest loads a module of that name itself."""
    fail_early(mxnet.test_utils)
