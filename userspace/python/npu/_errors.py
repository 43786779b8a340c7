# SPDX-License-Identifier: MIT
"""libnpu's statuses as exceptions."""


class Error(Exception):
    """A failure in libnpu, with the library's message. `status` names its kind."""

    status: str = ""


class InvalidArgumentError(Error, ValueError):
    """An input, a format or an option does not suit the model."""


class ModelError(Error):
    """The model is damaged, foreign, too new, or outside what the device runs."""


class NotFoundError(Error, LookupError):
    """There is no such file, device or tensor."""


class JobTimeoutError(Error, TimeoutError):
    """The job ran past its time limit and was stopped."""


# Tracebacks show the names that users import.
for _kind in [Error, *Error.__subclasses__()]:
    _kind.__module__ = "npu"

_KINDS: dict[str, type[Error]] = {
    "invalid argument": InvalidArgumentError,
    "invalid model": ModelError,
    "unsupported": ModelError,
    "version mismatch": ModelError,
    "not found": NotFoundError,
    "timeout": JobTimeoutError,
}


def from_status(status: str, message: str) -> Error:
    error = _KINDS.get(status, Error)(message)
    error.status = status
    return error
