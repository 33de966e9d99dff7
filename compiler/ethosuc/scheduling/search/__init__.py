"""The search for the run of groups that best trades memory against cycles and flash."""
