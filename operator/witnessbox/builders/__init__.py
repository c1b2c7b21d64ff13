"""Pure builders: a plan goes in, and a manifest comes out."""
