"""The one way to a write: `path.vet` checks a proposal, and `approval.approve` puts one or many to the user."""
