"""A trained network with its preprocessing: serialisation, export and prediction from raw rows."""
