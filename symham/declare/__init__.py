"""What users declare, checked: charts, systems, kernels, Lagrangians and symmetries."""
