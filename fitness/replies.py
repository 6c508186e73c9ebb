"""Finding a label, a number or a JSON object in what a chat model wrote, in time linear in its length."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

Words = tuple[str, ...]

MAX_OBJECTS = 32
"""How many places in a reply are tried as the start of a JSON object. A bound keeps the search linear."""

_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"(?<![\w-])-\d+(?:\.\d+)?|\d+\.\d+|[{_UNSPACED}]|[^\W_{_UNSPACED}]+[+#]*"
    r"""|[^\w\s*"'`.,:;!?()\[\]{}/\\#|\u2010-\u201f\xab\xbb\u3001\u3002-]"""
)
_CLAUSE = re.compile(r"[\n,;:!?()\u2013\u2014\u3002]|\.(?!\d)|\*\*| - ")
_DECORATION = " \t\r\n*_`\"'.!\u2018\u2019\u201c\u201d"
_ANSWER_KEYS = (
    *("answer", "label", "category", "class", "classification", "intent", "vote", "decision"),
    *("action", "signal", "verdict", "result", "prediction", "sentiment", "rating", "output"),
)
_CUE = re.compile(rf"\b(?:{'|'.join(_ANSWER_KEYS)})[*_\"' ]{{0,4}}(?:is\b:?|[:=])", re.IGNORECASE)
_TAG = re.compile(r"</?[a-z_]{2,20}>")
_NEGATIONS = {"not", "no", "non", "never", "neither", "nor", "t", "than", "cannot"}
_FILLERS = {"a", "an", "the", "about", "really", "maybe", "perhaps", "possibly", "be"}
_ORDINARY = {("a",), ("i",), ("no",)}
_TRUTHS = ({"yes", "true", "1", "y"}, {"no", "false", "0", "n"})

_OBJECT = re.compile(r'\{\s*+"')
_DECODER = json.JSONDecoder(strict=False)
_CONSTANT = re.compile(r"(?<=['\"]): ?(true|false|null)(?=\s*[,}])")
_PYTHON = {"true": ":True", "false": ":False", "null": ":None"}

_NUMBER = r"(?:(?<![\w)])-[$€£]?)?(?:\d{1,3}(?:,\d{3}(?!\d))+|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?"
_NUMBER += r"(?:[eE][-+]?\d{1,2}(?!\d)|/\d+)?"
_ANY_NUMBER = re.compile(_NUMBER)
_FINAL = re.compile(
    rf"(?:####|\\boxed\{{|answer[*\"' ]{{0,4}}(?:is:?|[:=]))[\s*$€£\\(\"]{{0,12}}(?>({_NUMBER}))"
    r"(?! ?[-+*/x\xd7=] ?[$\d(]|[.)] [A-Za-z][^\n]{0,80}\n[^\d]{0,9}\d)",
    re.IGNORECASE,
)
_BOLD = re.compile(rf"\*\*[$€£]?({_NUMBER})(?:%| [a-z]{{1,20}})?\.?\*\*")
_HEDGE = re.compile(r"\d,? or [$€£]?-?\d")
_SHARE = r"(?<![\d.,-])(\d{1,3}(?:[.,]\d{1,20})?|\.\d{1,20})(?![\d]) ?(%|percent|(?:/|out of) ?100?\b)?"
_STATED = re.compile(rf"(?:conf(?:idence|ident)?|probability|certainty)\b[^\d\n,.;]{{0,16}}{_SHARE}", re.I)
_TRAILED = re.compile(rf"{_SHARE} ?(?:confiden(?:ce|t)|sure|certain)", re.IGNORECASE)
_BESIDE = re.compile(rf"([^\W\d_]{{1,40}})[\s*:,;(\[@|=\u2013\u2014-]{{1,6}}{_SHARE}(?! ?[a-zA-Z])")


def spoken(text: str) -> str:
    """A reply without its reasoning. One that was cut off while thinking has said nothing."""
    if "<think" in text or "</think" in text:
        text = re.split(r"</think(?:ing)?>", text)[-1]
        text = re.split(r"<think(?:ing)?>", text)[0]
    return text.strip()


