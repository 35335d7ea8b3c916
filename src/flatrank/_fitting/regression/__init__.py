"""Fitting one column given some inputs, by cross-validated ensembles of QRNNs."""
