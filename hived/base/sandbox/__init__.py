"""Running a program inside `srt`, which limits what it writes, reads and reaches."""
