"""The three versions' formulas. Each module has the same functions in the same order:

to_rows, decode, cutoff, encode, assign, loss.
"""

from types import ModuleType

from lookonce.layers import Head
from lookonce.versions import v1, v2, v3


def version_of(head: Head) -> ModuleType:
    return {1: v1, 2: v2, 3: v3}[head.version]
