"""The command line and the Bazel worker: the only code that prints or exits."""
