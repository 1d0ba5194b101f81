"""The thin objects that users hold, and the calls that return one."""
