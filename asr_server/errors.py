"""Errors named by cause. Each message gives the cause and the remedy, and is shown to users."""


class AsrError(Exception):
    """A failure that is reported by its message, never by a traceback."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param  # the request field at fault, where there is one


class InvalidOption(AsrError):
    """A request option is malformed, or the model cannot honour it."""


class UnreadableAudio(AsrError):
    """No audio can be decoded from the input."""


class UnknownModel(AsrError):
    """A request names a model that is not served."""


class InvalidSettings(AsrError):
    """A flag, a variable or the settings file is wrong."""


class ModelLoadError(AsrError):
    """A checkpoint cannot be fetched or loaded, or the machine cannot run it."""


class InvalidPrompt(AsrError):
    """A prompt would harm the engine, and was refused before it got there."""


class EngineUnavailable(AsrError):
    """The model's process is not running. The same request may succeed later."""


class TranscriptionFailed(AsrError):
    """The model failed on this recording."""


class HarmfulAudio(AsrError):
    """The model's process died twice on this recording. Sending it again would do the same."""


class TooLarge(AsrError):
    """An input is past one of the limits in the settings."""


class HeadersTooLarge(AsrError):
    """A request's line and headers are past their limit."""

    def __init__(self, most_kb: int) -> None:
        super().__init__(
            f"The request's URL and headers are over {most_kb} kB. Shorten them, or raise "
            "max_header_kb."
        )


class Idle(AsrError):
    """A connection was held open and not used."""


class UploadStalled(AsrError):
    """A client stopped sending."""


class DiskFull(AsrError):
    """An upload or a result cannot be written."""


class Overloaded(AsrError):
    """No more work is let in just now."""


class Unauthorized(AsrError):
    """The API key is missing or wrong."""


class Forbidden(AsrError):
    """The caller's page is not from an allowed origin."""


class ForeignHost(AsrError):
    """The server was called by a name that is not known to be its own."""


def out_of_gpu_memory(error: BaseException | None) -> str | None:
    """The message for users, if that is what this error or its cause comes to."""
    signs = ("CUDA out of memory", "CUDA error: out of memory", "_ALLOC_FAILED", "Free memory on")
    while error:  # torch, cuBLAS, cuDNN and vLLM each raise their own kind
        if any(sign in str(error) for sign in signs):
            return (
                "The GPU ran out of memory. Lower gpu_cache_gb (or batch_size, if it is set), "
                "choose another card with gpus, or use a smaller model."
            )
        error = error.__cause__
    return None
