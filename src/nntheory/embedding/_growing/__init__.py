"""Idle units: what they hold, how they are chosen, and `grow`."""
