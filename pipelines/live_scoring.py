"""Predict each row of a stream and then learn it, and print a line of JSON for each forecast.

python pipelines/live_scoring.py --input examples/nyc_weather.csv --time time_hour \\
    -y humid -x temp,dewp --by origin
"""

import json
import math

import apache_beam as beam

from streamols import beam as ols
from streamols.beam import job_flags, job_runner
from streamols.flags import LEVEL, spellings_of


def describe(scored, timestamp=beam.DoFn.TimestampParam):
    figures = {name: getattr(scored, name) for name in ("forecast", "low", "high", "residual")}
    known = {name: value if math.isfinite(value) else None for name, value in figures.items()}
    return json.dumps({"time": timestamp.to_rfc3339(), "key": scored.key} | known, default=str)


def with_one_key(row):
    return row if isinstance(row, ols.Rejected) else ("all", row)


def build(pipeline, job):
    job_flags.check_times(job)
    rows = pipeline | ols.ReadEvents(job.input, **job_flags.reader_arguments(job))
    scored = (rows if job.by else rows | beam.Map(with_one_key)) | ols.PredictThenLearn(
        **job_flags.model_arguments(job),
        by=job.by or (),
        level=job.level,
        expire_after=job.expire_after,
    )
    scored | beam.Map(describe) | "Print" >> beam.Map(job_runner.print_line)
    letters = scored.rejected | beam.Map(ols.Rejected.to_json)
    letters | "PrintRejected" >> beam.Map(job_runner.print_line, error=True)


def main():
    parser = job_flags.job_parser(__doc__, events=True)
    job_flags.add_flag(parser, LEVEL)
    parser.set_defaults(level=0.95)
    parser.add_argument(
        *spellings_of("expire_after"),
        type=job_flags.duration,
        default="7d",
        help="Drop a key that is idle so long (7d).",
    )
    job, flags = parser.parse_known_args()
    job_runner.run(lambda pipeline: build(pipeline, job), flags, live=job.follow is not None)


if __name__ == "__main__":
    main()
