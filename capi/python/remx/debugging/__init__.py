"""What `remx run --trap-nan`, `remx profile` and `remx explain` are made of."""
