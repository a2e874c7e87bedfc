"""Tokenises the words of an LP file, and tells names that contain operators from expressions."""

import re
from typing import NamedTuple

from tandem.branching.formats.lp_sections import TYPE_SECTIONS, LpDocument
from tandem.branching.formats.translation import (
    INFINITY,
    UNSIGNED_NUMBER,
    FormatError,
    NameTable,
)

_NAME_CHARACTER = r"[^-+*^:<>=\[\]]"
_SUBSCRIPT = r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\((?:[^()]|\([^()]*+\))*+\)"
_TOKEN = re.compile(
    rf"(?P<n>{UNSIGNED_NUMBER}|{INFINITY}(?!{_NAME_CHARACTER}|\[))"
    r"|(?P<s>-(?!>)|\+)|(?P<i>->)|(?P<r>[<>]=?|=[<>=]?)"
    # A leading comma is a decimal comma, and U+2212 and U+2013 are typographic minus signs.
    rf"|(?P<v>(?![\[/,;\u2212\u2013])(?:{_SUBSCRIPT}|{_NAME_CHARACTER})++)"
    r"|.",
)
_LABEL = re.compile(rf"(?:{_SUBSCRIPT}|[^:<>=])*+:")
_RELATIONS = {"<": "<=", "=<": "<=", ">": ">=", "=>": ">=", "==": "="}


class Tokens(NamedTuple):
    """The tokens of one word."""

    types: str
    """One character for each token: `n` number, `v` variable, `s` sign, `r` relation, `l` label,
    `i` implication, or the punctuation character itself."""
    texts: list[str]


def split_word(word: str) -> Tokens:
    """Tokenise `word` as an expression. Operators inside a subscript are part of the name."""
    matches = list(_TOKEN.finditer(word))
    return Tokens("".join(m.lastgroup or m[0] for m in matches), [m[0] for m in matches])


class Tokeniser(dict[str, Tokens]):
    """Maps each word of a document to its tokens, with generated variable names."""

    def __init__(self, document: LpDocument, variables: NameTable):
        self._variables, self._has_verbatim_names = variables, document.has_verbatim_names
        self._words: set[str] = set()
        self._typed_words: set[str] = set()
        self._bounded_words: set[str] = set()
        for heading, lines in document.sections:
            for _, words in lines:
                self._words.update(words)
                if heading in TYPE_SECTIONS:
                    self._typed_words.update(words)
                elif heading == "Bounds" and len(words) > 1:
                    self._bounded_words.update(words)

    def __missing__(self, word: str) -> Tokens:
        types, texts = split_word(word)
        if word.endswith(":"):
            types, texts = "l", [word]
        elif len(types) > 1 and "v" in types and self._is_name(word, Tokens(types, texts)):
            types, texts = "v", [word]
        elif label := _LABEL.match(word):
            remainder = self[word[label.end() :]]
            return Tokens("l" + remainder.types, [label[0], *remainder.texts])
        self[word] = tokens = Tokens(
            types,
            [
                self._variables[text] if token_type == "v" else _RELATIONS.get(text, text)
                for token_type, text in zip(types, texts, strict=True)
            ],
        )
        return tokens

    def _is_name(self, word: str, tokens: Tokens) -> bool:
        """Whether `word`, which is also an expression of `tokens`, is one variable's name."""
        if word in self._typed_words and (self._has_verbatim_names or word[0] not in "+-"):
            return True
        operands = [text for token_type, text in zip(*tokens, strict=True) if token_type == "v"]
        is_known = [operand in self._words for operand in operands]
        if self._has_verbatim_names:
            if not all(is_known) or word in self._bounded_words:
                return True
        elif not re.fullmatch(r"v(?:s(?:nv?|v))+", tokens.types) or "+" in tokens.texts:
            return False
        elif word in self._bounded_words and not all(is_known):
            return True
        elif any(is_known) or self._words.isdisjoint("+-"):
            return False
        raise FormatError(
            f"is ambiguous: {word} is either one name or an expression. Rename the variable, "
            "put spaces between the terms, or use MPS"
        )
