"""Tables, statistics, plots and the report. They read the store and train nothing."""
