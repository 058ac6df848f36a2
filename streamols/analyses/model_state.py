"""Taking the state from a model that a user has passed, once its kind is checked."""

from streamols.models.grouped import Grouped
from streamols.models.single import SingleModel
from streamols.state.state import State


def state_of(model: SingleModel) -> State:
    if not isinstance(model, SingleModel):
        wanted = "an Accumulator or Window (or a Grouped's total())"
        raise TypeError(f"this needs {wanted}, not {type(model).__name__}")
    return model.state()


def snapshot_of(groups: Grouped) -> Grouped:
    """A copy, so that the keys and the sums agree whatever other threads do."""
    if not isinstance(groups, Grouped):
        raise TypeError(f"this needs a Grouped, not {type(groups).__name__}")
    return groups.copy()
