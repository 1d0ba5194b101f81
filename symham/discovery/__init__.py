"""Learning the bracket too: invariants, a Poisson structure and a Hamiltonian from data alone."""
