"""Least squares in Apache Beam. The transforms choose no runner; docs/beam.md is the guide."""

from streamols.errors import missing_extra

with missing_extra("beam"):
    from streamols.beam.combine_fn import OLSCombineFn
    from streamols.beam.events import ReadEvents
    from streamols.beam.files import ReadBlocks
    from streamols.beam.forecasts import Forecast, PredictThenLearn
    from streamols.beam.job_runner import listening_on_loopback
    from streamols.beam.model_handler import OLSModelHandler
    from streamols.beam.outcomes import Rejected
    from streamols.beam.state_io import ReadState, WriteState, read_state, write_state
    from streamols.beam.transforms import FitGlobally, FitPerKey

__all__ = [
    "FitGlobally",
    "FitPerKey",
    "Forecast",
    "OLSCombineFn",
    "OLSModelHandler",
    "PredictThenLearn",
    "ReadBlocks",
    "ReadEvents",
    "ReadState",
    "Rejected",
    "WriteState",
    "listening_on_loopback",
    "read_state",
    "write_state",
]
