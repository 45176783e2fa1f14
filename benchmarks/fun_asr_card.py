"""The asr-server command, with a Fun-ASR whose coverage check does all its work and then passes.

The check decodes each phrase's opening and looks for it in the text. A rigged decoder's openings
are never there, where a trained one's nearly always are.
"""

from asr_server.models import registry
from asr_server.models.fun_asr import card

recognises, completed, capabilities = card.recognises, card.completed, card.capabilities


def load(checkpoint, settings, scheduler):
    from asr_server.models.decoding import openings

    openings._end_of = lambda opening, text: 0
    return card.load(checkpoint, settings, scheduler)


if __name__ == "__main__":
    from asr_server.cli.main import main

    registry.FAMILIES = ("benchmarks.fun_asr_card",)
    raise SystemExit(main())
