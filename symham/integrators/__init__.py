"""The one integrator. It is compiled once, and reaches each system's generated functions by address."""
