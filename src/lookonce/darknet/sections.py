"""The syntax of a cfg: sections of `key=value` lines, with typed access that names the line."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from lookonce.errors import ModelError
from lookonce.layers import Notes

_LARGEST = 2**31  # Darknet's integers are C ints.


@dataclass
class Section:
    source: str
    name: str
    line: int
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=set)

    def fault(self, reason: str, key: str | None = None) -> ModelError:
        line = self.lines.get(key or "", self.line)
        return ModelError(f"{self.source}, line {line}: [{self.name}] {reason}")

    def text(self, key: str, default: str = "") -> str:
        self._taken.add(key)
        return self.values.get(key, default)

    def numbers(self, key: str) -> list[float]:
        try:
            numbers = [float(item) for item in self.text(key).split(",") if item]
        except ValueError:
            numbers = [math.nan]
        if not all(abs(number) < _LARGEST for number in numbers):
            raise self.fault(f"{key}={self.values[key]} is not a number in range", key)
        return numbers

    def integers(self, key: str) -> list[int]:
        numbers = self.numbers(key)
        if not all(number.is_integer() for number in numbers):
            raise self.fault(f"{key}={self.values[key]} must be whole", key)
        return [int(number) for number in numbers]

    def number(self, key: str, default: float) -> float:
        numbers = self.numbers(key) or [default]
        if len(numbers) > 1:
            raise self.fault(f"{key}={self.values[key]} must be one number, with no comma", key)
        return numbers[0]

    def integer(self, key: str, default: int, least: int = 1) -> int:
        self.integers(key)
        value = int(self.number(key, default))
        if value < least:
            raise self.fault(f"needs {key}= with a value of at least {least}", key)
        return value

    def flag(self, key: str) -> bool:
        return self.number(key, 0) != 0

    def refuse(self, harmless: Mapping[str, object]) -> None:
        """Refuse each of these keys unless it has the value at which it changes nothing."""
        for key, value in harmless.items():
            if key not in self.values:
                continue
            given = self.text(key).lower() if isinstance(value, str) else self.number(key, 0)
            if given != value:
                raise self.fault(f"{key}={self.values[key]} is not supported", key)

    def rest(self) -> Notes:
        """The keys that nothing has asked for."""
        return tuple(item for item in self.values.items() if item[0] not in self._taken)


def split_sections(text: str, source: str) -> list[Section]:
    sections: list[Section] = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = "".join(re.split("[#;]", raw, maxsplit=1)[0].split())
        if not line:
            continue
        if line.startswith("[") and line.endswith("]"):
            sections.append(Section(source, line[1:-1].lower(), number))
            continue
        key, equals, value = line.partition("=")
        if not sections or not equals:
            expected = "key=value or a [section]" if sections else "[net], as a cfg starts"
            raise ModelError(f"{source}, line {number}: {raw.strip()[:40]!r} is not {expected}")
        key, section = key.lower(), sections[-1]
        if value and key not in section.values:  # As in Darknet, the first of two keys wins.
            section.values[key], section.lines[key] = value, number
    return sections
