"""What every generation does with weights: put them in order, lay them out, estimate their size."""
