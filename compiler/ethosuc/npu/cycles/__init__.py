"""The cycle model: what each operation costs, and how a stream of them overlaps."""
