"""Networks, the batched trainer and its measurements. The only importer of torch."""
