"""The flags that choose how a state is solved. What does not combine is refused here."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import streamols as so
from streamols.cli.flags import take
from streamols.cli.spec import Spec
from streamols.sources.selection import HeaderIndex


@dataclass(frozen=True)
class Method:
    """`target` and `features` choose a sub-model of a saved state."""

    reference: dict[str, str] = field(default_factory=dict)
    ridge: float = 0.0
    alpha: float | None = None
    l1_ratio: float | None = None
    standardize: bool = False
    cov: str | None = None
    cluster: str | None = None
    absorb: str | None = None
    endogenous: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()
    sub_target: str | None = None
    sub_features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.cluster and self.absorb and self.cluster != self.absorb:
            raise ValueError("--cluster and --absorb must name the same key")
        if bool(self.endogenous) != bool(self.instruments):
            raise ValueError("--endogenous and --instruments need each other")
        if self.alpha is None and (self.l1_ratio is not None or self.standardize):
            raise ValueError("--l1-ratio and --standardize need --alpha")
        if len(self.flags) > 1:
            raise ValueError(f"{self.flags[0]} cannot be combined with {self.flags[1]}")
        if self.cov and (
            self.cluster or self.is_penalised or (self.absorb and self.cov != "classical")
        ):
            raise ValueError(f"{self.flags[0]} cannot be combined with --cov or --robust")
        if self.reference and self.is_penalised:
            raise ValueError(f"{self.flags[0]} keeps every level, so it takes no --reference")

    @classmethod
    def for_state(cls, given: dict[str, Any]) -> Method:
        given |= {"sub_target": given.pop("target"), "sub_features": given.pop("features")}
        if given.pop("robust", False):
            if given["cov"] == "classical":
                raise ValueError("--robust cannot be combined with --cov classical")
            given["cov"] = given["cov"] or "HC1"
        return take(cls, given)

    @property
    def key(self) -> str | None:
        return self.cluster or self.absorb

    @property
    def is_penalised(self) -> bool:
        return bool(self.ridge) or self.alpha is not None

    @property
    def flags(self) -> list[str]:
        """Those that ask for something other than ordinary least squares."""
        chosen = {
            "--ridge": self.ridge,
            "--alpha": self.alpha is not None,
            "--cluster" if self.cluster else "--absorb": self.key,
            "--instruments": self.instruments,
        }
        return [flag for flag, value in chosen.items() if value]

    def prepared(self, spec: Spec) -> Spec:
        """What must be accumulated for this method. Refuses now what would fail after the pass."""
        if spec.robust and (self.key or self.is_penalised):
            raise ValueError(f"{self.flags[0]} cannot be combined with --cov or --robust")
        self._check_keys(spec.by, may_be_absent=True)
        if spec.half_life and (self.key or self.instruments):
            raise ValueError(f"{self.flags[0]} cannot be combined with --half-life")
        if spec.half_life and (spec.robust or self.cov in ("HC0", "HC1")):
            raise ValueError("--half-life cannot be combined with robust errors")
        named = dict.fromkeys([*spec.features, *self.endogenous, *self.instruments])
        return replace(
            spec,
            features=tuple(named),
            by=(self.key,) if self.key else spec.by,
            robust=spec.robust or self.cov in ("HC0", "HC1"),
        )

    def _check_keys(self, keys: tuple[str, ...], *, may_be_absent: bool) -> None:
        if self.key and keys != (self.key,) and (keys or not may_be_absent):
            have = f"grouped by {','.join(map(str, keys))}" if keys else "not grouped"
            raise ValueError(
                f"{self.flags[0]} {self.key} needs rows grouped by it; these are {have}"
            )
        if keys and (self.instruments or self.alpha is not None):
            raise ValueError(f"{self.flags[0]} cannot be combined with --by")

    def solve(self, model: Any) -> Any:
        """A `Fit`, or a mapping of key to `Fit`."""
        is_grouped = hasattr(model, "key_names")
        keys = (model.key_names or (self.key or "key",)) if is_grouped else ()
        self._check_keys(keys, may_be_absent=False)
        if self.cov in ("HC0", "HC1") and not model.description.robust:
            raise ValueError("robust errors need a state that was fitted with --robust")
        known = HeaderIndex(str(name) for name in (*model.features, *model.targets))
        target = self.sub_target and known.spelt([self.sub_target])[0]
        others = [name for name in map(str, model.features) if name != target]
        chosen: dict[str, Any] = {
            "target": target,
            "features": HeaderIndex(others).spelt(self.sub_features) or None,
        }
        if self.alpha is not None:
            l1_ratio = 0.5 if self.l1_ratio is None else self.l1_ratio
            return so.elastic_net(
                model, self.alpha, l1_ratio, standardize=self.standardize, **chosen
            )
        chosen |= {"reference": self.reference or None, "cov": self.cov}
        if self.key:
            cluster, absorb = bool(self.cluster), bool(self.absorb)
            return so.pooled(model, cluster=cluster, fixed_effects=absorb, **chosen)
        if self.instruments:
            endogenous, instruments = known.spelt(self.endogenous), known.spelt(self.instruments)
            return so.iv(model, endogenous=endogenous, instruments=instruments, **chosen)
        return model.solve(ridge=self.ridge, **chosen)
