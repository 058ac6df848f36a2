"""Least squares in Apache Beam. The transforms choose no runner; docs/beam.md is the guide."""

from ..errors import missing_extra

with missing_extra("beam"):
    from .combining import OLSCombineFn
    from .events import ReadEvents
    from .files import ReadBlocks
    from .fitting import FitGlobally, FitPerKey
    from .inference import OLSModelHandler
    from .outcomes import Rejected
    from .running import listening_on_loopback
    from .scoring import Forecast, PredictThenLearn
    from .states import ReadState, WriteState, read_state, write_state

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
