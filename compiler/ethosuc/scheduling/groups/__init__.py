"""The techniques for running a stretch of the timeline, what each costs, and its plan of tiles."""
