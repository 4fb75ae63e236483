# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
