"""KKT points of the max-margin problem: min ½‖θ‖² subject to yₖΦ(θ; xₖ) ≥ 1."""
