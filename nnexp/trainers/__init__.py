"""The methods. They know nothing of files, YAML or the command line."""
