"""The interface of trace-cruncher, on top of tracemill."""
