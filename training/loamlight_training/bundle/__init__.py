"""Export of a trained model as a bundle: the directory of files that the service loads."""
