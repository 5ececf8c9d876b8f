"""Synthetic lines for the text rules, in Python and in a graph."""

import random

PARAGRAPHS = [
    ("en", ["Dr. Who met Mr. X in the U.S. Army.", '"Why?" he asked.', "See No. 5.", "Go!"]),
    ("en", ["J. R. R. Tolkien left at 5 p.m. on Jan. 3.", "It cost $3.50.", "iPhones sold well."]),
    ("en", ["She lives in the U.S.", "The rest don't.", "(Not one.)", "Wait…", "What?!", "No."]),
    ("en", ["Acme Inc. (London) sells nuts, bolts, etc. to us.", "See Fig. 2.", "20 agree."]),
    ("en", ["a boy kicks a ball.", "two women, e.g. cooks, are here!"]),
    ("en", ["MR. SMITH IS HERE.", "HE WAITS."]),
    ("en", ["1.", "Open the lid."]),
    ("de", ["Am 3. Mai kam z.B. Prof. Ott.", "„Wirklich?“", "Ja."]),
    ("deu", ["Das war im 19. Jahrhundert, d. h. 1871.", "Sie wurde 2.", "Die Nr. 4 gewann."]),
    ("fr", ["Il dit : « Viens. »", "M. Roux vint.", "« Pourquoi ? » dit-il."]),
    ("es", ["Vino el Sr. Gil.", "¿Por qué?", "¡No sé!"]),
    ("hi", ["यह घर है।", "वह पेड़ है।"]),
    ("ar", ["كيف حالك؟", "أنا بخير."]),
    ("ja", ["「はい。」と言った。", "本当？", "うん！"]),
    ("zh", ["他说：“走吧。”", "我们走了。"]),
]
_WORDS = """The the A a I I'M Dr No z B 3 19 2024 U.S dog DOG HUND KATZE SEES XJ-200 Éa É ΟΔΟΣ 字 と
    می‌خواهم 👨‍👩‍👧 ő { -""".split()
_SIGNS = [*" " * 12, *[". "] * 5, *'.!?…。"„“«»(),」\t\n\u00a0\u00ad\u200b\u200c\u0301\ufeff']


def random_lines(count, seed=0):
    chance = random.Random(seed)
    for _ in range(count):
        words = chance.choices(_WORDS, k=chance.randint(0, 12))
        line = "".join(
            word + "".join(chance.choices(_SIGNS, k=chance.randint(1, 2))) for word in words
        )
        yield chance.choice([str, str, str.upper, str.lower])(line)
