"""Generates random prompts, so that no request hits the prefix cache or the response cache."""

import itertools
import random

# Common enough to be one token each in English vocabularies.
WORDS = """
    air animal answer area arm art baby ball bank bed bird boat body book box boy bread bridge building car case
    cat chair child city class cloud coat color corner country course day dog door dream earth egg end eye face
    family farm father field fire fish floor food foot forest friend game garden girl glass gold grass ground group
    hair hand head heart hill home horse hour house ice idea island key king lake land letter life light line map
    market milk money month moon morning mother mountain music name night number ocean office oil page paper park
    party picture place plant rain river road rock room salt sand school sea ship snow song star stone street sun
    table town train tree wall water week wind window winter wood world
""".split()  # noqa: SIM905
# It comes last, so that prompts differ from their start. It asks for more than any limit allows.
TASK = "\nWrite a very long story with these words."


def prompt(seed: int, label: str, words: int) -> str:
    """The same words, shuffled by label. Each follows a space, so all prompts have the same token count."""
    chosen = [*itertools.islice(itertools.cycle(WORDS), words)]
    random.Random(f"{seed}/{label}").shuffle(chosen)
    return f"Take {' '.join(chosen)}{TASK}"


def words_for(tokens: int, short: tuple[int, int], long: tuple[int, int]) -> int:
    """Interpolates between two measured (words, tokens) pairs, which accounts for the chat template."""
    per_word = (long[1] - short[1]) / (long[0] - short[0])
    return max(1, round(short[0] + (tokens - short[1]) / per_word)) if per_word > 0 else tokens
