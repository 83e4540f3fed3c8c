"""Trains the small tokenizers in this folder, and records what Hugging Face's library makes of some texts.

    python write.py FOLDER [COUNT]

COUNT adds so many random texts, for a wider check with GYRE_TOKENIZERS=FOLDER go test.
"""

import json
import random
import sys
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as pre

STORY = [
    "The ferry leaves at seven, and the baker's boy is always there before the gulls are.",
    "She said they'll mend the nets when the tide turns; we've heard that they're slow.",
    "In 1987 the harbour had 120 boats, and in 2024 it had 12. It's quieter now, isn't it?",
    "func main() {\n\tfor i := range 100 {\n\t\tprintln(i)\n\t}\n}\n",
    "Über die Brücke fährt ein Zug.  Le café est fermé.    Море шумит. 海は静かです。",
    "the the then there these other rather aaaa aaaaaa ... !!! \n\n\r\n",
]
TEXTS = [
    "",
    " ",
    STORY[0],
    "  They'LL say it's 1234567 o'clock,   won't they?!\r\n\r\n\tNo.  \n  the end  ",
    "Cafe\u0301 café İSTANBUL ΟΔΟΣ ﬁne ２０ ½ x'ſ 海は青い 🙂🙂 a\u00a0b\u2028c\x00\u200bd",
    "the<|endoftext|> boy</s>there <mask> a  [R]  b sea seas Sea undersea<s><s>x▁y ▁▁z",
    "aaaaaaaaaaaaa ☃☃é☃ snake_case $5+3 " + "the" * 40,
    "ㅠ" * 33 + " ㋿",
]
LLAMA = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BYTES = [f"<0x{b:02X}>" for b in range(256)]


def train(model: models.Model, trainer: trainers.Trainer, **parts: object) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for name, part in parts.items():
        setattr(tokenizer, name, part)
    tokenizer.train_from_iterator(STORY, trainer)
    return tokenizer


def bpe(size: int, special: list[str], **settings: object) -> trainers.Trainer:
    return trainers.BpeTrainer(vocab_size=size, special_tokens=special, show_progress=False, **settings)


def by_byte(pre_tokenizer: pre.PreTokenizer, whole: bool = False, **parts: object) -> Tokenizer:
    trainer = bpe(360, [], initial_alphabet=pre.ByteLevel.alphabet())
    model = models.BPE(ignore_merges=whole)
    tokenizer = train(model, trainer, pre_tokenizer=pre_tokenizer, decoder=decoders.ByteLevel(), **parts)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


def split_bytes(pattern: str) -> pre.PreTokenizer:
    return pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def sentencepiece(pre_tokenizer: pre.PreTokenizer, fallback: list[str]) -> dict:
    model = models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    trainer = bpe(160 + len(fallback), ["<unk>", "<s>", "</s>", *fallback])
    file = as_file(train(model, trainer, pre_tokenizer=pre_tokenizer, decoder=decoders.Sequence(steps)))
    file["added_tokens"] = file["added_tokens"][:3]
    return file


def as_file(tokenizer: Tokenizer) -> dict:
    return json.loads(tokenizer.to_str())


def byte_level_files() -> dict[str, dict]:
    gpt2 = as_file(by_byte(pre.ByteLevel(add_prefix_space=False)))
    gpt2["model"]["merges"] = [" ".join(pair) for pair in gpt2["model"]["merges"]]
    del gpt2["model"]["type"], gpt2["pre_tokenizer"]["use_regex"]

    added = by_byte(pre.Sequence([pre.Digits(True), pre.ByteLevel()]), normalizer=normalizers.Lowercase())
    added.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("[R]", rstrip=True)])
    added.add_tokens([AddedToken("SEA", single_word=True), "  ", "    "])

    llama3 = as_file(by_byte(split_bytes(LLAMA), whole=True))
    del llama3["model"]["merges"][60:]  # which leaves words that only ignore_merges finds
    qwen = by_byte(split_bytes(LLAMA.replace("{1,3}", "")), normalizer=normalizers.NFC())
    return {"gpt2": gpt2, "added": as_file(added), "llama3": llama3, "qwen": as_file(qwen)}


def sentencepiece_files() -> dict[str, dict]:
    llama2 = sentencepiece(pre.Metaspace(), BYTES)
    llama2["pre_tokenizer"] = None
    llama2["normalizer"] = {
        "type": "Sequence",
        "normalizers": [
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ],
    }
    # Its tokens span words, and only some bytes have a token.
    first = sentencepiece(pre.Metaspace(prepend_scheme="first", split=False), BYTES[0x90:0xE4])
    parts = {"normalizer": normalizers.NFKC(), "pre_tokenizer": pre.Metaspace(), "decoder": decoders.Metaspace()}
    metaspace = train(models.BPE(unk_token="<unk>"), bpe(160, ["<unk>", "</s>"]), **parts)
    return {"llama2": llama2, "first": first, "metaspace": as_file(metaspace)}


def word_files() -> dict[str, dict]:
    unknown = {"special_tokens": ["[UNK]", "[SEP]"], "show_progress": False}
    affixes = bpe(260, [], continuing_subword_prefix="##", end_of_word_suffix="</w>")
    splits = [
        pre.Split("a", "merged_with_previous"),
        pre.Split(" ", "merged_with_next", invert=True),
        pre.Punctuation("contiguous"),
        pre.Digits(False),
        pre.Split("th", "removed"),
    ]
    found = {
        "plain": train(models.BPE(), affixes, pre_tokenizer=pre.Whitespace()),
        "splits": train(models.BPE(unk_token="[UNK]"), bpe(160, ["[UNK]"]), pre_tokenizer=pre.Sequence(splits)),
        "words": train(
            models.WordLevel(unk_token="[UNK]"),
            trainers.WordLevelTrainer(**unknown),
            normalizer=normalizers.Sequence([normalizers.NFKD(), normalizers.Lowercase()]),
            pre_tokenizer=pre.WhitespaceSplit(),
        ),
        "bert": train(
            models.WordPiece(unk_token="[UNK]"),
            trainers.WordPieceTrainer(vocab_size=200, **unknown),
            normalizer=normalizers.BertNormalizer(),
            pre_tokenizer=pre.BertPreTokenizer(),
            decoder=decoders.WordPiece(),
        ),
    }
    return {name: as_file(tokenizer) for name, tokenizer in found.items()}


def random_texts(count: int) -> list[str]:
    draw, whole = random.Random(1), " ".join(STORY + TEXTS)

    def piece() -> str:
        start = draw.randrange(len(whole))
        return draw.choice([whole[start : start + draw.randint(1, 14)], draw.choice(" \n\r'a1.")])

    return ["".join(piece() for _ in range(draw.randint(1, 12))) for _ in range(count)]


def main() -> None:
    folder = Path(sys.argv[1])
    texts = TEXTS + random_texts(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    lines = []
    for name, file in (byte_level_files() | sentencepiece_files() | word_files()).items():
        content = json.dumps(file, ensure_ascii=False, separators=(",", ":"))
        (folder / f"{name}.json").write_text(content + "\n", encoding="utf-8")
        tokenizer = Tokenizer.from_str(content)
        for text in texts:
            ids = tokenizer.encode(text, add_special_tokens=False).ids
            case = {"file": name, "text": text, "ids": ids, "decoded": tokenizer.decode(ids, skip_special_tokens=False)}
            lines.append(json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n")
    (folder / "expected.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