def opening_answer(text: str) -> str:
    """Of a reply that was cut short, only a terse first sentence can be the answer: the rest is reasoning."""
    first, *rest = re.split(r"\n|\. | - ", text, maxsplit=1)
    terse = (
        len(first.split()) <= 4 and not first.rstrip().endswith(":") and not first.startswith(("#", "Step"))
    )
    return first if rest and terse and not (first.isdigit() and text.startswith(first + ". ")) else ""


def words(text: str) -> Words:
    """Text without its case and punctuation. Signs that tell labels apart (C++, -1, >50K) are kept."""
    # Normalising sorts each run of accents, which is quadratic in a very long one.
    text = unicodedata.normalize("NFKC", text) if len(text) < 2_000 else text
    return tuple(_WORD.findall(text.casefold()))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def objects(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in a reply, whether bare, fenced or amid prose."""
    found: list[dict[str, Any]] = []
    end = 0
    for _ in range(MAX_OBJECTS):
        if not (start := _OBJECT.search(text, end)):
            break
        try:
            item, end = _DECODER.raw_decode(text, start.start())
            found.append(item)
        except (ValueError, RecursionError):
            end = start.end()
    span = "" if found else text[text.find("{") : text.rfind("}") + 1]
    if 0 < len(span) < 10_000 and "\\" not in span:
        # Single quotes and trailing commas make it Python rather than JSON.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            item = ast.literal_eval(_CONSTANT.sub(lambda match: _PYTHON[match[1]], span))
            found = [json.loads(json.dumps(item))] if isinstance(item, dict) else []
    return found


class Labels:
    """Finds which of some labels a reply gives."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        self.folded = {choice.casefold(): choice for choice in choices}
        self.by_words: dict[Words, set[str]] = {}
        for choice in choices:
            self.by_words.setdefault(words(choice), set()).add(choice)
        self.by_words.pop((), None)
        self.lengths: dict[str, list[int]] = {}
        for key in sorted(self.by_words, key=len, reverse=True):
            if len(key) not in self.lengths.setdefault(key[0], []):
                self.lengths[key[0]].append(len(key))
        # Synonyms count only where they stand alone: "1 card" does not say yes.
        self.alone = dict(self.by_words)
        truths = [[choice for choice in choices if choice.casefold() in names] for names in _TRUTHS]
        if len(choices) <= 2 and sum(len(named) == 1 for named in truths) == len(choices):
            for names, named in zip(_TRUTHS, truths, strict=True):
                self.alone |= {(name,): set(named) for name in names if named}
        self.scale = re.compile(r"(?<=\d) ?(?:/|out of) ?\d+") if all(map(str.isdigit, choices)) else None

    def find(self, text: str) -> str | None:
        folded = text.casefold()
        if label := self.folded.get(folded) or self.folded.get(folded.strip(_DECORATION)):
            return label
        if self.scale:
            text = self.scale.sub("", text)
        found = self.alone.get(words(text)) or self._in_json(text) or self._in_prose(_TAG.sub("\n", text))
        return next(iter(found)) if len(found) == 1 else None

    def _whole(self, text: str) -> set[str]:
        label = self.folded.get(text.casefold().strip(_DECORATION))
        return {label} if label else self.alone.get(words(text), set())

    def _in_json(self, text: str) -> set[str]:
        items = [item for found in objects(text) for item in found.items()] if "{" in text else []
        values = [value for key, value in items if key.casefold() in _ANSWER_KEYS] or [v for _, v in items]
        return {label for value in values for label in self._whole(as_text(value))}

    def _in_prose(self, text: str) -> set[str]:
        """What follows the last "Answer:", or else what the whole reply says."""
        cue = max((match.end() for match in _CUE.finditer(text)), default=0)
        if cue:
            line = text[cue:].lstrip(_DECORATION).partition("\n")[0].partition(". ")[0]
            if found := self._whole(line) or self._said(line):
                return found
        return self._said(text)

    def _said(self, text: str) -> set[str]:
        """The labels that make up a clause, or else those that are mentioned and not denied."""
        alone: set[str] = set()
        mentioned: set[str] = set()
        hedged = False
        clause: Words = ()
        for part in _CLAUSE.split(text):
            # Bold type splits a clause, so "not **spam**" needs the words before it.
            before = clause[-2:] if clause and clause[-1] in (_NEGATIONS - {"no"}) | {"or"} else ()
            clause = before + words(part)
            alone |= self.alone.get(clause, set())
            start = end = 0
            while start < len(clause):
                keys = (clause[start : start + length] for length in self.lengths.get(clause[start], ()))
                key = next((key for key in keys if key in self.by_words), ())
                if key and not (key in _ORDINARY and start + 1 < len(clause)):
                    lead = [word for word in clause[max(start - 3, end) : start] if word not in _FILLERS]
                    hedged |= lead[-1:] == ["or"]
                    if not _NEGATIONS.intersection(lead[-1:]):
                        mentioned |= self.by_words[key]
                    end = start + len(key)
                start += len(key) or 1
        return alone | mentioned if hedged else alone or mentioned


@lru_cache(maxsize=256)
def labels(choices: tuple[str, ...]) -> Labels:
    return Labels(choices)


def vote(text: str, choices: tuple[str, ...]) -> tuple[str | None, float | None]:
    """A label, and the confidence stated with it. Other figures, such as "up 3%", are not confidences."""
    reader = labels(choices)
    whole = _BESIDE.fullmatch(text)
    if whole and (label := reader.folded.get(whole[1].casefold())):
        return label, _share(whole[2], whole[3])
    beside = (match for match in _BESIDE.finditer(text) if match[1].casefold() in reader.folded)
    match = _TRAILED.search(text) or _STATED.search(text) or next(beside, None)
    if not match:
        return reader.find(text), None
    figure = len(match.groups()) - 1
    label = reader.find(text) or reader.find(f"{text[: match.start(figure)]}\n{text[match.end() :]}")
    return label, _share(match[figure], match[figure + 1])


def _share(figure: str, unit: str | None) -> float | None:
    value = float(figure.replace(",", "."))
    if unit or value > 1:
        value /= 10 if unit and unit.endswith("10") else 100
    return value if value <= 1 else None


def plain_number(text: str) -> str | None:
    """One spelling for each number: "1,200.50" is "1200.5". None for anything but a number."""
    if len(text) > 100 or not _ANY_NUMBER.fullmatch(text) or not text:
        return None
    top, _, bottom = re.sub("[,$€£]", "", text).partition("/")
    if bottom and not int(bottom):
        return None
    value = Decimal(top) / Decimal(bottom) if bottom else Decimal(top)
    digits = f"{value:f}" if value else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def number(text: str) -> str | None:
    """The number marked as the answer, or else the last one."""
    if plain := plain_number(text):
        return plain
    if re.fullmatch(r"-?\d+,\d\d?", text):
        return plain_number(text.replace(",", "."))
    for item in objects(text) if "{" in text else ():
        for key, value in item.items():
            if key.casefold() in _ANSWER_KEYS and (plain := plain_number(as_text(value))):
                return plain
    text = text.replace("\u2212", "-").replace("{,}", ",").replace(",\\!", ",")
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    text = re.sub(r"(?<=\d)(?:[\xa0\u202f\u2009]|\\,)(?=\d{3}(?!\d))", ",", text)
    marked = list(_FINAL.finditer(text))
    found = marked or list(_ANY_NUMBER.finditer(text))
    if not found:
        return None
    last = found[-1]
    start, end = last.span(1 if marked else 0)
    if _HEDGE.search(text, max(start - 8, 0), end + 8):
        return None
    bold = [] if marked else _BOLD.findall(text, text.rfind("\n", 0, start) + 1)
    return plain_number(bold[-1] if bold else text[start:end])
