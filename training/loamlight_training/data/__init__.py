"""Loading of spectra and lab values as training and test rows on the model's grid."""
