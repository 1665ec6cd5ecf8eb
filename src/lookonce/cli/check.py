import json
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from lookonce.cli import options as o
from lookonce.cli.console import progress, show, table
from lookonce.messages import printable, say

if TYPE_CHECKING:
    from lookonce.data.check import Findings

_SHOWN_OF_A_KIND = 20


def command(
    data: o.Data,
    split: o.Split = None,
    out: o.Pictures = None,
    every: Annotated[bool, Option("--all", help="List every problem, however many.")] = False,
    format: o.Format = None,
    as_json: o.Json = False,
) -> None:
    """Count what a dataset holds and list its problems. Errors give a non-zero status."""
    from lookonce.data.check import check
    from lookonce.outfolder import OutFolder
    from lookonce.reports import save_findings

    findings = check(data, split, format, partial(progress, description="Checking"))
    if as_json:
        print(json.dumps(findings.record()))
    else:
        _show_counts(findings)
        _show_problems(findings, None if every else _SHOWN_OF_A_KIND)
    if out:
        save_findings(findings, OutFolder(out))
        say(f"Saved the pictures in {out}")
    if any(problem.is_error for problem in findings.problems):
        raise Exit(1)


def _show_counts(findings: "Findings") -> None:
    record = findings.record()
    columns = record["splits"] | ({"all": record} if len(record["splits"]) > 1 else {})
    rows = table(f"{record['format']} format", *columns)
    totals = [key for key in ("images", "boxes", "difficult", "crowd") if record[key]]
    for key in totals:
        rows.add_row(
            key, *(f"{own[key]:,}" for own in columns.values()), end_section=key == totals[-1]
        )
    for name in record["classes"]:
        rows.add_row(printable(name), *(f"{own['classes'][name]:,}" for own in columns.values()))
    show(rows)


def _show_problems(findings: "Findings", most: int | None) -> None:
    for kind, group in groupby(findings.problems, lambda problem: problem.kind):
        problems = list(group)
        show(f"\n{'Error' if problems[0].is_error else 'Warning'}: {kind} ({len(problems):,})")
        for problem in problems[:most]:
            show(f"  {problem}")
        if most and len(problems) > most:
            show(f"  ... and {len(problems) - most:,} more; --all lists them")
    if not findings.problems:
        show("\nNo problems.")
