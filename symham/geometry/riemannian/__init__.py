"""Geodesics between points, and means, for any metric that is given by the address of compiled code."""
