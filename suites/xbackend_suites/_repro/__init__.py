"""Stand-alone scripts for upstream reports: shrink a case, then record the framework calls that it makes."""
