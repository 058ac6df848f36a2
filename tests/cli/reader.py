"""`fit` taken a batch at a time in this process, so that a test decides what happens between."""

from streamols.cli.learning import Learner
from streamols.cli.spec import Spec
from streamols.sources.feed import Feed
from streamols.sources.settings import Settings


class Reader:
    """Fits y on x. Dropping one without `save` is what kill -9 does."""

    def __init__(self, *names, follow=True, state="s"):
        self._learner = Learner(Spec("y", ("x",)), state, 0)
        self._feed = Feed(names, Settings(follow=follow), self._learner.columns)
        self._learner.attach(self._feed)
        self._sources = [file.batches(self._learner.columns) for file in self._feed.files]

    def step(self):
        """Take a batch from each source, and tell whether any had one."""
        batches = [batch for source in self._sources if (batch := next(source, None))]
        for batch in batches:
            assert not batch.faults
            self._learner.learn(batch, self._feed)
        return bool(batches)

    def catch_up(self):
        """The count and the sum of y, once three looks in a row have found nothing."""
        while any(self.step() for _ in range(3)):
            pass
        model = self._learner.saved.model
        return model.nobs, round(model.solve(features=[]).beta[0] * model.nobs)

    def save(self):
        self._learner.checkpoint(now=True)

    def kill(self):
        for source in self._sources:
            source.close()
