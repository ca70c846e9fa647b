"""The data model: planes, layers, metadata, alpha and mattes."""
