"""Translates files in CPLEX's LP format.

The grammar is written as regular expressions over token types, which `lp_tokens.Tokens` lists.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator

from tandem.branching.formats.lp_sections import (
    CONSTRAINT_SECTIONS,
    TYPE_SECTIONS,
    LpSection,
    split_sections,
)
from tandem.branching.formats.lp_tokens import Tokeniser
from tandem.branching.formats.translation import (
    UNSIGNED_NUMBER,
    FormatError,
    NameTable,
    Sense,
    Translation,
    build_line_error,
)

_PRODUCT = r"n?v(?:\^n|\*v)"
_TERM = rf"(?:n?v|\[s*{_PRODUCT}(?:s+{_PRODUCT})*+\](?:/n)?)"
_EXPRESSION = rf"(?:s*{_TERM}(?:s+{_TERM})*+)"
_OBJECTIVE_TERM = re.compile(rf"(?:^l?|(?=s))(?:(?P<term>s*{_TERM})|(?P<constant>s*n)|$)")
_CONSTRAINT = re.compile(
    rf"l?(?:(?P<left>s*n)(?P<left_relation>r)(?={_EXPRESSION}r))?"
    rf"(?P<body>(?:vrni)?{_EXPRESSION}?)(?P<relation>r)(?P<right>s*n)"
)
_BOUND = re.compile(
    r"(?:(?P<left>s*n)(?P<left_relation>r))?(?P<variable>v)(?:(?P<relation>r)(?P<right>s*n))?"
)
_SOS_ITEM = re.compile(
    rf"(?:\S+? ?: ?)?(?P<type>[sS][12]) ?:: ?"
    rf"|(?P<name>\S+?) ?: ?(?P<weight>[-+]?{UNSIGNED_NUMBER})(?: |$)"
)
_REVERSED_RELATIONS = {"<=": ">=", ">=": "<=", "=": "="}


def translate_lp(lines: list[str], sense: Sense | None) -> Translation:
    """Validate an LP file and translate it.

    Args:
        lines: The lines of the file.
        sense: Overrides the file's objective sense, unless it is None.

    Raises:
        FormatError: If the file is malformed or ambiguous.
    """
    document, variables = split_sections(lines), NameTable("x")
    tokeniser = Tokeniser(document, variables)
    objective, offset = _translate_objective(_TokenStream(document.sections[0], tokeniser, lines))
    output = [f"{sense or document.sense}imize", objective, "Subject To"]
    bounds: dict[str, dict[str, float]] = {}
    declarations: list[str] = []
    special_ordered_sets: list[str] = []
    for section in document.sections[1:]:
        if section.heading in CONSTRAINT_SECTIONS:
            output.append(section.heading)
            for constraint in _translate_constraints(_TokenStream(section, tokeniser, lines)):
                output.append(f"r{len(output)}: {constraint}")
        elif section.heading in TYPE_SECTIONS:
            stream = _TokenStream(section, tokeniser, lines)
            if other_token := re.search("[^v]", stream.types):
                raise stream.build_error(other_token.start(), "is not a list of variable names")
            declarations += [section.heading, *stream.texts]
        elif section.heading == "Bounds":
            _parse_bounds(section, tokeniser, lines, bounds)
        else:
            special_ordered_sets += _translate_sos(section, variables, lines)
    output.append("Bounds")
    for variable in variables.values():  # This also declares those that no row contains.
        limits = bounds.get(variable, {})
        output.append(f"{limits.get('>=', 0)} <= {variable} <= {limits.get('<=', math.inf)}")
    output += [*declarations, "SOS", *special_ordered_sets, "End\n"]
    return Translation("\n".join(output), variables.build_inverse(), offset)


class _TokenStream:
    """The tokens of a section, as parallel sequences of types and texts."""

    def __init__(self, section: LpSection, tokeniser: Tokeniser, lines: list[str]):
        self._lines = lines
        self._line_indices = [line_index for line_index, _ in section.lines]
        self._line_offsets: list[int] = []
        self.texts: list[str] = []
        types = []
        for line_index, words in section.lines:
            self._line_offsets.append(len(self.texts))
            if len(words) > 1 and words[1][0] == ":":
                words = [words[0] + words[1], *words[2:]]
            try:
                for word in words:
                    word_types, word_texts = tokeniser[word]
                    types.append(word_types)
                    self.texts += word_texts
            except FormatError as error:
                raise build_line_error(lines, line_index, error) from None
        self.types = "".join(types)

    def get_text(self, match: re.Match[str], group: str) -> str:
        """Return the source of a `group` that matched `types`."""
        return " ".join(self.texts[slice(*match.span(group))]).replace("^ 2", "^2")

    def get_number(self, match: re.Match[str], group: str) -> float:
        """Return the value of a `group` that matched signs and a number."""
        *signs, magnitude = self.texts[slice(*match.span(group))]
        return (-1) ** signs.count("-") * float(magnitude)

    def is_line_start(self, offset: int) -> bool:
        """Whether the token at `offset` is the first of its line."""
        return self._line_offsets[bisect_right(self._line_offsets, offset) - 1] == offset

    def build_error(self, offset: int, cause: str) -> FormatError:
        """Return an error for the line of the token at `offset`."""
        line_index = self._line_indices[bisect_right(self._line_offsets, offset) - 1]
        return build_line_error(self._lines, line_index, cause)


def _translate_objective(stream: _TokenStream) -> tuple[str, float]:
    """Return the objective's terms and the sum of its constants."""
    terms, constant, offset = ["objective:"], 0.0, 0
    while offset < len(stream.types):
        if not (match := _OBJECTIVE_TERM.match(stream.types, offset)):
            raise stream.build_error(offset, "is not a sum of terms such as 3 x")
        if match["term"]:
            terms.append(stream.get_text(match, "term"))
        elif match["constant"]:
            constant += stream.get_number(match, "constant")
        if not math.isfinite(constant):
            raise stream.build_error(offset, "has an infinite constant. No variable can be inf")
        offset = match.end()
    return "\n".join(terms), constant


