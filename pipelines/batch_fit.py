"""Fit Parquet, CSV or JSON Lines files, whole or by key, and print the result.

python pipelines/batch_fit.py --input examples/nyc_weather.csv \\
    -y humid -x temp,dewp,origin --categories origin
"""

import json
import os
import tempfile
from itertools import islice

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems

from streamols import beam as ols
from streamols.beam import job_flags, job_runner
from streamols.beam.stores import BeamFileSystem
from streamols.flags import spellings_of
from streamols.text import printable

MOST_SHOWN = 20


def build(pipeline, job):
    if job.onto and os.path.realpath(job.onto) == os.path.realpath(job.output):
        raise ValueError("--output must differ from --onto, or a rerun would count rows twice")
    if FileSystems.exists(job.output):
        ols.read_state(job.output)  # refuses to overwrite what is not a state
    sizes = {"piece_bytes": None} if job.whole_files else {}
    blocks = pipeline | ols.ReadBlocks(job.input, **job_flags.reader_arguments(job), **sizes)
    saved_half_life = None
    if job.onto:  # a wrong path stops the job at its launch
        saved = ols.read_state(job.onto)
        job_flags.check_not_read(job, saved.ledger)
        saved_half_life = saved.description.half_life
        blocks = (blocks, pipeline | ols.ReadState(job.onto)) | beam.Flatten()
    job_flags.check_times(job, saved_half_life)
    model = job_flags.model_arguments(job)
    fits = blocks | (ols.FitPerKey(**model, by=job.by) if job.by else ols.FitGlobally(**model))
    fits | ols.WriteState(job.output, by=job.by or ())
    letters = fits.rejected | beam.Map(ols.Rejected.to_json)
    letters | beam.io.WriteToText(f"{job.output}.rejected.jsonl", shard_name_template="")


def report(job):
    fits = ols.read_state(job.output).solve()
    if job.by:
        for key in islice(fits, MOST_SHOWN):
            print(printable(f"{', '.join(job.by)} = {key}"), fits[key].summary(), "", sep="\n")
        print(f"Keys: {len(fits):,}, of which {min(len(fits), MOST_SHOWN)} are shown.")
    else:
        print(fits.summary())
    with BeamFileSystem().open(f"{job.output}.rejected.jsonl") as letters:
        if first := letters.readline():
            count = 1 + sum(1 for _ in letters)
            reason = printable(json.loads(first)["reason"])
            print(f"\nRows rejected, and not in this fit: {count:,}. For one, {reason}")


def main():
    parser = job_flags.job_parser(__doc__)
    parser.add_argument("--output", help="Save the state here, and bad rows in .rejected.jsonl.")
    parser.add_argument("--onto", help="A saved state to merge the rows onto.")
    parser.add_argument(
        *spellings_of("whole_files"), action="store_true", help="Never split a file."
    )
    job, flags = parser.parse_known_args()
    if not job.output and any(flag.startswith("--runner") for flag in flags):
        parser.error("--runner needs an --output that its workers can write to")
    if job.half_life and not job.time:
        parser.error("--half-life needs --time, the column of event times")
    with tempfile.TemporaryDirectory() as scratch:
        job.output = job.output or f"{scratch}/fit.ols"
        job_runner.run(lambda pipeline: build(pipeline, job), flags)
        report(job)


if __name__ == "__main__":
    main()
