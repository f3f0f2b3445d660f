"""Every route, by subject. OPEN ones hold nothing of a sandbox. VIEWER has what a viewer of the
sandbox may do on each of the others."""

READS, NOTHING = {"get"}, set()