def _translate_constraints(stream: _TokenStream) -> Iterator[str]:
    offset = 0
    while offset < len(stream.types):
        match = _CONSTRAINT.match(stream.types, offset)
        if not match or not (stream.types[offset] == "l" or stream.is_line_start(offset)):
            raise stream.build_error(
                offset, "does not start a constraint of the form name: 3 x + y <= number"
            )
        body, relation = stream.get_text(match, "body"), stream.get_text(match, "relation")
        if match["left"]:
            if relation == "=" or stream.get_text(match, "left_relation") != relation:
                raise stream.build_error(offset, "is not a range such as 1 <= x + y <= 2")
            yield f"{body} {_REVERSED_RELATIONS[relation]} {stream.get_number(match, 'left')}"
        yield f"{body} {relation} {stream.get_number(match, 'right')}"
        offset = match.end()


def _parse_bounds(
    section: LpSection, tokeniser: Tokeniser, lines: list[str], bounds: dict[str, dict[str, float]]
) -> None:
    """Update `bounds`, which holds each variable's limits under the keys ">=" and "<="."""
    for line_index, words in section.lines:
        is_free = len(words) > 1 and words[-1].lower() == "free" and words[-2][-1] not in "<>="
        line = LpSection(section.heading, [(line_index, words[:-1] if is_free else words)])
        stream, offset = _TokenStream(line, tokeniser, lines), 0
        while offset < len(stream.types):
            match = _BOUND.match(stream.types, offset)
            if not match or not (
                match["left"] or match["right"] or (is_free and match.string == "v")
            ):
                raise stream.build_error(offset, "is not a bound such as 0 <= x <= 5 or x free")
            limits = bounds.setdefault(stream.get_text(match, "variable"), {})
            updates = []
            if match["left"]:
                relation = _REVERSED_RELATIONS[stream.get_text(match, "left_relation")]
                updates.append((relation, stream.get_number(match, "left")))
            if match["right"]:
                updates.append(
                    (stream.get_text(match, "relation"), stream.get_number(match, "right"))
                )
            # CBC writes "x <= 5" and then "x free", so free leaves the upper bound.
            for relation, value in updates or [(">=", -math.inf)]:
                limits.update(dict.fromkeys((">=", "<=") if relation == "=" else [relation], value))
            offset = match.end()


def _translate_sos(section: LpSection, variables: NameTable, lines: list[str]) -> Iterator[str]:
    for line_index, words in section.lines:
        text, offset = " ".join(words), 0
        while offset < len(text):
            if not (match := _SOS_ITEM.match(text, offset)):
                raise build_line_error(lines, line_index, "is not a set such as s: S1:: x:1 y:2")
            if match["type"]:
                yield f"sos{line_index}_{offset}: {match['type'].upper()}::"
            else:
                yield f"{variables[match['name']]}:{match['weight']}"
            offset = match.end()
