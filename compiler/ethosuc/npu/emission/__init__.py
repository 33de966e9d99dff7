"""From operations and transfers at their addresses to a command stream."""
