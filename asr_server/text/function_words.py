"""Words that lead into the next one, in the languages that we have lists for."""

from functools import cache

_ARTICLES_AND_POSSESSIVES = {
    "en": "i a an the my your his her its our their",
    "de": "der die das den dem des ein eine einen einem einer eines mein meine dein deine seine",
    "es": "el la los las un una unos unas mi mis tu tus su sus",
    "fr": "le la les un une des mon ma mes ton ta tes son sa ses notre votre leur leurs",
    "it": "il lo la i gli le un uno una",
    "nl": "de het een mijn jouw onze hun",
    "pt": "o a os as um uma meu minha seu sua",
}
_PHRASE_OPENERS = {
    "en": "and or but nor so because although though if unless whether while when since until "
    "than that as of to in on at by for from with without within into onto upon about after "
    "before between among through during against over under across toward towards around like",
    "de": "und oder aber weil dass wenn als ob in im an am auf aus bei mit nach von vom zu zum zur "
    "für über unter durch gegen ohne",
    "es": "y e o pero porque que si cuando de del a al en con por para sin sobre entre",
    "fr": "et ou mais que qui si quand de du à au aux en dans sur avec par pour sans",
    "it": "e o ma che se quando di del della a al alla da in nel nella con su per tra",
    "nl": "en of maar omdat dat als van in op aan met voor naar bij te",
    "pt": "e ou mas porque que se quando de do da dos das em no na com por para sem",
}
# Said alone, these mostly acknowledge the other speaker, before the turn's own sentence.
_TURN_OPENERS = {
    "en": "ok okay well so alright all right oh now hmm",
    "de": "ok okay also naja na nun ach",
    "es": "ok bueno pues entonces",
    "fr": "ok alors bon ben donc",
    "it": "ok allora dunque beh",
    "nl": "ok oké nou dus",
    "pt": "ok bem bom então",
}


@cache
def phrase_openers(language: str) -> frozenset[str]:
    """Conjunctions and prepositions."""
    return frozenset(_PHRASE_OPENERS.get(language, "").split())


@cache
def leading_words(language: str) -> frozenset[str]:
    """Those, with articles and possessives."""
    return phrase_openers(language).union(_ARTICLES_AND_POSSESSIVES.get(language, "").split())


@cache
def turn_openers(language: str) -> frozenset[str]:
    return frozenset(_TURN_OPENERS.get(language, "").split())
