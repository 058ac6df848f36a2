"""The features of a formula's sums, worked out from raw rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from streamols.data.draft import Draft
from streamols.data.faults import FaultPolicy
from streamols.data.formula.factors import FactorKind, FormulaFactor, inputs_of
from streamols.data.formula.interactions import TypedTerm, numeric_cells, settled_interactions
from streamols.data.formula.programs import Calculation, EventCalculation, InputReader
from streamols.data.formula.syntax import Call
from streamols.data.formula.terms import Formula
from streamols.data.formula.translator import FeatureInput, Translator
from streamols.data.schema import Cell, ColumnType, Schema, Target, label_of
from streamols.data.values import out_of_range, to_label
from streamols.errors import DataError, LimitError
from streamols.kernels.formula import instructions as ins
from streamols.kernels.limits import MOST_COLUMNS
from streamols.text import printable

# A cell's key has the code of each of its levels as a digit. Four digits fit a float exactly.
_KEY_BASE = 2 * MOST_COLUMNS
_MOST_CATEGORIES_IN_A_TERM = 4


class _Lookup(NamedTuple):
    """An instruction that turns a key into the code of a level, or into the number of a cell."""

    owner: FormulaFactor | TypedTerm
    key: int
    result: int


def _formula_of(draft: Draft) -> Formula:
    assert draft.description.formula is not None
    return draft.description.formula


class FeatureTranslator:
    """Translates the features and targets of one schema, each when it is first asked for."""

    def __init__(self, draft: Draft) -> None:
        formula = _formula_of(draft)
        self.translator = Translator(draft.description.time)
        self.lookups: list[_Lookup] = []
        self._draft = draft
        self._formula = formula
        self._registers: dict[Hashable, int] = {}
        self._interactions = {
            each.term.name: each for each in settled_interactions(formula, draft.column_types)
        }
        self._cells = numeric_cells(draft.column_types)
        self._translated: set[str] = set()

    def register(self, name: Hashable) -> int:
        if name not in self._registers:
            if isinstance(name, Target):
                (target,) = (each for each in self._formula.targets if each.name == name.name)
                self._registers[name] = self.translator.value(target.value)
            elif name in self._formula.features:
                self._translate_factor(self._formula.features[str(name)])
            else:
                self._translate_interaction(str(label_of(name)))
        return self._registers[name]

    def translate_every_interaction(self) -> None:
        """For learning, when a term that has no cell yet must still find its first."""
        for name in self._interactions:
            self._translate_interaction(name)

    def _known_levels(self, feature: Hashable) -> dict[Hashable, float]:
        labels = self._draft.schema.level_columns.get(feature, ())
        codes = {label: self._draft.code(feature, label) for label in labels}
        return {label: code for label, code in codes.items() if not math.isnan(code)}

    def _look_up(
        self, owner: FormulaFactor | TypedTerm, key: int, table: dict[float, float]
    ) -> int:
        result = self.translator.look_up(key, table)
        self.lookups.append(_Lookup(owner, key, result))
        return result

    def _translate_factor(self, factor: FormulaFactor) -> None:
        if source := direct_input(factor):
            registers = [self.translator.read(source)]
        elif factor.kind is FactorKind.NUMBERS:
            registers = self.translator.values(factor.value)
        else:
            codes = {
                float(str(label)): code for label, code in self._known_levels(factor.name).items()
            }
            registers = [self._look_up(factor, self.translator.value(factor.value), codes)]
        self._registers.update(zip(factor.features, registers, strict=True))

    def _translate_interaction(self, name: str) -> None:
        if name in self._translated:
            return
        self._translated.add(name)
        term = self._interactions[name]
        if not term.numbers:
            self._registers[name] = self._look_up_cell(term, self._known_levels(name))
            return
        cells = self._cells[name]
        emit = self.translator.emit
        if term.categories:
            own_cell = self._look_up_cell(term, {cell: float(at) for at, cell in enumerate(cells)})
        for places in term.places():
            parts = [
                self.register(f.features[at]) for f, at in zip(term.numbers, places, strict=True)
            ]
            first = reduce(lambda a, b: emit(ins.MULTIPLY, a, b), parts)
            if term.categories:
                first = emit(ins.SPREAD, own_cell, first, length=len(cells), writes=len(cells))
            for at, cell in enumerate(cells):
                self._registers[term.feature(places, cell)] = first + at

    def _look_up_cell(self, term: TypedTerm, values: dict[Hashable, float]) -> int:
        if len(term.categories) > _MOST_CATEGORIES_IN_A_TERM:
            most = _MOST_CATEGORIES_IN_A_TERM
            raise LimitError(f"a term may cross at most {most} categories", term.term.name)
        key, *later = (self.register(factor.name) for factor in term.categories)
        for code in later:
            shifted = self.translator.with_constant(ins.MULTIPLY, key, float(_KEY_BASE))
            key = self.translator.emit(ins.ADD, shifted, code)
        table = {}
        for cell, value in values.items():
            assert isinstance(cell, tuple)
            levels = [(f.name, label) for f, label in zip(term.categories, cell, strict=True)]
            if all(level in self._draft.levels for level in levels):  # one may have left a window
                codes = [self._draft.levels[level] for level in levels]
                table[float(reduce(lambda key, code: key * _KEY_BASE + code, codes))] = value
        return self._look_up(term, key, table)


def direct_input(factor: FormulaFactor) -> FeatureInput | None:
    """The input of a factor that needs no calculation."""
    if factor.kind in (FactorKind.COLUMN, FactorKind.LABELS):
        return FeatureInput(factor.columns[0], factor.name)
    return None


def calculation_to_learn(draft: Draft, names: Iterable[Hashable]) -> Calculation:
    """Of some features and targets. It notices any level or cell that the schema lacks."""
    features = FeatureTranslator(draft)
    outputs = list(map(features.register, names))
    features.translate_every_interaction()
    return Calculation(features.translator, outputs)


def calculation_to_predict(draft: Draft, names: Iterable[Hashable]) -> Calculation:
    """Of some features and targets, with NaN for a value that cannot be worked out."""
    features = FeatureTranslator(draft)
    outputs = [
        register if register < 0 else features.translator.emit(ins.MISSING_IF_BAD, register)
        for register in map(features.register, names)
    ]
    return Calculation(features.translator, outputs)


class TermValues:
    """What one row gives each factor that is not read as labels, and each target.

    It needs no levels, so it can judge a row for a model that is somewhere else.
    """

    def __init__(self, schema: Schema) -> None:
        draft = Draft(schema)
        formula = _formula_of(draft)
        translator = Translator(schema.description.time)
        outputs = []
        for factor in [*formula.factors.values(), *formula.targets]:
            if not (direct_input(factor) and factor.name in schema.level_columns):
                outputs += translator.values(factor.value)
        self.of = EventCalculation(Calculation(translator, outputs), draft).values


class Evaluator:
    """Works out every feature of rows that are to be learnt, and adds what is new to the draft.

    Args:
        with_targets: Whether the rows hold the targets too.
    """

    def __init__(self, draft: Draft, *, with_targets: bool) -> None:
        formula = _formula_of(draft)
        self._draft = draft
        self._formula = formula
        self._with_targets = with_targets
        self.direct_inputs = {
            f.name: source for f in formula.factors.values() if (source := direct_input(f))
        }
        self._cached: tuple[Schema, list[Hashable], Calculation] | None = None

    def evaluate(
        self,
        read: InputReader,
        count: int,
        start: int,
        policy: FaultPolicy,
        most_rows: Callable[[], int] = lambda: 1,
    ) -> dict[Hashable, np.ndarray] | None:
        """The values of `count` rows, the first of which has the number `start`.

        None if they bring so many new columns that they are far more than `most_rows()`.
        """
        found: dict[Hashable, np.ndarray] = {
            name: read(each) for name, each in self.direct_inputs.items()
        }
        while True:  # again for new computed levels, and once more for the cells that they make
            names, calculation = self._calculation()
            if count > 2 * most_rows():
                return None
            outcome = calculation.run(read, count)
            if not outcome.met_unknown:
                break
            self._add_new_levels_and_cells(read, count)
        computed = dict(zip(names, outcome.results, strict=True))
        if outcome.met_bad:
            self._blame_bad_rows(computed, read, start, policy)
        return found | computed

    def _calculation(self) -> tuple[list[Hashable], Calculation]:
        draft = self._draft
        if self._cached is None or self._cached[0] is not draft.schema:
            for term in settled_interactions(self._formula, draft.column_types):
                if not term.numbers:
                    draft.add_derived([term.term.name], ColumnType.CATEGORY)
                elif not term.categories:
                    self._add_cell(term, ())
            names = [name for name in draft.schema.features if name not in self.direct_inputs]
            names += draft.schema.targets if self._with_targets else []
            self._cached = draft.schema, names, calculation_to_learn(draft, names)
        return self._cached[1:]

    def _add_cell(self, term: TypedTerm, cell: Cell) -> None:
        if term.numbers:
            features = [term.feature(places, cell) for places in term.places()]
            self._draft.add_derived(features, ColumnType.NUMBER)
        else:
            self._draft.code(term.term.name, cell)

    def _add_new_levels_and_cells(self, read: InputReader, count: int) -> None:
        features = FeatureTranslator(self._draft)
        for name, factor in self._formula.factors.items():
            if factor.kind is FactorKind.CODES:
                features.register(name)
        features.translate_every_interaction()
        outputs = [register for each in features.lookups for register in (each.key, each.result)]
        results = Calculation(features.translator, outputs).run(read, count).results
        labels = [None, *(label for _, label in self._draft.levels)]
        for lookup, keys, found in zip(features.lookups, results[::2], results[1::2], strict=True):
            for key in np.unique(keys[np.isnan(found) & np.isfinite(keys)]).tolist():
                owner = lookup.owner
                if isinstance(owner, FormulaFactor):
                    self._draft.code(owner.name, to_label(key, owner.name))
                else:
                    codes = _digits(int(key), len(owner.categories))
                    self._add_cell(owner, tuple(str(labels[code]) for code in codes))

    def _blame_bad_rows(
        self,
        computed: dict[Hashable, np.ndarray],
        read: InputReader,
        start: int,
        policy: FaultPolicy,
    ) -> None:
        factors = self._draft.schema.factors
        names = [name for name in computed if name in factors]  # their products are bad with them
        if not names:
            return
        is_bad = np.isinf([computed[name] for name in names])
        time = self._draft.description.time
        inputs = {name: inputs_of(factors[name].value, time) for name in names}
        for row in np.flatnonzero(is_bad.any(axis=0)).tolist():
            name = names[int(np.argmax(is_bad[:, row]))]
            values = {source.column: float(read(source)[row]) for source in inputs[name]}
            policy.blame(np.array([start + row]), not_finite(factors[name], values))


def _digits(key: int, count: int) -> list[int]:
    return [key // _KEY_BASE**place % _KEY_BASE for place in reversed(range(count))]


def not_finite(factor: FormulaFactor, values: dict[Hashable, float]) -> DataError:
    """The error for a row whose `values` give a factor no finite value."""
    for column, value in values.items():
        if math.isinf(value):
            return out_of_range(value, column)
    where = ", ".join(f"{printable(column)} = {value:g}" for column, value in values.items())
    is_spline = isinstance(factor.value, Call) and factor.value.bare_function == "bs"
    trouble = "it has no value outside its bounds" if is_spline else "it is not finite"
    return DataError(f"{trouble}, for {where}; leave such rows out with a filter", factor.name)
