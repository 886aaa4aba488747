"""The exit statuses of the `loamlight` command."""

EXIT_SUCCESS = 0
# A scan was rejected, or a previewed lab sheet has unresolved questions or problems.
EXIT_INPUT_REJECTED = 1
EXIT_ERROR = 2
# A white reference or check soil failed quality control.
EXIT_CHECK_FAILED = 3
# 128 + SIGINT, by shell convention.
EXIT_INTERRUPTED = 130
