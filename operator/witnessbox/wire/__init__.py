"""The protocol that operator and gateway speak to a sandbox pod. Standard library only."""
