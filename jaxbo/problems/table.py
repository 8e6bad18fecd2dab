"""Tables of numbers in text files."""

import numpy as np

_PUNCTUATION = str.maketrans(dict.fromkeys(",;\"'[]", " "))


def parse_rows(text: str, columns: list[str], expected: str) -> dict[int, np.ndarray]:
    """The rows by line number, each of shape (len(columns),); `expected` describes a good one.

    Titles and a header may precede the rows. Any usual separator will do, because an empty cell
    or a decimal comma changes the length of its row and so cannot go unnoticed.
    """
    rows: dict[int, np.ndarray] = {}
    for number, line in enumerate(text.splitlines(), start=1):
        cells = line.partition("#")[0].translate(_PUNCTUATION).split()
        if not cells:
            continue
        if not rows and not any(cell[0].isdigit() for cell in cells):
            names = [cell.lower() for cell in cells]
            if names != columns and sorted(names) == sorted(columns):
                found, due = next((a, b) for a, b in zip(names, columns, strict=True) if a != b)
                raise ValueError(f"its columns are out of order, with {found} in place of {due}")
            continue
        try:
            rows[number] = parse_numbers(cells, len(columns))
        except ValueError as error:
            raise ValueError(f"line {number}, {line[:40]!r}, is not {expected} ({error})") from None
    return rows


def parse_numbers(cells: list[str], count: int) -> np.ndarray:
    """Exactly `count` finite numbers."""
    numbers = np.array(cells, dtype=float)
    if len(numbers) != count:
        raise ValueError(f"found {len(numbers)}")
    if not (finite := np.isfinite(numbers)).all():
        raise ValueError(f"number {finite.argmin() + 1} is {cells[finite.argmin()]}")
    return numbers
