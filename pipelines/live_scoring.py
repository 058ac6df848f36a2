"""Predict each row of a stream and then learn it, and print a line of JSON for each forecast.

python pipelines/live_scoring.py --input examples/nyc_weather.csv --time time_hour \\
    -y humid -x temp,dewp --by origin
"""

import json
import math

import apache_beam as beam

from streamols import beam as ols
from streamols.beam import running


def describe(scored, timestamp=beam.DoFn.TimestampParam):
    figures = {name: getattr(scored, name) for name in ("forecast", "low", "high", "residual")}
    known = {name: value if math.isfinite(value) else None for name, value in figures.items()}
    return json.dumps({"time": timestamp.to_rfc3339(), "key": scored.key} | known, default=str)


def with_one_key(row):
    return row if isinstance(row, ols.Rejected) else ("all", row)


def build(pipeline, job):
    running.check_half_life(job)
    rows = pipeline | ols.ReadEvents(job.input, **running.reader_arguments(job))
    scored = (rows if job.by else rows | beam.Map(with_one_key)) | ols.PredictThenLearn(
        **running.model_arguments(job), by=job.by, level=job.level, expire_after=job.expire_after
    )
    scored | beam.Map(describe) | "Print" >> beam.Map(running.print_line)
    letters = scored.rejected | beam.Map(ols.Rejected.to_json)
    letters | "PrintRejected" >> beam.Map(running.print_line, error=True)


def main():
    parser = running.job_parser(__doc__, events=True)
    parser.add_argument("--level", type=float, default=0.95, help="of the prediction interval")
    parser.add_argument(
        "--expire_after", type=running.duration, default="7d", help="drop a key idle so long"
    )
    job, flags = parser.parse_known_args()
    running.run(lambda pipeline: build(pipeline, job), flags, live=job.follow is not None)


if __name__ == "__main__":
    main()
