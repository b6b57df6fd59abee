"""`make bench`: tracemill beside its peers. jobs.py lists what is measured."""
