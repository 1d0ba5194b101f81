"""Information geometry: manifolds and families, geodesics and means, and principal components."""
