"""`fit` taken a batch at a time in this process, so that a test decides what happens between."""

from streamols.cli.terminal import tell
from streamols.fitting.fit_run import FitRun
from streamols.flags import description_from_flags, spell
from streamols.sources.locate import find_sources
from streamols.sources.settings import Settings


class Reader:
    """Fits y on x. Dropping one without `save` is what kill -9 does."""

    def __init__(self, *names, follow=True, state="s"):
        settings = Settings(follow=follow, spell=spell)
        sources = find_sources(names, settings, tell)
        description = description_from_flags({"target": "y", "features": ["x"]})
        self._run = FitRun(description, sources, settings, tell, state)
        self._sources = [source.batches(self._run.columns) for source in sources]

    def step(self):
        """Take a batch from each source, and tell whether any had one."""
        batches = [batch for source in self._sources if (batch := next(source, None))]
        for batch in batches:
            assert not batch.faults
            self._run.learn(batch)
        return bool(batches)

    def catch_up(self):
        """The count and the sum of y, once three looks in a row have found nothing."""
        while any(self.step() for _ in range(3)):
            pass
        model = self._run.model
        return model.nobs, round(model.solve(features=[]).beta[0] * model.nobs)

    def save(self):
        self._run.save()

    def kill(self):
        for source in self._sources:
            source.close()
