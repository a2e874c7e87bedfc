"""Splits an LP file into sections, and tells headings from variables with the same name."""

import re
from itertools import islice
from typing import NamedTuple

from tandem.branching.formats.translation import (
    UNSIGNED_NUMBER,
    FormatError,
    Sense,
    build_line_error,
)

CONSTRAINT_SECTIONS = "Subject To", "Lazy Constraints", "User Cuts"
TYPE_SECTIONS = "Generals", "Binaries", "Semis"
_HEADINGS = {
    **dict.fromkeys(("subject to", "such that", "st", "st.", "s.t."), "Subject To"),
    "lazy constraints": "Lazy Constraints",
    "user cuts": "User Cuts",
    **dict.fromkeys(("bound", "bounds"), "Bounds"),
    **dict.fromkeys(("gen", "general", "generals", "int", "integer", "integers"), "Generals"),
    **dict.fromkeys(("bin", "binary", "binaries"), "Binaries"),
    **dict.fromkeys(("semi", "semis", "semi-continuous"), "Semis"),
    "sos": "SOS",
    "end": "End",
    **dict.fromkeys(("general constraints", "pwlobj"), "unsupported"),
}
_FIRST_WORDS = {heading.split()[0] for heading in _HEADINGS}
_SENSE = re.compile(r"\s*(min|max)(?:imi[sz]e|imum)?\b\s*:?", re.IGNORECASE)
_COEFFICIENT = re.compile(rf"[-+]?{UNSIGNED_NUMBER}")
_PULP_PREAMBLE = re.compile(r"\\\* .* \*\\\n(?:Max|Min)imize\n\S+:")
_PULP_HEADINGS = "Bounds", "Generals", "Binaries", "SOS", "End"
_GUROBI_COMMENT = "\\ LP format - for model browsing"


class LpSection(NamedTuple):
    """The whitespace-separated words under one heading."""

    heading: str
    lines: list[tuple[int, list[str]]]
    """The index and the words of each line."""


class LpDocument(NamedTuple):
    """An LP file without its comments. The first section is the objective."""

    sense: Sense
    sections: list[LpSection]
    has_verbatim_names: bool
    """Whether PuLP or Gurobi wrote it. They separate all tokens, and do not sanitise names."""


def split_sections(lines: list[str]) -> LpDocument:
    """Split the `lines` of an LP file into sections.

    Raises:
        FormatError: If the file is truncated, or a heading is ambiguous or unsupported.
    """
    preamble = "\n".join(islice(filter(None, map(str.rstrip, lines)), 3))
    is_pulp = bool(_PULP_PREAMBLE.match(preamble))
    has_verbatim_names = is_pulp or _GUROBI_COMMENT in preamble
    if has_verbatim_names:  # A backslash inside a word is part of a name.
        code = [f" {line}".partition(" \\")[0][1:] for line in lines]
    else:
        code = [line.partition("\\")[0] for line in lines]
    indices = [index for index, line in enumerate(code) if line.strip()]
    if not indices or code[indices[-1]].split()[-1].lower() != "end":
        raise FormatError("it does not finish with End, so it is truncated or is not in LP format")
    code[indices[-1]] = code[indices[-1]].rstrip()[: -len("end")]
    if sense := _SENSE.match(code[indices[0]]):
        code[indices[0]] = code[indices[0]][sense.end() :]
    elif _match_heading(code[indices[0]].split(), 0)[0] != "Subject To":
        raise FormatError("it does not begin with Minimize or Maximize")

    splitter = _SectionSplitter(is_pulp)
    for index in indices:
        try:
            splitter.add_line(index, code[index])
        except FormatError as error:
            raise build_line_error(lines, index, error) from None
    return LpDocument(
        "max" if sense and sense[1].lower() == "max" else "min",
        splitter.sections,
        has_verbatim_names,
    )


def _match_heading(words: list[str], index: int) -> tuple[str | None, int]:
    """Return the heading that `words[index:]` starts with, if any, and its word count."""
    for word_count in 2, 1:
        phrase = words[index : index + word_count]
        if len(phrase) == word_count and (heading := _HEADINGS.get(" ".join(phrase).lower())):
            return heading, word_count
    return None, 1


class _SectionSplitter:
    def __init__(self, is_pulp: bool):
        self._is_pulp = is_pulp
        self.sections = [LpSection("Objective", [])]
        self._keyword_variables: set[str] = set()
        self._indents_constraints = False

    def add_line(self, line_index: int, line: str) -> None:
        words, start, index = line.split(), 0, 0
        is_indented = line[:1].isspace()
        if self.sections[-1].heading == "Subject To" and not self.sections[-1].lines:
            self._indents_constraints = is_indented
        has_keyword = not _FIRST_WORDS.isdisjoint(line.lower().split())
        while has_keyword and index < len(words):
            heading, word_count = _match_heading(words, index)
            before, after = words[start:index], words[index + 1 :]
            if heading and word_count == 1 and self._is_name(words[index], before, after, line):
                self._keyword_variables.add(words[index])
            elif heading == "End":
                raise FormatError("has End before the end of the file")
            elif heading == "unsupported":
                raise FormatError("starts a section that SCIP does not support")
            elif heading:
                self._add_words(line_index, before)
                self.sections.append(LpSection(heading, []))
                start = index + word_count
            index += word_count
        self._add_words(line_index, words[start:])

    def _add_words(self, line_index: int, words: list[str]) -> None:
        if words:
            self.sections[-1].lines.append((line_index, words))

    def _is_name(self, word: str, before: list[str], after: list[str], line: str) -> bool:
        """Whether the keyword `word` is a name, given the other words of its line."""
        heading, is_known = self.sections[-1].heading, word in self._keyword_variables
        if after and (
            after[0][0] in ":<>=*^" or (heading == "Bounds" and after[0].lower() == "free")
        ):
            return True
        if heading == "Bounds":
            return bool(before) and before[-1][-1] in "<>="
        if heading not in TYPE_SECTIONS:
            is_right_side = any(other[-1] in "<>=" for other in before[-2:])
            return bool(before) and (
                before[-1][-1] in "+-:*["
                or (bool(_COEFFICIENT.fullmatch(before[-1])) and not is_right_side)
            )
        if self._is_pulp and word not in _PULP_HEADINGS and not before + after:
            return is_known
        if not is_known or before or after or line[0].isspace():
            return is_known
        if self._indents_constraints:
            return False
        raise FormatError(f"is ambiguous: {word} is both a variable and a heading. Rename it")
