"""From a name, a file or a DataFrame to the encoded rows that a network trains on."""
