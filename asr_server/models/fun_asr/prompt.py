"""The prompt that Fun-ASR was trained on. Its strings must match to the character."""

from asr_server.models.fun_asr.card import LANGUAGE_NAMES
from asr_server.options import Options

SYSTEM = "You are a helpful assistant."
_CONTEXT = (
    "请结合上下文信息，更加准确地完成语音转写任务。如果没有相关信息，我们会留空。"
    "\n\n\n**上下文信息：**\n\n\n"
)


def instruction(options: Options, language: str | None) -> str:
    """The user's turn, up to the audio."""
    context = f"{options.prompt}\n" if options.prompt else ""
    if options.keywords:
        context += f"热词列表：[{', '.join(options.keywords)}]\n"
    return "".join(
        [
            _CONTEXT + context if context else "",
            f"语音转写成{LANGUAGE_NAMES[language]}" if language else "语音转写",
            "" if options.itn else "，不进行文本规整",
            "：",
        ]
    )
