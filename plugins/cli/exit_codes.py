"""The command line's exit codes."""

SUCCESS = 0
FRAMES_FAILED = 1
INVALID_INPUT = 2
INTERRUPTED = 130
