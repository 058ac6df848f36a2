"""Each stock's beta against the average of ten, over a rolling year of trading days."""

import polars as pl
from river import datasets

import streamols as so

days = pl.DataFrame([returns for returns, _ in datasets.SP500Stocks()])
returns = (
    days.with_columns(market=pl.mean_horizontal(pl.all()))
    .with_row_index("day")
    .unpivot(index=["day", "market"], variable_name="stock", value_name="return")
)

path = so.rolling(returns.select("market"), returns["return"], window=250, by=returns["stock"])

betas = returns.with_columns(beta=path.beta[:, 1], stderr=path.stderr[:, 1]).fill_nan(None)
print(
    betas.group_by("stock", maintain_order=True).agg(
        lowest=pl.col("beta").min(),
        highest=pl.col("beta").max(),
        latest=pl.col("beta").last(),
        stderr=pl.col("stderr").last(),
    )
)
