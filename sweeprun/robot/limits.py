"""Bounds on one robot's files. They lie far above real use, so that a runaway file is refused quickly."""

MIB = 1024 * 1024

MAX_XML_BYTES = 32 * MIB
MAX_TOTAL_BYTES = 1024 * MIB
MAX_FILES = 10_000
MAX_ELEMENTS = 200_000
MAX_ELEMENT_DEPTH = 490  # MuJoCo's own parser gives up at 500
MAX_INCLUDE_DEPTH = 50
