# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 99 · The ledger
#
# Every figure, table and number of the three papers that lenslib tracks, beside what the notebooks last gave in this
# profile. This notebook computes nothing: a claim whose notebook has not run is listed as `not run`.
#
# **Data.** Each row says whether it rests on **real**, **injected** or **simulated** data.

# %% tags=["parameters"]
profile = "quick"
seed = 0

# %%
import pandas as pd
from IPython.display import Markdown

from lenslib.report import ledger
from lenslib.report.run import Run

run = Run("99_ledger", profile, seed)
claims = pd.DataFrame(ledger.claims().values())
ours = pd.DataFrame(ledger.read_ledger(profile), columns=ledger.COLUMNS).drop(columns="published")
rows = claims.merge(ours, on="claim", how="left").fillna({"verdict": "not run"}).fillna("")
rows["paper"] = rows["claim"].str.split("-").str[0]
pd.set_option("display.max_rows", None, "display.max_colwidth", None)
Markdown(ledger.EXPLANATION)

# %% [markdown]
# ## Verdicts by paper

# %%
pd.crosstab(rows["paper"], rows["verdict"], margins=True)

# %% [markdown]
# ## The published numbers

# %%
numbers = rows[rows["published"] != ""]
numbers.set_index("claim")[["what", "published", "ours", "low", "high", "data", "verdict"]]

# %% [markdown]
# ## The figures and tables
#
# Paths are below `figures/PROFILE/`.

# %%
rows[rows["published"] == ""].set_index("claim")[["where", "what", "data", "verdict", "figure"]]

# %%
run.finish()
