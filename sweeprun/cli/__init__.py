"""The command line and its terminal views."""
