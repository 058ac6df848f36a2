"""Fit each window of a stream, whole or by key, and print a line of JSON for each fit.

python pipelines/windowed_fit.py --input examples/nyc_weather.csv --time time_hour \\
    -y humid -x temp,dewp --by origin --window 30d
"""

import json

import apache_beam as beam
from apache_beam.transforms import window

from streamols import beam as ols
from streamols.beam import job_flags, job_runner
from streamols.flags import spellings_of


def windows(job):
    if job.session_gap:
        return window.Sessions(job.session_gap)
    if job.every:
        return window.SlidingWindows(job.window, job.every)
    return window.FixedWindows(job.window)


def describe(result, span=beam.DoFn.WindowParam):
    key, accumulator = result if isinstance(result, tuple) else (None, result)
    fit = accumulator.solve().to_dict()
    place = {"start": span.start.to_rfc3339(), "end": span.end.to_rfc3339(), "key": key}
    figures = {name: fit[name] for name in ("nobs", "n_missing", "coef", "stderr", "r2")}
    return json.dumps(place | figures, default=str)


def build(pipeline, job):
    job_flags.check_times(job)
    model = job_flags.model_arguments(job)
    fits = (
        pipeline
        | ols.ReadEvents(job.input, **job_flags.reader_arguments(job))
        | beam.WindowInto(windows(job))
        | (ols.FitPerKey(**model, by=job.by) if job.by else ols.FitGlobally(**model))
    )
    fits | beam.Map(describe) | "Print" >> beam.Map(job_runner.print_line)
    letters = fits.rejected | beam.Map(ols.Rejected.to_json)
    letters | "PrintRejected" >> beam.Map(job_runner.print_line, error=True)


def main():
    parser = job_flags.job_parser(__doc__, events=True)
    shape = parser.add_mutually_exclusive_group(required=True)
    shape.add_argument("--window", type=job_flags.duration, help="The length of a window.")
    shape.add_argument(
        *spellings_of("session_gap"), type=job_flags.duration, help="The gap that ends a session."
    )
    parser.add_argument("--every", type=job_flags.duration, help="Slide the window by this much.")
    job, flags = parser.parse_known_args()
    if job.every and not job.window:
        parser.error("--every needs --window")
    job_runner.run(lambda pipeline: build(pipeline, job), flags, live=job.follow is not None)


if __name__ == "__main__":
    main()
