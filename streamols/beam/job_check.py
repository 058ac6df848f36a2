"""Failing a batch job that had rows and could use none of them.

No worker can tell that alone. Each reports findings: that it used a row, or why it could not.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.transforms.trigger import AccumulationMode, DefaultTrigger
from apache_beam.transforms.window import GlobalWindows

from streamols.beam.outcomes import Rejected
from streamols.errors import DataError
from streamols.fitting.usable_rows import no_row_is_usable

FINDINGS = "findings"
USED = ""  # the finding that a row was used, which sorts before any other
_MOST_CAUSES = 5

Result = TypeVar("Result")


def is_batch(rows: beam.PCollection) -> bool:
    return rows.is_bounded and not rows.pipeline.options.view_as(StandardOptions).streaming


def if_any_row_was_used(
    fits: beam.PCollection, findings: beam.PCollection, rejected: beam.PCollection
) -> beam.PCollection:
    """The same fits, held back until the check has passed so that no later step can save one."""
    whole_job = beam.WindowInto(GlobalWindows(), DefaultTrigger(), AccumulationMode.DISCARDING)
    verdict = (
        (findings, rejected | "Reasons" >> beam.Map(_reason))
        | "Findings" >> beam.Flatten()
        | "WholeJob" >> whole_job
        | "FirstFindings" >> beam.CombineGlobally(_first_few)
        | "CheckUsable" >> beam.Map(_check)
    )
    return fits | "AwaitCheck" >> beam.Map(_unchanged, beam.pvalue.AsSingleton(verdict))


def _reason(letter: Rejected) -> list[str]:
    return [letter.reason]


def _first_few(findings: Iterable[list[str]]) -> list[str]:
    return sorted({finding for some in findings for finding in some})[:_MOST_CAUSES]


def _check(findings: list[str]) -> bool:
    if findings and USED not in findings:
        raise DataError(f"{no_row_is_usable(findings)}. Check the columns' names and values")
    return True


def _unchanged(fit: Result, _: bool) -> Result:
    return fit
