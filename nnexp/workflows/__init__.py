"""The steps of each command, shared by the command line, the Python interface and the estimators."""
