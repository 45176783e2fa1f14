"""Errors named by cause. Each message gives the cause and the remedy, and is shown to users."""


class AsrError(Exception):
    """A failure that is reported by its message, never by a traceback."""

    code: str | None = None  # for programs, in the API's error body

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.param = param  # the request field at fault, where there is one


class InvalidOption(AsrError):
    """A request option is malformed, or the model cannot honour it."""

    code = "invalid_value"


class UnreadableAudio(AsrError):
    """No audio can be decoded from the input."""

    code = "invalid_audio"


class NotUnderstood(AsrError):
    """There is speech, and none of the models that can be had makes out any of it."""

    code = "not_understood"


class UnknownModel(AsrError):
    """A request names a model that is not served."""

    code = "model_not_found"


class InvalidSettings(AsrError):
    """A flag, a variable or the settings file is wrong."""


class ModelLoadError(AsrError):
    """A checkpoint cannot be fetched or loaded, or the machine cannot run it."""

    code = "model_unavailable"


class InvalidPrompt(AsrError):
    """A prompt would harm the engine, and was refused before it got there."""


class EngineUnavailable(AsrError):
    """The model's process is not running. The same request may succeed later."""

    code = "engine_unavailable"


class TranscriptionFailed(AsrError):
    """The model failed on this recording."""


class HarmfulAudio(AsrError):
    """The model's process died twice on this recording. Sending it again would do the same."""

    code = "harmful_audio"


class TooLarge(AsrError):
    """An input is past one of the limits in the settings."""

    code = "limit_exceeded"


class HeadersTooLarge(AsrError):
    """A request's line and headers are past their limit."""

    code = "limit_exceeded"

    def __init__(self, most_kb: int) -> None:
        super().__init__(
            f"The request's URL and headers are over {most_kb} kB. Shorten them, or raise "
            "max_header_kb."
        )


class Idle(AsrError):
    """A connection was held open and not used."""

    code = "idle_timeout"


class UploadStalled(AsrError):
    """A client stopped sending."""

    code = "upload_stalled"


class DiskFull(AsrError):
    """An upload or a result cannot be written."""

    code = "disk_full"


class Overloaded(AsrError):
    """No more work is let in just now."""

    code = "rate_limit_exceeded"


class JobsUnavailable(AsrError):
    """The server cannot store jobs, or cannot reach those that it has stored."""

    code = "jobs_unavailable"


class UnknownVoice(AsrError):
    """A request names a remembered voice that its key does not have."""

    code = "speaker_not_found"


class UnknownJob(AsrError):
    """The caller has no job with this id."""

    code = "job_not_found"


class Conflict(AsrError):
    """The request does not fit the job as it now stands."""

    code = "conflict"


class DamagedJob(AsrError):
    """One of a job's files is missing or cannot be understood. The others may be whole."""

    code = "job_damaged"


class Unauthorized(AsrError):
    """The API key is missing or wrong."""

    code = "invalid_api_key"


class Forbidden(AsrError):
    """The caller's page is not from an allowed origin."""

    code = "origin_not_allowed"


class ForeignHost(AsrError):
    """The server was called by a name that is not known to be its own."""

    code = "host_not_allowed"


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
