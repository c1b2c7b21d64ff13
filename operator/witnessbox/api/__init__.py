"""The resources of witnessbox.dev. The CRDs and the field reference are generated from these models."""
