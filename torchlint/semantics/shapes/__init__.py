"""A second walk of the file, as it runs by default, which works out shapes and dtypes."""
