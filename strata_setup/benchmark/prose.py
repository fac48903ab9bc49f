"""Varied English prose from a seed. A short list of words would wake few experts, and flatter the engine."""

import random
import re

_WORDS = {
    "person": "ferryman|surveyor|night nurse|apprentice|beekeeper|magistrate|cartographer|widow"
    "|locksmith|botanist|translator|stationmaster|violinist|auditor|shepherd|glassblower|pilot|archivist"
    "|baker|geologist|referee|chemist|schoolteacher|diver|printer|astronomer|mechanic|tailor|programmer"
    "|midwife|historian|courier",
    "name": "Ada|Bruno|Chidi|Dagny|Emil|Farah|Goran|Hana|Ivo|Jun|Keira|Luis|Mirela|Nils|Oona|Priya"
    "|Rafael|Sanna|Tomas|Uma|Viktor|Wanda|Yusuf|Zofia",
    "thing": "ledger|compass|turbine|recipe|treaty|telescope|harvest|bridge|manuscript|vaccine|engine"
    "|lantern|timetable|sonata|fossil|contract|satellite|loom|theorem|barometer|mural|pipeline|database"
    "|anchor|verdict|orchard|battery|staircase|budget|microscope|dictionary|furnace|parachute|clock"
    "|tapestry|algorithm",
    "place": "harbour|quarry|library|salt marsh|observatory|market hall|glacier|courthouse|vineyard"
    "|laboratory|railway yard|monastery|desert road|shipyard|hospital|theatre|copper mine|lighthouse"
    "|stadium|river delta|embassy|greenhouse|foundry|island|border post|kitchen|forest|power station",
    "quality": "brittle|forgotten|crooked|splendid|costly|damp|narrow|stubborn|borrowed|silent|faulty"
    "|generous|northern|patient|rusty|curious|tiny|disputed|golden|weary|modern|fragile|hollow|reliable"
    "|peculiar|heavy|famous|temporary|frozen|careful",
    "did": "repaired|measured|sold|questioned|sketched|buried|inherited|tested|praised|dismantled"
    "|copied|hid|weighed|described|abandoned|insured|painted|studied|misplaced|defended|rebuilt|inspected"
    "|ordered|doubted|photographed|delivered|improved|recognised",
    "do": "replace|explain|protect|examine|finish|move|simplify|publish|count|borrow|restore"
    "|compare|deliver|understand|redesign|finance|clean|ignore|verify|share",
    "manner": "reluctantly|at once|without a word|with great care|in secret|by candlelight|for a wager"
    "|twice|against all advice|from memory|in a hurry|out of habit|cheerfully|step by step"
    "|at some expense|alone",
    "time": "at dawn|last winter|after the flood|on the third day|before the election"
    "|during the strike|in early spring|years later|toward midnight|that same week|once the rain stopped"
    "|after supper|in the dry season|on market day|when the bells rang|long before the war",
    "topic": "inflation|migrating birds|tidal power|ancient grammar|soil chemistry|prime numbers"
    "|maritime law|fermentation|volcanic ash|public health|counterpoint|memory|plate tectonics"
    "|chess openings|taxation|genetics|cryptography|weather|architecture|friendship|electricity"
    "|river trade|sleep|probability",
    "link": "although|because|while|since|whereas|even though|as soon as|just after",
    "count": "three|seven|twelve|forty|ninety|two hundred|16|58|131|740",
}
_CHOICES = {kind: words.split("|") for kind, words in _WORDS.items()}
_SENTENCES = (
    "{time}, the {quality} {person} {did} the {thing} {manner}.",
    "{name} {did} the {quality} {thing} near the {place}, {link} the {person} had promised to {do} it.",
    "Nobody at the {place} could {do} the {thing}, so {name} wrote to the {person} about {topic}.",
    '"Why should we {do} the {thing}?" asked the {person}, who knew more of {topic} than of {topic}.',
    "The report on {topic} ran to {count} pages, and blamed the {quality} {thing} for everything.",
    "{link} the {place} was {quality}, {name} and {name} {did} the {thing} {time}.",
    "It took {count} days to {do} the {thing}; the {person} {did} the rest {manner}.",
    "Between the {place} and the {place} lay the {quality} {thing} that {name} had {did} {time}.",
    "Students of {topic} still argue over whether the {person} {did} the {thing} or merely meant to {do} it.",
    "If the {thing} proves {quality}, the {place} will need {count} more workers to {do} the {thing}.",
    '{name} laughed and said, "I {did} your {thing} {manner}, and it taught me something about {topic}."',
    "What the {person} wanted was simple: to {do} the {thing}, leave the {place}, and forget {topic}.",
    "Few visitors notice how {quality} the {place} looks {time}.",
    "According to {name}, {topic} depends less on the {thing} than on the {quality} {person} behind it.",
)
_REQUEST = "Continue this story at length."
_QUESTION = "What is the secret code in the text above? Repeat the code, and say nothing else."


def prompt(tag: str, seed: str, words: int) -> str:
    """Write a prompt of this many words. The tag comes first: the engine reuses a beginning that it knows."""
    return f"{tag} {_story(seed, words)}\n\n{_REQUEST}"


def prompt_with_code(tag: str, seed: str, words: int, code: str) -> str:
    """Write a prompt of about this many words that has a code in its midst, and asks for it at its end."""
    first, second = (_story(f"{seed} {half}", max(1, words // 2 - 20)) for half in range(2))
    return f"{tag} {first}\n\nThe secret code is {code}. Remember it.{second}\n\n{_QUESTION}"


def _story(seed: str, words: int) -> str:
    chance = random.Random(seed)
    text: list[str] = []
    while len(text) < words:
        paragraph = " ".join(_sentence(chance) for _ in range(chance.randint(3, 7)))
        text += f"\n\n{paragraph}".split(" ")
    return " ".join(text[:words])


def _sentence(chance: random.Random) -> str:
    text = re.sub(r"{(\w+)}", lambda gap: chance.choice(_CHOICES[gap[1]]), chance.choice(_SENTENCES))
    return text[0].upper() + text[1:]
