"""From a spec, a model and the cluster's nodes (the fleet) to a plan or a refusal."""
