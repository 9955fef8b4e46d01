"""The variational graph autoencoder behind `ccvgae` and its ablations."""
