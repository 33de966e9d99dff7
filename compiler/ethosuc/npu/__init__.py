"""What the NPUs can do, and one back end for each generation."""
