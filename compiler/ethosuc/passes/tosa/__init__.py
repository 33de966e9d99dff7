"""Undoes TOSA's expansions: one quantised layer arrives as many operators on int32 tensors."""
