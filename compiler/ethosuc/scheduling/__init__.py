"""Order, cascades, stripes, weight buffering and memory: from primitives to command streams."""
