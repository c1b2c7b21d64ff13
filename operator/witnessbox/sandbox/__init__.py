"""What runs inside a sandbox pod. Standard library only, except for PyYAML in the capsule loader."""
