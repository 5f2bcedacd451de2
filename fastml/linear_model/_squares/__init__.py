"""Least squares: plain, ridge and elastic net, which all work from one `problem`."""
