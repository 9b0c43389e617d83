"""Sets of cubes to benchmark on: two seeded suites, a file of scrambles, or Sys2Bench's CSV."""

import csv
import re
from collections.abc import Callable, Iterator
from random import Random

from niti_plan.language.errors import InputError, Position, quote
from niti_plan.language.source import FilePath, read_text

from .model import scramble
from .notation import parse_moves
from .positions import random_position, stickers_of
from .stickers import CLOCKWISE, CORNERS, Stickers, parse_stickers

_COLUMNS = [f"state_{number}" for number in range(1, 25)]
_HEADER = re.compile(r'\bstate[_ ]?1"? *+([,;\t|])', re.IGNORECASE)
_NUMBERING = re.compile(r"^\s*\d+\s*[.):]")  # as timers export their scrambles


def random_cubes(count: int, seed: int) -> list[Stickers]:
    """Random-state cubes. A longer list begins with the shorter one."""
    rng = Random(seed)
    return [stickers_of(random_position(rng)) for _ in range(count)]


def inconsistent_cubes(count: int, seed: int) -> list[Stickers]:
    """Random-state cubes with one fault each: a twisted, mirrored or repeated corner, or a wrong sticker."""
    rng, cubes = Random(seed), []
    for number, cube in enumerate(random_cubes(count, seed)):
        (a, b, c), other = (CLOCKWISE[corner[0]] for corner in rng.sample(CORNERS, 2))
        sources = [(b, c, a), (a, c, b), other, (b, b, c)][number % 4]
        taken = dict(zip((a, b, c), sources, strict=True))
        cubes.append(tuple(cube[taken.get(index, index)] for index in range(len(cube))))
    return cubes


SUITES: dict[str, Callable[[int, int], list[Stickers]]] = {
    "random": random_cubes,
    "inconsistent": inconsistent_cubes,
}


def read_cubes(path: FilePath) -> list[Stickers]:
    """Every cube of a file, which is read whole so that a bad line is named before any work starts."""
    text = read_text(path)
    lines = [Position(str(path), number, 1, line) for number, line in enumerate(text.splitlines(), 1)]
    lines = [line for line in lines if line.text.strip(" \t,;") and not line.text.startswith("```")]
    headers = ((place, match[1]) for place, line in enumerate(lines) if (match := _HEADER.search(line.text)))
    place, delimiter = next(headers, (0, ""))  # a table may have a title above it
    cubes = list(_states(lines[place:], delimiter) if delimiter else _scrambles(lines))
    if not cubes:
        raise InputError(
            f"{path}: no cubes; expected a scramble on each line, or columns state_1 to state_24"
        )
    return cubes


def _scrambles(lines: list[Position]) -> Iterator[Stickers]:
    for line in lines:
        try:
            steps = parse_moves(_NUMBERING.sub(lambda number: " " * len(number[0]), line.text))
        except InputError as error:
            column = error.position.column if error.position else 1
            raise InputError(error.message, Position(line.file, line.line, column, line.text)) from None
        if steps:
            yield scramble(steps)


def _states(lines: list[Position], delimiter: str) -> Iterator[Stickers]:
    def cells(line: Position) -> list[str]:
        try:
            return [cell.strip() for cell in next(csv.reader([line.text], delimiter=delimiter))]
        except csv.Error as error:
            raise InputError(str(error), line) from None

    names = [re.sub("^state[_ ]?", "state_", name.lower()) for name in cells(lines[0])]
    for name in _COLUMNS:
        if name not in names:
            raise InputError(f"no column {name}; expected state_1 to state_24", lines[0])
    for line in lines[1:]:
        row = cells(line)
        if len(row) != len(names):
            raise InputError(f"{len(row)} columns, but the header has {len(names)}", line)
        symbols = [row[names.index(name)].removesuffix(".0") for name in _COLUMNS]  # as pandas writes numbers
        if "" in symbols:
            raise InputError(f"the column {_COLUMNS[symbols.index('')]} is empty", line)
        if len(set(symbols)) == 1:
            raise InputError(f"every sticker is {quote(symbols[0])}; expected a cube, in six symbols", line)
        try:
            yield parse_stickers(" ".join(symbols))
        except InputError as error:
            raise InputError(error.message, line) from None
