"""Ready-made tools. Each module loads its own dependencies when first used."""
