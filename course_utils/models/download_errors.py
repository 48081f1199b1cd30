"""Translate an error of the Hugging Face client into its cause and a remedy."""

import errno
from collections.abc import Iterator

DISK_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS}
RETRY_COMMAND = "run `python course.py download`"


def iterate_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def explain_download_error(error: Exception, model_name: str) -> str:
    """The client wraps HTTP errors in one that blames the connection, so search the whole chain."""
    from huggingface_hub import errors

    for cause in iterate_causes(error):
        if isinstance(cause, errors.GatedRepoError):
            return (
                f"The model is gated. Request access at https://huggingface.co/{model_name}, "
                "then set HF_TOKEN to an access token of that account."
            )
        if isinstance(cause, errors.RevisionNotFoundError):
            return (
                "The server does not have the revision that the course pins. To use the latest "
                f"revision, whose results may differ, run `hf download {model_name}`."
            )
        if isinstance(cause, errors.RepositoryNotFoundError):
            return "No public model has that name. Check it, or set HF_TOKEN for a private model."
        if isinstance(cause, errors.HfHubHTTPError):
            return explain_http_status(cause.response.status_code)
        if isinstance(cause, errors.OfflineModeIsEnabled):
            return f"HF_HUB_OFFLINE is set. Unset it, then {RETRY_COMMAND}."
        if isinstance(cause, OSError) and cause.errno in DISK_ERRNOS:
            return (
                f"The cache cannot be written ({cause.strerror}). "
                "Set HF_HOME to a writable directory with enough free space."
            )
    return f"Check the name and the connection ({type(error).__name__}), then {RETRY_COMMAND}."


def explain_http_status(status_code: int) -> str:
    if status_code == 429:
        return (
            "The rate limit was exceeded (HTTP 429); anonymous users of one network share it. "
            "Retry in a few minutes, or set HF_TOKEN to an access token of your own."
        )
    if status_code in (401, 403):
        return f"Access was denied (HTTP {status_code}). Check HF_TOKEN, and any proxy or mirror."
    if status_code >= 500:
        return f"The server failed (HTTP {status_code}). Wait, then {RETRY_COMMAND}."
    return f"The server answered HTTP {status_code}. Check the name, and any proxy or mirror."
