"""Let scikit-learn find the stretches of a trace whose mix of events is least like the others.

python odd_moments.py trace.dat
"""

import sys

import pandas as pd
from sklearn.ensemble import IsolationForest

import tracemill

STRETCHES = 200

trace = tracemill.open(sys.argv[1])
events = trace.timeline(columns=["common_ts", "event"]).to_pandas()
first, last = trace.info["first_ts"], trace.info["last_ts"]
span = (last - first) // STRETCHES + 1

# A row for each stretch, and a column for each type of event.
counts = pd.crosstab(events.common_ts - (events.common_ts - first) % span, events.event)
counts = counts.rename(columns={id: name for name, id in trace.info["event_ids"].items()})
scores = IsolationForest(random_state=0).fit(counts).score_samples(counts)

for start in counts.index[scores.argsort()[:3]]:
    name = (counts.loc[start] - counts.mean()).idxmax()
    print(f"--start {start}ns --end {start + span}ns: {counts.at[start, name]} {name}")
